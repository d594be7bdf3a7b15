"""When a process that shares its calls with others may begin to take them.

Neither the kernel nor open-source nginx asks `/readyz`: they send calls to whoever listens.
"""

import asyncio
import logging

from meshgate.gateway.opening import Progress

log = logging.getLogger(__name__)

STALL = 30  # seconds


class Start:
    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._moved = progress, False

    def progress(self, base: str, done: int, total: int) -> None:
        self._moved = True
        if self._progress:
            self._progress(base, done, total)

    async def wait(self, ready: asyncio.Task[None], stop: asyncio.Event) -> None:
        """Until either comes, or indexing stands still: one base that hangs must not keep the others from callers."""
        stopped = asyncio.create_task(stop.wait())
        while not (await asyncio.wait([ready, stopped], timeout=STALL, return_when=asyncio.FIRST_COMPLETED))[0]:
            if not self._moved:
                log.warning("not ready, and nothing was indexed for %g s; the port opens all the same", STALL)
                break
            self._moved = False
        stopped.cancel()
