"""What must happen in one place only, however many workers and replicas a node has."""

import asyncio
import json
import secrets
import signal
import sys
import threading
import time

import pytest

from meshgate.config.shared import open_store
from meshgate.server.scale.joining import join
from meshgate.server.scale.shared import Shared
from tests.automation.receivers import SECRET, WRITABLE, Receiver, finished, jobs_of
from tests.automation.test_restarts import make_due, yearly
from tests.bases.mcp.test_mcp_base import is_running, notebooks
from tests.nodes import eventually, hits, text
from tests.replicas.test_following import DRAFT, hub
from tests.scale.farm import replica_of

pytestmark = pytest.mark.scale


async def test_a_task_that_asks_the_store_ends_whenever_it_is_cancelled(store, tmp_path):
    """One that went on would keep a stopping process alive."""
    join(opened := open_store(tmp_path, "a", store.url), tmp_path)
    shared, missed = Shared(opened, lambda: asyncio.sleep(0)), []

    async def ask(over):
        while not over:
            await shared.ask(shared.redis.ping)

    for turns in range(1, 60):
        task = asyncio.create_task(ask(over := []))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        over.append(True)
        await asyncio.wait([task])
        missed += [turns] * (not task.cancelled())
    await shared.close()
    assert missed == []


def test_only_one_replica_takes_writes(mesh, store):
    first = mesh.node("a", state=store.url, bases=WRITABLE)
    first.env["MESHGATE_MASTER_KEY"] = secrets.token_hex(32)
    first.policy("owner", "**", {"to": ["agent:owner"], "access": "write"})
    second = replica_of(mesh, first)
    first.start()
    first.wait_ready()

    def is_refused(node):
        refusal = node.command("serve", *node.options)
        return refusal.returncode == 2 and "Make this one its follower" in refusal.stderr

    def write(node):
        return node.call("notebook_write", title="Narwhal", **DRAFT)

    process, first.process = first.process, None
    twin, first.process = replica_of(mesh, first), process  # with its .meshgate
    assert is_refused(twin)
    assert not write(first)["isError"], text(write(first))
    first.kill()
    assert is_refused(second)
    second.configure(bases={"kb": {"folder": "kb"}})
    second.start()
    second.wait_ready()
    second.configure(bases=WRITABLE)

    def has_objected():
        assert "writes are refused" in second.log and not second.search()["isError"]

    eventually(has_objected)
    assert write(second)["isError"] and not list((second.folder / "kb").rglob("*.md"))
    store.client.delete("meshgate:a:writer")

    def takes_over():
        assert not write(second)["isError"]

    eventually(takes_over)


def test_a_kill_leaves_a_scheduled_run_with_the_replica_that_took_it(mesh, store):
    with Receiver() as receiver:
        taker = mesh.node("a", state=store.url, webhooks={"cron": yearly(receiver)})
        taker.env["MESHGATE_MASTER_KEY"] = SECRET
        late, due, hold = replica_of(mesh, taker), time.time(), threading.Event()
        receiver.answers["cron"] = lambda _: hold.wait(20) and {}
        mesh.start()
        make_due(taker, due)
        first = receiver.next("cron").body
        taker.kill()  # during the delivery
        hold.set()
        store.process.send_signal(signal.SIGSTOP)
        make_due(late, due)

        def has_begun():
            assert [job["state"] for job in jobs_of(late, "cron")] == ["running"]

        eventually(has_begun)
        late.kill()  # before it has learnt whose the run is
        store.process.send_signal(signal.SIGCONT)
        mesh.start()
        assert ["skipped" in finished(node, "cron")[0]["result"] for node in (taker, late)] == [False, True]
        assert receiver.next("cron").body["id"] == first["id"] and receiver.queue("cron").empty()


def test_workers_of_a_leader_and_a_follower_fire_once_and_leave_no_child(mesh, store):
    leader, follower = hub(mesh)
    child = {"mcp": {"preset": "okf-notebooks", "scope": "zoo", "command": [sys.executable, notebooks.__file__]}}
    leader.configure(bases=leader.settings["bases"] | {"child": child})
    with Receiver() as receiver:
        for node in (leader, follower):
            node.configure(state=store.url, webhooks={"terms": receiver.hook("terms"), "cron": yearly(receiver)})
            node.options, node.env = ["--workers", "2"], {"MESHGATE_MASTER_KEY": SECRET}
        mesh.start()

        def all_serve():
            assert [node.metric("meshgate_node_info") for node in (leader, follower)] == [2, 2]
            assert follower.metric("meshgate_replica_following") == 2
            assert len((leader.folder / "children").read_text().splitlines()) == 2

        eventually(all_serve)
        make_due(leader, time.time())
        for number in range(4):
            assert not follower.call("notebook_write", title=f"Tusk{number}x", **DRAFT)["isError"]
            assert all(hits(follower.search(f"tusk{number}x")) for _ in range(8))
        finished(leader, "cron")
        paths = []
        while len(paths) < 4:
            paths += [change["path"] for change in receiver.next("terms").body["changes"]]
        leader.wait_for_bases("child")
        leader.process.kill()

        def ended():
            lines = (leader.folder / "children").read_text().splitlines()
            assert not any(is_running(json.loads(line)["pid"]) for line in lines)

        eventually(ended)
        assert sorted(paths) == [f"terms/tusk{number}x.md" for number in range(4)]
        assert (receiver.queue("cron").qsize(), receiver.queue("terms").qsize()) == (1, 0)
