"""Trouble that users of other gateways, search engines and note tools have met. Other tests cover the rest of it."""

# ruff: noqa: F811

import json
import secrets
import sys
import time

import pytest

from meshgate.bases.failure import Failure
from meshgate.config.settings import Key
from meshgate.mesh import tokens
from tests.bases.mcp import notebooks
from tests.bases.mcp.test_mcp_base import entry, hub, is_running, opened, paths  # noqa: F401
from tests.nodes import Mesh, eventually, free_port, hits, request_body, statuses, text
from tests.proxy import Proxy

LONG_NAME = "team:docs." + "x" * 60
GUEST, INBOUND = "g" * 32, Key("tester", b"t" * 32)
FINDABLE = {"ADR-016": "ADR-016", '"--flag"': "--flag", "what's up?": "what's up", "a:b": "a:b", "v1.2": "v1.2"}
FINDABLE["备份"] = "明天检查备份状态"
BROKEN = {
    "colon.md": "---\ntitle: a: b\n---\n",
    "template.md": "---\ndate: {{date}}\n---\n",
    "open.md": "---\na: b\n\n",
}


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """a, b and c in a ring. a is also its own peer, knows c by two addresses, and has a peer that is stopped."""
    with Mesh(tmp_path_factory.mktemp("mesh")) as mesh:
        a, b, c = mesh.open("ab", "bc", "ca", refresh="0.2s", timeout="2s")
        a.write("peers/me.yaml", {"url": a.url, "secret": secrets.token_hex(32)})
        a.write("peers/gone.yaml", {"url": f"http://127.0.0.1:{free_port()}", "secret": secrets.token_hex(32)})
        secret = secrets.token_hex(32)
        a.write("peers/c2.yaml", {"url": c.url.replace("127.0.0.1", "localhost"), "secret": secret})
        c.write("peers/a2.yaml", {"secret": secret})
        c.policy("a2", "**", {"to": ["peer:a2"], "reshare": True})
        with Proxy(b) as proxy:
            a.peer(b, url=proxy.url)
            mesh.start()
            a.wait_for_bases("b/kb", "c/kb", "c2/kb", "b/c/kb")
            yield a, proxy


def test_loops_and_second_addresses_repeat_no_hit_and_a_stopped_peer_is_named(ring):
    a, _ = ring
    result = a.search()
    assert sorted(hit["origin"] for hit in result["structuredContent"]["results"]) == ["a", "b", "c"]
    assert statuses(result)["gone"] != "ok" and result["structuredContent"]["partial"] and a.rpc("tools/list")["tools"]


def test_a_typo_and_an_outage_are_different_errors(ring):
    typo, outage = ring[0].search(kb_id="c/kbb"), ring[0].search(kb_id="gone")
    assert typo["isError"] and "c/kb" in text(typo).replace("c/kbb", "")
    [source] = outage["structuredContent"]["sources"]
    assert outage["isError"] and source["status"] == "unreachable" and source["reason"]


def test_a_peer_that_gave_one_503_is_asked_again(mesh):
    a, b = mesh.open("ab", refresh="1h", timeout="60s")
    with Proxy(b) as proxy:
        a.peer(b, url=proxy.url)
        mesh.start()
        a.wait_for_bases("b/kb")
        refusals = iter([[b"HTTP/1.1 503 No\r\n\r\n"]])
        # Catalogues hang, so that no probe can bring b back. Nor is b named, since a named route is always tried.
        proxy.alter = lambda tool, _: next(refusals, None) if tool == "mesh_search" else proxy.closed.wait() and None
        assert [statuses(a.search())["b/kb"] for _ in range(2)] == ["unreachable", "ok"]


def test_a_dripping_reply_does_not_put_off_the_deadline(ring, monkeypatch):
    a, proxy = ring

    def drip():
        yield b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"
        while not proxy.closed.wait(0.05):
            yield b" "

    monkeypatch.setattr(proxy, "alter", lambda tool, _: tool == "mesh_search" and drip())
    result = a.search(kb_ids=["kb", "b/kb"], timeout_ms=400)
    assert statuses(result) == {"kb": "ok", "b/kb": "timeout"} and result["structuredContent"]["partial"]
    assert 0 < min(call["_meta"]["dev.meshgate/hop"]["ms"] for call in proxy.calls) < 400


