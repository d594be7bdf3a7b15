"""Git Smart HTTP at /_system/git/BASE. A clone holds every note and all history, so it is for admins alone."""

import asyncio
import base64
import logging
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import ceil
from typing import IO, TypeVar

from aiohttp import web

from meshgate.audit.store import STRANGER, Event
from meshgate.bases.writable import WritableBase
from meshgate.hub.git import wire
from meshgate.hub.git.mirror import Mirror
from meshgate.hub.git.receiving import MAX_PUSH_BYTES, TOO_LARGE, Refused, receive
from meshgate.hub.history.ledger import Edit
from meshgate.protocol.jsonrpc import RpcError
from meshgate.server.reporting import MAX_DETAIL
from meshgate.server.running import Running

log = logging.getLogger(__name__)

T = TypeVar("T")

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
MAX_FETCH_BYTES = 10 << 20  # of a request, which lists the commits that the client has

_PIECE = 1 << 16
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="meshgate", charset="UTF-8"'}


class GitServer:
    def __init__(self, running: Running) -> None:
        self._running = running
        # Its own threads: they wait for locks and for git, and a push waits for a write in the loop's own pool.
        self._threads = ThreadPoolExecutor(4, "git")

    async def handle(self, request: web.Request) -> web.StreamResponse:
        principal, node = self._admit(request), self._running.node
        await self._pace(principal)
        name, action = request.match_info["base"], request.match_info["action"]
        base = node.bases.get(name) or node.bases.get(name.removesuffix(".git"))
        if not isinstance(base, WritableBase):
            raise web.HTTPNotFound(text="There is no base of that name with `writable: true` in meshgate.yaml.\n")
        service = action if request.method == "POST" else request.query.get("service") if action == "info/refs" else ""
        if service not in (FETCH, PUSH):
            raise web.HTTPBadRequest(text="This address is for `git clone`, `git pull` and `git push`.\n")
        if request.method == "POST" and request.content_type != f"application/x-{service}-request":
            raise web.HTTPUnsupportedMediaType(text=f"Send application/x-{service}-request.\n")
        try:
            mirror = await self._off_loop(lambda: Mirror(node.settings.folder, base.ledger))
            if request.method == "GET":
                return await self._advertise(request, mirror, service)
            if service == FETCH:
                return await self._fetch(request, mirror, principal)
            return await self._push(request, mirror, base, principal)
        except (wire.Malformed, web.RequestPayloadError) as error:
            raise web.HTTPBadRequest(text=f"The body could not be read: {error}\n") from None
        except OSError as error:
            log.error("%s: git access failed: %s", base.name, error)
            raise web.HTTPServiceUnavailable(text=f"Git access failed: {error}\n") from None

    def _admit(self, request: web.Request) -> str:
        header, refused = request.headers.get("Authorization"), self._running.endpoint.reporter.refused
        scheme, _, given = (header or "").partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                header = "Bearer " + base64.b64decode(given).partition(b":")[2].decode()
        wanted = "Git access needs an admin's token as the password"
        try:
            agent = self._running.authenticator.agent(header)
        except RpcError as error:
            refused(error.principal, error.refusal, str(error))
            raise web.HTTPUnauthorized(text=f"{error}.\n", headers=_CHALLENGE) from None
        if agent is None:
            if header:  # git always asks without a password first
                refused(STRANGER, "token", wanted)
            raise web.HTTPUnauthorized(text=f"{wanted}.\n", headers=_CHALLENGE)
        if agent.role != "admin":
            refused(agent.principal, "role", wanted)
            raise web.HTTPForbidden(text=f"{wanted}.\n")
        return agent.principal

    async def _pace(self, principal: str) -> None:
        """One git command is several requests, and git never tries one again. So each may wait one turn."""
        rate, endpoint = self._running.node.settings.rate, self._running.endpoint
        if await endpoint.admits(f"git {principal}", rate):
            return
        await asyncio.sleep(1.1 / rate)
        if not await endpoint.admits(f"git {principal}", rate):
            message = f"Over the limit of {rate:g} requests a second (`limits.rate`). Try again shortly"
            endpoint.reporter.refused(principal, "rate", message)
            raise web.HTTPTooManyRequests(text=f"{message}.\n", headers={"Retry-After": str(ceil(1 / rate))})

    async def _advertise(self, request: web.Request, mirror: Mirror, service: str) -> web.StreamResponse:
        tip, headers = await self._off_loop(mirror.refresh), _headers(service, "advertisement")
        if service == PUSH:
            return web.Response(body=wire.offer_to_pusher(tip), headers=headers)
        start = b"" if _protocol(request) == "version=2" else wire.greeting(FETCH)
        return await _upload(request, mirror, headers, start, None)

    async def _fetch(self, request: web.Request, mirror: Mirror, principal: str) -> web.StreamResponse:
        with tempfile.TemporaryFile(dir=mirror.state) as body:
            if not await _spool(request, body, MAX_FETCH_BYTES):
                raise web.HTTPRequestEntityTooLarge(MAX_FETCH_BYTES, request.content.total_bytes)
            if await asyncio.to_thread(_wants_objects, body):
                self._audit(principal, "git_fetch", "ok", "every note and its history", mirror.ledger.base, ["*"])
            return await _upload(request, mirror, _headers(FETCH, "result"), b"", body)

    async def _push(self, request: web.Request, mirror: Mirror, base: WritableBase, principal: str) -> web.Response:
        loop = asyncio.get_running_loop()

        def write(work: Callable[[Edit], None]) -> None:
            asyncio.run_coroutine_threadsafe(base.edit(principal, work), loop).result()

        def audit(outcome: str, detail: str, paths: list[str]) -> None:
            loop.call_soon_threadsafe(self._audit, principal, "git_push", outcome, detail, base.name, paths)

        def run(body: IO[bytes], whole: bool) -> bytes:
            with body:
                commands, abilities = wire.read_commands(body)
                if not commands:
                    return b""  # git tries its password with an empty push before it sends a large one
                try:
                    if not whole:
                        raise Refused(TOO_LARGE)
                    applied = receive(mirror, commands, body, principal, write)
                except (Refused, OSError) as error:
                    audit("error", str(error), [])
                    return wire.report(commands, abilities, str(error), "")
            audit("ok", f"{commands[0].old[:12]}..{commands[0].new[:12]}", applied.notes)
            return wire.report(commands, abilities, "", _remark(applied.others))

        # `run` closes it, since a push that has begun goes on when its client goes away.
        body = tempfile.TemporaryFile(dir=mirror.state)  # noqa: SIM115
        try:
            whole = await _spool(request, body, MAX_PUSH_BYTES)
        except BaseException:
            body.close()
            raise
        return web.Response(body=await self._off_loop(lambda: run(body, whole)), headers=_headers(PUSH, "result"))

    def _audit(self, principal: str, action: str, outcome: str, detail: str, base: str, paths: list[str]) -> None:
        notes = [(base, paths)] if paths else []
        self._running.node.audit.add(
            Event(time.time(), "call", principal, action, outcome, detail[:MAX_DETAIL], notes=notes)
        )

    async def _off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


