"""The node's threads, shared out so that one caller's heavy reads leave some for the others."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any

from meshgate.server.admission import ANONYMOUS_AT, working_for, working_load

THREADS = 32
THREADS_EACH = 2  # the work holds the interpreter's lock, so more would only slow the event loop
THREADS_PUBLIC = 4


@dataclass
class _Lane:
    pool: ThreadPoolExecutor
    jobs: deque[tuple[Future[Any], Callable[[], Any], int]] = field(default_factory=deque)  # lightest load first
    turns: int = 0  # running, or waiting in the pool


class FairThreads(ThreadPoolExecutor):
    """As the loop's default executor, it runs the node's own work itself and each caller's in a lane."""

    def __init__(self) -> None:
        super().__init__()
        self._known, self._public = ThreadPoolExecutor(THREADS), ThreadPoolExecutor(THREADS_PUBLIC)
        self._lanes: dict[str, _Lane] = {}
        self._lock = Lock()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if not (caller := working_for.get()):
            return super().submit(fn, *args, **kwargs)
        future: Future[Any] = Future()
        with self._lock:
            lane = self._lanes.setdefault(
                caller, _Lane(self._public if caller.startswith(ANONYMOUS_AT) else self._known)
            )
            # A caller that keeps asking and hanging up must not pile up work.
            lane.jobs = deque(job for job in lane.jobs if not job[0].cancelled())
            load = working_load.get()
            lane.jobs.insert(sum(job[2] <= load for job in lane.jobs), (future, partial(fn, *args, **kwargs), load))
            if lane.turns < THREADS_EACH:
                lane.turns += 1
                lane.pool.submit(self._turn, caller, lane)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            for lane in self._lanes.values():
                while lane.jobs:
                    lane.jobs.pop()[0].cancel()
        for pool in (self._known, self._public):
            pool.shutdown(wait, cancel_futures=cancel_futures)
        super().shutdown(wait, cancel_futures=cancel_futures)

    def _turn(self, caller: str, lane: _Lane) -> None:
        """One job, and then to the back of the pool's queue."""
        with self._lock:
            job = lane.jobs.popleft() if lane.jobs else None
        if job and job[0].set_running_or_notify_cancel():
            try:
                job[0].set_result(job[1]())
            except BaseException as error:
                job[0].set_exception(error)
        with self._lock:
            if lane.jobs:
                lane.pool.submit(self._turn, caller, lane)
                return
            lane.turns -= 1
            if not lane.turns:
                del self._lanes[caller]
