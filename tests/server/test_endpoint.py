"""The MCP wire, with `mcp_types` as the judge of what a result may look like."""

import json
import re

import pytest
from mcp_types import methods

from meshgate.protocol.eras import LEGACY, MODERN
from tests.nodes import Mesh, hits, request_body, text

VERSION, CAPABILITIES = "io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities"
SEARCH = {"name": "federated_search", "arguments": {"query": "walrus"}}
READER, WATCHER = "r" * 32, "w" * 32


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("endpoint")) as mesh:
        node = mesh.node("alice", public_url="https://kb.alice.example")
        agents = {"reader": {"token": READER}, "watcher": {"token": WATCHER, "role": "monitor"}}
        node.configure(agents=node.settings["agents"] | agents)
        node.note("w.md", "---\ntags: [zoo]\n---\nA walrus.")
        mesh.start()
        yield node


def modern(node, method, params=None, meta=None, **headers):
    params = (params or {}) | {"_meta": {VERSION: MODERN, CAPABILITIES: {}} if meta is None else meta}
    sent = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method, "Mcp-Name": params.get("name")}
    sent |= {name.replace("_", "-"): value for name, value in headers.items()}
    return node.post(request_body(method, params), headers={name: value for name, value in sent.items() if value})


@pytest.mark.parametrize(("method", "params"), [("server/discover", {}), ("tools/list", {}), ("tools/call", SEARCH)])
def test_modern_results_fit_the_revision(node, method, params):
    status, reply = modern(node, method, params)
    assert status == 200 and reply["result"]["resultType"] == "complete"
    methods.validate_server_result(method, MODERN, reply["result"])


@pytest.mark.parametrize("version", LEGACY)
def test_legacy_results_fit_the_revision(node, version):
    assert node.rpc("initialize", {"protocolVersion": version})["protocolVersion"] == version
    for method, params in [("initialize", {}), ("ping", {}), ("tools/list", {}), ("tools/call", SEARCH)]:
        result = node.post(request_body(method, params), headers={"MCP-Protocol-Version": version})[1]["result"]
        methods.validate_server_result(method, version, result)
        assert "resultType" not in result


@pytest.mark.parametrize(
    ("method", "change", "expected"),
    [
        ("tools/call", {"meta": {VERSION: MODERN}}, (400, -32602)),
        ("tools/call", {"Mcp_Method": "tools/list"}, (400, -32020)),
        ("tools/call", {"Mcp_Name": None}, (400, -32020)),
        ("tools/call", {"Mcp_Name": "=?base64?!!?="}, (400, -32020)),
        ("tools/list", {"meta": {VERSION: "2099", CAPABILITIES: {}}, "MCP_Protocol_Version": "2099"}, (400, -32022)),
        ("initialize", {}, (404, -32601)),
    ],
)
def test_a_wrong_modern_envelope_is_refused(node, method, change, expected):
    status, reply = modern(node, method, SEARCH, **change)
    assert (status, reply["error"]["code"]) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", (400, -32700)),
        (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', (400, -32700)),
        (b'{"x":' + b"[" * 90_000, (400, -32700)),
        (b"[]", (400, -32600)),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', (400, -32600)),
        (b'{"jsonrpc":"1.0","id":1,"method":"ping"}', (400, -32600)),
        (b'{"jsonrpc":"2.0","id":1}', (400, -32600)),
        (request_body("nothing"), (200, -32601)),
        (request_body("tools/call"), (200, -32602)),
        (request_body("tools/call", {"name": "nothing"}), (200, -32602)),
        (request_body("tools/call", {"name": "mesh_catalogue"}), (200, -32602)),
        (request_body("tools/call", {"name": "search", "arguments": [1]}), (200, -32602)),
        (b" " * (2**20 + 1), (413, -32600)),
    ],
    ids=range(13),
)
def test_a_malformed_request_gets_an_error(node, body, expected):
    status, reply = node.post(body)
    assert (status, reply["error"]["code"]) == expected


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/_system/mcp"])
def test_only_post_is_served_and_a_notification_gets_no_body(node, path):
    assert node.post(b'{"jsonrpc":"2.0","method":"notifications/initialized"}', path=path) == (202, None)
    assert [node.request(method, path)[0] for method in ("GET", "DELETE")] == [405, 405]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "kb.alice.example"}, 200),
        ({"Host": "KB.alice.example:443", "Origin": "https://kb.alice.example"}, 200),
        ({"Host": "192.0.2.7:8701"}, 200),
        ({"Origin": "http://localhost:6274"}, 200),
        ({"Host": "other.example"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://192.0.2.7"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(node, headers, status):
    got, reply = node.post(request_body("ping"), headers=headers)
    assert got == status and (status == 200 or "public_url" in reply["error"]["message"])


@pytest.mark.parametrize("authorization", ["Bearer wrong", "Bearer ", "Basic b3duZXI6eA==", ""])
def test_a_bad_credential_is_not_the_public(node, authorization):
    status, _, headers = node.request("POST", "/mcp", request_body("ping"), {"Authorization": authorization})
    assert status == 401 and headers["WWW-Authenticate"].startswith("Bearer")


def test_an_agent_that_no_rule_names_is_told_so(node):
    result = node.search(token=READER)
    assert hits(result) == [] and "no base is shared with you" in text(result)


def test_metrics_are_for_monitors_and_admins(node):
    tokens = ["wrong", READER, WATCHER, node.token]
    got = [node.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})[0] for token in tokens]
    assert got == [401, 403, 200, 200]
    before = node.metric("meshgate_base_searches_total", base="kb")
    node.search()
    assert node.metric("meshgate_base_searches_total", base="kb") == before + 1


def test_schemas_are_flat(node):
    tools = node.rpc("tools/list")["tools"]
    assert len(tools) >= 11 and not re.search(r'\$ref|\$defs|"(any|one|all)Of"', json.dumps(tools))
    assert all(tool["inputSchema"]["type"] == "object" and re.fullmatch(r"[\w-]{1,64}", tool["name"]) for tool in tools)


@pytest.mark.parametrize("given", [{"limit": "5"}, {"tags": '["zoo"]'}, {"tags": "#Zoo"}, {"kb_id": None, "other": 1}])
def test_arguments_are_taken_as_models_send_them(node, given):
    assert hits(node.search(**given)) == ["kb:w.md"]


@pytest.mark.parametrize(
    "given",
    [{"limit": "x"}, {"limit": 101}, {"tags": "[42]"}, {"query": " "}, {"query": "a" * 4001}, {"query": None}],
    ids=range(6),
)
def test_a_bad_argument_is_named(node, given):
    result = node.search(**given)
    assert result["isError"] and f"`{next(iter(given))}" in text(result)


def test_a_query_of_too_many_words_is_refused(node):
    assert "different words" in text(node.search(" ".join(f"w{number}" for number in range(500))))