async def _upload(
    request: web.Request, mirror: Mirror, headers: dict[str, str], start: bytes, body: IO[bytes] | None
) -> web.StreamResponse:
    """Streams git's answer to `body` at the client's pace, or without a body its advertisement."""
    words = ["upload-pack", "--stateless-rpc", "--strict", *([] if body else ["--advertise-refs"]), str(mirror.folder)]
    env, pipe, nowhere = mirror.git.env, asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *mirror.git.words,
        *words,
        stdin=body or nowhere,
        stdout=pipe,
        stderr=nowhere,  # git sends its errors to the client as well
        env=env | {"GIT_PROTOCOL": _protocol(request)},
    )
    assert process.stdout
    response = web.StreamResponse(headers=headers)
    try:
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(start)
            while piece := await process.stdout.read(_PIECE):
                await response.write(piece)
            await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.communicate()
    return response


async def _spool(request: web.Request, body: IO[bytes], limit: int) -> bool:
    """False past the limit. The rest is read and dropped, since git listens only once it has sent everything."""
    size = 0
    async for piece in request.content.iter_chunked(_PIECE):
        if size <= limit:
            await asyncio.to_thread(body.write, piece)
        size += len(piece)
    await asyncio.to_thread(body.seek, 0)
    return size <= limit


def _wants_objects(body: IO[bytes]) -> bool:
    """False for a request that only lists the branches."""
    with open(body.fileno(), "rb", buffering=0, closefd=False) as unbuffered:  # git reads from the same position
        wants = b"want " in unbuffered.readall()
        unbuffered.seek(0)
    return wants


def _protocol(request: web.Request) -> str:
    return max(re.findall(r"\bversion=[12]\b", request.headers.get("Git-Protocol", "")), default="")


def _headers(service: str, part: str) -> dict[str, str]:
    return {"Content-Type": f"application/x-{service}-{part}", "Cache-Control": "no-store"}


def _remark(others: list[str]) -> str:
    if not others:
        return ""
    names = ", ".join(map(repr, others[:10])) + (f" and {len(others) - 10} more" if len(others) > 10 else "")
    return f"Not notes, so kept in git but not written to the base's folder: {names}"
