"""One node as three processes: a replica with two workers, and one without. A laptop and a peer come through nginx."""

import copy
import json
import os
import secrets
import signal
import tarfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from meshgate.config.settings import Key
from tests.console.visitor import Visitor, link_of
from tests.nodes import Mesh, eventually, free_port, hits, request_body, statuses
from tests.scale.farm import Store, nginx, outcome, replica_of, signed

pytestmark = pytest.mark.scale

SECRETS = {name: secrets.token_hex(32) for name in ("bob", "fast", "gone")}
REPLAY = "Federation auth failed: this rid was used before"
TRIES = 12  # each on a new connection, so that both workers get some


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("farm"), free_port()
    store = Store(folder)
    with Mesh(folder) as mesh:
        a, laptop, peer = mesh.open("al", "ap", refresh="3s")
        url = f"http://127.0.0.1:{port}"
        a.configure(state=store.url, public_url=url, bases={"kb": {"folder": "kb", "writable": True}})
        a.policy("owner", "**", {"to": ["agent:owner"], "access": "write"})
        a.env = {"MESHGATE_MASTER_KEY": secrets.token_hex(32)}
        a.peer(laptop, url=None, link=True)
        laptop.peer(a, url=f"{url}/mcp", link=True)
        peer.peer(a, url=f"{url}/mcp", link=True)
        a.peer(peer, rotate_days=1, link=True)  # a written key has no age, so it is due at once
        for name, secret in SECRETS.items():
            a.write(f"peers/{name}.yaml", {"inbound": {"kid": kid(secret), "secret": secret}, "fanout": False})
        b, front = replica_of(mesh, a), copy.copy(a)
        b.configure(bases={"kb": {"folder": "kb"}})
        a.options, front.port = ["--workers", "2"], port
        balancer = nginx(folder, port, [a, b])
        try:
            mesh.start()
            yield SimpleNamespace(mesh=mesh, store=store, a=a, b=b, front=front, laptop=laptop, peer=peer)
        finally:
            balancer.kill()
            balancer.wait()
            store.kill()


def kid(secret):
    return Key.shared(bytes.fromhex(secret)).kid


