"""What a replica that is new, redeployed or frozen must not change, and what it must know from its first answer."""

import json
import secrets
import signal

import pytest

from meshgate.config.joining import Newcomer, keep_keys
from meshgate.config.problems import ConfigError
from meshgate.config.sealing import find_master
from meshgate.config.shared import open_store
from meshgate.config.writing import save
from meshgate.mesh.bindings import MAX_REMEMBERED, united
from meshgate.mesh.memory import FILE, Learnt, Memory, recall
from meshgate.mesh.routes import own_route
from meshgate.server.scale.joining import join
from meshgate.server.scale.recollection import _Shelf, seed
from tests.nodes import eventually, free_port, hits, statuses
from tests.scale.farm import replica_of

pytestmark = pytest.mark.scale

POLICY = "policies/agent-scout.yaml"


@pytest.fixture
def store(store, monkeypatch):
    monkeypatch.setenv("MESHGATE_MASTER_KEY", secrets.token_hex(32))
    return store


def start(*nodes):
    for node in nodes:
        node.start()
    for node in nodes:
        node.wait_ready()


def stop(node):
    node.process.terminate()
    node.process.wait(20)


def two_folders(mesh, store):
    """Both joined, and neither serving."""
    a = mesh.node("a", state=store.url)
    stores = [open_store(node.folder, "a", store.url) for node in (a, replica_of(mesh, a))]
    for one in stores:
        join(one, one.folder)
    return stores


def test_a_file_that_goes_while_a_replica_is_stopped_waits_for_the_owners_word(mesh, store):
    a = mesh.node("a", state=store.url)
    a.note("w.md", "# W\n\nwalrus\n")
    a.note("hr/pay.md", "# Pay\n\nwalrus\n")
    a.policy("open", "kb", {"to": ["public"]})
    b = replica_of(mesh, a)
    save(a.folder / POLICY, 'base: kb\ndeny: [{paths: ["hr/**"]}]\n')
    start(a, b)
    stop(b)
    (b.folder / POLICY).unlink()

    for words in (["serve"], ["search", "walrus"], ["token", "create", "scout", "--share", "kb"]):
        refusal = b.command(*words)
        assert refusal.returncode == 2 and POLICY in refusal.stderr and "--missing restore" in refusal.stderr
    assert hits(a.search(token=None)) == ["kb:w.md"]

    b.options += ["--missing", "restore"]
    start(b)
    assert hits(a.search(token=None)) == hits(b.search(token=None)) == ["kb:w.md"]
    assert f"{POLICY} was missing here, and is restored" in b.log

    stop(b)
    (b.folder / POLICY).unlink()
    b.options[-1] = "remove"
    start(b)
    assert hits(a.search(token=None)) == hits(b.search(token=None)) == ["kb:hr/pay.md", "kb:w.md"]
    assert f"{POLICY} was removed on another replica" in a.log

    def removed():
        open_store(b.folder, "a", store.url).sync()
        assert not (b.folder / POLICY).exists() and f"{POLICY} was removed here" in a.log

    stop(b)
    save(b.folder / POLICY, "base: kb\n" + 'deny: [{paths: ["w.md"]}]\n')
    assert hits(a.search(token=None)) == ["kb:hr/pay.md"]
    (a.folder / POLICY).unlink()  # seen while it runs
    eventually(removed)


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_lost_file_is_restored_as_it_is_now_and_one_removed_elsewhere_needs_no_word(mesh, store, lose):
    here, there = two_folders(mesh, store)
    for name in ("peers/edited.yaml", "peers/removed.yaml"):
        save(here.folder / name, "old")
        there.sync()
        lose(there.folder / name)
    save(here.folder / "peers/edited.yaml", "new")
    (here.folder / "peers/removed.yaml").unlink()
    here.start("remove")
    there.sync()
    assert there.missing == {"peers/edited.yaml"}
    there.start("restore")
    here.start()
    assert {(one.folder / "peers/edited.yaml").read_text() for one in (here, there)} == {"new"}
    assert not here.record["peers/removed.yaml"].value


@pytest.mark.parametrize("missing", [None, "restore", "remove"])
def test_a_shared_file_that_cannot_be_written_is_named_as_such_and_kept(mesh, store, missing):
    here, there = two_folders(mesh, store)
    (there.folder / "peers").touch()  # unlike a lack of permission, this stops root too
    save(here.folder / "peers/new.yaml", "new")
    with pytest.raises(ConfigError, match="cannot be written here"):
        there.start(missing)
    here.start()
    assert (here.folder / "peers/new.yaml").read_text() == "new"


def test_a_pairing_that_is_undone_leaves_no_file_on_any_replica(mesh, store):
    here, there = two_folders(mesh, store)
    keep_keys(here.folder, "n", "invite", [secrets.token_bytes(32) for _ in range(2)])
    with pytest.raises(KeyError), Newcomer("n", "invite", None, ("kb",)).written(here.folder) as files:
        there.sync()
        assert all((there.folder / file).exists() for file in files)
        raise KeyError
    for one in (there, here):
        one.start()
        assert not any((one.folder / file).exists() for file in files)


