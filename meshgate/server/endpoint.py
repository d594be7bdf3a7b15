"""The MCP endpoint without its transport: a body and its headers in, a status and a body out."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import UNSET, Raw

from meshgate import tracing
from meshgate.config.keys import ROTATE
from meshgate.gateway import guidance, tools
from meshgate.gateway.caller import NO_HOP, Caller, Credential
from meshgate.gateway.for_trip2g import call_for_trip2g
from meshgate.gateway.node import Node
from meshgate.gateway.relay import MESH_CALLS
from meshgate.mesh import rekeying
from meshgate.mesh.load import leeway
from meshgate.mesh.messages import Hop
from meshgate.policy.rules import PUBLIC
from meshgate.protocol import eras, jsonrpc
from meshgate.protocol.eras import Result
from meshgate.protocol.jsonrpc import DEPTH_HEADER, INTERNAL_ERROR, INVALID_PARAMS, TOO_MANY_CALLS, Params, RpcError
from meshgate.server import pairing
from meshgate.server.admission import PUBLIC_SHARES, InFlight, account
from meshgate.server.auth import Authenticator, Signed
from meshgate.server.limits import RateLimiter
from meshgate.server.reporting import Reporter

if TYPE_CHECKING:
    from meshgate.server.scale.shared import Shared

log = logging.getLogger(__name__)

T = TypeVar("T")

_NO_PARAMS = Params()
_decode_hop = msgspec.json.Decoder(Hop).decode
_decode_arguments = msgspec.json.Decoder(dict[str, Any] | None).decode


class Endpoint:
    def __init__(self, node: Node, authenticator: Authenticator) -> None:
        self._node, self._authenticator = node, authenticator
        self._limiter, self.reporter = RateLimiter(), Reporter(node)
        self.in_flight = InFlight()
        self.shared: Shared | None = None

    async def handle(
        self, body: bytes, headers: Mapping[str, str], local: Credential | None = None, source: str = ""
    ) -> tuple[int, bytes]:
        """`local` is the credential of a command on this machine, which has proved itself another way."""
        request_id = None
        try:
            message = jsonrpc.parse(body)
            request_id = None if message.id is UNSET else message.id
            params = message.params or _NO_PARAMS
            if self.shared:
                await self.shared.catch_up()
            user = None if local else await self._authenticator.signed_in(headers.get("Authorization"))
            caller = await self._admit(body, headers, params, local, user, source)
            if not caller.credential.peer:
                jsonrpc.check_values(body)
            if request_id is None or message.method is UNSET:
                return 202, b""
            modern = eras.is_modern(message.method, params, headers)
            with self.in_flight.call(account(caller.credential.who, source), len(body), caller.load):
                if message.method == "tools/call":
                    with self.reporter.call(caller, params.name, _trace(params, headers)):
                        result = await self._call(caller, params)
                else:
                    result = await self._dispatch(caller, message.method, params, modern)
            return 200, jsonrpc.success(request_id, eras.completed(result, modern))
        except RpcError as error:
            self.reporter.refusal(error)
            return error.status, jsonrpc.failure(request_id, error)
        except Exception:
            log.exception("a call failed")
            return 200, jsonrpc.failure(
                request_id, RpcError(INTERNAL_ERROR, "Internal error; the node's log says more")
            )

    async def describe(self, headers: Mapping[str, str]) -> tuple[int, bytes]:
        """`GET <endpoint>/federation`, which only a peer may ask."""
        caller = await self.signed(b"", headers)
        return (caller, b"") if isinstance(caller, int) else (200, jsonrpc.encode(pairing.describe(self._node, caller)))

    async def signed(self, text: bytes, headers: Mapping[str, str]) -> Caller | int:
        """The peer that signed `text` for a request with no body, or else the HTTP status of the refusal."""
        try:
            caller = await self._admit(text, headers, _NO_PARAMS, None)
        except RpcError as error:
            self.reporter.refusal(error)
            return error.status if error.status in (429, 503) else 401
        return caller if caller.credential.key else 401

    async def _admit(
        self,
        body: bytes,
        headers: Mapping[str, str],
        params: Params,
        local: Credential | None,
        user: Credential | None = None,
        source: str = "",
    ) -> Caller:
        settings, depth = self._node.settings, _depth(headers.get(DEPTH_HEADER))
        credential = local or user or self._authenticator.identify(headers.get("Authorization"), body, depth)
        if self.shared and isinstance(credential, Signed) and credential.peer and credential.claims:
            await self.shared.spend(credential.peer.name, credential.claims)
        hop = NO_HOP
        if credential.peer:
            self._node.router.heard_from(credential.peer.name)
            depth = max(depth, 1)  # a peer is a hop away, whatever it says
            if params.meta and params.meta.hop:
                hop = _decoded(_decode_hop, params.meta.hop, "_meta")
        caller = Caller.arriving(credential, settings.timeout, depth, hop)
        if credential.principal == PUBLIC:
            caller.source = source
        if not local and not await self.within_rate(credential.who, source, caller.load):
            message = f"Over the limit of {settings.rate:g} calls a second (`limits.rate`). Try again shortly"
            raise RpcError(TOO_MANY_CALLS, message, status=429).refusing(credential.who, "rate")
        if max(depth, len(hop.visited)) > settings.max_depth:
            raise RpcError(INTERNAL_ERROR, "federation max depth exceeded").refusing(credential.who, "too_deep")
        if self._node.identity.id in hop.visited:
            raise RpcError(INTERNAL_ERROR, "this call has been here before").refusing(credential.principal, "loop")
        return caller

    async def within_rate(self, who: str, source: str, load: int | None = None) -> bool:
        rate = self._node.settings.rate
        return await self.admits(account(who, source), rate, leeway(rate, load)) and (
            who != PUBLIC or await self.admits(PUBLIC, PUBLIC_SHARES * rate)
        )

    async def admits(self, bucket: str, rate: float, credit: float = 0) -> bool:
        """Counts one request, for all of the node's processes together. While the store is away, for this one."""
        if self.shared and (verdict := await self.shared.admits(bucket, rate, credit)) is not None:
            return verdict
        return self._limiter.admits(bucket, rate, time.monotonic(), credit)

    async def _dispatch(self, caller: Caller, method: str, params: Params, modern: bool) -> Result:
        node = self._node
        match method, modern:
            case "tools/list", _:
                return eras.tool_list(tools.list_tools(node, caller), modern)
            case "server/discover", True:
                return eras.discovery(await guidance.greeting(node, caller))
            case "initialize", False:
                return eras.handshake(params, await guidance.greeting(node, caller))
            case "ping", False:
                return {}
        raise eras.unknown_method(method, modern)

    async def _call(self, caller: Caller, params: Params) -> Result:
        name, peer, arguments = params.name, caller.credential.peer, params.arguments or Raw(b"{}")
        if not isinstance(name, str):
            raise RpcError(INVALID_PARAMS, "`params.name` must name a tool")
        if name in MESH_CALLS and peer and peer.kind == "meshgate":
            decode, answer = MESH_CALLS[name]
            reply = await answer(self._node, caller, _decoded(decode, arguments, "arguments"))
            return {"content": (), "structuredContent": reply}
        if name == rekeying.REKEY and peer and peer.kind == "meshgate" and caller.credential.key:
            call = _decoded(rekeying.decode_call, arguments, "arguments")
            return await pairing.rekey(self._authenticator.store, caller.credential, call)
        given = _decoded(_decode_arguments, arguments, "arguments")
        if name == ROTATE:
            rotated = await pairing.rotate_secret(self._authenticator.store, caller.credential, given or {})
            self._authenticator.reread_keys()
            return rotated
        return await (call_for_trip2g if caller.is_trip2g else tools.call_tool)(self._node, caller, name, given or {})


def _trace(params: Params, headers: Mapping[str, str]) -> tracing.Trace:
    if params.meta and params.meta.traceparent:
        return tracing.begin(params.meta.traceparent, params.meta.tracestate)
    return tracing.begin(headers.get("traceparent"), headers.get("tracestate"))


def _decoded(decode: Callable[[Raw], T], raw: Raw, part: str) -> T:
    try:
        return decode(raw)
    except jsonrpc.MALFORMED as error:
        raise RpcError(INVALID_PARAMS, f"`params.{part}` is not valid: {str(error)[:300]}") from None


def _depth(header: str | None) -> int:
    """A malformed depth counts as none, as it does in trip2g. A meshgate peer signs the real one."""
    return int(header[:9]) if header and header.isascii() and header.isdigit() else 0
