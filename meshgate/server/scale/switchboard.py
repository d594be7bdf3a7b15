"""Reaches a peer whose link another worker or replica holds. Calls pass through the store, sealed."""

import asyncio
import secrets
from collections.abc import Coroutine
from contextlib import suppress
from itertools import count
from typing import Any, Literal

import msgspec
from redis import RedisError

from meshgate.bases.failure import Failure
from meshgate.bases.transport import HttpFailure
from meshgate.config.sealing import StoreError
from meshgate.config.shared.store import Away
from meshgate.mesh.link import LinkLost
from meshgate.mesh.links import COMEBACK, HEARTBEAT, Links
from meshgate.server.scale.shared import CHECK, Shared

_LOST = 0  # in place of an HTTP status
STALE = 3  # seconds of silence after which a process, frozen perhaps, no longer counts as holding a link

# A peer's holders are scored by when each last said so, on the store's clock.
_NOW = """
local time = redis.call('TIME')
local now, stale = time[1] + time[2] / 1e6, tonumber(ARGV[1])
"""
_HOLD = f"""{_NOW}
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - stale)
return redis.call('ZADD', KEYS[1], now, ARGV[2])
"""
_FRESH = f"{_NOW}return redis.call('ZREVRANGEBYSCORE', KEYS[1], '+inf', now - stale)"


class Message(msgspec.Struct, array_like=True):
    kind: Literal["call", "reply", "cancel", "linked"]
    sender: str
    id: int = 0
    peer: str = ""
    number: int = 0  # a call's depth, or a reply's HTTP status
    body: bytes = b""
    token: str = ""


class Switchboard:
    """Each process listens on a channel of its own, and names that channel under each peer whose link it holds."""

    def __init__(self, shared: Shared, links: Links) -> None:
        self._shared, self._links, self._redis = shared, links, shared.redis
        self._me, self._ids = f"{shared.prefix}process:{secrets.token_hex(8)}", count()
        self._all = f"{shared.prefix}all"
        self._hold, self._fresh = self._redis.register_script(_HOLD), self._redis.register_script(_FRESH)
        self._asked: dict[int, asyncio.Future[Message]] = {}
        self._serving: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._start(self._listen())
        self._start(self._announce())

    async def close(self) -> None:
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=1)
        while self._tasks:  # the listener may miss a cancellation: see `Shared.ask`
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=CHECK)
            self._tasks = {task for task in self._tasks if not task.done()}

    def changed(self, peer: str, *, due_back: bool) -> None:
        if due_back:
            self._start(self.expect(peer))
        self._changed.set()

    async def call(self, peer: str, body: bytes, token: str, depth: int) -> bytes:
        """Raises LinkLost when the call should be signed afresh and made again."""
        try:
            while True:
                for holder in await self._freshest_first(peer):
                    call = Message("call", self._me, next(self._ids), peer, depth, body, token)
                    if reply := await self._exchange(holder, call):
                        if reply.number == 200:
                            return reply.body
                        if reply.number != _LOST:
                            raise HttpFailure(reply.number, "")
                    await self.expect(peer)  # it will dial again
                    await self._gone(peer, holder)
                    raise LinkLost
                if self._links.to(peer):
                    raise LinkLost  # it has just dialled this very process
                if not await self._shared.ask(self._redis.exists, self._holders(peer) + ":due"):
                    raise Failure("no_address")
                await asyncio.sleep(0.02)
        except Away:
            raise Failure("unreachable", "the `state` store is away") from None

    async def expect(self, peer: str) -> None:
        """Its link is being closed only to be opened anew, so calls wait for it."""
        with suppress(Away):
            await self._shared.ask(self._redis.set, self._holders(peer) + ":due", 1, px=int(COMEBACK * 1000))

    async def _gone(self, peer: str, holder: bytes | str) -> None:
        await self._shared.ask(self._redis.zrem, self._holders(peer), holder)

    async def _freshest_first(self, peer: str) -> list[bytes]:
        return list(await self._shared.ask(self._fresh, [self._holders(peer)], [STALE]))

    def _holders(self, peer: str) -> str:
        return f"{self._shared.prefix}link:{peer}"

    async def _exchange(self, holder: bytes, call: Message) -> Message | None:
        waiting = self._asked[call.id] = asyncio.get_running_loop().create_future()
        try:
            listening = await self._send(holder, call)
            while listening and not (await asyncio.wait([waiting], timeout=CHECK))[0]:
                listening = (await self._shared.ask(self._redis.pubsub_numsub, holder))[0][1]
                listening = listening and holder in await self._freshest_first(call.peer)
            return waiting.result() if waiting.done() else None
        except asyncio.CancelledError:
            self._start(self._tell(holder, Message("cancel", self._me, call.id)))
            raise
        finally:
            del self._asked[call.id]

    async def _send(self, channel: bytes | str, message: Message) -> int:
        sealed = self._shared.master.seal(msgspec.msgpack.encode(message))
        return int(await self._shared.ask(self._redis.publish, channel, sealed))

    async def _tell(self, channel: bytes | str, message: Message) -> None:
        with suppress(Away):
            await self._send(channel, message)

    async def _listen(self) -> None:
        while True:
            with suppress(RedisError, OSError):
                async with self._redis.pubsub() as channel:
                    await channel.subscribe(self._me, self._all)
                    # A connection that died in silence does not answer the ping.
                    while (got := await channel.get_message(timeout=HEARTBEAT)) or (got := await _pinged(channel)):
                        if got["type"] == "message":
                            with suppress(StoreError):  # another node of this name, in another database
                                raw = self._shared.master.unseal(got["data"])
                                self._heard(msgspec.msgpack.decode(raw, type=Message))
            await asyncio.sleep(CHECK)

    def _heard(self, message: Message) -> None:
        which = message.sender, message.id
        if message.kind == "call":
            self._serving[which] = self._start(self._serve(message))
            self._serving[which].add_done_callback(lambda _: self._serving.pop(which, None))
        elif message.kind == "cancel" and which in self._serving:
            self._serving[which].cancel()
        elif message.kind == "reply" and (waiting := self._asked.get(message.id)) and not waiting.done():
            waiting.set_result(message)
        elif message.kind == "linked":
            self._links.changed(message.peer)

    async def _serve(self, call: Message) -> None:
        reply = Message("reply", self._me, call.id, number=_LOST)
        try:
            if link := self._links.to(call.peer):
                reply.body, reply.number = await link.call(call.body, call.token, call.number), 200
        except HttpFailure as failure:
            reply.number = failure.code
        except LinkLost:
            pass
        await self._tell(call.sender, reply)

    async def _announce(self) -> None:
        """Over and over, since the store may have forgotten, and to show that this process still runs."""
        held: set[str] = set()
        while True:
            self._changed.clear()
            with suppress(Away):
                now = self._links.held()
                for peer in held - now:
                    await self._gone(peer, self._me)
                for peer in now:
                    if await self._shared.ask(self._hold, [self._holders(peer)], [STALE, self._me]):
                        await self._send(self._all, Message("linked", self._me, peer=peer))
                held = now
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK):
                    await self._changed.wait()

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _pinged(channel: Any) -> Any:
    await channel.ping()
    return await channel.get_message(timeout=HEARTBEAT / 2)