def test_a_peer_that_is_heard_from_is_checked_at_once(mesh):
    """No link, changed catalogue or early retry can bring b back: that is only for a peer that is unreachable."""
    a, b = mesh.open("ab", refresh="1h")
    with Proxy(b) as proxy:
        a.peer(b, url=proxy.url)
        b.share(a, "kb")  # or b's catalogue would change with what a offers
        mesh.start()
        a.wait_for_bases("b/kb")
        b.wait_for_bases("a/kb")
        proxy.alter = lambda *_: b"nonsense"
        eventually(lambda: statuses(a.search())["b/kb"] == "skipped" or fail())
        proxy.alter = lambda *_: None
        eventually(lambda: (b.search() and hits(a.search()) == ["b/kb:w.md", "kb:w.md"]) or fail())


def fail():
    raise AssertionError


def reframed(monkeypatch, change):
    """`change` gets the stand-in's request and reply, and may give another status, headers and body."""
    usual = notebooks._Handler.send

    def send(self, status, body=b"", session=None):
        if not (changed := change(self, status, body)):
            return usual(self, status, body, session)
        status, headers, body = changed
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "Mcp-Session-Id": session} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body)

    monkeypatch.setattr(notebooks._Handler, "send", send)


@pytest.mark.parametrize(("status", "code"), [(400, -32600), (404, None), (200, -32601)])
async def test_a_base_that_does_not_know_discover_is_initialized(opened, monkeypatch, status, code):
    asked = []

    def change(request, *_):
        if request.headers["Mcp-Method"] != "server/discover":
            return None
        asked.append(request.message["id"])
        body = json.dumps({"jsonrpc": "2.0", "id": asked[-1], "error": {"code": code, "message": "No"}}).encode()
        return status, {"Content-Type": "application/json" if code else "text/plain"}, body if code else b"Not found"

    reframed(monkeypatch, change)
    assert await paths(opened(), "clams") == ["care/walrus"] and asked


NOTICE = b'{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}'


@pytest.mark.parametrize("lead", [b"", b"data:\n\n: wait\n\nevent: message\ndata: %b\n\nevent: message\n" % NOTICE])
async def test_an_event_stream_is_read_until_the_result(opened, monkeypatch, lead):
    stream = {"Content-Type": "text/event-stream"}
    reframed(monkeypatch, lambda _, status, body: body and (status, stream, b"%bdata: %b\n\n" % (lead, body)))
    assert await paths(opened(), "clams") == ["care/walrus"]


@pytest.mark.parametrize(("status", "elsewhere"), [(307, False), (308, False), (302, False), (307, True)])
async def test_a_redirect_is_followed_only_with_its_method_and_to_its_origin(opened, monkeypatch, status, elsewhere):
    with notebooks.Notebooks() as other:
        target = {"Location": f"{other.url}/" if elsewhere else "/mcp/"}
        reframed(monkeypatch, lambda request, *_: request.path == "/mcp" and (status, target, b""))
        try:
            found = await paths(opened(), "clams")
        except Failure:
            found = None
        other.shutdown()
    assert found == (None if elsewhere or status == 302 else ["care/walrus"]) and not other.headers


async def test_an_error_from_a_tool_with_an_output_schema_keeps_a_short_reason(opened, hub, monkeypatch):
    schema = {"type": "object", "required": ["groups"]}
    listing = {"tools": [{"name": "notebook_search", "inputSchema": {"type": "object"}, "outputSchema": schema}]}

    def change(request, *_):
        message = getattr(request, "message", {})
        body = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": listing}).encode()
        return message.get("method") == "tools/list" and (200, {"Content-Type": "application/json"}, body)

    reframed(monkeypatch, change)
    hub.twist = lambda _: notebooks.error("invalid", "index is locked " * 10_000)
    with pytest.raises(Failure) as raised:
        await paths(opened(), "clams")
    assert "index is locked" in raised.value.detail and len(raised.value.detail) < 1000


