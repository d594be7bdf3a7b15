"""A running node's parts, kept in step with its settings. Wiring only."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from meshgate.audit.recorder import Recorder
from meshgate.bases.base import Base
from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.bases.transport import Transport
from meshgate.bases.watched import Probed, Watched
from meshgate.config.settings import BaseSettings, Folder, Settings
from meshgate.config.state import state_folder
from meshgate.gateway.caller import Caller
from meshgate.gateway.opening import Progress, open_folder, open_foreign
from meshgate.mesh import memory
from meshgate.mesh.calls import Calls
from meshgate.mesh.identity import Identity
from meshgate.mesh.passing import hub_mark, trip2g_peers
from meshgate.mesh.router import Router
from meshgate.mesh.routes import Route
from meshgate.mesh.table import Outlook


class Node:
    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        self._progress = progress
        self.identity = Identity.load(state_folder(settings.folder))
        self._transport = Transport()
        self.calls = Calls(self.identity.id, self._transport)
        self.router = Router(self.identity, self.calls, settings.folder / memory.FILE)
        self.bases: dict[str, Base] = {}
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self.settings = settings
        self.audit = Recorder(lambda: self.settings)
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        """Does not wait, so no call can see one policy with another config's bases or peers."""
        before, now = _sources(self.settings), _sources(settings)
        for name in list(self.bases):
            if now.get(name) != before[name]:
                self._retire(name)
        self.settings, self.calls.timeout = settings, settings.timeout
        for name in now.keys() - self.bases.keys():
            base = self.bases[name] = self._open(name, settings.bases.get(name))
            self._starting[name] = asyncio.create_task(base.start())
        self.router.apply(settings)

    async def ready(self) -> None:
        """Returns once the bases are indexed and each peer was tried once."""
        if self._starting:
            await asyncio.wait(self._starting.values())
        await self.router.all_tried()

    async def close(self) -> None:
        for name in list(self.bases):
            self._retire(name)
        await asyncio.gather(self.router.close(), self.audit.close(), *self._closing)
        await self._transport.close()

    def outlook(self, caller: Caller) -> Outlook:
        outlook = self.router.table.outlook(caller.principal, caller.relayed)
        if (peer := caller.credential.peer) and peer.kind == "trip2g" and peer.url:
            mark = hub_mark(peer.url)  # its query never goes back to it, by any route
            outlook = outlook.only(lambda reach: reach.route.hub != mark)
        visited = caller.hop.visited
        if peer and (neighbour := self.router.neighbours.get(peer.name)) and neighbour.identity:
            visited = (*visited, neighbour.identity)
        return outlook.within(caller.depth, visited) if caller.depth else outlook

    def down(self, route: Route) -> str:
        """The cause, if any. A folder's route is never marked as down, since asking it costs no time."""
        return self.bases[route.kb_id].down if route.kb_id in self.bases else route.down

    def withheld(self, route: Route, caller: Caller) -> str:
        """The cause, if an own base may not be read for this caller just now."""
        base = self.bases.get(route.kb_id)
        return base.withheld(caller.asker) if isinstance(base, FolderBase) else ""

    def _open(self, name: str, base: BaseSettings | None) -> Base:
        """Without settings, it is the trip2g peer of that name."""
        if isinstance(base, Folder):
            return open_folder(name, base, lambda: self.settings, self._progress)
        foreign = open_foreign(name, base) if base else self._open_peer(name)
        return Watched(name, foreign, lambda: self.settings, partial(self.router.base_is, name))

    def _open_peer(self, name: str) -> Probed:
        from meshgate.bases.trip2g.base import Trip2gBase
        from meshgate.bases.trip2g.client import Said

        async def call(tool: str, arguments: Mapping[str, object], depth: int) -> Said:
            if name not in self.settings.peers:
                raise Failure("not_shared")  # removed in the middle of a read
            return await self.calls.call_trip2g(self.settings.peers[name], tool, arguments, depth)

        return Trip2gBase(name, call)

    def _retire(self, name: str) -> None:
        self._starting.pop(name).cancel()
        self.router.bases_down.pop(name, None)
        closing = asyncio.create_task(self.bases.pop(name).close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)


def _sources(settings: Settings) -> dict[str, object]:
    """A base restarts when its entry changes. A trip2g peer is a base too, whose keys are looked up for each call."""
    bases: dict[str, object] = {name: replace(base, description="") for name, base in settings.bases.items()}
    return bases | {name: peer.url for name, peer in trip2g_peers(settings.peers).items()}
