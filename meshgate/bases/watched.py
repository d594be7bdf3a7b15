"""A foreign base that is skipped while it is failing, so that it stops costing the deadline."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from meshgate.bases.base import Holder
from meshgate.bases.failure import OUTAGES, Failure
from meshgate.config.settings import Settings
from meshgate.hub.pages import Ask, Page
from meshgate.policy.view import View
from meshgate.ranking.findings import Findings, Query

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_PAUSE = 0.1  # seconds between two probes; it doubles up to `refresh`
REPEAT_WARNING = 10  # seconds before calls that fail with the same cause are logged again


class Probed(Holder, Protocol):
    async def probe(self) -> None:
        """A real, small search. Raises Failure unless the hub answers it."""


class Watched:
    """A failed or abandoned call only raises a doubt, since the fault may be the caller's. A probe decides."""

    def __init__(self, name: str, base: Probed, settings: Callable[[], Settings], tell: Callable[[str], None]) -> None:
        """`tell` gets the cause when the base goes down, and an empty one when it is back."""
        self.base, self._name, self._settings, self._tell = base, name, settings, tell
        self.failure: Failure | None = None
        self._quiet_until: dict[str, float] = {}
        self._doubted = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self.base.start()
        await self._probe()
        self._task = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
        await self.base.close()

    async def search(self, query: Query, view: View) -> Findings:
        found = await self._watching(self.base.search(query, view))
        if found.short in OUTAGES:
            self.check_soon()
        return found

    async def read(self, ask: Ask, view: View) -> Page:
        return await self._watching(self.base.read(ask, view))

    def methods(self, view: View) -> dict[str, str]:
        return self.base.methods(view)

    @property
    def down(self) -> str:
        return self.failure.cause if self.failure else ""

    def check_soon(self) -> None:
        self._doubted.set()

    async def _watching(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except asyncio.CancelledError:
            self.check_soon()
            raise
        except Failure as failure:
            if failure.cause in OUTAGES:
                self._warn(failure)
                self.check_soon()
            raise

    def _warn(self, failure: Failure) -> None:
        """The probe may well pass, as when it finds no hit for a wrong mapping to fail on."""
        if (now := time.monotonic()) >= self._quiet_until.get(failure.cause, 0):
            self._quiet_until[failure.cause] = now + REPEAT_WARNING
            log.warning("base %s: a call failed: %s", self._name, failure)

    async def _watch(self) -> None:
        pause = FIRST_PAUSE
        while True:
            await asyncio.sleep(FIRST_PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self.failure else None):
                    await self._doubted.wait()
            self._doubted.clear()
            await self._probe()
            pause = min(2 * pause, self._settings().refresh) if self.failure else FIRST_PAUSE

    async def _probe(self) -> None:
        before, failure = self.down, None
        try:
            async with asyncio.timeout(self._settings().timeout):
                await self.base.probe()
        except TimeoutError:
            failure = Failure("timeout")
        except Failure as error:
            failure = error
        except Exception:
            log.exception("base %s could not be probed", self._name)
            failure = Failure("broken")
        self.failure = failure
        if before != self.down:
            log.log(logging.WARNING if failure else logging.INFO, "base %s: %s", self._name, failure or "answers again")
            self._tell(self.down)
