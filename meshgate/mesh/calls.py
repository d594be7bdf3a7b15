"""One signed `tools/call` to a peer, with its reply decoded into the type that was asked for."""

import asyncio
import hmac
import secrets
import time
from asyncio import CancelledError
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from meshgate import metrics, tracing
from meshgate.bases.failure import Failure
from meshgate.bases.transport import HungUp, Transport, bearer
from meshgate.config.keys import Pairings, keyed, slot_of
from meshgate.config.keystore import KeyStore
from meshgate.config.problems import ConfigError
from meshgate.config.settings import Key, Peer
from meshgate.mesh import tokens
from meshgate.mesh.health import DOUBTFUL_SHARE
from meshgate.mesh.link import MAX_FRAME_BYTES, LinkLost, Socket
from meshgate.mesh.links import HANDSHAKE, HEARTBEAT, PROOF_HEADER, Links, proof
from meshgate.mesh.load import Loads
from meshgate.mesh.messages import CATALOGUE, Hop
from meshgate.protocol.jsonrpc import HOP_KEY, MALFORMED, REFUSED, TOO_MANY_CALLS, encode

if TYPE_CHECKING:
    from meshgate.bases.trip2g.client import Said

T = TypeVar("T")

MAX_TRIES = 4
# One look at the key store serves all the calls of a search. No command that revokes a key returns this quickly.
FRESH_ENOUGH = 0.002


class _Result(Struct, Generic[T]):
    content: T = field(name="structuredContent")


class _Error(Struct):
    code: int
    message: str = ""


class _Reply(Struct, Generic[T]):
    result: _Result[T] | None = None
    error: _Error | None = None


@cache
def _decoder(kind: Any) -> Callable[[bytes], _Reply[Any]]:
    return msgspec.json.Decoder(_Reply[kind]).decode


