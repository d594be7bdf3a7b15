"""What stands at a path in one base. All of it blocks."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import TypeVar

from aiohttp import web

from meshgate.bases.folder import FolderBase
from meshgate.hub.site import feeds, layouts, navigation
from meshgate.hub.site.addresses import BadRedirect, home_of, note_at, onward, slugged
from meshgate.hub.site.attachments import is_served
from meshgate.hub.site.dressing import Heading
from meshgate.hub.site.library import media_type
from meshgate.hub.site.navigation import PAGE_OF_FOLDER
from meshgate.hub.site.page import Document, Part, problem
from meshgate.hub.site.reader import Opened, Reader
from meshgate.hub.site.tree import name_of
from meshgate.server.site import responses
from meshgate.server.site.parts import BLOCKS, LAYOUTS
from meshgate.server.site.visit import Refused, Visit, Visitor, not_found

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_CONTENTS = 200

_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[A-Za-z0-9]{2,8})?")


def answer(
    visitor: Visitor, base: FolderBase, reader: Reader, path: str, query: Mapping[str, str]
) -> web.StreamResponse:
    path, page = unicodedata.normalize("NFC", path), query.get("page", "0")
    if not re.fullmatch("[0-9]{1,6}", page):
        raise not_found()
    if (path.endswith("/") or not path) and reader.tree.holds(path):
        return _folder(visitor, base, reader, path, int(page))
    if opened := note_at(reader, path):
        if opened.note.path.removesuffix(".md") != path:
            return responses.see(reader.url(opened.note.path))
        return _style(reader, opened) if "style" in query else _note(Visit(visitor, base, reader, opened))
    if media_type(path) and is_served(reader, path):
        file = reader.library.folder / reader.library.files().on_disk.get(path, path)
        if os.path.realpath(file) == str(file) and file.is_file():
            reader.disclosed.append(path)
            return responses.Attachment(file)
    if reader.tree.holds(f"{path}/"):
        return responses.see(reader.url(f"{path}/"))
    if path == "sitemap.xml" and (sitemap := feeds.sitemap(reader, visitor.origin, int(page))):
        return _document(sitemap)
    check_readable(base, reader, path)
    return _by_slug(visitor, base, reader, path)


def check_readable(base: FolderBase, reader: Reader, path: str) -> None:
    """For an address that was just tried in vain. Raises Refused if only a fault keeps its page from the visitor."""
    if reader.tree.links.resolve(f"/{path}", "") in reader.failed or any(
        one.tree.links.resolve(f"/{path}", "")
        or one.tree.holds(f"{path.rstrip('/')}/".lstrip("/"))
        or slugged(one, path)
        for one in reader.among(base.unread(reader.snapshot))
    ):
        raise Refused("This page cannot be read just now; the node's log says why.", 503)


def _by_slug(visitor: Visitor, base: FolderBase, reader: Reader, path: str) -> web.Response:
    """Last, so that a slug never takes the place of a note, a file or a folder."""
    found = list(filter(None, map(reader.open, slugged(reader, path)[:PAGE_OF_FOLDER])))
    if len(found) > 1:
        items, around = [navigation.item(reader, one.note.path) for one in found], _around(base, reader, "")
        return responses.page(visitor, "list.html", title="Several notes have this slug", items=items, site=around)
    if opened := found[0] if found else path and home_of(reader, f"{path.rstrip('/')}/"):
        return _note(Visit(visitor, base, reader, opened))
    raise not_found()


def _folder(visitor: Visitor, base: FolderBase, reader: Reader, folder: str, page: int) -> web.Response:
    """Its home note, or else a list."""
    if not page and (home := home_of(reader, folder)):
        return _note(Visit(visitor, base, reader, home))
    page, children = max(page, 1), reader.tree.children(folder)
    shown = children[(page - 1) * PAGE_OF_FOLDER : page * PAGE_OF_FOLDER]
    if not shown:
        raise not_found()
    return responses.page(
        visitor,
        "list.html",
        title=name_of(folder) or base.name,
        items=[navigation.item(reader, child) for child in shown],
        before=page - 1,
        after=page + 1 if page * PAGE_OF_FOLDER < len(children) else 0,
        site=_around(base, reader, folder),
    )


def _note(visit: Visit) -> web.Response:
    reader, opened, note = visit.reader, visit.opened, visit.opened.note
    reader.disclosed.append(note.path)
    fault = ""
    try:
        if address := onward(reader, opened):
            return responses.see(address)
    except BadRedirect as error:
        fault = problem(f"This note's `redirect` cannot be followed: {error}.")
    body, headings, titled = _body(visit)
    if isinstance(body, Document):
        return _document(body)
    parts = [body, *filter(None, (_guarded(block, visit) for block in BLOCKS))]
    if any('<figure class="drawing"' in part.html for part in parts):
        parts.append(Part("", scripts=("drawings.js",)))
    top = min((heading.level for heading in headings), default=0)
    contents = [one._asdict() | {"depth": one.level - top} for one in headings if one.level - top < 3][:MAX_CONTENTS]
    response = responses.page(
        visit.visitor,
        "note.html",
        parts,
        title=note.title,
        titled=titled,
        note=navigation.about(opened),
        language=opened.text("lang") if _LANGUAGE.fullmatch(opened.text("lang")) else "",
        body=fault + body.html,
        blocks=[part.html for part in parts[1:] if part.html],
        wide=body.wide or opened.says("wide"),
        contents=contents if len(contents) > 1 and not opened.says("toc", "false") else [],
        properties=navigation.properties(reader, opened),
        backlinks=navigation.backlinks(reader, note.path),
        site=_around(visit.base, reader, note.path),
    )
    if opened.says("noindex"):
        response.headers["X-Robots-Tag"] = "noindex"
    return response


def _body(visit: Visit) -> tuple[Part | Document, list[Heading], bool]:
    """With its headings, and whether the page is to give it a title."""
    name, note, fault = visit.opened.text("layout"), visit.opened.note, ""
    if built_in := LAYOUTS.get(name.lower()):
        return _guarded(built_in, visit), [], True
    if name.lower() not in ("", "default"):
        try:
            return layouts.custom(visit.reader, visit.opened), [], False
        except layouts.BadLayout as error:
            fault = problem(f"This note's layout cannot be used: {error}.")
    if note.problem and visit.reader.view.inside:
        fault = problem(f"This note's frontmatter cannot be read: {note.problem}.")
    return Part(fault + visit.without_title(note.body)), visit.dressing.tally.headings, True


def _guarded(make: Callable[[Visit], T], visit: Visit) -> T | Part:
    try:
        return make(visit)
    except Exception:
        log.exception("%s: a part of %r failed", visit.base.name, visit.opened.note.path)
        return Part(problem("This part of the page failed; the node's log says more."))


def _style(reader: Reader, opened: Opened) -> web.Response:
    try:
        return _document(Document(layouts.source(reader, opened, ".css") or "", "text/css"))
    except layouts.BadLayout:
        raise not_found() from None


def _around(base: FolderBase, reader: Reader, path: str) -> dict[str, object]:
    menu, crumbs = navigation.menu(reader, path), navigation.crumbs(reader, path)
    return {"name": base.name, "url": reader.url(""), "here": reader.url(path), "menu": menu, "crumbs": crumbs}


def _document(document: Document) -> web.Response:
    return web.Response(text=document.text, content_type=document.content_type)
