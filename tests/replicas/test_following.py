"""A leader and its follower, as real processes."""

import os
import secrets
import shutil
import signal
import subprocess
import time

import pytest

from meshgate.config.load import load
from meshgate.config.problems import ConfigError
from meshgate.config.state import INDEX
from meshgate.hub.following.inventory import PARCEL_FILES
from tests.nodes import Mesh, eventually, hits, request_body, statuses, text

REPLICA, WRITER, LOCAL = (secrets.token_hex(16) for _ in range(3))
DRAFT = {"notebook": "kb", "type": "Term", "description": "What it means", "body": "A narwhal has one long tusk."}


def hub(mesh):
    leader, follower = mesh.node("hub"), mesh.node("hub")
    agents = leader.settings["agents"] | {"writer": {"token": WRITER}}
    follower.token = leader.token
    leader.configure(
        bases={"kb": {"folder": "kb", "writable": True}},
        agents=agents | {"copies": {"token": REPLICA, "role": "replica"}},
    )
    follower.configure(
        leader={"url": leader.url, "token": REPLICA},
        bases={"kb": {"follow": True, "writable": True}},
        agents=agents | {"local": {"token": LOCAL}},
        timeout="1s",
    )
    for node in (leader, follower):
        node.policy("writers", "kb", {"to": ["agent:writer", "agent:owner"], "access": "write"})
    return leader, follower


def files(folder):
    found = [*folder.rglob("*.md"), *folder.glob(".okf/*")]
    return {file.relative_to(folder): (file.read_bytes(), int(file.stat().st_mtime)) for file in found}


def copy_of(follower):
    return follower.folder / ".meshgate/copies/kb"


def in_step(leader, follower):
    def same():
        assert files(copy_of(follower)) == files(leader.folder / "kb")
        assert follower.metric("meshgate_index_notes") == len(list((leader.folder / "kb").rglob("*.md")))
        assert follower.metric("meshgate_replica_following") == 1

    eventually(same)


def expect(read, value):
    def check():
        assert read() == value

    eventually(check)


def is_withheld(follower, token, reason="has not confirmed its rules"):
    result = follower.search(token=token)
    return result["isError"] and statuses(result) == {"kb": "error"} and reason in text(result)


def restart(node):
    node.start()
    node.wait_ready()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("hub")) as mesh:
        leader, follower = hub(mesh)
        leader.note("old.md", "---\nstale_after: 30d\n---\n# Old\n\nA walrus of long ago.\n")
        os.utime(leader.folder / "kb/old.md", (1e9, 1e9))
        mesh.start()
        yield leader, follower


def test_hand_edits_deletions_times_and_the_definition_follow(pair):
    leader, follower = pair

    def stale():
        return follower.search("ago")["structuredContent"]["results"][0]["stale"]

    assert stale()
    os.utime(leader.folder / "kb/old.md")
    expect(stale, False)
    leader.note("deep/café.md", "# Café\n\nAn otter.\n")
    leader.note(".okf/notebook.yaml", "name: Zoo\npreset: core\n")
    expect(lambda: hits(follower.search("otter")), ["kb:deep/café.md"])
    in_step(leader, follower)
    assert follower.call("notebook_describe", notebook="kb")["structuredContent"]["name"] == "Zoo"
    assert hits(follower.search("otter", token=None)) == []
    shutil.rmtree(leader.folder / "kb/deep")
    (copy_of(follower) / "old.md").write_text("Edited on the wrong machine")
    in_step(leader, follower)
    assert hits(follower.search("otter")) == []


