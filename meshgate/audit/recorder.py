"""Takes events from the request path at the cost of an append, and writes them in batches."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

from meshgate.audit import store
from meshgate.audit.store import Event
from meshgate.config.settings import Settings

log = logging.getLogger(__name__)

FLUSH = 1.0  # seconds
BATCH = 250  # events that are written without waiting for that, so that a busy node holds few
TRIM = 60.0
MAX_WAITING = 100_000  # events held while the log cannot be written


class Recorder:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._events: list[Event] = []
        self._refusals: dict[tuple[str, str], Event] = {}
        self._lost, self._fault, self._trimmed = 0, "", -TRIM
        self._writing, self._due, self._closing = asyncio.Lock(), asyncio.Event(), False
        self._task = asyncio.create_task(self._run())

    def add(self, event: Event) -> None:
        if len(self._events) < MAX_WAITING:
            self._events.append(event)
            if len(self._events) == BATCH:
                self._due.set()
        else:
            self._lost += 1

    def refused(self, principal: str, reason: str, detail: str) -> None:
        if same := self._refusals.get((principal, reason)):
            same.count += 1
        else:
            self._refusals[principal, reason] = Event(time.time(), "refusal", principal, "", reason, detail)

    async def close(self) -> None:
        self._closing = True
        self._due.set()
        await self._task

    async def flush(self) -> None:
        """Once this returns, a reader finds all that happened before, unless the log cannot be written."""
        async with self._writing:
            events, self._events = [*self._events, *self._refusals.values()], []
            if self._lost:
                detail = "these events were lost while the log could not be written"
                events.append(Event(time.time(), "gap", "", "", "lost", detail, count=self._lost))
            self._refusals, self._lost = {}, 0
            try:
                await self._write(events)
                self._fault = ""
            except (OSError, sqlite3.Error) as error:
                if self._fault != str(error):
                    log.error("the audit log cannot be written (%s); events are held in memory", error)
                self._fault, waiting = str(error), events + self._events
                self._events = waiting[:MAX_WAITING]
                self._lost += sum(event.count for event in waiting[MAX_WAITING:])

    async def _run(self) -> None:
        while not self._closing:
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH):
                    await self._due.wait()
            self._due.clear()
            await self.flush()
        await self.flush()

    async def _write(self, events: list[Event]) -> None:
        now, settings = time.monotonic(), self._settings()
        trim = now - self._trimmed >= TRIM
        if not events and not trim:
            return
        await asyncio.to_thread(store.append, settings.folder, events, settings.audit if trim else None)
        if trim:
            self._trimmed = now
