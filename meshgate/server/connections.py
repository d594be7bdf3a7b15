"""Bounds on connections, on requests that are still arriving and on replies that are still leaving.

A full node drops the longest-waiting connection of the address that has the most. Turning newcomers away instead
would hand the node to whoever filled it, and a cap for each address would throttle a reverse proxy.
"""

import asyncio
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.streams import EmptyStreamReader

from meshgate.audit.store import STRANGER
from meshgate.server.admission import source_of
from meshgate.server.reporting import Reporter

MAX_CONNECTIONS = 2048
MAX_UPLOADS = 128  # bodies above SMALL_BODY, or of unknown size, that are still arriving
SMALL_BODY = 16 * 1024
MAX_HEADERS = 100
MAX_HEADER_BYTES = 16 * 1024  # an access token that lists 200 groups by UUID is over aiohttp's own 8 KB
PATIENCE = 30  # seconds for a connection's first headers, again for each body, and for a reply to move on
PIECE = 64 * 1024  # a larger reply is sent in pieces
MAX_LEAVING = 128 * 2**20  # bytes in all such replies

_UNHURRIED = "/_system/git/"  # an admin's push may take minutes; anybody else's is refused before it is read
_PIPELINED = EmptyStreamReader()  # in place of the body of a request that came before the last reply had left


def _last_words(status: str, text: str) -> bytes:
    head = f"HTTP/1.1 {status}\r\nRetry-After: 1\r\nConnection: close\r\nContent-Type: text/plain"
    return f"{head}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


_FULL = _last_words("503 Service Unavailable", "This node has too many connections. Try again shortly.\n")
_SLOW = _last_words("408 Request Timeout", f"A request's headers and its body must each arrive within {PATIENCE} s.\n")


class _Connection:
    __slots__ = ("handling", "moved", "progress", "source", "timer", "transport", "writer")

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport, self.source = transport, source_of((transport.get_extra_info("peername") or [""])[0])
        self.timer: asyncio.TimerHandle | None = None
        self.handling = False
        self.writer: AbstractStreamWriter | None = None  # of its latest reply
        self.progress, self.moved = (0, 0), 0.0

    def has_stalled(self, now: float) -> bool:
        unsent = self.transport.get_write_buffer_size()
        progress = unsent, self.writer.output_size if self.writer else 0
        if not unsent or progress != self.progress:
            self.progress, self.moved = progress, now
        return now - self.moved >= PATIENCE

    def stop_timer(self) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None


class _OneAtATime(deque[tuple[Any, Any]]):
    """In place of aiohttp's queue, which reads 32 pipelined requests ahead, whatever their size.

    The connection ends after the reply that is under way, and HTTP has the client send the others again.
    """

    def __init__(self, protocol: web.RequestHandler, one: _Connection) -> None:
        super().__init__()
        self._protocol, self._one, self._ending = protocol, one, False

    def append(self, request: tuple[Any, Any]) -> None:
        if not (self or self._ending or self._one.handling or self._protocol.writing_paused):
            super().append(request)
        elif not self._ending:
            # Closing a protocol that waits for a request would leave its socket open, so it is given one first.
            self._ending = True
            super().append((request[0], _PIPELINED))
            asyncio.get_running_loop().call_soon(self._protocol.close)


class _Crowd:
    """Connections by address, oldest first."""

    def __init__(self) -> None:
        self._by_source: dict[str, dict[_Connection, None]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._by_source.values()))

    def add(self, one: _Connection) -> None:
        self._by_source.setdefault(one.source, {})[one] = None

    def discard(self, one: _Connection) -> None:
        if some := self._by_source.get(one.source):
            some.pop(one, None)
            if not some:
                del self._by_source[one.source]

    def first_to_go(self) -> _Connection:
        most: dict[_Connection, None] = max(self._by_source.values(), key=len)
        return next(iter(most))


