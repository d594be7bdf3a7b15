"""How the callers behind a peer share that peer's allowance. Pure: it is handed the time.

Each call says how hard its caller is pressing, and the lighter it is, the further it may go past a limit. So the
heaviest caller can use the whole allowance, and is also the first to be refused.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from math import log1p

LINGER = 1.0  # seconds for which a call counts after its end
EXTRA_CALLS = 64  # in flight
MAX_LOAD = 10_000
_LOG_MAX = log1p(MAX_LOAD)


class Loads:
    """For each account, its calls that are in flight or have just ended."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, int] = {}
        self._ended: deque[tuple[float, Hashable]] = deque()

    def __len__(self) -> int:
        return len(self._calls)

    def begin(self, accounts: Sequence[Hashable], so_far: int, now: float) -> int:
        """The call's load. It adds to what came with the call, so a noisy peer cannot pass for a light one."""
        calls, ended = self._calls, self._ended
        while ended and ended[0][0] <= now:
            account = ended.popleft()[1]
            if left := calls.pop(account) - 1:
                calls[account] = left
        for account in accounts:
            count = calls[account] = calls.get(account, 0) + 1
            so_far += count
        return min(so_far, MAX_LOAD)

    def end(self, accounts: Sequence[Hashable], now: float) -> None:
        for account in accounts:
            self._ended.append((now + LINGER, account))


def leeway(most: float, load: int | None) -> float:
    """All of `most` for no load, and a like step less for each doubling, so that heavy callers are told apart too.

    None is for a caller that speaks only for itself.
    """
    return 0 if load is None or load >= MAX_LOAD else most * (1 - log1p(load) / _LOG_MAX)


def room(calls: int, load: int | None) -> float:
    """A limit on calls in flight, as it holds for a call with this load."""
    return calls + leeway(min(calls, EXTRA_CALLS), load)