def test_a_deny_holds_on_a_replica_that_never_saw_its_route(mesh, store):
    a, b, c = mesh.open("ab", "ac", "bc")
    b.note("hr/pay.md", "# Pay\n\nwalrus\n")
    a.configure(state=store.url)
    (a.folder / "policies/b.yaml").unlink()
    (a.folder / "peers/b.yaml").rename(a.folder / "peers/office.yaml")
    a.policy("deny", "office/kb", deny=[{"paths": ["hr/**"]}])
    early, late = replica_of(mesh, a), replica_of(mesh, a)
    for replica in (early, late):
        office = json.loads((replica.folder / "peers/office.yaml").read_text())
        replica.write("peers/office.yaml", office | {"url": f"http://127.0.0.1:{free_port()}/mcp"})

    def hidden(replica):
        assert hits(replica.search(kb_id="c/b/kb")) == ["c/b/kb:w.md"]

    start(b, c, early)
    early.wait_for_bases("c/b/kb")
    start(a)
    eventually(lambda: hidden(early))
    store.client.flushall()
    eventually(lambda: shelved(store, "office"))
    for replica in (a, early):
        replica.kill()
    start(late)
    hidden(late)
    assert b"office/kb" not in b"".join(store.client.hvals("meshgate:a:routes"))


def shelved(store, peer):
    assert store.client.hexists("meshgate:a:routes", f"peer:{peer}")


def test_a_new_replica_tells_a_peer_of_a_laptop_that_it_never_reached(mesh, store):
    a, laptop, peer = mesh.open("al", "ap")
    a.configure(state=store.url)
    a.peer(laptop, url=None, link=True)
    new = replica_of(mesh, a)
    new.port, new.options = a.port, []  # it takes the old one's place behind the address that the peer knows
    start(a, laptop, peer)
    peer.wait_for_bases("a/l/kb")
    eventually(lambda: shelved(store, "l"))
    laptop.kill()
    a.kill()
    start(new)
    assert statuses(new.search())["l/kb"] != "ok"

    def reported():
        result = peer.search()
        assert (statuses(result).get("a/kb"), statuses(result).get("a/l/kb")) == ("ok", "skipped")
        assert result["structuredContent"]["partial"]

    eventually(reported)

    def forgotten():
        assert not store.client.hexists("meshgate:a:routes", "peer:l")

    for part in ("policies", "peers"):
        (new.folder / part / "l.yaml").unlink()
    eventually(forgotten)


def test_the_latest_catalogue_wins_and_travels_only_when_it_is_wanted(mesh, store):
    here, there = two_folders(mesh, store)
    shelf = _Shelf(here, find_master(here.folder))

    def memory(etag, at, *bases):
        routes = [own_route(f"kb{number}", "l", "its identity", 3) for number in range(5000)]
        return Memory(peers={"l": Learnt("its identity", etag, routes, at=at)}, bindings={"l/*": list(bases)})

    old, new = memory("old", 1, ("x", "kb")), memory("new", 2, ("y", "kb"))
    for one in (old, new, old):
        assert not shelf.exchange(one, (), one).peers
    assert shelf.exchange(old, ["l"], old).peers == new.peers
    revision = store.client.hget(shelf.key, "revision")
    same = memory("new", 3)
    assert not shelf.exchange(same, ["l"], same).peers and store.client.hget(shelf.key, "revision") == revision
    seed(there)
    assert recall(there.folder / FILE) == memory("new", 2, ("x", "kb"), ("y", "kb"))
    shelf.exchange(Memory(), (), new)  # the peer and the deny have left the config
    assert shelf.exchange(Memory(), ["l"], Memory()) == Memory()


def test_a_peer_cannot_make_the_shared_bindings_grow_without_end():
    shared = {}
    for turn in range(4):
        shared = united(shared, {"**": [(str(turn), str(number)) for number in range(MAX_REMEMBERED)]})
    assert len(shared["**"]) == 2 * MAX_REMEMBERED and shared["**"][0] == ("0", "0")


def test_a_frozen_replica_does_not_keep_a_laptop_from_the_others(mesh, store):
    a, laptop = mesh.open("al")
    a.configure(state=store.url)
    a.peer(laptop, url=None, link=True)
    b, c = replica_of(mesh, a), replica_of(mesh, a)
    start(a, b, c, laptop)
    c.wait_for_bases("l/kb")
    (frozen,) = store.client.zrange("meshgate:a:link:l", 0, -1)
    a.signal(signal.SIGSTOP)
    laptop.peer(a, url=b.url, link=True)
    b.wait_for_bases("l/kb")
    c.wait_for_bases("l/kb")

    def dropped():
        assert store.client.zscore("meshgate:a:link:l", frozen) is None

    eventually(dropped)
    assert hits(c.search(kb_id="l/kb")) == ["l/kb:w.md"]


def test_a_store_that_takes_no_writes_is_one_fault_until_it_does(mesh, store):
    a = mesh.node("a", state=store.url)
    start(a)

    def up(value):
        assert a.metric("meshgate_state_up") == value

    def looks():
        return store.client.info("commandstats")["cmdstat_hmget"]["calls"]

    def looked_since(before):
        assert looks() > before + 4

    full = ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0")
    read_only = (f"REPLICAOF 127.0.0.1 {free_port()}", "REPLICAOF NO ONE")
    for faults, (spoil, mend) in enumerate([full, read_only], 1):
        store.client.execute_command(*spoil.split())
        eventually(lambda: up(0))
        before = looks()
        eventually(lambda before=before: looked_since(before))
        assert (a.log.count("cannot be used"), a.log.count("answers again")) == (faults, faults - 1)
        store.client.execute_command(*mend.split())
        eventually(lambda: up(1))
