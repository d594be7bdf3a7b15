"""The one way in to the site: who the visitor is, whether there is room, and which page they ask for."""

import asyncio
import logging
from urllib.parse import quote
from weakref import WeakKeyDictionary

from aiohttp import web

from meshgate import tracing
from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.config.settings import Folder
from meshgate.gateway.caller import ANONYMOUS, Caller
from meshgate.hub.site import bundles
from meshgate.hub.site.addresses import note_at
from meshgate.hub.site.library import Library, media_type
from meshgate.hub.site.page import STATIC
from meshgate.hub.site.reader import Reader
from meshgate.protocol.jsonrpc import RpcError
from meshgate.server.admission import InFlight, account, request_source
from meshgate.server.running import Running
from meshgate.server.site import pages, responses
from meshgate.server.site.parts import ACTIONS
from meshgate.server.site.search import search
from meshgate.server.site.signing import Signing, origin_of
from meshgate.server.site.sites import Sites, sites_for
from meshgate.server.site.visit import Refused, Visit, Visitor, not_found

log = logging.getLogger(__name__)

FILES_PER_CALL = 5  # a page brings its images, so they have an allowance of their own


class Site:
    def __init__(self, running: Running) -> None:
        self._running, self._signing = running, Signing(running)
        self._in_flight = InFlight()
        self._libraries: WeakKeyDictionary[FolderBase, Library] = WeakKeyDictionary()
        self._static = {f"static/{file.name}": file for file in STATIC.iterdir()}

    async def handle(self, request: web.Request) -> web.StreamResponse:
        settings = self._running.node.settings
        source = request_source(request)
        origin = origin_of(request, settings)
        visitor = Visitor(self._running, Caller.arriving(ANONYMOUS, settings.timeout), "", source, origin)
        try:
            if (response := self._fixed(request.match_info.get("own", ""))) is None:
                credential, proof = await self._signing.identify(request)
                visitor = Visitor(self._running, Caller.arriving(credential, settings.timeout), proof, source, origin)
                response = await self._admit(visitor, request)
        except RpcError as error:
            self._running.endpoint.reporter.refusal(error)
            response = _refusal(visitor, request, Refused(f"{error.message}.", error.status))
        except Refused as refused:
            response = _refusal(visitor, request, refused)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("a page failed")
            response = _refusal(visitor, request, Refused("Internal error; the node's log says more.", 500))
        for name, value in responses.DEFAULT_HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def _fixed(self, name: str) -> web.StreamResponse | None:
        """What is the same for every visitor."""
        if file := self._static.get(name):
            return responses.own_file(file)
        for kind, bundle in bundles.BUNDLES.items():
            if name == f"frame/{kind}":
                return responses.frame(kind, bundle.name)
            if name == f"bundle/{bundle.name}.js":
                return responses.own_file(bundle.file, "max-age=31536000, immutable")
        if name.startswith(("static/", "bundle/")):
            raise web.HTTPNotFound  # with no page, since these skip the Host check
        return None

    async def _admit(self, visitor: Visitor, request: web.Request) -> web.StreamResponse:
        who, rate = visitor.caller.credential.who, self._running.node.settings.rate
        caller, is_file = account(who, visitor.source), bool(media_type(request.path))
        kind, rate = ("files", rate * FILES_PER_CALL) if is_file else ("pages", rate)
        if not await self._running.endpoint.admits(f"{kind} {caller}", rate):
            raise RpcError(429, "Too many requests. Try again shortly", status=429).refusing(who, "rate")
        with self._in_flight.call(caller):
            if request.method == "POST":
                await self._signing.check(visitor, request)
            match request.match_info.get("own"):
                case None:
                    return await self._page(visitor, request)
                # Not as an image or a style: that would let a page send words to the peers unasked.
                case "search" if request.headers.get("Sec-Fetch-Dest", "document") == "document":
                    return await search(visitor, request.query)
                case "sign-in":
                    return await self._signing.sign_in(visitor, request)
                case "sign-out" if request.method == "POST":
                    return await self._signing.sign_out(request)
            raise not_found()

    async def _page(self, visitor: Visitor, request: web.Request) -> web.StreamResponse:
        name, slash, path = request.match_info["page"].partition("/")
        sites = sites_for(self._running.node, visitor.caller)
        if not name and not slash:
            return _front(visitor, sites)
        if name not in sites:
            raise not_found()
        if not slash:
            return responses.see(f"/{quote(name)}/")
        base, folder, view = sites[name]
        try:
            reader = Reader(
                self._library(base, folder), base.trusted_for(visitor.caller.asker), view, f"/{quote(name)}"
            )
        except Failure as failure:
            raise Refused(f"These pages cannot be shown now: {failure.reason}.", 503) from None
        with self._running.endpoint.reporter.call(visitor.caller, "site", tracing.begin(None, None)):
            try:
                if request.method != "POST":
                    return await asyncio.to_thread(pages.answer, visitor, base, reader, path, request.query)
                opened = await asyncio.to_thread(note_at, reader, path)
                if not opened:
                    await asyncio.to_thread(pages.check_readable, base, reader, path)
                if not opened or not (action := ACTIONS.get(request.query.get("do", ""))):
                    raise not_found()
                return await action(Visit(visitor, base, reader, opened), request)
            finally:
                if reader.disclosed:
                    visitor.caller.trail.notes.append((name, list(dict.fromkeys(reader.disclosed))))

    def _library(self, base: FolderBase, folder: Folder) -> Library:
        return self._libraries.get(base) or self._libraries.setdefault(base, Library(folder.folder))


def _front(visitor: Visitor, sites: Sites) -> web.Response:
    items = [
        {"title": name, "url": f"/{quote(name)}/", "description": folder.description, "folder": True}
        for name, (_, folder, _) in sorted(sites.items())
    ]
    if len(items) == 1:
        return responses.see(str(items[0]["url"]))
    return responses.page(visitor, "list.html", title=visitor.running.node.settings.node, items=items)


def _refusal(visitor: Visitor, request: web.Request, refused: Refused) -> web.Response:
    if "application/json" in request.headers.get("Accept", ""):
        response = web.json_response({"error": str(refused)}, status=refused.status)
    else:
        title = "Not found" if refused.status == 404 else "That did not work"
        response = responses.page(visitor, "refusal.html", status=refused.status, title=title, message=str(refused))
    if refused.status in (429, 503):
        response.headers["Retry-After"] = "1"
    elif refused.status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="meshgate"'
    return response
