"""`serve --workers`: a parent that serves nothing, and keeps so many processes serving on one port."""

import logging
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from meshgate.server.door import close_all
from meshgate.server.scale.figures import FILE

log = logging.getLogger(__name__)

PAUSE = 1  # seconds between two starts of one worker


def supervise(folder: Path, count: int, work: Callable[..., None], patience: float) -> None:
    """Runs `work(worker=NUMBER)` in each process until a signal comes, which they get too."""
    close_all(folder)
    (folder / FILE).unlink(missing_ok=True)
    context, signals = multiprocessing.get_context("spawn"), list[int]()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda got, _: signals.append(got))
    workers: dict[int, BaseProcess] = {}
    started: dict[int, float] = {}
    try:
        while not signals:
            for number in range(1, count + 1):
                if (worker := workers.get(number)) and not worker.is_alive():
                    log.error("worker %d ended with status %s, and is replaced", number, worker.exitcode)
                    workers.pop(number).close()
                if number not in workers and time.monotonic() >= started.get(number, 0):
                    workers[number] = context.Process(target=work, kwargs={"worker": number})
                    workers[number].start()
                    started[number] = time.monotonic() + PAUSE
            wait([worker.sentinel for worker in workers.values()], 0.1)
    finally:
        for worker in workers.values():
            worker.terminate()
        give_up = time.monotonic() + patience
        for worker in workers.values():
            worker.join(max(0, give_up - time.monotonic()))
            worker.kill()
            worker.join()
        close_all(folder)