def workers(node):
    children = Path(f"/proc/{node.process.pid}/task/{node.process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def everywhere(farm, check):
    return {check(node) for node in [farm.a] * TRIES + [farm.b]}


def settled(farm, *kb_ids):
    def answers():
        assert len(list(farm.a.folder.glob(".meshgate/running-*"))) == 2
        assert everywhere(farm, lambda node: outcome(node, signed(SECRETS["bob"]))) == {"ok"}
        for node in [farm.a] * TRIES + [farm.b]:
            result = node.search(kb_ids=kb_ids or ["kb"])
            assert not result["isError"] and set(statuses(result).values()) == {"ok"}

    eventually(answers)


def run(node, *words):
    done = node.command(*words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def status_with(token):
    return lambda node: node.post(request_body("ping"), token)[0]


def test_replicas_are_one_node_and_all_reach_the_laptop(farm):
    assert len({(node.folder / ".meshgate/identity.key").read_bytes() for node in (farm.a, farm.b)}) == 1
    settled(farm, "l/kb")
    assert everywhere(farm, lambda node: tuple(hits(node.search(kb_id="l/kb")))) == {("l/kb:w.md",)}


def test_a_replay_is_refused_everywhere(farm):
    call = signed(SECRETS["bob"])
    with ThreadPoolExecutor(8) as pool:
        outcomes = Counter(pool.map(lambda node: outcome(node, call), [farm.a, farm.b] * TRIES))
    assert outcomes == {"ok": 1, REPLAY: 2 * TRIES - 1}


def test_a_write_is_searchable_through_every_worker_when_it_returns(farm):
    draft = {"type": "Term", "title": "Narwhal", "description": "About", "body": "A narwhal has a tusk. " * 12}
    assert not farm.a.call("notebook_write", notebook="kb", **draft)["isError"]
    assert all(hits(farm.a.search("narwhal", kb_id="kb")) for _ in range(TRIES))


def test_a_console_sign_in_holds_on_every_replica_and_its_link_works_once(farm):
    ticket = link_of(farm.a).rpartition("#")[2].rpartition("=")[2]
    visitor = Visitor(farm.b).sign_in(ticket=ticket)
    assert everywhere(farm, lambda node: Visitor(node).post("sign-in", {"ticket": ticket})[0]) == {401}

    def status(node):
        return Visitor(node).post("session", headers=visitor.headers | Visitor(node).headers)[0]

    assert everywhere(farm, status) == {200}
    visitor.ask("sign-out")
    assert everywhere(farm, status) == {401}


def test_a_backup_holds_the_shared_record_and_not_the_stores_password(farm, tmp_path):
    run(farm.a, "backup", tmp_path / "backup.tar.gz")
    with tarfile.open(tmp_path / "backup.tar.gz") as archive:
        names = archive.getnames()
    assert {".meshgate/shared.json", ".meshgate/writer.id"} <= set(names) and ".meshgate/state.url" not in names


def test_a_command_on_one_replica_holds_on_all_from_the_next_call(farm):
    token = run(farm.b, "token", "create", "scout", "--share", "kb")["token"]
    assert everywhere(farm, lambda node: tuple(hits(node.search(token=token)))) == {("kb:w.md",)}
    run(farm.a, "token", "revoke", "scout")
    assert everywhere(farm, status_with(token)) == {401}


def test_an_invite_is_accepted_through_the_balancer_and_its_keys_rotate(farm):
    newcomer = farm.mesh.node("n")
    run(newcomer, "peer", "accept", run(farm.b, "peer", "invite", "n", "--share", "kb")["invite"])
    run(newcomer, "peer", "rotate", "a")
    for replica in (farm.a, farm.b):
        path = newcomer.folder / "peers/a.yaml"
        pairing = next(line for line in path.read_text().splitlines() if line.startswith("pairing"))
        path.write_text(f"{pairing}\nurl: {replica.url}\n")
        assert run(newcomer, "peer", "ping", "a")["bases"] == ["a/kb"]
    stored = b"".join(farm.store.client.dump(key) or b"" for key in farm.store.client.scan_iter())
    assert (farm.a.folder / ".meshgate/identity.key").read_bytes() not in stored and b"pairing" not in stored


def test_counts_stay_when_a_worker_dies_and_it_is_replaced(farm):
    def count():
        return farm.a.metric("meshgate_calls_total", tool="search")

    for _ in range(TRIES):
        farm.a.call("search", query="walrus")
    assert {count() for _ in range(4)} == {TRIES}
    assert (
        len([event for event in run(farm.a, "audit", "--limit", "1000")["events"] if "search" in event.values()])
        == TRIES
    )
    victim = workers(farm.a)[0]
    os.kill(victim, signal.SIGKILL)
    assert eventually(count) == TRIES

    def replaced():
        assert farm.a.metric("meshgate_node_info") == 2 and victim not in workers(farm.a)

    eventually(replaced)
    assert count() == TRIES
    settled(farm, "l/kb")


def test_a_rolling_restart_under_load_fails_no_call(farm):
    farm.peer.wait_for_bases("a/kb", "a/l/kb")
    farm.laptop.wait_for_bases("a/kb")
    callers = {
        "agent": lambda: (
            hits(farm.front.search(kb_ids=["kb", "l/kb", "p/kb"])) == ["kb:w.md", "l/kb:w.md", "p/kb:w.md"]
        ),
        "linked peer": lambda: hits(farm.peer.search(kb_ids=["a/kb", "a/l/kb"])) == ["a/kb:w.md", "a/l/kb:w.md"],
        "laptop": lambda: hits(farm.laptop.search(kb_id="a/kb")) == ["a/kb:w.md"],
        "posting peer": lambda: outcome(farm.front, signed(SECRETS["bob"])) == "ok",
    }
    done, give_up = [], time.monotonic() + 90

    def load(call):
        results = Counter()
        while not done and time.monotonic() < give_up:
            results[call()] += 1
            time.sleep(0.01)
        return results

    def stopping(replica):
        assert replica.request("GET", "/readyz")[:2] == (503, b"stopping\n")

    with ThreadPoolExecutor() as pool:
        loads = {name: pool.submit(load, call) for name, call in callers.items()}
        try:
            for replica in (farm.a, farm.b):
                replica.process.terminate()
                eventually(lambda replica=replica: stopping(replica), 1)
                assert replica.process.wait(20) == 0
                replica.start()
                replica.wait_ready()
        finally:
            done.append(True)
    results = {name: dict(one.result()) for name, one in loads.items()}
    print(results)
    assert all(counts.keys() == {True} and counts[True] > 20 for counts in results.values()), results


def test_a_key_that_is_due_is_rotated_once(farm):
    def rotations():
        events = run(farm.peer, "audit", "--kind", "key")["events"]
        assert len([event for event in events if "rotate" in event.values()]) == 1

    eventually(rotations)
    settled(farm, "p/kb")


def test_a_store_that_is_away_or_has_forgotten_lets_nothing_through_and_mends(farm):
    settled(farm)
    token = run(farm.a, "token", "create", "brief")["token"]
    farm.store.client.save()  # it will come back with this, as from an old backup
    run(farm.a, "peer", "revoke", "gone")
    spent = [signed(SECRETS["bob"]), signed(SECRETS["fast"], ahead=25)]
    assert [outcome(farm.b, call) for call in spent] == ["ok", "ok"]
    farm.store.kill()
    assert everywhere(farm, lambda node: outcome(node, signed(SECRETS["bob"]))) == {503}
    assert everywhere(farm, status_with(token)) == {200}
    revoking = farm.b.command("token", "revoke", "brief")
    assert revoking.returncode == 1 and "holds here" in revoking.stderr
    for forget in (farm.store.start, farm.store.client.flushall):
        forget()
        assert everywhere(farm, lambda node: outcome(node, spent[0])) <= {503, REPLAY}
        settled(farm, "l/kb")
        assert not any("ok" in everywhere(farm, lambda node, call=call: outcome(node, call)) for call in spent)
        assert "ok" not in everywhere(farm, lambda node: outcome(node, signed(SECRETS["gone"])))
        assert everywhere(farm, status_with(token)) == {401}
    assert "cannot be used" in farm.b.log
    assert farm.store.password not in farm.a.log + farm.b.log + revoking.stderr


def test_the_rate_limit_is_one_for_all(farm):
    def limited():
        assert farm.a.metric("meshgate_config_reloads_total") >= reloads + 2
        assert status_with(None)(farm.b) == 429

    reloads = farm.a.metric("meshgate_config_reloads_total")
    for node in (farm.a, farm.b):
        node.configure(limits={"rate": 0.01}, bases={"kb": node.settings["bases"]["kb"] | {"site": True}})
    eventually(limited)
    assert everywhere(farm, status_with(None)) == {429}
    assert farm.b.request("GET", "/kb/w")[0] == 404
    assert everywhere(farm, lambda node: node.request("GET", "/kb/w")[0]) == {429}


def test_a_replica_with_another_master_key_is_told_the_mend(farm):
    stray = farm.mesh.node("a", state=farm.store.url)
    refusal = stray.command("serve")
    assert refusal.returncode == 2 and "the same MESHGATE_MASTER_KEY" in refusal.stderr


def test_no_worker_outlives_its_parent(farm):
    def ended():
        assert not any(Path(f"/proc/{pid}/cwd").exists() for pid in left)

    left = workers(farm.a)
    assert len(left) == 2
    farm.a.process.kill()
    farm.a.process.wait()
    eventually(ended)
