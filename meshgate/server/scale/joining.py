"""Joins a process to the other workers and replicas of its node. Wiring only."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from multiprocessing import parent_process
from pathlib import Path

from meshgate.config.shared import ADDRESS, Missing, open_store
from meshgate.config.shared.store import Store
from meshgate.config.state import state_folder, write_private
from meshgate.mesh.identity import Identity
from meshgate.server.running import Running
from meshgate.server.scale.recollection import Recollection, seed
from meshgate.server.scale.shared import Shared
from meshgate.server.scale.siblings import spread_writes
from meshgate.server.scale.switchboard import Switchboard
from meshgate.server.scale.writer import Writer


def catch_up(store: Store, missing: Missing | None = None) -> None:
    """Before a node is made from the folder, whether or not it will serve."""
    store.start(missing)
    seed(store)


def join(store: Store, folder: Path, missing: Missing | None = None) -> None:
    """Raises OSError when the store is away: what the folder holds may have been revoked since it last ran."""
    catch_up(store, missing)
    with store.turn(offline=False, files=()):
        Identity.load(state_folder(folder))
    write_private(folder / ADDRESS, f"{store.node}\n{store.url}".encode())


@asynccontextmanager
async def sharing(running: Running, stop: asyncio.Event) -> AsyncIterator[None]:
    settings, links = running.node.settings, running.node.calls.links
    assert settings.state
    store = open_store(settings.folder, settings.node, settings.state)
    shared = running.endpoint.shared = Shared(store, partial(running.reload, settled=True))
    switchboard = links.elsewhere = Switchboard(shared, links)
    running.ready = asyncio.create_task(_ready(running.ready, shared))
    writer = Writer(running, shared)
    claiming = asyncio.create_task(writer.keep())
    recollection = Recollection(running.node.router, shared)
    recalling = asyncio.create_task(recollection.keep())

    def applied() -> None:
        writer.guard()
        if running.worker:
            spread_writes(running)

    running.applied = applied
    applied()
    if running.worker and (parent := parent_process()):
        loop = asyncio.get_running_loop()

        def orphaned() -> None:
            loop.remove_reader(parent.sentinel)
            stop.set()

        loop.add_reader(parent.sentinel, orphaned)
    try:
        await recollection.exchange()  # a worker that is replaced has not been through `join`
        yield
    finally:
        claiming.cancel()
        recalling.cancel()
        await switchboard.close()
        await shared.close()


async def _ready(node: asyncio.Task[None], shared: Shared) -> None:
    await asyncio.gather(node, shared.ready())