def test_a_write_is_the_leaders_and_is_read_back_at_once(pair):
    leader, follower = pair
    for number in range(3):
        written = follower.call("notebook_write", WRITER, title=f"Tusk{number}x", **DRAFT)["structuredContent"]
        assert hits(follower.search(f"tusk{number}x")) == [f"kb:terms/tusk{number}x.md"]
    assert written["generated"]["by"].startswith("writer/") and written["warnings"] == []
    note = {"notebook": "kb", "id": written["id"]}
    assert leader.call("notebook_read", **note)["structuredContent"]["etag"] == written["etag"]
    leader.call("notebook_update", append="And a second line.", **note)
    late = follower.call("notebook_update", WRITER, body=DRAFT["body"] * 2, base_etag=written["etag"], **note)
    assert late["structuredContent"]["code"] == "conflict"
    assert "second line" in text(follower.call("notebook_read", WRITER, **note))


def test_the_leader_judges_a_write_by_its_own_rules_and_agents(pair):
    leader, follower = pair
    assert follower.metric("meshgate_replica_rules_differ") == 0
    leader.policy("closed", "kb", deny=[{"to": ["agent:writer"], "paths": ["terms/**"]}])
    follower.policy("local", "kb", {"to": ["agent:local"], "access": "write"})
    for node in pair:
        expect(lambda node=node: node.metric("meshgate_config_reloads_total") > 0, True)
    assert follower.metric("meshgate_replica_rules_differ") == 1
    before = files(leader.folder / "kb")
    assert "forbidden: You may not write" in text(follower.call("notebook_write", WRITER, title="Shut", **DRAFT))
    assert "does not know this agent" in text(follower.call("notebook_write", LOCAL, title="Shut", **DRAFT))
    assert files(leader.folder / "kb") == before
    (leader.folder / "policies/closed.yaml").unlink()
    (follower.folder / "policies/local.yaml").unlink()
    expect(lambda: follower.metric("meshgate_replica_rules_differ"), 0)


def test_a_follower_never_shows_what_only_the_leaders_rules_hide(mesh):
    leader, follower = hub(mesh)
    leader.note("open.md", "A walrus.")
    leader.note("pay.md", "# Zloty\n\nA walrus earns zloty.\n")
    leader.note("payroll.md", "---\nmcp_method: payroll\ndescription: Zloty\n---\n# Zloty\n\nPay in zloty.\n")
    leader.policy("more", "kb", {"to": ["public"]})  # the follower shows less, which does no harm
    follower.configure(bases={"kb": follower.settings["bases"]["kb"] | {"site": True}})
    mesh.start()
    closed = {"deny": [{"to": ["agent:writer"], "paths": ["pay*"]}]}

    def shown():
        calls = [("federated_search", {"query": "walrus"}), ("note_html", {"path": "pay.md"}), ("payroll", {})]
        calls += [("notebook_read", {"notebook": "kb", "id": "/pay"}), ("notebook_describe", {"notebook": "kb"})]
        calls += [("notebook_search", {"query": "walrus"}), ("notebook_list", {})]
        bodies = [request_body("tools/call", {"name": name, "arguments": given}) for name, given in calls]
        answers = [follower.post(body, WRITER) for body in (request_body("tools/list"), *bodies)]
        answers.append(follower.request("GET", "/kb/pay", headers={"Authorization": f"Bearer {WRITER}"})[1])
        return ["zloty" in str(answer).lower() for answer in answers]

    assert all(shown()), shown()
    leader.policy("closed", "kb", **closed)
    expect(lambda: any(shown()), False)
    assert is_withheld(follower, WRITER) and hits(follower.search()) == ["kb:open.md", "kb:pay.md"]
    there, missing = (text(follower.call("notebook_read", WRITER, notebook="kb", id=one)) for one in ("/pay", "/pax"))
    assert there == missing and there.startswith("unavailable")
    expect(lambda: "not served" in follower.log, True)
    leader.kill()
    follower.kill()
    restart(follower)
    assert not any(shown())
    follower.policy("closed", "kb", **closed)
    expect(lambda: follower.search(token=WRITER)["isError"], False)
    assert hits(follower.search(token=WRITER)) == ["kb:open.md"]


