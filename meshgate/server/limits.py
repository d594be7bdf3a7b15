"""How much a caller may send. Pure: it is handed the time."""

FEW = 1024  # buckets that are not worth a sweep


class RateLimiter:
    """A token bucket for each principal, which holds one second's worth of calls."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float, float]] = {}  # what was left, when, and when it is surely full
        self._sweep_at = FEW

    def __len__(self) -> int:
        return len(self._buckets)

    def admits(self, principal: str, rate: float, now: float, credit: float = 0) -> bool:
        """With `credit`, of at most a full bucket, the call may overdraw. Calls with less wait until that is repaid."""
        if len(self._buckets) >= self._sweep_at:
            # An issuer can have any number of users, and a full bucket is as good as none.
            self._buckets = {name: bucket for name, bucket in self._buckets.items() if now < bucket[2]}
            self._sweep_at = max(FEW, 2 * len(self._buckets))
        size = max(rate, 1.0)
        left, then, _ = self._buckets.get(principal, (size, now, now))
        left = min(size, left + (now - then) * rate)
        admitted = left + credit >= 1
        self._buckets[principal] = (left - admitted, now, now + 2 * size / rate)
        return admitted