class Connections:
    """Stands between an aiohttp server and its connections, since aiohttp has no such limits of its own."""

    def __init__(self, server: Any, reporter: Reporter) -> None:
        self._reporter, self._room, self._loop = reporter, _room(), asyncio.get_running_loop()
        self._open: dict[web.RequestHandler, _Connection] = {}
        self._dropped: set[_Connection] = set()
        self._waiting, self._uploading = _Crowd(), _Crowd()  # a connection whose call is running is in neither
        self._leaving, self._leaving_bytes = _Crowd(), dict[_Connection, int]()
        self._made, server.connection_made = server.connection_made, self._connection_made
        self._lost, server.connection_lost = server.connection_lost, self._connection_lost
        self._handler, server.request_handler = server.request_handler, self._handle
        self._cut_stalled()

    def _cut_stalled(self) -> None:
        """One round for all, so that no call pays for a timer."""
        now = self._loop.time()
        self._loop.call_later(PATIENCE / 10, self._cut_stalled)
        for one in [one for one in self._open.values() if one.has_stalled(now)]:
            self._cut(one, "Its reply was not being read")

    def _connection_made(self, protocol: web.RequestHandler, transport: asyncio.Transport) -> None:
        self._made(protocol, transport)
        one = self._open[protocol] = _Connection(transport)
        protocol._messages = _OneAtATime(protocol, one)
        _buffer_little(transport)
        one.timer = self._loop.call_later(PATIENCE, self._drop, one, _SLOW)
        self._waiting.add(one)
        if len(self._open) - len(self._dropped) > self._room:
            self._drop(self._waiting.first_to_go(), _FULL)

    def _connection_lost(self, protocol: web.RequestHandler, error: BaseException | None = None) -> None:
        self._lost(protocol, error)
        if one := self._open.pop(protocol, None):
            self._stop_waiting(one)
            self._stop_leaving(one)
            self._dropped.discard(one)
            one.writer = None
            protocol._messages = deque()  # or the two would keep each other alive

    async def _handle(self, request: web.BaseRequest) -> Any:
        one = self._open.get(request.protocol)
        if one is None or one in self._dropped or request.content is _PIPELINED:
            return web.Response(status=503)
        self._stop_waiting(one)
        if not request.content.is_eof() and not request.path.startswith(_UNHURRIED):
            self._await_body(one, request)
        one.handling, one.writer = True, request.writer
        try:
            response = await self._handler(request)
            if isinstance(response, web.Response) and isinstance(body := response.body, bytes) and len(body) > PIECE:
                response.headers["Content-Length"], response.body = str(len(body)), self._pieces(one, body)
            return response
        finally:
            one.handling = False
            if request.protocol in self._open and one not in self._dropped:
                self._waiting.add(one)

    async def _pieces(self, one: _Connection, body: bytes) -> AsyncIterator[bytes]:
        """Written at once, it would pass through TLS into a buffer whose size and progress cannot be seen."""
        self._leaving.add(one)
        self._leaving_bytes[one] = len(body)
        while len(self._leaving_bytes) > 1 and sum(self._leaving_bytes.values()) > MAX_LEAVING:
            self._cut(self._leaving.first_to_go(), "Too many large replies were waiting to be read")
        try:
            for start in range(0, len(body), PIECE):
                yield body[start : start + PIECE]
        finally:
            self._stop_leaving(one)

    def _stop_leaving(self, one: _Connection) -> None:
        self._leaving.discard(one)
        self._leaving_bytes.pop(one, None)

    def _cut(self, one: _Connection, why: str) -> None:
        """In the middle of a reply there is no way to say why."""
        self._stop_leaving(one)
        self._reporter.refused(STRANGER, "connections", f"{why}; dropped a connection from {one.source}")
        one.transport.abort()

    def _await_body(self, one: _Connection, request: web.BaseRequest) -> None:
        one.timer = self._loop.call_later(PATIENCE, self._drop, one, _SLOW)
        self._waiting.add(one)
        request.content.on_eof(lambda: self._arrived(one))
        if (request.content_length or SMALL_BODY + 1) > SMALL_BODY or "Content-Encoding" in request.headers:
            self._uploading.add(one)
            if len(self._uploading) > MAX_UPLOADS:
                self._drop(self._uploading.first_to_go(), _FULL)

    def _arrived(self, one: _Connection) -> None:
        if one not in self._dropped and not one.transport.is_closing():
            self._stop_waiting(one)
            if not one.handling:  # it was refused before its body was read
                self._waiting.add(one)

    def _stop_waiting(self, one: _Connection) -> None:
        one.stop_timer()
        self._waiting.discard(one)
        self._uploading.discard(one)

    def _drop(self, one: _Connection, last_words: bytes) -> None:
        self._stop_waiting(one)
        self._dropped.add(one)
        if last_words is _FULL:
            self._reporter.refused(STRANGER, "connections", f"Too many connections; dropped one from {one.source}")
        if not one.transport.is_closing():
            one.transport.write(last_words)
            one.transport.close()
        one.timer = self._loop.call_later(1, one.transport.abort)  # closing waits for a client that may never read


def _buffer_little(transport: asyncio.Transport) -> None:
    """Otherwise TLS and the kernel take megabytes ahead, and a slow reader looks like one that has stopped."""
    transport.set_write_buffer_limits(PIECE)
    if sys.platform != "win32":
        with suppress(OSError):  # it has gone already
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, PIECE)


def _room() -> int:
    """At most half of the files that the process may open: notes, peers and the index need the rest."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * MAX_CONNECTIONS if hard == resource.RLIM_INFINITY else min(4 * MAX_CONNECTIONS, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return MAX_CONNECTIONS if soft < 0 else min(MAX_CONNECTIONS, soft // 2)
