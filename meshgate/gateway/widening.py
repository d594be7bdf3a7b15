"""Whether an edit would show a note, or a file that it uses, to anyone who cannot see it now. Pure."""

from collections.abc import Iterator
from itertools import product

from meshgate.hub.index.entries import is_stale
from meshgate.hub.notes import Note
from meshgate.policy.facts import Facts
from meshgate.policy.rules import MACHINE_OWNER, PUBLIC, Policy, members_of
from meshgate.policy.view import OPEN, Filter, Selector

Aged = tuple[Note, float | None]  # with the moment when it turns stale


def widens(policy: Policy, base: str, path: str, before: Aged, after: Aged, now: float) -> bool:
    """For any principal, directly or by resharing, to read or to write. `path` is the note's in that base."""
    changes = _changes(path, before, after, now)
    return any(one.admits(new) and not one.admits(old) for one in _filters(policy, base) for old, new in changes)


def shown_to(policy: Policy, base: str, path: str, before: Aged | None, after: Aged, now: float) -> dict[Filter, bool]:
    """The visitors who would see the note, now or once it is stale. True where the edit may bring more files in reach.

    An agent with whom all of the base is shared has nothing to gain, and a peer or a role is never sent a file.
    """
    names = (name for name in _principals(policy) if not name.startswith(("peer:", "role:")))
    found = {policy.filter(name, base) for name in names} - {OPEN} | {policy.filter(PUBLIC, base)}
    ages = [_facts(path, after, moment) for moment in (now, max(now, after[1] or now))]
    changes = _changes(path, before, after, now) if before else []
    audiences = (one for one in found if one and any(map(one.admits, ages)))
    return {one: any(_reaches_further(one, old, new) for old, new in changes) for one in audiences}


def _reaches_further(audience: Filter, old: Facts, new: Facts) -> bool:
    """A file is judged by its note's fields at its own path, which may be any."""
    shares, denies = ([Selector(where=rule.where) for rule in rules] for rules in (audience.share, audience.deny))
    return any(rule.shares(new) > rule.shares(old) for rule in shares) or any(
        rule.denies(new) < rule.denies(old) for rule in denies
    )


def _changes(path: str, before: Aged, after: Aged, now: float) -> list[tuple[Facts, Facts]]:
    moments = {now}
    if before[0].stale_after != after[0].stale_after:  # the edit may also take effect later
        moments |= {at for _, at in (before, after) if at is not None and at > now}
    return [(_facts(path, before, moment), _facts(path, after, moment)) for moment in moments]


def _facts(path: str, aged: Aged, moment: float) -> Facts:
    found = aged[0].facts(is_stale(aged[1], moment))
    return Facts(path, found.fields, found.aside)


def _filters(policy: Policy, base: str) -> set[Filter]:
    found = (
        policy.filter(principal, base, relayed=relayed, write=write)
        for principal in _principals(policy)
        for relayed, write in ((False, False), (True, False), (False, True))
    )
    return {one for one in found if one}


def _principals(policy: Policy) -> Iterator[str]:
    sharing, denied = ({name for rule in rules for name in rule.to} for rules in (policy.shares, policy.denies))
    yield from {PUBLIC, MACHINE_OWNER, *sharing, *denied}
    # A signed-in user has several names. If any set of them gains, so does the pair of one that is shared with and
    # one whose deny no longer holds.
    for pair in product(sharing, denied):
        if any(name.startswith(members_of("")) for name in pair) and not any(n.startswith("peer:") for n in pair):
            yield " ".join(pair)
