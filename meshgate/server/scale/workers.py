"""`serve --workers`: a parent that serves nothing, and keeps so many processes serving on one port."""

import logging
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from meshgate.config.problems import ConfigError
from meshgate.server.door import close_all
from meshgate.server.scale.figures import FILE

log = logging.getLogger(__name__)

PAUSE = 1  # seconds between two starts of one worker


Work = Callable[[int, Callable[[], None]], None]  # is given its number, and what to call once it takes calls


class _Worker:
    def __init__(self, work: Work, number: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._news, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_run, args=(work, number, theirs))
        self.process.start()
        theirs.close()
        self.opened, self.fault = False, ""

    def look(self) -> bool:
        """Takes in what it has said. False once it has ended."""
        alive = self.process.is_alive()
        with suppress(EOFError, OSError):
            while self._news.poll():
                self.fault = self._news.recv()
                self.opened |= not self.fault
        return alive

    def close(self) -> None:
        self._news.close()
        self.process.close()


def _run(work: Work, number: int, parent: Connection) -> None:
    try:
        work(number, lambda: parent.send(""))
    except (OSError, ConfigError) as error:
        parent.send(str(error) or repr(error))
        sys.exit(1)


def supervise(folder: Path, count: int, work: Work, patience: float) -> None:
    """Runs `work` in each process until a signal comes, which they get too. Raises OSError once none can start."""
    close_all(folder)
    (folder / FILE).unlink(missing_ok=True)
    signals = list[int]()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda got, _: signals.append(got))
    workers: dict[int, _Worker] = {}
    started: dict[int, float] = {}
    failing: set[int] = set()  # their last start ended before they took calls
    try:
        while not signals:
            for number, worker in list(workers.items()):
                alive = worker.look()
                if worker.opened:
                    failing.discard(number)
                if alive or signals:
                    continue
                cause = worker.fault or f"it ended with status {worker.process.exitcode}"
                workers.pop(number).close()
                if not worker.opened:
                    failing.add(number)
                if len(failing) == count:
                    raise OSError(f"no worker is left, and none can start: {cause}")
                log.error("worker %d %s: %s", number, "is replaced" if worker.opened else "cannot start", cause)
            for number in range(1, count + 1):
                if number not in workers and time.monotonic() >= started.get(number, 0):
                    workers[number], started[number] = _Worker(work, number), time.monotonic() + PAUSE
            wait([worker.process.sentinel for worker in workers.values()], 0.1)
    finally:
        processes = [worker.process for worker in workers.values()]
        for process in processes:
            process.terminate()
        give_up = time.monotonic() + patience
        for process in processes:
            process.join(max(0, give_up - time.monotonic()))
            process.kill()
            process.join()
        close_all(folder)
