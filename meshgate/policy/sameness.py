"""How two nodes' rules for a base compare."""

from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from meshgate.policy.globs import base_matcher, deny_matcher
from meshgate.policy.rules import MACHINE_OWNER, PUBLIC, Policy, Rule, members_of
from meshgate.policy.view import ALL, Selector

Clauses = frozenset[tuple[str, Selector]]  # one for each rule and each name in it


class Reading(NamedTuple):
    """The rules that bear on reads of one base."""

    shares: Clauses
    reshares: Clauses
    denies: Clauses


class Asker(NamedTuple):
    """All that the rules may go by."""

    principal: str
    relayed: bool = False
    user: str = ""  # set for one who signed in with OAuth


@lru_cache(64)
def reading(policy: Policy, base: str) -> Reading:
    shares = [rule for rule in policy.shares if base_matcher(rule.base)(base)]
    denies = [rule for rule in policy.denies if deny_matcher(rule.base)(base)]
    reshares = [rule for rule in shares if rule.reshare]
    return Reading(_clauses(shares) | {(MACHINE_OWNER, ALL)}, _clauses(reshares), _clauses(denies))


@lru_cache(64)
def unconfirmed(ours: Reading, theirs: Reading) -> Reading:
    """The shares that only we have, and the denies that only they have."""
    return Reading(ours.shares - theirs.shares, ours.reshares - theirs.reshares, theirs.denies - ours.denies)


def is_within(ours: Reading, theirs: Reading, asker: Asker) -> bool:
    """Whether our rules certainly show the asker no more than theirs do."""
    doubts, own = unconfirmed(ours, theirs), asker.principal.split(" ")
    names = {*own, PUBLIC, asker.user}
    # A signed-in principal keeps only the groups that our rules name, so it may be in any other.
    if any(name in names or (asker.user and name.startswith(members_of(""))) for name, _ in doubts.denies):
        return False
    doubted, confirmed = (doubts.reshares, theirs.reshares) if asker.relayed else (doubts.shares, theirs.shares)
    return not any(name in names for name, _ in doubted) or any((name, ALL) in confirmed for name in own)


def _clauses(rules: list[Rule]) -> Clauses:
    return frozenset((name, rule.selector) for rule in rules for name in rule.to)


@lru_cache(64)
def rules_mark(policy: Policy, base: str) -> str:
    """Blind to the rules' order, and to the files that they stand in."""
    shares = [("share", rule) for rule in policy.shares if base_matcher(rule.base)(base)]
    denies = [("deny", rule) for rule in policy.denies if deny_matcher(rule.base)(base)]
    rules = {repr((kind, sorted(rule.to), rule.selector, rule.reshare, rule.write)) for kind, rule in shares + denies}
    return sha256(repr(sorted(rules)).encode()).hexdigest()
