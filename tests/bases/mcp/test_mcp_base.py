"""An `mcp` base before the stand-in for okf-notebooks."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshgate.bases import sifting
from meshgate.bases.failure import Failure
from meshgate.bases.mcp import requests, transports
from meshgate.config.load import load
from meshgate.config.mapping import fill
from meshgate.config.problems import ConfigError
from meshgate.gateway.opening import open_foreign
from meshgate.hub.pages import Ask, note_id
from meshgate.policy.facts import Facts
from meshgate.policy.view import ALL, Filter, Selector, View
from meshgate.ranking.analysis import query_terms
from meshgate.ranking.findings import CUT, Query
from tests.bases.mcp import notebooks
from tests.nodes import eventually, free_port, hits, statuses

OWNER = View(inside=True)
PEER = View(Filter((ALL,), (Selector.of(["staff/**"]), Selector.of(where={"tags": "confidential"}))))
SEARCH_ONLY = {
    "preset": None,
    "search": {
        "tool": "notebook_search",
        "arguments": {"query": "{query}", "limit": "{limit}"},
        "hits": "data.groups[].results[]",
        "path": "join('', [notebook, id])",
        "snippet": "snippet",
    },
    "scope": "",
}


@pytest.fixture
def hub():
    with notebooks.Notebooks() as server:
        yield server
        server.shutdown()


def entry(hub, **keys):
    return {"url": hub.url, "token": notebooks.TOKEN, "preset": "okf-notebooks", "scope": "zoo"} | keys


def loaded(folder, keys):
    keys = {key: value for key, value in keys.items() if value is not None}
    (folder / "meshgate.yaml").write_text(json.dumps({"node": "n", "bases": {"kb": {"mcp": keys}}}))
    return load(folder)


@pytest.fixture
async def opened(tmp_path, hub):
    bases = []

    def open_base(**keys):
        bases.append(open_foreign("kb", loaded(tmp_path, entry(hub, **keys)).bases["kb"]))
        return bases[-1]

    yield open_base
    for base in bases:
        await base.close()


async def findings(base, text, view=OWNER, tags=(), status=()):
    return await base.search(Query.of(text, query_terms(text), 10, list(tags), list(status)), view)


async def search(*arguments, **filters):
    return (await findings(*arguments, **filters)).hits


async def paths(*arguments, **filters):
    return sorted(hit.path for hit in await search(*arguments, **filters))


async def failure(call):
    with pytest.raises(Failure) as raised:
        await call
    return raised.value


@pytest.mark.parametrize("view", [OWNER, PEER])
async def test_questions_find_notes_on_a_server_that_needs_every_word(opened, view):
    base = opened()
    assert await paths(base, "who is brushing the tusks tonight?", view) == ["care/walrus"]
    assert await paths(base, "чем кормить черепах зимой?", view) == ["care/turtle"]
    assert await paths(base, '"?', view) == []


async def test_policy_and_filters(opened):
    base = opened()
    assert await paths(base, "walrus") == ["care/ill", "care/walrus", "staff/pay"]
    assert await paths(base, "walrus", PEER) == ["care/walrus"]
    assert await paths(base, "walrus", tags=["arctic"]) == ["care/walrus"]
    assert await paths(base, "walrus", status=["deprecated"]) == ["care/old"]
    assert "bank/vault/code" in await paths(opened(scope=""), "walrus")


async def test_private_text_neither_shows_nor_matches(opened):
    base = opened()
    assert await paths(base, "quokka") == ["care/walrus"]
    assert await paths(base, "quokka", PEER) == []
    asks = [Ask(path="care/walrus", format="markdown"), Ask(path="care/walrus"), Ask("words", "care/walrus")]
    shown = [await search(base, "clams quokka", PEER), *[await base.read(ask, PEER) for ask in asks]]
    assert all("clam" in str(part) for part in shown)
    assert not [word for word in ("quokka", "zanzibar", "NOTEBOOK DATA") if word in str(shown)]
    assert "<script" not in shown[2].text
    assert "zanzibar" in (await base.read(asks[0], OWNER)).text


async def test_a_read_forwards_only_a_checked_path(opened, hub):
    base = opened()
    await search(base, "walrus")
    hub.calls.clear()
    tricks = ["staff/pay", "care/../staff/pay", "/staff/pay", "STAFF/pay", "../bank/vault/code", "care\\..\\staff/pay"]
    for ask in [*(Ask(path=path) for path in tricks), Ask(note_id=note_id("kb", "staff/pay")), Ask(note_id=7)]:
        assert (await failure(base.read(ask, PEER))).cause == "no_note"
    assert hub.calls == []
    for path in ("care/ill", "care/nope"):
        assert str(await failure(base.read(Ask(path=path), PEER))) == "there is no such note"
    page = await base.read(Ask(note_id=note_id("kb", "care/walrus"), toc_path=("Tusks",)), PEER)
    assert "Brush" in page.text and "clams" not in page.text


async def test_another_note_in_place_of_the_one_asked_for_is_not_given(opened, hub):
    hub.twist = lambda call: "id" in call["arguments"] and notebooks.notebook_read(hub.notes, "zoo", "/staff/pay")
    base = opened()
    assert (await failure(base.read(Ask(path="care/walrus"), PEER))).cause == "no_note"
    assert (await failure(search(base, "clams", PEER))).cause == "unreadable"


async def test_a_server_that_stops_giving_notes_midway_is_a_failure(opened, hub):
    base, reads = opened(), iter([None])
    assert len(await paths(base, "walrus", OWNER)) > 1
    hub.twist = lambda call: "id" in call["arguments"] and next(reads, notebooks.error("limit_exceeded", "slow down"))
    assert (await failure(search(base, "walrus", View()))).cause == "unreadable"


def crowd(hub, folder, count, **fields):
    """Notes that the server lists before all others."""
    hub.notes = {f"{folder}/n{number}": ({"title": "N"} | fields, "clams") for number in range(count)} | hub.notes


def endless(hub):
    """Makes the server give as many hits as are asked for."""

    def listing(call):
        if limit := call["arguments"].get("limit"):
            names = [name for name, (_, body) in hub.notes.items() if "clams" in body][:limit]
            results = [{"notebook": "zoo", "id": name.removeprefix("zoo")} for name in names]
            return notebooks.success({"groups": [{"results": results}]})
        return None

    hub.twist = listing


@pytest.mark.parametrize(("folder", "count", "fields"), [("staff", 700, {}), ("care", 110, {"tags": "confidential"})])
async def test_hidden_notes_do_not_crowd_out_a_visible_one(opened, hub, folder, count, fields):
    crowd(hub, f"zoo/{folder}", count, **fields)
    endless(hub)
    assert await paths(opened(search={"max_hits": 1000}), "clams", PEER) == ["care/walrus"]


async def test_a_crowded_server_is_asked_for_the_views_own_folders(opened, hub):
    crowd(hub, "bank/vault", 60)
    view = View(Filter((Selector.of(["zoo/care/**"]),)))
    assert await paths(opened(scope=""), "clams", view) == ["zoo/care/walrus"]
    del hub.notes["zoo/care/walrus"]
    assert await paths(opened(scope=""), "clams", view) == []


@pytest.mark.parametrize("visible", [0, 3])
async def test_a_filtered_callers_findings_are_the_same_whether_or_not_hidden_notes_fill_the_list(opened, hub, visible):
    base, hub.notes = opened(), {}
    crowd(hub, "zoo/care", visible)
    alone = await findings(base, "clams", PEER)
    hub.notes |= {f"zoo/staff/n{number}": ({"title": "N"}, "clams") for number in range(60)}
    assert await findings(base, "clams", PEER) == alone
    assert len(alone.hits) == visible and alone.short


async def test_a_caller_who_sees_all_is_told_of_more_only_when_the_list_was_cut(opened, hub):
    base, hub.notes = opened(), {}
    crowd(hub, "zoo/staff", 49)
    assert not (await findings(base, "clams", tags=["arctic"])).short
    crowd(hub, "zoo/staff", 50)
    assert (await findings(base, "clams", tags=["arctic"])).short
    assert (await findings(base, "clams")).short == CUT  # the limit was reached, so the answer is `truncated`


async def test_a_failure_with_further_hits_keeps_the_first_and_is_never_no_results(opened, hub):
    hub.twist = lambda call: call["arguments"].get("query") == "owl" and notebooks.error("invalid", "no")
    base = opened()
    assert (await failure(search(base, "clams owl"))).cause == "broken"
    hub.notes["zoo/care/owl"] = {"title": "N"}, "clams owl"
    found = await findings(base, "clams owl")
    assert [hit.path for hit in found.hits] == ["care/owl"] and found.short == "broken"


async def test_a_failed_call_ends_those_beside_it():
    async def fail():
        raise Failure("busy")

    hung = asyncio.get_running_loop().create_future()
    assert (await failure(sifting.together([hung, fail()]))).cause == "busy" and hung.cancelled()


async def test_further_hits_are_waited_for_only_while_there_is_time_or_nothing_else(opened, hub):
    sifting.DEADLINE.set(time.monotonic())
    base, released = opened(), threading.Event()
    assert await paths(base, "clams owl") == ["care/walrus"]
    hub.notes["zoo/care/owl"] = {"title": "N"}, "clams owl"
    hub.twist = lambda call: call["arguments"].get("query") == "owl" and not released.wait(30)
    found = await findings(base, "clams owl")
    released.set()
    assert [hit.path for hit in found.hits] == ["care/owl"] and found.short == CUT


async def test_the_reading_of_hidden_notes_ends_with_the_time(opened, hub):
    sifting.DEADLINE.set(time.monotonic())
    crowd(hub, "zoo/care", 200, tags="confidential")
    endless(hub)
    assert (await findings(opened(search={"max_hits": 200}), "clams", PEER)).short
    assert 0 <= sum("id" in call for call in hub.calls) - sifting.SURE_CHECKS <= 10


async def test_a_mapping_with_no_read_fails_closed(opened, hub, tmp_path):
    base = opened(**SEARCH_ONLY)
    assert load(tmp_path).policy.blind == {"kb"} and not loaded(tmp_path, entry(hub)).policy.blind
    assert await paths(base, "clams") == ["zoo/care/walrus"]
    assert (await failure(search(base, "clams", View()))).cause == "cannot_check"
    assert (await failure(search(base, "clams", tags=["arctic"]))).cause == "cannot_filter"
    assert (await failure(search(base, "clams", status=["stable"]))).cause == "cannot_filter"


@pytest.mark.parametrize("code", [-32603, -32002, 7])
async def test_a_json_rpc_error_is_of_one_call_and_not_of_the_session(opened, hub, code):
    def errors(call):
        message = {"/staff/pay": "bad encoding", "/care/nope": "not_found"}.get(call["arguments"].get("id"))
        return message and {"error": {"code": code, "message": message}}

    base, hub.twist = opened(), errors
    assert await paths(base, "walrus", View()) == ["care/ill", "care/walrus"]
    assert (await failure(base.read(Ask(path="care/nope"), PEER))).cause == "no_note"
    assert len(hub.sessions) == 1


async def test_a_lost_session_is_made_anew_once(opened, hub):
    base = opened()
    await base.start()
    hub.sessions.clear()
    assert await asyncio.gather(*(paths(base, "clams") for _ in range(5))) == [["care/walrus"]] * 5
    assert len(hub.sessions) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (notebooks.error("invalid", "see /staff/pay"), "broken"),
        (notebooks.success({"groups": "none"}), "bad_reply"),
        (notebooks.success({"groups": [{"results": [7]}]}), "bad_reply"),
        ({"content": 5}, "bad_reply"),
        (notebooks.success({"groups": [], "pad": "x" * 20_000}), "too_large"),
    ],
)
async def test_nonsense_is_a_failure_that_passes(opened, hub, monkeypatch, reply, cause):
    monkeypatch.setattr(transports, "MAX_REPLY", 10_000)
    base, hub.twist = opened(), lambda _: reply
    assert (await failure(search(base, "clams"))).cause == cause
    hub.twist = None
    assert await paths(base, "clams") == ["care/walrus"]


async def test_causes_of_not_connecting(opened, monkeypatch):
    monkeypatch.setattr(transports, "MAX_REPLY", 10_000)

    def program(*command, **keys):
        return {"url": None, "token": None, "command": list(command)} | keys

    for keys, cause, detail in [
        ({"token": "wrong"}, "bad_key", "401"),
        ({"url": f"http://127.0.0.1:{free_port()}"}, "unreachable", ""),
        (program("no-such-program"), "unreachable", "cannot run no-such-program"),
        (program("sh", "-c", "echo no vault >&2"), "unreachable", "no vault"),
        (program("sh", "-c", "head -c 20000 /dev/zero; sleep 30"), "unreachable", "too large"),
        (program("sleep", "30", start_timeout="200ms"), "timeout", ""),
    ]:
        failed = await failure(opened(**keys).probe())
        assert failed.cause == cause and detail in failed.detail, keys


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"preset": "okf"}, "the presets are basic-memory, markdown-vault-mcp, okf-notebooks, qmd"),
        ({"preset": None}, "needs a `preset`"),
        ({"command": "qmd mcp"}, "exactly one of `url` and `command`"),
        ({"env": {"A": "b"}}, "`env` has no effect with `url`"),
        ({"url": "http://kb.example"}, "unencrypted"),
        ({"search": {"hit": "x"}}, "did you mean `hits`"),
        ({"search": {"hits": "a[["}}, "not a JMESPath expression"),
        ({"search": {"arguments": {"query": "{qeury}"}}}, "must use one of {query}"),
        ({"search": {"arguments": {"query": {"query": None}}}}, "a placeholder needs quotes"),
        ({"search": {"arguments": {"query": "<<{query} {scope}>>"}}}, "more than one placeholder"),
        ({"read": {"not_found": "("}}, "not a regular expression"),
        (SEARCH_ONLY | {"scope": "zoo"}, "would narrow nothing"),
    ],
)
def test_a_bad_mapping_is_named(tmp_path, hub, keys, message):
    with pytest.raises(ConfigError) as raised:
        loaded(tmp_path, entry(hub, **keys))
    assert [message in problem.message for problem in raised.value.problems] == [True], raised.value.problems


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(min_size=1) | st.sampled_from(["true", "5", "{limit}", "{word}"]))
def test_constants_are_typed_and_what_is_filled_in_stays_text(text):
    template = {"q": "{query}", "in": "a {query}", "each": [{"w": "{word}"}], "n": "{limit}", "s": ["{scope}"]}
    constants = {"flag": "false", "size": "3", "name": '"3"', "mode": "lex"}
    filled = fill(template | constants, {"query": text, "word": [text, "b"], "limit": 5, "scope": ""})
    expected = {"q": text, "in": f"a {text}", "each": [{"w": text}, {"w": "b"}], "n": 5}
    assert filled == expected | {"flag": False, "size": 3, "name": "3", "mode": "lex"}


@pytest.mark.parametrize(
    ("seen", "words", "filled"),
    [([], "", "<<{scope}>>"), (["a", "{query}"], "b c", "<<{scope}>> +b c -a -{query}")],
)
def test_an_optional_part_stands_once_for_each_value(seen, words, filled):
    values = {"query": "<<{scope}>>", "scope": "s", "folder_words": words, "seen": seen}
    assert fill("{query}<< +{folder_words}>><< -{seen}>>", values) == filled


NAMES = st.sampled_from(["a", "b", "й", "a.md", "*", "**", "a*", "{a,b/a}", "[ab]", "?"])
GLOBS = st.tuples(
    st.sampled_from(["", "/", "./"]), st.lists(NAMES, min_size=1, max_size=3).map("/".join), st.sampled_from(["", "/"])
).map("".join)
FILTERS = st.lists(st.lists(GLOBS, max_size=2).map(Selector.of), min_size=1, max_size=2).map(
    lambda rules: Filter(tuple(rules))
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(FILTERS, st.lists(FILTERS, max_size=1))
def test_a_views_folders_hold_all_of_it(own, relays):
    view = View(own, tuple(relays))
    folders = requests.folders(view)
    for names in (names for depth in (1, 2, 3) for names in itertools.product(["a", "b", "й"], repeat=depth)):
        if view.admits(Facts.of(path := "/".join(names) + ".md", {})):
            assert any(not folder or path.startswith(folder + "/") for folder in folders), path


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_a_node_with_good_and_bad_bases_and_its_children(mesh, hub):
    wrapped = ["sh", "-c", f"trap '' TERM; '{sys.executable}' '{notebooks.__file__}'; true"]
    child = {"preset": "okf-notebooks", "scope": "zoo", "command": wrapped, "env": {"GIVEN": "yes"}}
    down = entry(hub, url=f"http://127.0.0.1:{free_port()}")
    node = mesh.node("n", bases={"child": {"mcp": child}, "web": {"mcp": entry(hub)}, "down": {"mcp": down}})
    node.env["NODE_SECRET"] = "hunter2"
    mesh.start()

    def children():
        return [json.loads(line) for line in (node.folder / "children").read_text().splitlines()]

    def all_ended():
        assert not any(is_running(one["pid"]) for one in children())

    node.wait_for_bases("child", "web")
    result = node.search("clams")
    assert hits(result) == ["child:care/walrus", "web:care/walrus"] and statuses(result)["down"] != "ok"
    assert node.token not in str(hub.headers)
    [first] = children()
    assert first["env"]["GIVEN"] == "yes" and "hunter2" not in str(first)

    os.kill(first["pid"], signal.SIGKILL)
    assert hits(node.search("clams", kb_id="child")) == ["child:care/walrus"]
    assert [is_running(one["pid"]) for one in children()] == [False, True]

    hub.twist = lambda _: notebooks.error("invalid", "see /staff/pay")
    result = node.search("clams", kb_id="web")
    assert result["isError"] and "staff" not in str(result)
    node.kill()
    eventually(all_ended, 10)

    done = node.command("check", "--query", "clams")
    assert done.returncode == 1 and "see /staff/pay" in done.stdout and "Walrus care" in done.stdout
    assert "down: unreachable" in done.stdout
    eventually(all_ended, 5)


def test_a_wrong_path_in_a_mapping_is_logged_once_though_the_probe_passes(mesh, hub):
    keys = entry(hub, **SEARCH_ONLY | {"search": SEARCH_ONLY["search"] | {"path": "file"}})
    node = mesh.node("a", bases={"zoo": {"mcp": {key: value for key, value in keys.items() if value is not None}}})
    mesh.start()
    assert [statuses(node.search()) for _ in range(3)] == [{"zoo": "error"}] * 3
    assert node.log.count("`search.path` finds no text") == 1
