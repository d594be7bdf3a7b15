"""One WebSocket between two nodes. It carries the same signed calls as POST, both ways and many at a time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Annotated, Any, Final, Literal

import msgspec
from aiohttp import ClientWebSocketResponse, WSCloseCode, WSMsgType, web
from msgspec import Meta, Struct

from meshgate.bases.failure import Failure
from meshgate.bases.transport import MAX_REPLY_BYTES, HttpFailure
from meshgate.mesh.load import room
from meshgate.protocol.jsonrpc import DEPTH_HEADER, MALFORMED, MAX_REQUEST_BYTES

log = logging.getLogger(__name__)

MAX_IN_FLIGHT = 256  # calls in each direction; further ones wait for their turn, the lightest load first
MAX_FRAME_BYTES = MAX_REPLY_BYTES + 1024
MAX_BATCH = 64  # frames in one message
BATCH_BYTES = 64 * 1024  # a larger frame goes alone
CLOSING = 2.0  # seconds for a goodbye, which the other side may never read
NO_GOODBYE = 0  # in place of the code that a link was closed with

CALL: Final = 0
REPLY: Final = 1
CANCEL: Final = 2

Socket = ClientWebSocketResponse | web.WebSocketResponse
Answer = Callable[[bytes, Mapping[str, str]], Awaitable[tuple[int, bytes]]]  # as for a POST: to a status and a body


class Frame(Struct, array_like=True, gc=False):
    kind: Literal[0, 1, 2]
    id: int  # chosen by the caller; each direction counts for itself
    number: Annotated[int, Meta(ge=0, le=999)] = 0  # a call's depth, or a reply's HTTP status
    body: bytes = b""
    token: Annotated[str, Meta(max_length=8000)] = ""


pack = msgspec.msgpack.Encoder().encode
unpack: Callable[[bytes], list[Frame]] = msgspec.msgpack.Decoder(
    Annotated[list[Frame], Meta(max_length=MAX_BATCH)]
).decode


class LinkLost(Failure):
    """The call may be made again another way, since every call between nodes is safe to repeat."""

    def __init__(self) -> None:
        super().__init__("unreachable", "the link closed")


class Link:
    def __init__(self, socket: Socket, answer: Answer) -> None:
        self._socket, self._answer, self._loop = socket, answer, asyncio.get_running_loop()
        self._ids = count()
        self._asked: dict[int, asyncio.Future[Frame | None]] = {}
        self._queued: dict[int, tuple[int, Frame]] = {}  # those of `_asked` that wait for room, with their loads
        self._serving: dict[int, asyncio.Task[None]] = {}  # until the reply leaves, so that none pile up unread
        self._unsent: dict[tuple[int, int], Frame] = {}  # by kind and id, oldest first
        self._posted, self._all_sent = asyncio.Event(), asyncio.Event()
        self._all_sent.set()
        # In aiohttp all who wait for a full socket share one future, so a caller that gave up would cancel the rest.
        self._chore = self._loop.create_task(self._write())
        self.open, self.heard = True, time.monotonic()

    async def call(self, body: bytes, token: str, depth: int, load: int = 0) -> bytes:
        if len(body) > MAX_REQUEST_BYTES:
            raise HttpFailure(413, "")
        if not self.open:
            raise LinkLost
        number = next(self._ids)
        waiting: asyncio.Future[Frame | None] = self._loop.create_future()
        self._asked[number], self._queued[number] = waiting, (load, Frame(CALL, number, depth, body, token))
        try:
            self._fill_room()
            reply = await waiting
        finally:
            unsent = self._queued.pop(number, None) or self._unsent.pop((CALL, number), None)
            if self._asked.pop(number, None) and not unsent:
                self._post(Frame(CANCEL, number))
            self._fill_room()
        if reply is None:
            raise LinkLost
        if reply.number != 200:
            raise HttpFailure(reply.number, reply.body[:300].decode(errors="replace"))
        return reply.body

    async def run(self) -> int:
        """Reads until the link ends, and returns the code that the other side closed it with."""
        try:
            while (message := await self._socket.receive()).type is WSMsgType.BINARY:
                self.heard = time.monotonic()
                for frame in unpack(message.data):
                    if refusal := self._take(frame):
                        await self._all_sent.wait()  # stops reading, if the caller is not reading either
                        self._post(Frame(REPLY, frame.id, refusal))
                if not self.open:
                    return NO_GOODBYE  # asked for more, aiohttp would say goodbye itself, with a code of its own
            return int(message.data) if message.type is WSMsgType.CLOSE else NO_GOODBYE
        except MALFORMED:
            self.close(WSCloseCode.UNSUPPORTED_DATA)
            return NO_GOODBYE
        finally:
            self.close(WSCloseCode.GOING_AWAY)

    def close(self, code: int) -> None:
        if self.open:
            self.open = False
            for task in (*self._serving.values(), self._chore):
                task.cancel()
            for waiting in self._asked.values():
                if not waiting.done():
                    waiting.set_result(None)
            self._unsent.clear()
            self._all_sent.set()
            self._chore = self._loop.create_task(self._hang_up(code))

    async def settled(self) -> None:
        """Waits for the calls that are in flight now, and for their replies to be sent."""
        flying: list[asyncio.Future[Any]] = [*self._serving.values(), *self._asked.values()]
        if flying:
            await asyncio.wait(flying)
        await self._all_sent.wait()

    async def closed(self) -> None:
        await asyncio.gather(self._chore, return_exceptions=True)

    def _fill_room(self) -> None:
        while self._queued and self.open:
            load, frame = min(self._queued.values(), key=itemgetter(0))
            if len(self._asked) - len(self._queued) >= room(MAX_IN_FLIGHT, load):
                return
            del self._queued[frame.id]
            self._post(frame)

    def _take(self, frame: Frame) -> int | None:
        """Acts on a frame, or gives the HTTP status that refuses it."""
        if frame.kind == REPLY:
            if (waiting := self._asked.pop(frame.id, None)) and not waiting.done():
                waiting.set_result(frame)
        elif frame.kind == CANCEL:
            if task := self._serving.pop(frame.id, None):
                task.cancel()
                self._unsent.pop((REPLY, frame.id), None)
        elif frame.id in self._serving or (REPLY, frame.id) in self._unsent:
            self.close(WSCloseCode.UNSUPPORTED_DATA)
        elif len(frame.body) > MAX_REQUEST_BYTES:
            return 413
        elif len(self._serving) >= room(MAX_IN_FLIGHT, 0):
            return 429
        elif self.open:
            self._serving[frame.id] = self._loop.create_task(self._serve(frame))
        return None

    async def _serve(self, call: Frame) -> None:
        headers = {"Authorization": f"Bearer {call.token}", DEPTH_HEADER: str(call.number)}
        status, body = await self._answer(call.body, headers)
        # Too large a frame would end the link, and the other calls with it.
        self._post(Frame(REPLY, call.id, status, body) if len(body) <= MAX_REPLY_BYTES else Frame(REPLY, call.id, 413))

    def _post(self, frame: Frame) -> None:
        if self.open:
            self._unsent[frame.kind, frame.id] = frame
            self._all_sent.clear()
            self._posted.set()

    async def _write(self) -> None:
        try:
            while await self._posted.wait():
                while self._unsent:
                    await self._socket.send_bytes(pack(self._batch()))
                self._posted.clear()
                self._all_sent.set()
        except OSError:
            self.close(WSCloseCode.GOING_AWAY)

    def _batch(self) -> list[Frame]:
        """Small frames that are waiting share a message, which costs both sides little more than one of them."""
        batch: list[Frame] = []
        size = 0
        for frame in self._unsent.values():
            size += len(frame.body) + len(frame.token)
            if batch and (size > BATCH_BYTES or len(batch) == MAX_BATCH):
                break
            batch.append(frame)
        for frame in batch:
            del self._unsent[frame.kind, frame.id]
            if frame.kind == REPLY:
                self._serving.pop(frame.id, None)
        return batch

    async def _hang_up(self, code: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING):
                await self._socket.close(code=code)
