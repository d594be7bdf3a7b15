"""All of a node's routes at one moment, seen through its policy. Pure; a change makes a new table."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import blake2b
from itertools import accumulate

import msgspec

from meshgate.mesh.bindings import Bindings, bind, by_base
from meshgate.mesh.omissions import Omission, for_caller
from meshgate.mesh.passing import denies_behind, hub_before
from meshgate.mesh.routes import BaseId, Route
from meshgate.policy.behind import shares_behind
from meshgate.policy.rules import Policy, is_inside
from meshgate.policy.view import OPEN, Filter

Omitted = Mapping[str, Sequence[Omission]]  # by the peer whose catalogue says so


@dataclass(slots=True, eq=False)
class Reach:
    """A route as one caller may use it."""

    route: Route
    filters: tuple[Filter, ...]  # this node's, then those of the relays behind the caller
    view: frozenset[str]
    behind: str = ""  # the rest of a kb_id that goes on past a trip2g hub
    like: str = ""  # for `similar`: the path of the note, in this base, that the query's words come from
    # The rest is read from the route, once, because every search needs it.
    kb_id: str = field(init=False)
    base: BaseId = field(init=False)
    peer: str = field(init=False)  # the first hop; empty for a base of this node
    beyond: str = field(init=False)  # the kb_id as that peer knows it
    calls: frozenset[str] = field(init=False)  # one for each hop, named by the way there
    order: tuple[str, str, str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.kb_id, self.base = self.route.kb_id, self.route.base
        *hops, _ = self.kb_id.split("/")
        self.peer, _, self.beyond = self.kb_id.partition("/") if hops else ("", "", "")
        self.calls = frozenset(accumulate(hops, "{}/{}".format))
        if self.behind:
            self.kb_id, self.beyond = f"{self.kb_id}/{self.behind}", self.beyond and f"{self.beyond}/{self.behind}"
            self.base = self.base[0], f"{self.base[1]}/{self.behind}"
        self.order = (self.route.origin, *self.base, len(hops))


class Outlook:
    """Everything that exists, as far as one caller can tell."""

    def __init__(
        self,
        reaches: Sequence[Reach],
        unknown: Mapping[str, str],
        passing: Callable[[str], Reach | None] = lambda _: None,
        omitted: Omitted | None = None,
    ) -> None:
        self._passing, self.omitted = passing, omitted or {}
        self.reaches = {reach.kb_id: reach for reach in reaches}
        self.unknown = unknown  # peers whose bases are not all known, each with the cause

    @cached_property
    def own(self) -> list[Reach]:
        return [reach for reach in self.reaches.values() if not (reach.peer or reach.route.hub)]

    @cached_property
    def everywhere(self) -> list[list[Reach]]:
        """The routes that a search may take when it names none."""
        return grouped([reach for reach in self.reaches.values() if not reach.route.by_name])

    def find(self, kb_id: str) -> Reach | None:
        return self.reaches.get(kb_id) or self._passing(kb_id)

    def named(self, kb_id: str) -> list[Reach]:
        """That base, or the own bases of the peer at which `kb_id` ends."""
        if found := self.find(kb_id):
            return [found]
        remote = (reach for reach in self.reaches.values() if reach.peer and not reach.route.hub)
        return [reach for reach in remote if reach.kb_id.rpartition("/")[0] == kb_id]

    def lacking(self, kb_id: str) -> str:
        """The cause, if `named` may miss a base that the kb_id means."""
        names = kb_id.split("/")
        if not (names[0] in self.unknown or self.omitted.get(names[0])) or self.find(kb_id):
            return ""
        found = self.named(kb_id)
        if (cause := self.unknown.get(names[0], "capped")) != "capped" and not (found and names[1:]):
            return cause
        for one in self.omitted.get(names[0], ()):
            is_it = one.hops == len(names) - 1 and not found and (not one.base or one.base[1] == names[-1])
            # For a spare's kb_id, the nearest valid ones are the better answer.
            if (is_it or one.hops == len(names)) and (found or not one.spare):
                return "capped"
        return ""

    def within(self, depth: int, visited: Sequence[str]) -> "Outlook":
        """What is left for a call that has already come some way."""
        return self.only(lambda reach: may_go(reach, depth, visited))

    def only(self, keeps: Callable[[Reach], bool]) -> "Outlook":
        def passing(kb_id: str) -> Reach | None:
            return reach if (reach := self._passing(kb_id)) and keeps(reach) else None

        return Outlook(list(filter(keeps, self.reaches.values())), self.unknown, passing, self.omitted)


def may_go(reach: Reach, depth: int, visited: Sequence[str]) -> bool:
    return depth <= reach.route.reach and not (reach.peer and any(node in visited for node in reach.route.nodes))


def grouped(reaches: Sequence[Reach]) -> list[list[Reach]]:
    """The routes to each base, best first: the widest view, then live, then shortest."""
    groups: dict[BaseId, list[Reach]] = {}
    for reach in sorted(reaches, key=lambda one: (len(one.view), bool(one.route.down), len(one.calls), one.kb_id)):
        groups.setdefault(reach.base, []).append(reach)
    return list(groups.values())


@dataclass(frozen=True)
class Table:
    identity: str
    salt: bytes  # keys the fingerprints, so that nobody can test a guess at a filter
    policy: Policy
    routes: Sequence[Route]
    bound: Mapping[BaseId, set[str]]
    unknown: Mapping[str, str]
    omitted: Omitted
    _outlooks: dict[tuple[str, bool], Outlook] = field(default_factory=dict, init=False)
    _by_rules: dict[object, Outlook] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> dict[str, str]:
        """What each known node calls itself, by identity."""
        return {route.nodes[0]: route.origin for route in self.routes if not route.hub}

    def outlook(self, principal: str, relayed: bool = False) -> Outlook:
        if (outlook := self._outlooks.get((principal, relayed))) is None:
            shares = tuple(rule for rule in self.policy.shares if rule.names(principal))
            denies = tuple(rule for rule in self.policy.denies if rule.names(principal))
            # A hub's many peers mostly have the same rules, and then they have the same outlook.
            rules = [frozenset((rule.base, rule.selector, rule.reshare) for rule in some) for some in (shares, denies)]
            key = ("peer:" if principal.startswith("peer:") else principal, relayed, *rules)
            if (outlook := self._by_rules.get(key)) is None:
                policy = replace(self.policy, shares=shares, denies=denies)
                outlook = self._by_rules[key] = self._outlook(policy, principal, relayed)
            self._outlooks[principal, relayed] = outlook
        return outlook

    def _outlook(self, policy: Policy, principal: str, relayed: bool) -> Outlook:
        tried = (self._reach(policy, principal, relayed, one, self.bound.get(one.base, ())) for one in self.routes)
        reaches = [reach for reach in tried if reach]
        omitted = {peer: list(self._omitted(policy, principal, relayed, peer)) for peer in self.omitted}
        whole = {reach.base for reach in reaches if not (reach.view or reach.route.by_name)}
        unknown = {
            peer: "capped" for peer, some in omitted.items() for one in some if not (one.spare or one.base in whole)
        }
        if is_inside(principal) and not relayed:  # to an outsider, a peer exists only once it has allowed resharing
            unknown |= {
                peer: cause for peer, cause in self.unknown.items() if policy.may_reach_through(principal, peer)
            }
        # Of a copy, which holds no outlooks: in a cycle, every outdated table would wait for the garbage collector.
        passing = partial(replace(self)._passing, policy, principal, relayed)
        return Outlook(reaches, unknown, passing, omitted)

    def _omitted(self, policy: Policy, principal: str, relayed: bool, peer: str) -> Iterator[Omission]:
        for one in self.omitted[peer]:
            if (one.onward or (is_inside(principal) and not relayed)) and one.reach >= _distance(principal):
                bound = self.bound.get(one.base, ()) if one.base else ()
                if felt := for_caller(one, peer, policy, principal, relayed=relayed, bound=bound, known=self._kb_ids):
                    yield felt

    @cached_property
    def _kb_ids(self) -> set[str]:
        return {route.kb_id for route in self.routes}

    def _passing(self, policy: Policy, principal: str, relayed: bool, kb_id: str) -> Reach | None:
        if (hub := hub_before(kb_id, self.routes)) is None:
            return None
        behind = kb_id[len(hub.kb_id) + 1 :]
        bound = denies_behind(policy, hub, behind, self.routes).union(self.bound.get(hub.base, ()))
        return self._reach(shares_behind(policy, kb_id), principal, relayed, hub, bound, behind)

    def _reach(
        self, policy: Policy, principal: str, relayed: bool, route: Route, bound: Collection[str], behind: str = ""
    ) -> Reach | None:
        view = route.view if is_inside(principal) and not relayed else route.onward
        if view is None or route.reach < _distance(principal):
            return None
        kb_id = f"{route.kb_id}/{behind}" if behind else route.kb_id
        ours = policy.filter(principal, kb_id, relayed=relayed, bound=bound)
        if ours is None:
            return None
        return Reach(route, (ours,), view if ours == OPEN else view | {self._fingerprint(ours)}, behind)

    def _fingerprint(self, ours: Filter) -> str:
        return blake2b(msgspec.json.encode(ours), key=self.salt, digest_size=8).hexdigest()


def _distance(principal: str) -> int:
    """A peer is at least one hop away, which puts most routes of a dense mesh out of its reach."""
    return int(principal.startswith("peer:"))


def build_table(
    identity: str,
    salt: bytes,
    policy: Policy,
    routes: Sequence[Route],
    peers: Mapping[str, str],
    unknown: Mapping[str, str],
    omitted: Omitted,
    before: Bindings,
) -> tuple[Table, Bindings]:
    """The table, and the bindings to hand to the next call. `peers` holds each known peer's identity."""
    bindings = bind((rule.base for rule in policy.denies), routes, peers, before)
    return Table(identity, salt, policy, routes, by_base(bindings, routes), unknown, omitted), bindings