def test_a_share_that_the_leader_lacks_is_an_outage_for_its_holder_alone(pair):
    leader, follower = pair

    def listed(token):
        return follower.call("federated_bases", token)["structuredContent"]["bases"][0]["status"]

    follower.policy("local", "kb", {"to": ["agent:local", "agent:owner"], "paths": ["old.md"]})
    expect(lambda: is_withheld(follower, LOCAL), True)
    assert (listed(LOCAL), listed(WRITER)) == ("error", "ok")
    assert hits(follower.search("ago")) == hits(follower.search("ago", token=WRITER)) == ["kb:old.md"]
    leader.policy("local", "kb", {"to": ["agent:local"]})
    expect(lambda: is_withheld(follower, LOCAL), False)
    assert hits(follower.search("ago", token=LOCAL)) == ["kb:old.md"]
    (follower.folder / "policies/local.yaml").unlink()
    (leader.folder / "policies/local.yaml").unlink()


def test_the_leaders_rules_hold_while_its_folder_is_away_and_a_removed_base_is_not_served(mesh):
    leader, follower = hub(mesh)
    leader.note("pay.md", "A walrus.")
    mesh.start()
    (leader.folder / "kb").rename(leader.folder / "away")
    expect(lambda: "base cannot answer" in follower.log, True)
    leader.policy("closed", "kb", deny=[{"to": ["agent:writer"], "paths": ["pay.md"]}])
    expect(lambda: is_withheld(follower, WRITER), True)
    assert hits(follower.search()) == ["kb:pay.md"] and follower.metric("meshgate_replica_rules_differ") == 1

    # What a proxy gives for a path that it does not pass on.
    follower.configure(leader={"url": f"http://127.0.0.1:{leader.port}/elsewhere", "token": REPLICA})
    expect(lambda: "HTTP 404" in follower.log, True)
    assert hits(follower.search()) == ["kb:pay.md"]
    follower.configure(leader={"url": leader.url, "token": REPLICA})

    (leader.folder / "policies/closed.yaml").unlink()
    bases = leader.settings["bases"]
    leader.configure(bases={})
    expect(lambda: is_withheld(follower, follower.token, "no longer has the base"), True)
    expect(lambda: "no `folder` base" in follower.log, True)
    leader.kill()
    follower.kill()
    restart(follower)
    assert is_withheld(follower, WRITER, "no longer has the base")
    (leader.folder / "away").rename(leader.folder / "kb")
    leader.configure(bases=bases)
    restart(leader)
    expect(lambda: hits(follower.search(token=WRITER)), ["kb:pay.md"])


def test_the_feed_takes_a_replicas_token_alone_and_that_token_nothing_else(pair):
    leader, follower = pair

    def status(node, token, path="/_system/replica/kb/state", body=b"\x80"):
        return node.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {token}"})[0]

    assert [status(leader, token) for token in ("", WRITER, leader.token, REPLICA)] == [401, 403, 403, 200]
    assert status(leader, REPLICA, body=b"not a message") == 400
    assert status(leader, REPLICA, "/metrics", None) == 403
    assert hits(leader.search(token=REPLICA)) == []
    assert status(follower, REPLICA) == 401


def test_git_on_a_follower_says_where_to_go(pair, tmp_path):
    leader, follower = pair
    url = f"http://git:{follower.token}@127.0.0.1:{follower.port}/_system/git/kb"
    done = subprocess.run(["git", "clone", url, tmp_path / "clone"], capture_output=True, text=True)
    assert done.returncode and f"127.0.0.1:{leader.port}/_system/git/" in done.stderr


def test_a_write_to_a_frozen_leader_ends_in_time_and_claims_nothing(pair):
    leader, follower = pair
    leader.signal(signal.SIGSTOP)
    try:
        said = text(follower.call("notebook_write", title="Frozen", **DRAFT))
        assert hits(follower.search("ago")) == ["kb:old.md"]
    finally:
        leader.signal(signal.SIGCONT)
    assert "did not answer" in said and "Nothing was written" not in said


