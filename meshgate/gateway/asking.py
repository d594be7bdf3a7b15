"""Asking the next step of a route: a base of this node, or a peer. Agents' calls and relayed ones share it."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from meshgate import metrics
from meshgate.bases.asks import Likeness, Passage
from meshgate.bases.base import Base
from meshgate.bases.failure import HIDDEN, Failure
from meshgate.bases.sifting import DEADLINE
from meshgate.gateway.caller import ONWARD_SHARE, Caller
from meshgate.gateway.node import Node
from meshgate.hub.pages import Ask, Page
from meshgate.mesh import messages
from meshgate.mesh.health import DOUBTFUL_SHARE
from meshgate.mesh.messages import Filters, Hop, ReadCall, ReadReply, SearchCall, SearchReply, narrowing
from meshgate.mesh.table import Reach
from meshgate.policy.view import View
from meshgate.ranking.findings import Findings, Query

log = logging.getLogger(__name__)

T = TypeVar("T")


def view_of(caller: Caller, reach: Reach) -> View:
    if reach.route.hub:
        return Passage(reach.filters[0], reach.filters[1:], caller.inside, reach.behind, caller.depth + 1)
    return View(reach.filters[0], reach.filters[1:], caller.inside)


def _gone(node: Node, name: str) -> Failure:
    """For a base or a peer that is suspended, or was removed since the call was planned."""
    return Failure("suspended" if name in node.settings.suspended else "not_shared")


def _base(node: Node, caller: Caller, reach: Reach) -> Base:
    if reach.route.kb_id not in node.bases:
        raise _gone(node, reach.route.kb_id)
    if reach.behind and caller.depth + reach.behind.count("/") >= reach.route.reach:
        raise Failure("too_deep")
    if cause := node.withheld(reach.route, caller):
        raise Failure(cause)
    return node.bases[reach.route.kb_id]


async def search_base(node: Node, caller: Caller, reach: Reach, query: Query) -> Findings:
    base = _base(node, caller, reach)
    metrics.base_searches(reach.route.kb_id).inc()
    DEADLINE.set(caller.deadline)
    if reach.like:
        query = Likeness(**asdict(query), path=reach.like)
    return await base.search(query, view_of(caller, reach))


async def search_peer(node: Node, caller: Caller, reaches: Sequence[Reach], query: Query) -> list[Findings | str]:
    """For each route through one peer, its findings or the cause of its failure."""
    call = SearchCall(query, [reach.beyond for reach in reaches], {one.beyond: one.like for one in reaches if one.like})
    reply = await _call(node, caller, reaches, messages.SEARCH, call, SearchReply)
    if [outcome.kb_id for outcome in reply.outcomes] != call.kb_ids:
        raise Failure("bad_reply", "it answered for other bases than it was asked for")
    return [_checked(outcome.found, reach, query) for reach, outcome in zip(reaches, reply.outcomes, strict=True)]


async def read(node: Node, caller: Caller, reach: Reach, ask: Ask) -> Page:
    try:
        page = await _read(node, caller, reach, ask)
    except Failure as failure:
        caller.trail.denied |= failure.detail == HIDDEN
        raise
    if (disclosed := (reach.kb_id, [page.note.path])) not in caller.trail.notes:
        caller.trail.notes.append(disclosed)
    return page


async def _read(node: Node, caller: Caller, reach: Reach, ask: Ask) -> Page:
    try:
        async with asyncio.timeout(caller.remaining):
            if not reach.peer:
                return await _base(node, caller, reach).read(ask, view_of(caller, reach))
            reply = await _call(node, caller, [reach], messages.READ, ReadCall(reach.beyond, ask), ReadReply)
    except TimeoutError:
        raise Failure("timeout") from None
    if isinstance(reply.found, str):
        raise Failure(reply.found)
    messages.check_note(reply.found.note, narrowing(reach.filters))
    return reply.found


async def _call(node: Node, caller: Caller, reaches: Sequence[Reach], tool: str, call: Struct, reply: type[T]) -> T:
    neighbour = node.router.neighbours.get(reaches[0].peer)
    if neighbour is None:
        raise _gone(node, reaches[0].peer)
    allowed, loads, name = caller.remaining, node.calls.loads, reaches[0].peer
    # The public counts as a whole too, so that many addresses do not pass for many light callers.
    accounts = [(name, account) for account in (caller.credential.who, caller.source) if account]
    hop = Hop(
        ms=max(int(allowed * ONWARD_SHARE * 1000), 0),
        visited=(*caller.hop.visited, node.identity.id),
        budget=len(frozenset().union(*(reach.calls for reach in reaches))) - 1,
        relayed=not caller.inside,
        filters=Filters.of({reach.beyond: way for reach in reaches if (way := narrowing(reach.filters))}),
        load=loads.begin(accounts, caller.hop.load, time.monotonic()),  # last, so that `end` is sure to follow
    )
    try:
        answer = await node.calls.call(neighbour.peer, tool, call, hop, caller.depth + 1, reply)
    except Failure as failure:
        node.router.failed(neighbour, failure)
        raise
    except asyncio.CancelledError:
        # Silence counts against a peer only if it had the node's whole timeout, not a caller's short one.
        # After a shorter one, as at a relay or when a spare route has answered, a probe decides.
        waited = (allowed - caller.remaining) / node.settings.timeout
        if waited > ONWARD_SHARE:
            node.router.failed(neighbour, Failure("timeout"))
        elif waited > DOUBTFUL_SHARE:
            neighbour.doubted = True
            neighbour.wake.set()
        raise
    finally:
        loads.end(accounts, time.monotonic())
    node.router.record(neighbour, None)
    return answer


def _checked(found: Findings | str, reach: Reach, query: Query) -> Findings | str:
    if isinstance(found, str):
        return Failure(found).cause
    try:
        messages.check_findings(found, query, narrowing(reach.filters))
    except Failure as failure:
        log.warning("%s: %s", reach.kb_id, failure)
        return failure.cause
    return found
