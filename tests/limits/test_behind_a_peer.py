"""The callers behind a peer share its allowance, and the heaviest are refused first."""

import asyncio
import signal
from collections import Counter

import aiohttp
import pytest

from meshgate.mesh.load import Loads, leeway
from meshgate.server.limits import RateLimiter
from tests.nodes import eventually, request_body, statuses

RATE, SECONDS = 100, 20
NOISY = "n" * 32


def served(offered):
    """The calls a second that each caller gets through, once the first burst is over. A caller is its accounts."""
    loads, limiter, got = Loads(), RateLimiter(), Counter()
    calls = [(n / rate, caller) for caller, rate in offered.items() for n in range(2 * SECONDS * rate)]
    for now, caller in sorted(calls):
        load = loads.begin(caller, 0, now)
        got[caller] += limiter.admits("peer:a", RATE, now, leeway(RATE, load)) and now >= SECONDS
        loads.end(caller, now)
    return {caller: count / SECONDS for caller, count in got.items()}


@pytest.mark.parametrize(
    "noise",
    [
        {("agent:noisy",): 150},
        {("peer:noisy",): 5000},
        {("public", "one"): 100, ("public", "two"): 100},
        {("public", str(number)): 1 for number in range(400)},
    ],
    ids=["an agent", "a peer", "two addresses", "a crowd"],
)
def test_light_callers_get_all_that_they_ask_and_the_rate_still_holds(noise):
    light = {("agent:quiet",): 10, ("public", "quiet"): 1, (): 1}  # the last is the node's own upkeep
    if len(noise) > 2:
        del light["public", "quiet"]  # it is one of the crowd
    got = served(noise | light)
    assert {caller: got[caller] for caller in light} == light
    assert sum(got.values()) == pytest.approx(RATE, abs=1)


@pytest.mark.parametrize("rate", [RATE, 3 * RATE])
def test_a_caller_on_its_own_gets_the_whole_rate(rate):
    assert served({("agent:busy",): rate}) == {("agent:busy",): pytest.approx(RATE, abs=1)}


def test_a_call_counts_while_in_flight_and_a_second_longer():
    loads = Loads()
    assert [loads.begin(["a"], 0, 0), loads.begin(["a"], 5, 60)] == [1, 7]
    loads.end(["a", "a"], 60)
    assert loads.begin(["a"], 0, 60.5) == 3
    loads.end(["a"], 60.5)
    assert (loads.begin([], 0, 62), len(loads)) == (0, 0)


def with_noisy_callers(node):
    node.configure(agents=node.settings["agents"] | {"noisy": {"token": NOISY}})
    node.policy("noisy", "**", {"to": ["agent:noisy", "public"]})


@pytest.mark.parametrize(("links", "token"), [(["ab"], None), (["ab", "bc"], NOISY)], ids=["public", "two hops"])
def test_a_noisy_caller_leaves_the_rate_at_a_peer_to_a_quiet_one(mesh, links, token):
    a, *_, last = mesh.open(*links, refresh="1h")
    kb_id = "/".join(link[1] for link in links) + "/kb"
    with_noisy_callers(a)
    last.configure(limits={"rate": 25})
    mesh.start()

    def noisy_until(*, refused):
        assert any(a.search(kb_id=kb_id, token=token)["isError"] == refused for _ in range(5000))

    quiet = []
    for _ in range(10):
        noisy_until(refused=False)
        noisy_until(refused=True)
        quiet.append(statuses(a.search(kb_id=kb_id))[kb_id])
    assert quiet.count("ok") >= 7, quiet  # a catalogue fetch, which is lighter still, may take its turn


@pytest.mark.parametrize("link", [True, False], ids=["link", "POST"])
async def test_noisy_callers_leave_calls_in_flight_at_a_peer_to_a_quiet_one(mesh, link):
    """c is frozen, so the calls that b relays to it stay in flight."""
    a, b, c = mesh.open("ab", "bc", timeout="60s", refresh="1h")
    with_noisy_callers(a)
    a.peer(b, link=link)
    mesh.start()
    a.wait_for_bases("b/c/kb")
    body = request_body("tools/call", {"name": "federated_search", "arguments": {"query": "w", "kb_id": "b/c/kb"}})
    callers = [{"Authorization": f"Bearer {NOISY}"}] * 250 + [{"X-Forwarded-For": f"192.0.2.{n}"} for n in range(150)]
    before = a.metric("meshgate_fanout_width_count")
    c.signal(signal.SIGSTOP)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        held = [asyncio.ensure_future(client.post(a.url, data=body, headers=headers)) for headers in callers]

        def all_sent():
            assert a.metric("meshgate_fanout_width_count") == before + len(callers)

        await asyncio.to_thread(eventually, all_sent)
        quiet = a.search(kb_id="b/kb", timeout_ms=10_000)
        for one in held:
            one.cancel()
    assert statuses(quiet) == {"b/kb": "ok"}