def test_first_copy_outage_restore_and_replacement(mesh, tmp_path):
    leader, follower = hub(mesh)
    leader.note("kept.md", "A walrus.")
    shutil.copytree(leader.folder / "kb", tmp_path / "backup")
    for number in range(PARCEL_FILES + 20):
        leader.note(f"many/{number}.md", f"Seal {number}")
    follower.start()
    expect(lambda: follower.request("GET", "/readyz")[:2], (503, b"copying\n"))
    assert follower.search()["isError"] and statuses(follower.search()) == {"kb": "skipped"}
    restart(leader)
    follower.wait_ready()
    assert follower.metric("meshgate_index_notes") == PARCEL_FILES + 21

    leader.kill()
    killed = time.time()
    follower.kill()
    shutil.rmtree(follower.folder / INDEX)
    follower.start()
    assert eventually(lambda: follower.request("GET", "/readyz"))[0] == 200  # its port was closed until then
    assert hits(follower.search()) == ["kb:kept.md"] and follower.metric("meshgate_replica_following") == 0
    assert time.time() - killed <= follower.metric("meshgate_replica_lag_seconds") + 0.1
    assert "cannot be reached. Nothing was written" in text(follower.call("notebook_write", title="Down", **DRAFT))

    shutil.rmtree(leader.folder / "kb")
    shutil.copytree(tmp_path / "backup", leader.folder / "kb")
    restart(leader)
    in_step(leader, follower)

    leader.kill()
    shutil.rmtree(leader.folder / ".meshgate")
    (leader.folder / "kb/kept.md").rename(leader.folder / "kb/other.md")
    restart(leader)
    expect(lambda: "not the node that the copy came from" in follower.log, True)
    assert hits(follower.search()) == ["kb:kept.md"]
    assert "turned this replica's call down" in text(follower.call("notebook_write", title="Wrong", **DRAFT))
    (copy_of(follower) / ".leader").unlink()
    in_step(leader, follower)


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ({"bases": {"kb": {"follow": True, "folder": "kb"}}}, "keeps its copy in .meshgate"),
        ({"bases": {"kb": {"folder": "kb"}}}, "no base follows"),
        ({"bases": {"kb": {"follow": True}, "own": {"folder": "kb", "writable": True}}}, "no folder of its own"),
        ({"leader": None}, "nobody to follow"),
        ({"leader": {"url": "http://leader.example", "token": REPLICA}}, "unencrypted"),
    ],
)
def test_a_slip_in_the_config_is_refused(mesh, slip, said):
    leader, follower = hub(mesh)
    assert load(leader.folder).is_leader and not load(follower.folder).is_leader
    follower.write("meshgate.yaml", {key: value for key, value in (follower.settings | slip).items() if value})
    with pytest.raises(ConfigError, match=said):
        load(follower.folder)


@pytest.mark.usefixtures("bound_by_permissions")
def test_notes_that_the_leader_may_no_longer_read_are_missed_on_both(mesh):
    both = leader, _ = hub(mesh)
    for node in both:
        node.policy("closed", "kb", deny=[{"to": ["agent:writer"], "paths": ["team"]}])
    leader.note("open.md", "A walrus.")
    leader.note("team/pay.md", "A walrus.")
    mesh.start()

    def seen(token):
        return [(hits(found := node.search(token=token)), statuses(found)["kb"]) for node in both]

    (leader.folder / "kb/team").chmod(0)
    expect(lambda: seen(leader.token), [(["kb:open.md"], "error")] * 2)
    assert seen(WRITER) == [(["kb:open.md"], "ok")] * 2
    for node in both:
        assert all("may well exist" in text(node.call("note_html", path=path)) for path in ("team/pay.md", "pay"))
        assert text(node.call("notebook_read", notebook="kb", id="/team/pay")).startswith("unavailable")
        lists = [node.call("notebook_list", token)["structuredContent"] for token in (leader.token, WRITER)]
        assert [one["partial"] for one in lists] == [True, False]
    (leader.folder / "kb/team").chmod(0o700)
    expect(lambda: seen(leader.token), [(["kb:open.md", "kb:team/pay.md"], "ok")] * 2)