def test_one_child_serves_a_hundred_searches_and_a_reload_and_ends_with_the_node(mesh):
    command = ["sh", "-c", f"'{sys.executable}' '{notebooks.__file__}'; true"]
    node = mesh.node("n", bases={"child": {"mcp": {"preset": "okf-notebooks", "scope": "zoo", "command": command}}})
    mesh.start()
    assert all(hits(node.search("clams")) for _ in range(100))
    node.configure(timeout="9s")
    eventually(lambda: node.metric("meshgate_config_reloads_total", outcome="loaded") or fail())
    assert hits(node.search("clams"))
    [child] = (node.folder / "children").read_text().splitlines()
    node.process.terminate()
    eventually(lambda: is_running(json.loads(child)["pid"]) and fail())


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("mesh")) as mesh, notebooks.Notebooks() as foreign:
        node = mesh.node("n")
        bases = node.settings["bases"] | {"web": {"mcp": entry(foreign)}, LONG_NAME: {"folder": "long"}}
        node.configure(bases=bases, agents=node.settings["agents"] | {"guest": {"token": GUEST}})
        node.write("long/w.md", "A narwhal.")
        node.write("peers/tester.yaml", {"inbound": {"kid": INBOUND.kid, "secret": INBOUND.secret.hex()}})
        shares = [{"to": ["agent:guest"], "paths": ["denied/**"]}, {"to": ["agent:guest"], "where": {"a": "b"}}]
        node.policy("guest", "kb", *shares, deny=[{"to": ["agent:guest"], "paths": ["denied/**"], "where": {"x": "y"}}])
        for folder in ("denied", "shared"):
            for name, start in (BROKEN | {"good.md": "---\na: b\n---\n"}).items():
                node.note(f"{folder}/{name}", f"{start}An ocelot.\n")
        for number, words in enumerate(FINDABLE.values()):
            node.note(f"signs/{number}.md", words)
        for number in range(10_000):
            node.note(f"many/{number}.md", f"Penguin n{number}.")
        node.note("large.md", "A penguin " + "and its long story goes on. " * 75_000)
        mesh.start()
        yield node, foreign
        foreign.shutdown()


def test_a_callers_headers_do_not_travel_on(single):
    node, foreign = single
    body = request_body("tools/call", {"name": "search", "arguments": {"query": "clams", "kb_id": "web"}})
    _, reply = node.post(body, headers={"Cookie": "a=hunter2", "X-Secret": "hunter2"})
    assert hits(reply["result"]) and not any(secret in str(foreign.headers) for secret in ("hunter2", node.token))


def test_a_clock_a_little_ahead_passes_and_one_far_ahead_is_named(single):
    node, body = single[0], request_body("ping")

    def ahead(seconds):
        token = tokens.sign(INBOUND, "tester", str(seconds), body, 1, time.time() + seconds)
        status, reply = node.post(body, token, {"X-MCP-Federation-Depth": "1"})
        return status, reply.get("error", {}).get("code")

    assert [ahead(5), ahead(600)] == [(200, None), (200, -32001)] and "clock skew" in node.log


def test_a_long_base_name_is_an_argument_and_no_part_of_a_tools_name(single):
    assert hits(single[0].search("narwhal", kb_id=LONG_NAME)) == [f"{LONG_NAME}:w.md"]
    assert not any("docs" in tool["name"] for tool in single[0].rpc("tools/list")["tools"])


def test_many_matches_and_a_large_note_give_short_answers(single):
    result = single[0].search("penguin story", kb_id="kb")
    assert len(hits(result)) == 10 and "kb:large.md" in hits(result) and len(json.dumps(result)) < 20_000
    assert result["structuredContent"]["truncated"] and "(more may match)" in text(result)
    for limit, truncated in ((1, True), (7, True), (8, False)):  # eight notes match
        result = single[0].search("ocelot", kb_id="kb", limit=limit)
        assert result["structuredContent"]["truncated"] == ("more may match" in text(result)) == truncated
    page = single[0].call("note_html", kb_id="kb", path="large.md", format="markdown")["structuredContent"]
    assert len(page["text"]) <= 24_000 and page["next_offset"]


def test_a_slow_base_beside_a_large_one_costs_only_the_deadline(single, monkeypatch):
    node, foreign = single
    monkeypatch.setattr(foreign, "twist", lambda _: time.sleep(3))
    result = node.search("n9999", kb_ids=["kb", "web"], timeout_ms=1000)
    assert hits(result)[-1] == "kb:many/9999.md" and statuses(result) == {"kb": "ok", "web": "timeout"}


def test_a_query_is_text_and_never_syntax(single):
    for number, query in enumerate(FINDABLE):
        assert f"kb:signs/{number}.md" in hits(single[0].search(query, kb_id="kb")), query
    lone = single[0].search('"', kb_id="kb")
    assert "`query`" in text(lone) if lone["isError"] else hits(lone) == []


def test_broken_frontmatter_is_named_and_indexed_and_counts_against_the_note(single):
    node = single[0]
    assert len(hits(node.search("ocelot", kb_id="kb"))) == 8 and all(f"shared/{name}" in node.log for name in BROKEN)
    assert hits(node.search("ocelot", token=GUEST)) == ["kb:denied/good.md", "kb:shared/good.md"]
