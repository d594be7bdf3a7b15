"""Replicas that are slow to start, and workers that cannot."""

import copy
import os
import secrets
import shutil
import signal
from functools import partial

import pytest

from meshgate.config.state import INDEX
from tests.nodes import eventually, free_port, hits, text
from tests.replicas.calling import calling
from tests.scale.farm import nginx, replica_of
from tests.scale.test_replicas import workers

pytestmark = pytest.mark.scale


def finds(node, kb_id):
    result = node.search(kb_id=kb_id)
    assert not result["isError"] and hits(result) == [f"{kb_id}:w.md"], text(result)


def test_a_replica_takes_no_call_by_port_or_link_while_it_indexes(mesh, store, tmp_path):
    (a, peer), port = mesh.open("ap"), free_port()
    a.configure(state=store.url, public_url=f"http://127.0.0.1:{port}")
    a.env = {"MESHGATE_MASTER_KEY": secrets.token_hex(32)}
    peer.peer(a, url=None, link=True)
    for number in range(3000):
        a.note(f"{number % 50}/{number}.md", " ".join(f"w{number + word}x" for word in range(100)))
    replicas, front = [a, replica_of(mesh, a)], copy.copy(a)
    front.port, balancer = port, nginx(tmp_path, port, replicas)
    try:
        mesh.start()
        peer.wait_for_bases("a/kb")
        with calling(partial(finds, front, "kb"), partial(finds, peer, "a/kb")):
            for replica in replicas:
                replica.process.terminate()
                assert replica.process.wait(20) == 0
                shutil.rmtree(replica.folder / INDEX)
                replica.start()
                replica.wait_ready()
    finally:
        balancer.kill()
        balancer.wait()


def test_two_peers_that_open_late_do_not_wait_for_each_other(mesh, store):
    a, b = mesh.open("ab", state=store.url)
    mesh.start()
    a.wait_for_bases("b/kb")
    b.wait_for_bases("a/kb")
    assert "all the same" not in a.log + b.log
    again = a.command("serve")
    assert again.returncode == 1 and "already running" in again.stderr


def test_serve_ends_with_the_cause_once_no_worker_is_left_and_none_can_start(mesh, store):
    node = mesh.node("a", state=store.url)
    node.note("w.md", "A walrus.")
    node.options = ["--workers", "2"]
    mesh.start()

    def both_run():
        assert node.metric("meshgate_node_info") == 2

    def logged(words, times):
        assert node.log.count(words) >= times

    eventually(both_run)
    node.write("policies/slip.yaml", "base: [oops\n")
    first, second = workers(node)
    os.kill(first, signal.SIGKILL)
    eventually(partial(logged, "cannot start: policies/slip.yaml", 2))
    eventually(partial(finds, node, "kb"))
    os.kill(second, signal.SIGKILL)
    assert node.process.wait(60) == 1
    assert "no worker is left, and none can start: policies/slip.yaml" in node.log
