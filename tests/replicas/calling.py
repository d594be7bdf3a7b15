"""Steady calls while a test restarts nodes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def calling(*checks, seconds=120):
    """Repeats each check until the block ends, and raises the first failure."""
    done, give_up = threading.Event(), time.monotonic() + seconds

    def repeat(check):
        check()
        while not done.wait(0.01):
            assert time.monotonic() < give_up
            check()

    with ThreadPoolExecutor(len(checks)) as pool:
        loads = [pool.submit(repeat, check) for check in checks]
        try:
            yield
        finally:
            done.set()
    for load in loads:
        load.result()
