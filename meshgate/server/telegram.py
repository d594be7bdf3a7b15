"""Joins Telegram publishing to a running node. Wiring only."""

import asyncio
import logging
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import cached_property

from filelock import FileLock, Timeout

from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.config.database import transaction
from meshgate.config.settings import Folder, Settings
from meshgate.config.state import state_folder
from meshgate.config.urls import note_url
from meshgate.gateway.node import Node
from meshgate.hub.automation import jobs
from meshgate.hub.automation.store import Store
from meshgate.hub.history.versions import open_history
from meshgate.hub.telegram.planning import Look
from meshgate.hub.telegram.posts import open_posts
from meshgate.hub.telegram.sending import LONGEST_DELAY, send
from meshgate.hub.telegram.shelf import Memory, Shelf
from meshgate.policy.rules import PUBLIC
from meshgate.policy.view import View

log = logging.getLogger(__name__)

POLL = 0.1  # seconds
REST = 10  # seconds, after a look has failed
CLAIM_PATIENCE = 5  # seconds for the replicas' store to answer


async def deliver(node: Node, job: jobs.Job, _: Store) -> str:
    if "held" in job.payload:
        raise jobs.Fail(job.payload["held"])
    name = job.payload["base"]

    async def look(path: str) -> Shelf | None:
        if isinstance(base := node.bases.get(name), FolderBase):
            await base.refresh([path])
        return _shelf(node, name, Memory())

    try:
        with closing(await asyncio.to_thread(open_posts, node.settings.folder)) as database:
            return await send(database, job, look)
    except (Failure, OSError) as error:
        raise jobs.Retry(f"The notes cannot be read just now: {error}", min(job.attempt, LONGEST_DELAY)) from None


async def keep_planning(node: Node, is_ours: Callable[[str, str], Awaitable[bool]]) -> None:
    """Until it is cancelled. Of several workers, the one that holds the lock plans."""
    lease, loop = FileLock(state_folder(node.settings.folder) / "telegram.lock"), asyncio.get_running_loop()
    claimant = secrets.token_hex(8)  # so that a look which failed halfway keeps what it had claimed

    async def claim(name: str) -> bool:
        async with asyncio.timeout(CLAIM_PATIENCE):
            return await is_ours(name, claimant)

    planner = _Planner(node, lambda name: asyncio.run_coroutine_threadsafe(claim(name), loop).result(REST))
    try:
        while True:
            with suppress(Timeout):
                if lease.is_locked or lease.acquire(blocking=False):
                    await planner.round()
            await asyncio.sleep(POLL)
    finally:
        lease.release(force=True)


class _Planner:
    def __init__(self, node: Node, is_ours: Callable[[str], bool]) -> None:
        self._node, self._is_ours = node, is_ours
        self._memories: dict[str, Memory] = {}
        self._last: dict[str, tuple[object, object, int, float]] = {}

    async def round(self) -> None:
        for name in self._node.settings.telegram if self._node.settings.is_leader else ():
            # A folder that is away is no reason to withdraw its posts.
            with suppress(Failure):
                if shelf := _shelf(self._node, name, self._memories.setdefault(name, Memory())):
                    try:
                        await asyncio.to_thread(self._plan, self._node.settings, shelf)
                    except Exception as error:
                        expected = isinstance(error, OSError | sqlite3.Error)
                        log.error("%s: Telegram posts wait: %r", name, error, exc_info=not expected)
                        await asyncio.sleep(REST)

    def _plan(self, settings: Settings, shelf: Shelf) -> None:
        """Looks only if the config or the notes have changed, a job has written, or a time has come."""
        version = self._posts.execute("PRAGMA data_version").fetchone()[0]
        was = self._last.get(shelf.base)
        if was and was[0] is settings and was[1] is shelf.snapshot and was[2] == version and was[3] > time.time():
            return
        looks = [Look(self._posts, shelf, channel, time.time()) for channel in shelf.config.channels]
        for look in looks:
            look.run(self._enqueue, self._is_ours)
        self._last[shelf.base] = settings, shelf.snapshot, version, min(look.next_time for look in looks)

    def _enqueue(self, orders: list[jobs.Order]) -> None:
        if orders:
            with closing(open_history(self._node.settings.folder)) as history, transaction(history):
                for order in orders:
                    jobs.enqueue(history, order)

    @cached_property
    def _posts(self) -> sqlite3.Connection:
        return open_posts(self._node.settings.folder)


def _shelf(node: Node, name: str, memory: Memory) -> Shelf | None:
    """Raises Failure while the index cannot be trusted."""
    settings, base = node.settings, node.bases.get(name)
    entry, config = settings.bases.get(name), settings.telegram.get(name)
    if not (config and isinstance(entry, Folder) and isinstance(base, FolderBase)):
        return None

    def page_url(path: str) -> str:
        return note_url(settings, name, path) if settings.public_url else ""  # loopback is of no use to a reader

    seen = settings.policy.filter(PUBLIC, name)
    return Shelf(name, entry.folder, config, base.trusted(), View(seen) if seen else None, page_url, memory)
