"""A deny names a route but binds to the base at its end, so that another route is no way around it. Pure."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from meshgate.mesh.routes import BaseId, Route
from meshgate.policy.facts import fold
from meshgate.policy.globs import deny_matcher, expanded, from_top, is_glob

# Bases that a glob once named stay bound when its route is withdrawn. This bounds what a peer can make us remember.
MAX_REMEMBERED = 10_000

Bindings = dict[str, list[BaseId]]  # for each deny's glob, oldest first
Way = tuple[str, tuple[str, ...]]  # a kb_id that ends at a node, and the identities on it, that node's first


def bind(globs: Iterable[str], routes: Sequence[Route], peers: Mapping[str, str], before: Bindings) -> Bindings:
    """The remote bases that each glob names now, or has named. `peers` holds each known peer's identity."""
    globs = set(globs)
    ways = {(peer, (identity,)) for peer, identity in peers.items()} | _ways_named(globs, routes)
    spellings = [(route.base, kb_id) for route in routes if globs and route.hops for kb_id in _spellings(route, ways)]
    bindings: Bindings = {}
    for glob in globs:
        fits = deny_matcher(glob)
        now = dict.fromkeys(base for base, kb_id in spellings if fits(kb_id))
        bindings[glob] = [*[base for base in before.get(glob, ()) if base not in now][:MAX_REMEMBERED], *now]
    return bindings


def united(one: Bindings, other: Bindings) -> Bindings:
    """What either has bound. There is room for what one `bind` remembers, and as much again."""
    both = {glob: dict.fromkeys([*one.get(glob, ()), *other.get(glob, ())]) for glob in one | other}
    return {glob: list(bases)[: max(2 * MAX_REMEMBERED, len(one.get(glob, ())))] for glob, bases in both.items()}


def by_base(bindings: Bindings, routes: Sequence[Route]) -> dict[BaseId, set[str]]:
    """The globs that hold for each base."""
    globs: dict[BaseId, set[str]] = {}
    for glob, bases in bindings.items():
        for base in bases or _namesakes(glob, routes):
            globs.setdefault(base, set()).add(glob)
    return globs


def _ways_named(globs: Iterable[str], routes: Sequence[Route]) -> set[Way]:
    """The known ways to the nodes behind our peers that a glob starts with."""
    written = (fold(from_top(one)).split("/") for glob in globs for one in expanded(glob))
    starts = {start for names in written for start in accumulate(names, "{}/{}".format) if "/" in start}
    return {
        (way, route.nodes[-hops:])
        for route in (routes if any(not is_glob(start) for start in starts) else ())
        for hops, way in enumerate(accumulate(route.kb_id.split("/")[:-1], "{}/{}".format), 1)
        if fold(way) in starts
    }


def _spellings(route: Route, ways: Collection[Way]) -> Iterator[str]:
    """The route's kb_id, and what it would be by each way to a node that it passes through, unless that is a loop."""
    names = route.kb_id.split("/")
    yield route.kb_id
    for way, nodes in ways:
        if nodes[0] in route.nodes:
            further = route.nodes[: route.nodes.index(nodes[0])]
            if not any(node in further for node in nodes):
                yield "/".join([way, *names[route.hops - len(further) :]])


def _namesakes(glob: str, routes: Sequence[Route]) -> Iterator[BaseId]:
    """Until a glob's own route has been seen, names are all there is to go by. Hiding too much is the safe error."""
    for written in expanded(glob):
        names = written.removesuffix("/").split("/")[-2:]
        # The last name may be a node's, and then means all its bases.
        endings = ["/".join(names)] * ("*" not in names[0]) + [names[-1]] * (not is_glob(written))
        for fits in map(deny_matcher, set(endings)):
            for route in routes:
                last = "/".join(route.kb_id.split("/")[-2:])
                if route.hops and (fits(f"{route.origin}/{route.base[1]}") or fits(last)):
                    yield route.base