class Calls:
    def __init__(self, identity: str, transport: Transport) -> None:
        self._identity, self._transport = identity, transport
        self._prefix, self._numbers = secrets.token_hex(8), count()
        self.links, self.loads = Links(), Loads()
        self.timeout = 0.0  # the node's, against which the silence of a peer is measured
        self.latency: dict[str, float] = {}  # a moving mean of each peer's good calls, in seconds
        self._store: KeyStore | None = None
        self._outbound: dict[str, tuple[Peer, Pairings, Key | None]] = {}

    def follow(self, store: KeyStore) -> None:
        """Makes a key that any process rotates or revokes in this store hold from the next call."""
        self._store = store

    async def call(self, peer: Peer, tool: str, arguments: Struct, hop: Hop, depth: int, reply: type[T]) -> T:
        return (await self.signed_call(peer, tool, arguments, hop, depth, reply))[0]

    async def signed_call(
        self, peer: Peer, tool: str, arguments: Struct, hop: Hop, depth: int, reply: type[T]
    ) -> tuple[T, Key]:
        """The answer, and the key under which the peer took the call."""
        with _Counted(peer.name, tool, self):
            key, hung_up = self._key(peer, FRESH_ENOUGH), False
            for _ in range(MAX_TRIES):
                try:
                    return _unwrap(await self._send(peer, key, tool, arguments, hop, depth), reply), key
                except LinkLost:
                    continue
                except HungUp:
                    # aiohttp repeats a GET that met a stale connection, but not a POST, which also needs a new rid.
                    if hung_up:
                        raise
                    hung_up = True
                except Failure as failure:
                    # A node drops a key only once the caller has stored a later one, so a call in flight finds it.
                    if failure.cause != "refused" or (later := self._key(peer)) == key:
                        raise
                    key = later
            raise Failure("unreachable", "its key or its link keeps changing")

    async def ask(self, peer: Peer, tool: str, call: Struct, reply: type[T], seconds: float) -> tuple[T, Key]:
        """A call on this node's own behalf."""
        try:
            async with asyncio.timeout(seconds):
                return await self.signed_call(peer, tool, call, Hop(ms=int(seconds * 500)), 1, reply)
        except TimeoutError:
            raise Failure("timeout") from None

    async def ask_trip2g(self, peer: Peer, tool: str, arguments: Mapping[str, object], seconds: float) -> "Said":
        try:
            async with asyncio.timeout(seconds):
                return await self.call_trip2g(peer, tool, arguments)
        except TimeoutError:
            raise Failure("timeout") from None

    async def call_trip2g(self, peer: Peer, tool: str, arguments: Mapping[str, object], depth: int = 1) -> "Said":
        """Signed with the outbound key, and once more with the one before a rotation if that is refused."""
        from meshgate.bases.trip2g.client import call_tool

        def signed(key: Key, rid: str, body: bytes) -> dict[str, str]:
            # trip2g takes an `iat` at most 5 s ahead of its own clock.
            return bearer(tokens.sign(key, self._identity, rid, body, depth, time.time(), tokens.MAX_SKEW))

        with _Counted(peer.name, tool, self):
            if peer.url is None:
                raise Failure("no_address")
            self._key(peer)  # raises once it is revoked
            if self._store:
                peer = keyed(peer, self._store.current())
            assert peer.url
            credentials = [partial(signed, key) for key in (peer.outbound, peer.previous) if key]
            return await call_tool(self._transport.trusting(peer.ca), peer.url, tool, arguments, credentials, depth)

    def _key(self, peer: Peer, age: float = 0) -> Key:
        if peer.outbound is None:
            raise Failure("no_address")
        if self._store is None:
            return peer.outbound
        try:
            pairings = self._store.current(age)
        except ConfigError:
            raise Failure("broken", "this node's key store cannot be opened") from None
        last = self._outbound.get(peer.name)
        if not (last and last[0] is peer and last[1] is pairings):
            last = self._outbound[peer.name] = peer, pairings, slot_of(peer, "outbound", pairings).key
        if last[2] is None:
            raise Failure("not_shared", "its key was revoked here")
        return last[2]

    def keep_linked(self, peer: Peer, identity: str, seconds: float) -> None:
        async def dial() -> Socket:
            parts = urlsplit(peer.url or "")
            url = parts._replace(path=f"{parts.path.rstrip('/')}/link").geturl()
            token = tokens.sign(self._key(peer), self._identity, self._rid(), HANDSHAKE, 1, time.time())
            current = keyed(peer, self._store.current()) if self._store else peer
            proofs = " ".join(proof(key, token) for key in (current.inbound, *current.ahead) if key)
            headers, transport = bearer(token) | {PROOF_HEADER: proofs}, self._transport.trusting(peer.ca)
            try:
                async with asyncio.timeout(seconds):
                    return await transport.connect(url, headers, HEARTBEAT, MAX_FRAME_BYTES)
            except TimeoutError:
                raise Failure("timeout") from None

        self.links.keep(peer.name, dial, gives_way=self._identity > identity)

    def may_receive(self, peer: Peer, token: str, proofs: str) -> bool:
        """A link also carries our calls, so whoever opens one must hold their key as well as the key of its own."""
        try:
            expected = proof(self._key(peer), token).encode()
        except Failure:
            return peer.outbound is None
        return any(hmac.compare_digest(expected, one.encode(errors="replace")) for one in proofs.split())

    async def _send(self, peer: Peer, key: Key, tool: str, arguments: Struct, hop: Hop, depth: int) -> bytes:
        link, elsewhere = self.links.to(peer.name), self.links.elsewhere
        if not (link or peer.url or elsewhere):
            link = await self.links.awaited(peer.name)
        rid, trace = self._rid(), tracing.current.get()
        params = {"name": tool, "arguments": arguments, "_meta": {HOP_KEY: hop, **(trace.onward if trace else {})}}
        body = encode({"jsonrpc": "2.0", "id": rid, "method": "tools/call", "params": params})
        token = tokens.sign(key, self._identity, rid, body, depth, time.time())
        if link:
            return await link.call(body, token, depth, hop.load)
        if peer.url is None:
            if elsewhere:
                return await elsewhere.call(peer.name, body, token, depth)
            raise Failure("no_address")
        return await self._transport.trusting(peer.ca).post(peer.url, body, bearer(token), depth)

    def _rid(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"


class _Counted:
    """Times a call and counts its outcome. As a generator it would cost a search several times as much."""

    __slots__ = ("_began", "_calls", "_peer", "_tool")

    def __init__(self, peer: str, tool: str, calls: Calls) -> None:
        self._peer, self._tool, self._calls = peer, tool, calls

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        peer, latency, seconds = self._peer, self._calls.latency, time.monotonic() - self._began
        if error is None:
            status, latency[peer] = "ok", 0.8 * latency.get(peer, seconds) + 0.2 * seconds
        elif isinstance(error, CancelledError):
            # A client that hangs up, or sets a short deadline, must not make a healthy peer look slow.
            status = "timeout" if seconds > DOUBTFUL_SHARE * self._calls.timeout else "abandoned"
        else:
            status = error.status if isinstance(error, Failure) else "error"
        metrics.peer_calls(peer, self._tool, status).inc()
        if self._tool != CATALOGUE and status in ("ok", "timeout"):
            metrics.peer_call_seconds(peer).observe(seconds)


def _unwrap(raw: bytes, kind: Any) -> Any:
    try:
        reply = _decoder(kind)(raw)
    except MALFORMED as error:
        raise Failure("bad_reply", repr(str(error)[:300])) from None
    if reply.error is not None:
        cause = {REFUSED: "refused", TOO_MANY_CALLS: "busy"}.get(reply.error.code, "rejected")
        raise Failure(cause, repr(reply.error.message[:300]))
    if reply.result is None:
        raise Failure("bad_reply", "neither a result nor an error")
    return reply.result.content
