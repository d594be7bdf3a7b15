"""How many calls may be in flight, and whose are shed first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING

from meshgate.mesh.load import room
from meshgate.policy.rules import PUBLIC
from meshgate.protocol.jsonrpc import TOO_MANY_CALLS, RpcError

if TYPE_CHECKING:
    from aiohttp.web import BaseRequest

MAX_CALLS_EACH = 256
PUBLIC_SHARES = 4  # all anonymous callers together get the rate and the calls of this many
MAX_CALLS_ANONYMOUS = 64
# From BUSY calls on, the room that is left is for callers who have few in flight.
BUSY = 512
FEW = 8
MAX_CALLS = 1024
CALL_BYTES = 64 * 1024  # a request is held until its call ends, so it counts once more for each of these

OVERLOADED = 503
ANONYMOUS_AT = f"{PUBLIC}@"

# Not `is_private`, which also holds for Teredo and 6to4 addresses, and those call from the internet.
_NEARBY = tuple(
    map(ip_network, ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1", "fc00::/7", "fe80::/10"))
)

working_for: ContextVar[str] = ContextVar("working_for", default="")
working_load: ContextVar[int] = ContextVar("working_load", default=0)


def account(who: str, source: str) -> str:
    """Whose allowance a call uses. Anonymous callers share a principal, so their addresses keep them apart."""
    return ANONYMOUS_AT + source if who == PUBLIC else who


class InFlight:
    def __init__(self) -> None:
        self._calls: dict[str, int] = {}
        self._all = self._anonymous = 0

    @contextmanager
    def call(self, caller: str, size: int = 0, load: int | None = None) -> Iterator[None]:
        """Raises RpcError when there is no room. `size` is the request's, in bytes."""
        held, anonymous = self._calls.get(caller, 0), caller.startswith(ANONYMOUS_AT)
        most = MAX_CALLS_ANONYMOUS if anonymous else MAX_CALLS_EACH
        if self._all >= MAX_CALLS or (anonymous and self._anonymous >= PUBLIC_SHARES * most):
            raise _refusal(caller, OVERLOADED, "This node has too many calls in flight")
        if held >= most and held >= room(most, load):
            raise _refusal(caller, TOO_MANY_CALLS, f"Over the limit of {most} calls in flight")
        if self._all >= BUSY and held >= room(FEW, load):
            raise _refusal(caller, TOO_MANY_CALLS, f"This node is busy, and takes {FEW} calls at a time from a caller")
        weight = 1 + size // CALL_BYTES
        self._calls[caller] = held + weight
        self._all += weight
        self._anonymous += anonymous * weight
        before, load_before = working_for.set(caller), working_load.set(load or 0)
        try:
            yield
        finally:
            working_for.reset(before)
            working_load.reset(load_before)
            if held := self._calls.pop(caller) - weight:
                self._calls[caller] = held
            self._all -= weight
            self._anonymous -= anonymous * weight


def _refusal(caller: str, status: int, reason: str) -> RpcError:
    principal = PUBLIC if caller.startswith(ANONYMOUS_AT) else caller
    return RpcError(status, f"{reason}. Try again shortly", status=status).refusing(principal, "busy")


def request_source(request: "BaseRequest") -> str:
    return source_of(request.remote or "", request.headers.getall("X-Forwarded-For", [""])[-1][-100:])


@lru_cache(maxsize=1024)
def source_of(remote: str, forwarded: str = "") -> str:
    """What tells one anonymous caller from another. A proxy nearby appends its client to `X-Forwarded-For`."""
    try:
        address = ip_address(remote)
    except ValueError:
        return ""
    address = getattr(address, "ipv4_mapped", None) or address
    nearby = any(address in network for network in _NEARBY)
    if forwarded and nearby and (client := source_of(forwarded.rpartition(",")[2].strip())):
        return client
    # One IPv6 subscriber has a whole /64.
    return str(address if address.version == 4 else IPv6Network((int(address), 64), strict=False))
