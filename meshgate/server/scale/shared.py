"""A serving process's use of the `state` store: the latest keys and tokens, the replay record and the rate limit."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from hashlib import sha256
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from meshgate.config.problems import ConfigError
from meshgate.config.sealing import find_master
from meshgate.config.shared import copy
from meshgate.config.shared.record import IDENTITY, LEAD, Entry
from meshgate.config.shared.store import OPTIONS, PATIENCE, Away, Store
from meshgate.mesh.tokens import MAX_SKEW, Claims
from meshgate.protocol.jsonrpc import INTERNAL_ERROR, REFUSED, RpcError

log = logging.getLogger(__name__)

CHECK = 0.25  # seconds
USUAL_LEAD = 1  # seconds by which a peer's clock may be ahead of the store's before that is written down

# The record is one key, which also says since when this run of the server has kept it. So a restart, a failover,
# a flush or an eviction shows, and a token that may have been spent before then is not taken.
_SPEND = """
local now = tonumber(redis.call('TIME')[1])
local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
redis.call('ZADD', KEYS[1], 'NX', -now, run)
local age = now + tonumber(redis.call('ZSCORE', KEYS[1], run))
if ARGV[1] == '' then return {0, now, age} end
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now)
return {redis.call('ZADD', KEYS[1], 'NX', now + ARGV[2], ARGV[1]), now, age}
"""
_TAKE = """
local time, rate = redis.call('TIME'), tonumber(ARGV[1])
local now, size = time[1] + time[2] / 1e6, math.max(rate, 1)
local bucket = redis.call('HMGET', KEYS[1], 'left', 'then')
local left = math.min(size, (bucket[1] or size) + math.max(0, now - (bucket[2] or now)) * rate)
local taken = left + ARGV[2] >= 1 and 1 or 0
redis.call('HSET', KEYS[1], 'left', left - taken, 'then', string.format('%.6f', now))
redis.call('EXPIRE', KEYS[1], math.ceil(2 * size / rate) + 1)
return taken
"""
_CLAIM = """
redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])
return redis.call('GET', KEYS[1]) == ARGV[1] and 1 or 0
"""


class Shared:
    def __init__(self, store: Store, reload: Callable[[], Awaitable[None]]) -> None:
        self.store, self.prefix, self.master = store, store.prefix, find_master(store.folder)
        pool = BlockingConnectionPool.from_url(store.url, max_connections=32, retry=Retry(NoBackoff(), 0), **OPTIONS)
        self.redis: Any = Redis.from_pool(pool)
        self.fault = ""  # while it is set, no call waits for the store
        self._spend, self._take = self.redis.register_script(_SPEND), self.redis.register_script(_TAKE)
        self._reload = reload
        self._identity = (store.folder / IDENTITY).read_bytes()
        self._revision = b""
        self._syncing = asyncio.Lock()
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        self._watcher.cancel()
        await self.redis.aclose()

    async def ready(self) -> None:
        """Waits for a replay record that is brand new to be of use."""
        with suppress(Away):
            if (age := (await self.ask(self._spend, [self.prefix + "seen"], [""]))[2]) <= USUAL_LEAD:
                await asyncio.sleep(USUAL_LEAD + 1 - age)

    async def ask(self, command: Callable[..., Awaitable[Any]], *arguments: Any, **options: Any) -> Any:
        """Raises Away."""
        if self.fault:
            raise Away(self.fault)
        task = asyncio.current_task()
        assert task
        cancels = task.cancelling()
        try:
            async with asyncio.timeout(2 * PATIENCE):
                return await command(*arguments, **options)
        except (RedisError, OSError) as error:
            self._failed(self.store.away(error))
            raise Away(self.fault) from None
        finally:
            # The client sends under `wait_for`, which in Python 3.11 drops a cancellation that comes as it ends.
            if task.cancelling() > cancels:
                raise asyncio.CancelledError

    async def catch_up(self) -> None:
        """Before a credential is looked at: what any replica has made or revoked by now holds for this call."""
        with suppress(Away):
            if (revision := await self.ask(self.redis.hget, self.prefix + "record", "revision")) != self._revision:
                await asyncio.shield(self._sync(revision or b"none"))

    def middleware(self, endpoint: Collection[str]) -> Middleware:
        """Catches up for every route but the probes and the `endpoint`, which does so itself."""

        @web.middleware
        async def current(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.path not in (*endpoint, "/healthz", "/readyz"):
                await self.catch_up()
            return await handler(request)

        return current

    async def spend(self, peer: str, claims: Claims) -> None:
        """Raises RpcError unless this is certainly the token's first use."""
        known = self.store.record.get(LEAD + peer)
        lead, seconds = known.weight if known else USUAL_LEAD, claims.exp + 2 * MAX_SKEW - int(time.time())
        try:
            mark = sha256(f"{peer} {claims.rid}".encode()).digest()[:16]
            new, now, age = await self.ask(self._spend, [self.prefix + "seen"], [mark, seconds])
            if not new:
                message = "Federation auth failed: this rid was used before"
                raise RpcError(REFUSED, message).refusing(f"peer:{peer}", "replay")
            if claims.iat <= now - age + lead:
                raise Away("the replay record is younger than the token")
            if claims.iat - now > lead:
                await asyncio.to_thread(self.store.sync, (), {LEAD + peer: Entry(claims.iat - now + 1, 0, b"")})
        except (OSError, ConfigError):
            message = "This node cannot check signed calls just now. Try again shortly"
            raise RpcError(INTERNAL_ERROR, message, status=503).refusing(f"peer:{peer}", "state") from None

    async def admits(self, bucket: str, rate: float, credit: float = 0) -> bool | None:
        """As `RateLimiter.admits`, for all processes together. None while the store is away."""
        try:
            return bool(await self.ask(self._take, [f"{self.prefix}rate:{bucket}"], [rate, credit]))
        except Away:
            return None

    async def claim(self, job: str, seconds: float, claimant: str = "") -> bool:
        """True for the first who asks, until that time has passed. One that names itself may ask again. Raises Away."""
        values = claimant or secrets.token_hex(8), int(seconds * 1000)
        return bool(await self.ask(self.redis.eval, _CLAIM, 1, f"{self.prefix}job:{job}", *values))

    async def leave(self, name: str, value: bytes, seconds: int) -> None:
        """For whichever process gets the next step of an exchange. Raises Away."""
        await self.ask(self.redis.set, f"{self.prefix}left:{name}", self.master.seal(value), ex=seconds)

    async def collect(self, name: str) -> bytes | None:
        sealed = await self.ask(self.redis.getdel, f"{self.prefix}left:{name}")
        return self.master.unseal(sealed) if sealed else None

    async def _sync(self, wanted: bytes | None = None, removed: Collection[str] = ()) -> None:
        async with self._syncing:
            if wanted and (wanted == self._revision or self.fault):
                return
            try:
                revision = await asyncio.to_thread(self.store.sync, removed)
                if (first := self.store.record.get(IDENTITY)) and first.value != self._identity:
                    raise OSError(
                        "this replica began with an identity of its own while the store was empty; restart it"
                    )
                if revision != self._revision:
                    await self._reload()
                self._revision = revision
                if self.fault:
                    # A sync may only read, which a store that is full or read-only still allows.
                    await asyncio.to_thread(self.store.evaluate, _SPEND, 1, self.prefix + "seen", "")
                    log.info("the `state` store answers again")
                    self.fault = ""
            except (OSError, ConfigError) as error:
                self._failed(error)

    async def _watch(self) -> None:
        seen, missing = None, set[str]()
        while True:
            try:
                # With the revision, or a file that came and was deleted between two looks would pass unseen.
                stamps = copy.stamps(self.store.folder, self.store.record), self._revision
                if self.fault or missing or stamps != seen:
                    seen = stamps
                    await self._sync(removed=missing)
                await self.catch_up()
                with suppress(Away):  # so that a new replay record begins without waiting for a call
                    await self.ask(self._spend, [self.prefix + "seen"], [""])
            except Exception:
                log.exception("the shared state could not be followed")
            # A file counts as removed at the second look, since an editor may take it away in order to save it.
            missing = self.store.missing
            await asyncio.sleep(CHECK)

    def _failed(self, error: Exception) -> None:
        if not self.fault:
            log.error("%s. Signed calls are refused until that is mended", error)
        self.fault = str(error)
