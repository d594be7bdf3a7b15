"""One noisy caller beside a quiet one: in the counters, and at a real node."""

import asyncio
import contextvars
import threading
from contextlib import ExitStack

import aiohttp
import pytest

from meshgate.bases.folder import FolderBase
from meshgate.protocol.jsonrpc import RpcError
from meshgate.server import admission, threads
from meshgate.server.admission import InFlight, account, source_of, working_for
from meshgate.server.local import Session
from tests.nodes import hits, request_body, text
from tests.proxy import Proxy

NOISY = "n" * 32


def fill(stack, in_flight, caller, **about):
    """How many calls got in, and the status that stopped the next."""
    for count in range(10_000):
        try:
            stack.enter_context(in_flight.call(caller, **about))
        except RpcError as error:
            return count, error.status
    raise AssertionError("no call was refused")


def test_a_busy_node_keeps_its_last_room_for_callers_with_few_calls():
    in_flight = InFlight()
    for _ in range(2):  # all the room comes back
        with ExitStack() as stack:
            got = [fill(stack, in_flight, f"agent:{number}") for number in range(67)]
        assert got == [(256, 429)] * 2 + [(8, 429)] * 63 + [(8, 503), (0, 503)]


def test_a_large_request_counts_as_several_calls():
    in_flight = InFlight()
    for _ in range(2):
        with ExitStack() as stack:
            got = [fill(stack, in_flight, account("public", str(number)), size=1_000_000) for number in range(5)]
        assert got == [(4, 429)] * 3 + [(4, 503), (0, 503)]


@pytest.mark.parametrize(("others", "counts"), [(0, [282, 22, 16]), (2, [12, 2, 2])], ids=["idle", "busy"])
def test_a_peers_heavy_callers_leave_calls_in_flight_for_its_light_ones(others, counts):
    in_flight = InFlight()
    with ExitStack() as stack:
        for number in range(others):
            fill(stack, in_flight, f"agent:{number}")
        assert [fill(stack, in_flight, "peer:a", load=load)[0] for load in (256, 10, 0)] == counts


def test_a_peers_light_callers_get_a_thread_before_its_heavy_ones(monkeypatch):
    monkeypatch.setattr(threads, "THREADS_EACH", 1)
    release, order = threading.Event(), []
    with threads.FairThreads() as pool:
        jobs = []
        for load in (0, 200, 201, 3):
            with InFlight().call("peer:a", load=load):
                jobs.append(pool.submit(lambda load=load: release.wait() and order.append(load)))
        release.set()
        for job in jobs:
            job.result(10)
    assert order == [0, 3, 200, 201]


def test_anonymous_callers_together_leave_room_for_known_ones():
    in_flight = InFlight()
    with ExitStack() as stack:
        got = [fill(stack, in_flight, account("public", f"192.0.2.{number}")) for number in range(5)]
        assert got == [(64, 429)] * 3 + [(64, 503), (0, 503)]
        assert fill(stack, in_flight, "peer:bob")[0] == admission.MAX_CALLS_EACH


@pytest.mark.parametrize(
    ("remote", "forwarded", "source"),
    [
        ("127.0.0.1", "", "127.0.0.1"),
        ("10.0.0.2", "made-up, 192.0.2.7", "192.0.2.7"),
        ("11.0.0.2", "192.0.2.7", "11.0.0.2"),
        ("2001:0:1:2::3", "192.0.2.7", "2001:0:1:2::/64"),
        ("fd00::2", "192.0.2.7", "192.0.2.7"),
        ("127.0.0.1", "nonsense", "127.0.0.1"),
        ("::ffff:192.0.2.7", "", "192.0.2.7"),
        ("2001:db8:0:1:a:b:c:d", "", "2001:db8:0:1::/64"),
    ],
)
def test_only_a_proxy_nearby_may_name_its_client(remote, forwarded, source):
    assert source_of(remote, forwarded) == source


@pytest.mark.parametrize("noisy", [["peer:noisy"], [account("public", str(number)) for number in range(50)]])
def test_heavy_work_leaves_threads_for_other_callers_and_for_the_node(noisy):
    release = threading.Event()

    def submit(caller, *work):
        context = contextvars.copy_context()
        context.run(working_for.set, caller)
        return context.run(pool.submit, *work)

    with threads.FairThreads() as pool:
        try:
            heavy = [submit(noisy[number % len(noisy)], release.wait) for number in range(200)]
            assert submit("agent:quiet", int, "1").result(10) == submit("", int, "1").result(10) == 1
            assert isinstance(submit("agent:quiet", int, "x").exception(10), ValueError)
            assert sum(one.running() for one in heavy) <= threads.THREADS_PUBLIC and heavy.pop().cancel()
        finally:
            release.set()
        assert all(one.result(10) for one in heavy)


async def test_a_caller_past_its_calls_in_flight_is_shed_while_another_is_served(mesh):
    a, b = mesh.open("ab", timeout="60s")
    a.configure(agents=a.settings["agents"] | {"noisy": {"token": NOISY}})
    a.policy("noisy", "**", {"to": ["agent:noisy"]})
    body = request_body("tools/call", {"name": "federated_search", "arguments": {"query": "walrus"}})
    with Proxy(b) as proxy:
        a.peer(b, url=proxy.url)
        mesh.start()
        a.wait_for_bases("b/kb")
        proxy.hang_searches()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            send = [client.post(a.url, data=body, headers={"Authorization": f"Bearer {NOISY}"}) for _ in range(257)]
            done, held = await asyncio.wait(map(asyncio.ensure_future, send), return_when=asyncio.FIRST_COMPLETED)
            [shed] = [one.result() for one in done]
            assert (shed.status, shed.headers["Retry-After"]) == (429, "1") and "256 calls in" in await shed.text()
            assert hits(a.search(kb_id="kb")) == ["kb:w.md"]
            assert a.metric("meshgate_refusals_total", reason="busy") == 1
            for one in held:
                one.cancel()


def test_each_anonymous_address_has_a_rate_and_all_together_have_four(mesh):
    node = mesh.node("n", limits={"rate": 1})
    mesh.start()

    def ping(number, token=None):
        return node.post(request_body("ping"), token, {"X-Forwarded-For": f"192.0.2.{number}"})[0]

    assert {ping(0, "wrong") for _ in range(50)} == {401} and ping(0) == 200  # bad tokens use up nobody's rate
    assert 429 in [ping(0) for _ in range(10)] and ping(1) == 200
    assert 429 in [ping(number) for number in range(2, 40)]
    assert node.post(request_body("ping"))[0] == 200


def test_made_up_addresses_do_not_lift_the_publics_rate_for_graphql(mesh):
    node = mesh.node("n", limits={"rate": 0.5}, bases={"kb": {"folder": "kb", "writable": True}})
    mesh.start()
    replies = [
        node.request("POST", "/_system/graphql", '{"query": "{__typename}"}', {"X-Forwarded-For": f"192.0.2.{number}"})
        for number in range(30)
    ]
    assert replies[0][0] == 200
    assert {headers["Retry-After"] for status, _, headers in replies if status == 429} == {"2"}


def test_a_note_is_never_rendered_on_the_event_loop(mesh, monkeypatch):
    node, seen, read = mesh.node("n"), [], FolderBase._read
    node.note("w.md", "A *walrus*.")
    monkeypatch.setattr(FolderBase, "_read", lambda *given: seen.append(threading.current_thread()) or read(*given))

    async def rendered():
        async with Session(node.folder) as session:
            return text(await session.call("note_html", {"path": "w.md"}))

    assert "<em>walrus</em>" in asyncio.run(rendered()) and seen and threading.current_thread() not in seen
