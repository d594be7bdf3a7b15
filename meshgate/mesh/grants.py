"""The origin and each relay sign whom they offer a route to, so that no peer can announce one it was not given."""

import hmac
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from msgspec.json import encode
from msgspec.structs import replace

from meshgate.config.settings import Key
from meshgate.mesh.identity import is_signed_by
from meshgate.mesh.routes import Fingerprint, Grant, Route

# Grants are renewed each period and last for two, so a relay that was cut off cannot offer the route for long.
PERIOD = 3600

Seal = tuple[str, bytes, bytes]  # who signed, the signature, and the claim that it covers


def expiry(now: float) -> int:
    return (int(now) // PERIOD + 2) * PERIOD


def signed(route: Route, sign: Callable[[bytes], bytes], taker: str, until: int) -> Route:
    grant = Grant(route.onward, until, sign(_claim(route, (*route.nodes, taker), route.onward, until)))
    return replace(route, grants=(*route.grants, grant))


def all_signed(
    routes: Iterable[Route], sign: Callable[[bytes], bytes], taker: str, until: int, before: Iterable[Route]
) -> Iterator[Route]:
    """Reuses the grants of the routes that were signed for this taker `before`."""
    made = {_lasting(route): route.grants[-1] for route in before if route.grants[-1].until == until}
    for route in routes:
        grant = made.get(_lasting(route))
        yield replace(route, grants=(*route.grants, grant)) if grant else signed(route, sign, taker, until)


def is_given(route: Route, giver: str, taker: str, sound: set[Seal]) -> bool:
    """Whether an unbroken chain of grants leads from the origin, through `giver`, to `taker`.

    The seals in `sound` are not checked again, and those that pass are added to it.
    """
    way = (*route.nodes, taker)
    if not len(route.grants) == len(route.nodes) == route.hops + 1 or way[-2] != giver or len(set(way)) < len(way):
        return False
    chain = {seal(route, hop, taker) for hop in range(len(route.grants))}
    if given := _only_narrows(route) and all(is_signed_by(*one) for one in chain - sound):
        sound |= chain
    return given


def seal(route: Route, hop: int, taker: str) -> Seal:
    """Of the grant that the node at this hop made."""
    way, grant = (*route.nodes, taker)[: hop + 2], route.grants[hop]
    return way[hop], grant.signature, _claim(route, way, grant.onward, grant.until)


def lapsed(route: Route, now: float) -> bool:
    return any(grant.until < now for grant in route.grants)


def proof_of_identity(key: Key, taker: str) -> bytes:
    """What a node signs to show that it, and not one who copied its catalogue, holds this pair's key."""
    return encode(["meshgate peer", hmac.digest(key.secret, b"proof", "sha256"), taker])


def _lasting(route: Route) -> Route:
    """Without what often changes, and no claim covers."""
    return replace(route, down="", grants=())


def _only_narrows(route: Route) -> bool:
    """Whether each hop added at most its own filter. A relay that claimed a wider view would displace other routes."""
    given = [frozenset[str](), *(grant.onward for grant in route.grants)]
    steps = [*pairwise(given[:-1]), (given[-2], route.view)]
    if route.onward is not None:
        steps.append((given[-2], route.onward))
    return route.onward == given[-1] and all(
        before is not None and after is not None and before <= after and len(after) <= len(before) + 1
        for before, after in steps
    )


def _claim(route: Route, way: tuple[str, ...], onward: Fingerprint | None, until: int) -> bytes:
    # The signer's own kb_id is covered, so that no later relay can rename a hop to slip past a rule.
    kb_id = route.kb_id.split("/")[1 - len(way) :]
    return encode(["meshgate grant", route.origin, kb_id, way, onward, until], order="deterministic")
