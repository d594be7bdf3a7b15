"""The tools that search: `search`, `similar` and their federated twins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from meshgate.bases.failure import Failure
from meshgate.gateway import arguments
from meshgate.gateway.caller import Caller
from meshgate.gateway.fanout import FanOut
from meshgate.gateway.listing import Answer, hit_entry, listing
from meshgate.gateway.node import Node
from meshgate.gateway.reading import fetch
from meshgate.gateway.results import Result, ToolError, quoted
from meshgate.gateway.scope import named
from meshgate.hub.pages import Ask
from meshgate.mesh.planning import Plan
from meshgate.mesh.table import Reach, grouped
from meshgate.ranking.analysis import query_terms
from meshgate.ranking.findings import CUT, MAX_LABELS, MAX_TERMS, MAX_TITLE, Query
from meshgate.ranking.merge import merge

_READERS = {False: "note_html", True: "federated_note_html"}


async def search(node: Node, caller: Caller, given: arguments.Search, federated: bool, reader: str = "") -> Result:
    """`reader` names the tool that opens a hit, for a caller whose tools are not those of MCP."""
    if not given.query.strip():
        raise ToolError("`query` is empty. Give a few words to look for.")
    terms, caller.trail.query = query_terms(given.query), given.query
    if len(terms) > MAX_TERMS:
        raise ToolError(f"`query` has more than {MAX_TERMS} different words. Shorten it.")
    if given.timeout_ms:
        caller.shorten(given.timeout_ms)
    outlook, kb_ids = node.outlook(caller), [kb_id for kb_id in (given.kb_id, *given.kb_ids) if kb_id]
    if kb_ids:
        # No spares from elsewhere: naming a route also says who may see the query.
        reaches, unknown = named(outlook, kb_ids, federated=federated)
        plan = Plan(grouped(reaches), caller.budget, insist=True)
    elif federated:
        plan = Plan(outlook.everywhere, caller.budget)
        unknown = {peer: cause for peer, cause in outlook.unknown.items() if node.settings.peer(peer).fanout}
    else:
        plan, unknown = Plan(grouped(outlook.own)), {}
    query = Query.of(given.query, terms, given.limit, given.tags, given.status)
    if any(
        len(values) > MAX_LABELS or max(map(len, values)) > MAX_TITLE for values in (query.tags, query.status) if values
    ):
        raise ToolError(f"`tags` and `status` take at most {MAX_LABELS} values of {MAX_TITLE} characters each.")
    answer = await _answer(node, caller, query, plan, unknown, given.limit)
    return listing(answer, f"for {quoted(given.query[:200])}", {"query": given.query}, reader or _READERS[federated])


async def similar(node: Node, caller: Caller, given: arguments.Similar, federated: bool) -> Result:
    others, unknown = named(node.outlook(caller), given.kb_ids, federated=federated)
    reach, page = await fetch(node, caller, given, Ask("words"), federated)
    # The note's words go to its own base and to those that the caller named, never to the whole mesh.
    plan = Plan(
        grouped([replace(reach, like=page.note.path), *(other for other in others if other.kb_id != reach.kb_id)]),
        caller.budget,
        insist=True,
    )
    query = Query.of(page.words, page.terms, given.limit + 1, [], [])
    answer = await _answer(node, caller, query, plan, unknown, given.limit, (reach, page.note.path))
    about = {"source": hit_entry(reach, page.note, 0.0)}
    return listing(answer, f"like {quoted(page.note.path)}", about, _READERS[federated])


async def _answer(
    node: Node,
    caller: Caller,
    query: Query,
    plan: Plan,
    unknown: Mapping[str, str],
    limit: int,
    but: tuple[Reach, str] | None = None,
) -> Answer:
    search = FanOut(node, caller, query, plan)
    await search.run()
    ranked = merge(search.sources, limit + 1 + bool(but))  # one more tells whether there are more
    hits = [(search.answered[one.source], one.hit, one.score) for one in ranked]
    if but:
        hits = [one for one in hits if (one[0].base, one[1].path) != (but[0].base, but[1])]
    hits, truncated = hits[:limit], len(hits) > limit
    gaps = list(plan.gaps())
    failed = [(reach.kb_id, _failure(reach, cause), search.ms.get(reach, 0)) for reach, cause in gaps]
    failed += [(peer, Failure(cause), 0) for peer, cause in unknown.items()]
    answered, short = [], []
    for reach, source in zip(search.answered, search.sources, strict=True):
        why = source.findings.short
        if why and why != CUT:  # its hits so far are kept
            failed.append((reach.kb_id, Failure(why), search.ms[reach]))
        else:
            answered.append((reach.kb_id, search.ms[reach]))
            if why and len(hits) < limit:
                short.append(reach.kb_id)
            elif why:
                truncated = True
    required = _missing_required(node, plan, gaps, unknown) if failed else []
    hits = [] if required else hits
    caller.trail.notes += [(reach.kb_id, [hit.path]) for reach, hit, _ in hits]
    answer = Answer(hits, answered, failed, required, short, truncated and not required)
    if failed:
        caller.trail.outcome = "error" if answer.is_error else "partial"
    return answer


def _failure(reach: Reach, cause: str) -> Failure:
    failure = Failure(cause)
    if cause == "down" and reach.route.down == "suspended":
        return Failure("suspended")
    if cause == "down" and reach.route.down:
        was = Failure(reach.route.down)
        failure.reason = f"{was.status} on its last calls: {was.reason}; it is being retried in the background"
    return failure


def _missing_required(
    node: Node, plan: Plan, gaps: Sequence[tuple[Reach, str]], unknown: Mapping[str, str]
) -> list[str]:
    """Required peers that failed, or whose own bases did. What lies further on is not their failure."""
    origins = {reach.base[0] for reach, _ in gaps if not reach.route.hub}
    failed = {peer for peer, cause in unknown.items() if cause != "capped"}
    failed.update(reach.kb_id for reach, cause in gaps if reach.route.hub and cause != "cannot_filter")
    for name, unanswered in plan.first_hops().items():
        neighbour = node.router.neighbours.get(name)
        if neighbour is None or unanswered or neighbour.health.down or neighbour.identity in origins:
            failed.add(name)
    peers = {**node.settings.suspended, **node.settings.peers}
    return sorted(name for name in failed if name in peers and peers[name].required)
