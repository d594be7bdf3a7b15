"""Going down a foreign hub's hits until enough of them pass, since the hub picks them before our policy applies."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from contextvars import ContextVar
from math import inf
from typing import Generic, NamedTuple, TypeVar

from meshgate.bases.failure import Failure
from meshgate.policy.view import OPEN, View
from meshgate.ranking.findings import CUT, Query

log = logging.getLogger(__name__)

T = TypeVar("T")
P = TypeVar("P")

DEADLINE = ContextVar("deadline", default=inf)  # of the search in hand, on the monotonic clock
PATIENCE = 0.4  # of the time that is left; at half, a spare route would be tried
SURE_CHECKS = 20  # hits that are checked however long that takes, while none has passed


class Offer(NamedTuple, Generic[T]):
    hits: list[T]  # best first, and none that was offered before
    cut: bool  # the hub may hold matches beyond these and the earlier ones


def is_open(view: View) -> bool:
    return all(rules == OPEN for rules in (view.own, *view.relays))


def sees_all(view: View) -> bool:
    """No note is hidden from the caller, and no comment or frontmatter."""
    return view.inside and is_open(view)


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """`gather`, but the first failure ends the other calls, which have no deadline but their caller's."""
    tasks = list(map(asyncio.ensure_future, calls))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def sift(
    name: str,
    query: Query,
    view: View,
    offers: AsyncGenerator[Offer[T], None],
    check: Callable[[list[T]], Awaitable[list[P]]],
    *,
    most: int,
    at_once: int,
) -> tuple[list[P], str]:
    """What `check` lets pass, up to `most`, and why there may be more, as `Findings.short` has it.

    The next offer is asked for only while fewer hits than the caller's limit have passed.
    """
    give_up = asyncio.get_running_loop().time() + PATIENCE * (DEADLINE.get() - time.monotonic())
    tried, cut = 0, False
    passed: list[P] = []
    try:
        async with asyncio.timeout(None) as patience, aclosing(offers):
            async for offer in offers:
                for start in range(0, len(offer.hits), at_once):
                    passed += await check(batch := offer.hits[start : start + at_once])
                    tried += len(batch)
                    if len(passed) >= most:
                        return passed[:most], CUT
                    if (passed or tried >= SURE_CHECKS) and give_up < inf:
                        patience.reschedule(give_up)
                cut = offer.cut
                if len(passed) >= query.limit:
                    break
    except TimeoutError:
        if not patience.expired():
            raise
        cut = True
    except Failure as failure:
        if not passed:
            raise
        log.warning("base %s: the search for more hits failed: %s", name, failure)
        return passed, failure.cause if len(passed) < query.limit else CUT
    if cut and not passed:
        log.warning("base %s: none of a search's best hits passed; a base of only the shared notes would help", name)
    # Whether the hub's list was cut hangs on hidden notes, so whoever has any hidden is told the same either way.
    return passed, CUT if cut or not sees_all(view) else ""
