"""The tools for a command on this machine: through the folder's running node, or else one started in this process."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from meshgate.protocol.jsonrpc import INVALID_PARAMS, RpcError, UnknownTool, encode
from meshgate.server.door import NO_SUCH_PRINCIPAL, knock

if TYPE_CHECKING:
    from meshgate.server.running import Running

__all__ = ["Session", "UnknownTool", "reload_running"]

Json = dict[str, Any]

# A client drops a server that is slow to list its tools, and only `mcp_method` notes need the index for that.
LISTING_PATIENCE = 10.0  # seconds


class Session:
    def __init__(
        self, folder: Path, principal: str | None = None, progress: Callable[[str, int, int], None] | None = None
    ) -> None:
        self._folder, self._principal, self._progress = folder, principal, progress
        self._own: Running | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._request("ping", {})  # a bad config or principal shows now, not at the first call
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._own:
            await self._own.close()

    async def tools(self) -> list[Json]:
        return list((await self._request("tools/list", {}))["tools"])

    async def instructions(self) -> str:
        return str((await self._request("initialize", {}))["instructions"])

    async def call(self, name: str, arguments: Json) -> Json:
        try:
            return await self._request("tools/call", {"name": name, "arguments": arguments})
        except RpcError as error:
            raise UnknownTool(name) if error.code == INVALID_PARAMS else error from None

    async def _request(self, method: str, params: Json) -> Json:
        body = encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        knocked = await asyncio.to_thread(knock, self._folder, "/mcp", body, self._principal)
        status, raw = knocked or await self._in_process(method, body)
        if status == NO_SUCH_PRINCIPAL:
            raise ValueError(raw.decode())
        reply: dict[str, Json] = msgspec.json.decode(raw)
        if "error" in reply:
            raise RpcError(reply["error"]["code"], reply["error"]["message"])
        return reply["result"]

    async def _in_process(self, method: str, body: bytes) -> tuple[int, bytes]:
        if self._own is None:
            # Only now: with a node running, a command need not pay for these imports.
            from meshgate.config.live import LiveConfig
            from meshgate.config.shared import store_of
            from meshgate.server.running import Running

            if store := store_of(self._folder):
                from meshgate.server.scale.joining import catch_up

                await asyncio.to_thread(catch_up, store)
            self._own = Running(LiveConfig(self._folder), self._progress)
        credential = self._own.local_credential(self._principal)
        if method == "tools/list":
            await asyncio.wait([self._own.ready], timeout=LISTING_PATIENCE)
        elif method == "tools/call":
            await asyncio.shield(self._own.ready)
        return await self._own.endpoint.handle(body, {}, credential)


def reload_running(folder: Path) -> bool:
    """Makes the folder's running node load its config at once. False when none is running."""
    return knock(folder, "/reload") is not None
