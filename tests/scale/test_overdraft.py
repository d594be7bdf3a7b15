"""The rate limit's script in a real redis-server."""

import pytest

from meshgate.server.limits import RateLimiter
from meshgate.server.scale.shared import _TAKE


@pytest.mark.scale
def test_the_shared_store_lends_as_one_process_does(store):
    limiter, rate, credits = RateLimiter(), 0.001, [0, 0, 1.5, 1.5, 0, 2.5]
    shared = [bool(store.client.eval(_TAKE, 1, "peer:a", rate, credit)) for credit in credits]
    alone = [limiter.admits("peer:a", rate, 0, credit) for credit in credits]
    assert shared == alone == [True, False, True, False, False, True]
