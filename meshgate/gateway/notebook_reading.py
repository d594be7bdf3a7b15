"""The notebook tools that only read."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime
from difflib import get_close_matches

from msgspec.structs import replace

from meshgate import metrics
from meshgate.bases.failure import CAUSES, Failure
from meshgate.bases.writable import WritableBase
from meshgate.gateway import notebook_arguments as arguments
from meshgate.gateway.asking import view_of
from meshgate.gateway.caller import Caller
from meshgate.gateway.listing import marks
from meshgate.gateway.node import Node
from meshgate.gateway.results import NOTICE, Result, call_text, count, fenced, line, quoted, result
from meshgate.gateway.shelf import MAX_LINKS, Shelf, Stored
from meshgate.gateway.writing import Refused
from meshgate.hub.history.disk import etag_of
from meshgate.hub.index.search import filter_of
from meshgate.hub.notebooks.lifecycle import generated_by
from meshgate.hub.notebooks.splice import body_of
from meshgate.hub.notes import BadNote
from meshgate.policy.facts import fold
from meshgate.policy.view import Filter, Selector, View
from meshgate.ranking.analysis import query_terms
from meshgate.ranking.findings import LOST, MAX_TERMS, Hit, Query
from meshgate.ranking.merge import Source, merge

TOP_TAGS = 10
INDEXED = 100  # notes in `index_md`
MAX_BODY = 262_144  # characters in one answer


def shelves(node: Node, caller: Caller, only: str = "") -> list[Shelf]:
    """For reading. Raises Failure for one that is withheld, where even a missing note would tell something."""
    found = shared_shelves(node, caller, only)
    for shelf in found:
        if cause := shelf.base.withheld(caller.asker):
            raise Failure(cause)
    return found


def shared_shelves(node: Node, caller: Caller, only: str = "") -> list[Shelf]:
    """The notebooks that the caller can see, by name. A hidden one and a missing one give the same error."""
    found = [
        Shelf(base, view_of(caller, reach), caller.asker)
        for reach in sorted(node.outlook(caller).own, key=lambda reach: reach.kb_id)
        if isinstance(base := node.bases.get(reach.kb_id), WritableBase)
    ]
    chosen = [shelf for shelf in found if only.strip() in ("", shelf.name)]
    if only and not (chosen and only.strip()):
        nearest = get_close_matches(only[:200], [shelf.name for shelf in found], cutoff=0)
        raise Refused("not_found", f"There is no notebook {quoted(only)}. The nearest: {quoted(nearest)}.")
    return chosen


def find(shelf: Shelf, given: str) -> Stored:
    if stored := shelf.find(given):
        return stored
    raise Refused("not_found", f"There is no note {quoted(given)} in {shelf.name}.")


def id_of(path: str) -> str:
    return "/" + path.removesuffix(".md")


async def notebooks(node: Node, caller: Caller, given: arguments.Notebooks, federated: bool) -> Result:
    shared = shelves(node, caller)
    found = [await asyncio.to_thread(_summary, node, shelf) for shelf in shared]
    for one in found:
        one["types"] = [kind["name"] for kind in one["types"]]
    lines = [f"{count(len(found), 'notebook')}. notebook_describe gives one's types and fields."]
    lines += [f"- {_heading(one)}; types: {line(', '.join(one['types'])) or 'none'}" for one in found]
    return _answer(lines, {"notebooks": found, "count": len(found)}, await _lacking(shared, []))


async def describe(node: Node, caller: Caller, given: arguments.OfNotebook, federated: bool) -> Result:
    shelf = shelves(node, caller, given.notebook)[0]
    about = await asyncio.to_thread(_summary, node, shelf)
    hits = await asyncio.to_thread(shelf.page, "", INDEXED)
    tally = await asyncio.to_thread(shelf.tally)
    top = sorted(tally.tags.items(), key=lambda one: (-one[1], one[0]))[:TOP_TAGS]
    definition = shelf.notebook.about if caller.inside else {}
    about |= {
        "preset": definition.get("preset"),
        "top_tags": [{"tag": tag, "count": number} for tag, number in top],
        "index_md": _index(about, hits),
        "rejection_reason": None,
        "created": definition.get("created"),
    }
    caller.trail.notes.append((shelf.name, [hit.path for hit in hits]))
    lines = [_heading(about), *([f"Scope: {line(about['scope'])}"] if about["scope"] else []), "Types:"]
    for kind in about["types"]:
        said = {key: kind[key] for key in ("description", "fields", "required", "stale_after") if kind[key]}
        lines.append(f"- {line(kind['name'])} ({count(kind['count'], 'note')}) {quoted(said)}")
    lines.append(f"Top tags: {line(', '.join(f'{tag} ({number})' for tag, number in top)) or 'none'}")
    if caller.inside and shelf.notebook.problem:
        lines.append(f"It takes no writes until its owner mends {line(shelf.notebook.problem)}")
    return _answer(lines, about, await _lacking([shelf], []))


async def list_notes(node: Node, caller: Caller, given: arguments.List, federated: bool) -> Result:
    try:
        start, path = urlsafe_b64decode(given.cursor).decode().split("/", 1) if given.cursor else ("", "")
    except ValueError:
        raise Refused("invalid", "`cursor` is not one that notebook_list gave.") from None
    query, found = filter_of(Query.of("", (), 1, given.tags, given.status)), list[tuple[str, Hit]]()
    listed = shelves(node, caller, given.notebook)
    for shelf in listed:
        if shelf.name >= start and len(found) <= given.limit:
            after, room = path if shelf.name == start else "", given.limit + 1 - len(found)
            hits = await asyncio.to_thread(shelf.page, after, room, query, _of_types(shelf.view, given.types))
            found += [(shelf.name, hit) for hit in hits]
    shown, cursor = found[: given.limit], None
    lines = [f"{count(len(shown), 'note')}.", *(_item_text(*one) for one in shown)]
    if len(found) > given.limit:
        cursor = urlsafe_b64encode(f"{shown[-1][0]}/{shown[-1][1].path}".encode()).decode()
        lines.append(f"More: {call_text('notebook_list', **given.model_dump() | {'cursor': cursor})}")
    caller.trail.notes += [(name, [hit.path]) for name, hit in shown]
    items = [_item(*one) for one in shown]
    about = {"items": items, "count": len(items), "next_cursor": cursor}
    return _answer(lines, about, await _lacking(listed, given.types))


async def search(node: Node, caller: Caller, given: arguments.Search, federated: bool) -> Result:
    terms, caller.trail.query = query_terms(given.query), given.query
    if not given.query.strip() or len(terms) > MAX_TERMS:
        raise Refused("invalid", f"`query` needs 1 to {MAX_TERMS} different words.")
    query, sources = Query.of(given.query, terms, given.limit, given.tags, given.status), []
    searched = shelves(node, caller, given.notebook)
    for shelf in searched:
        metrics.base_searches(shelf.name).inc()
        findings = await shelf.base.search(query, _of_types(shelf.view, given.types))
        notes = [row for row, hit in enumerate(findings.hits) if not shelf.notebook.is_reserved(hit.path)]
        sources.append(Source(shelf.name, ("", "", shelf.name, 0), findings.only(notes)))
    found = [(searched[one.source].name, one.hit) for one in merge(sources, given.limit)]
    groups: dict[str, list[Result]] = {}
    lines = [f"{count(len(found), 'note')} for {quoted(given.query[:200])}. notebook_read reads one."]
    for name, hit in found:
        groups.setdefault(name, []).append(_item(name, hit) | {"snippet": hit.snippet})
        lines.append(f"{_item_text(name, hit)}\n  > {line(hit.snippet)}")
        caller.trail.notes.append((name, [hit.path]))
    grouped = [{"notebook": name, "results": results} for name, results in groups.items()]
    about = {"query": given.query, "count": len(found), "limit": given.limit, "groups": grouped}
    return _answer(
        lines, about, [shelf.name for shelf, one in zip(searched, sources, strict=True) if one.findings.short]
    )


async def read(node: Node, caller: Caller, given: arguments.Read, federated: bool) -> Result:
    shelf = shelves(node, caller, given.notebook)[0]

    def gather() -> tuple[Stored, dict[str, list[str]]]:
        stored = find(shelf, given.id)
        outgoing, incoming = shelf.outgoing(stored.note)[:MAX_LINKS], shelf.incoming(stored.note.path)
        return stored, {"outgoing": list(map(id_of, outgoing)), "incoming": list(map(id_of, incoming))}

    stored, links = await asyncio.to_thread(gather)
    caller.trail.notes.append((shelf.name, [stored.note.path]))
    about = {"notebook": shelf.name} | presented(stored, caller.inside) | {"links": links}
    return result(f"{presented_text(about)}\nLinks: {quoted(links)}", about)


def presented(stored: Stored, inside: bool) -> Result:
    note = stored.note
    hit = note.hit("true" in (stored.facts.fields or {}).get("stale", ()))
    names = ("type", "title", "description", "tags", "status", "verified")
    fields, body, generated, etag = {name: getattr(hit, name) for name in names}, note.body, {}, ""
    # Even the etag is private: it changes with the comments, and would confirm a guess at them.
    if inside:
        fields, generated, etag = note.frontmatter or {}, generated_by(note), etag_of(stored.raw)
        try:
            body = body_of(stored.raw)
        except BadNote:
            body = note.source
    if len(body) > MAX_BODY:
        raise Refused("limit_exceeded", f"{quoted(note.path)} is too long for one answer; note_html reads it in pages.")
    about = {"id": id_of(note.path), "etag": etag, "type": hit.type, "title": hit.title, "status": hit.status}
    about |= {"notice": NOTICE, "body": fenced(body, hit, generated.get("by", ""))}
    return about | {"verified": hit.verified, "stale": hit.stale, "generated": generated, "frontmatter": fields}


def presented_text(about: Result) -> str:
    head = f"{line(about['title'])} ({quoted(about['id'])}){' [stale]' * about['stale']}"
    etag = f"\netag: {about['etag']}" if about["etag"] else ""
    return f"{head}{etag}\nFrontmatter: {quoted(about['frontmatter'])}\n{about['body']}"


async def _lacking(found: list[Shelf], types: list[str]) -> list[str]:
    return await asyncio.to_thread(lambda: [one.name for one in found if one.lacks(_of_types(one.view, types))])


def _answer(lines: list[str], about: Result, lacking: list[str]) -> Result:
    """Says first which notebooks have lost notes, so that a short answer is not taken for the whole."""
    warnings = [f"This answer is partial. {name}: {CAUSES[LOST][1]}." for name in lacking]
    return result("\n".join([*warnings, *lines]), about | {"partial": bool(lacking)})


def _of_types(view: View, types: list[str]) -> View:
    narrower = Filter((Selector.of(where={"type": types}),))
    return replace(view, relays=(*view.relays, narrower)) if types else view


def _summary(node: Node, shelf: Shelf) -> Result:
    """The definition is no note, and no rule shares it. A peer or the public learns only what its notes show."""
    notebook, tally, inside = shelf.notebook, shelf.tally(), shelf.view.inside
    types = []
    for kind in notebook.types.values():
        about: Result = {"name": kind.name, "count": tally.types[fold(kind.name)]}
        if inside or about["count"]:
            private = {"dir": "", "description": "", "fields": (), "required": (), "stale_after": ""}
            types.append(about | ({key: getattr(kind, key) for key in private} if inside else private))
    said = {key: notebook.text(key) if inside else "" for key in ("name", "description", "scope", "status")}
    last = datetime.fromtimestamp(tally.last_modified, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    base = node.settings.bases.get(shelf.name)
    return {
        "slug": shelf.name,
        "name": said["name"] or shelf.name,
        "description": (base and base.description) or said["description"],
        "scope": said["scope"],
        "status": said["status"] or "active",
        "types": types,
        "note_count": tally.notes,
        "last_modified": last if tally.notes else None,
    }


def _heading(about: Result) -> str:
    description = f": {line(about['description'])}" if about["description"] else ""
    return f"{about['slug']} ({count(about['note_count'], 'note')}){description}"


def _index(about: Result, hits: list[Hit]) -> str:
    """Made afresh, since a stored index.md may name hidden notes."""
    lines = [f"# {about['name']}"]
    for kind in sorted({hit.type for hit in hits}):
        lines += ["", f"## {kind or 'Other'}", ""]
        lines += [f"* [{hit.title}](/{hit.path}) - {hit.description}".rstrip("- ") for hit in hits if hit.type == kind]
    if more := about["note_count"] - len(hits):
        lines += ["", f"notebook_list gives the other {more}."]
    return "\n".join(lines) + "\n"


def _item(notebook: str, hit: Hit) -> Result:
    names = ("title", "type", "description", "status", "verified", "stale")
    return {"notebook": notebook, "id": id_of(hit.path)} | {name: getattr(hit, name) for name in names}


def _item_text(notebook: str, hit: Hit) -> str:
    where = ", ".join(filter(None, [line(hit.type), f"notebook={quoted(notebook)}", f"id={quoted(id_of(hit.path))}"]))
    return f"- {line(hit.title)}{marks(hit)} ({where}){f': {line(hit.description)}' if hit.description else ''}"
