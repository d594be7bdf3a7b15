"""The history's database, for use from the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from meshgate.config.database import transaction
from meshgate.hub.history.versions import open_history

T = TypeVar("T")


class Store:
    """One connection on one thread, so work is done in the order in which it was asked for. Close it after use."""

    def __init__(self, node_folder: Path) -> None:
        self.folder, self._thread = node_folder, ThreadPoolExecutor(1, "jobs")

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(lambda: work(self._database)))

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """In one transaction."""

        def whole(database: sqlite3.Connection) -> T:
            with transaction(database):
                return work(database)

        return await self.read(whole)

    async def close(self) -> None:
        if "_database" in vars(self):
            await self.read(sqlite3.Connection.close)
        self._thread.shutdown(wait=False)

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return open_history(self.folder)
