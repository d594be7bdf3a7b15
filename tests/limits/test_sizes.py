"""Input just under and far over each limit on size."""

import gzip
import json
import random
import re
import sys
from pathlib import Path

import msgspec
import pytest

from meshgate.config import document
from meshgate.config.problems import ConfigError
from meshgate.hub import frontmatter, notes
from meshgate.mesh.messages import Catalogue
from meshgate.mesh.offers import ROUTES_PER_CATALOGUE
from meshgate.mesh.routes import own_route
from meshgate.protocol.jsonrpc import (
    MAX_ID,
    MAX_PEER_VALUES,
    MAX_REQUEST_BYTES,
    MAX_VALUES,
    RpcError,
    check_values,
    parse,
)
from meshgate.ranking.findings import MAX_QUERY_LENGTH
from tests.nodes import Mesh, hits, request_body, text

SENT = {
    "plain": lambda body: (body, {}),
    "chunked": lambda body: ((body[at : at + 5000] for at in range(0, len(body), 5000)), {}),
    "compressed": lambda body: (gzip.compress(body, 1), {"Content-Encoding": "gzip"}),
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("mesh")) as mesh:
        node = mesh.node("n", bases={"kb": {"folder": "kb", "writable": True}})
        node.note("w.md", "A walrus.")
        mesh.start()
        yield node


def peak_megabytes(node):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1]) >> 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("way", SENT)
def test_a_request_is_bounded_however_it_is_sent(node, way):
    def post(size):
        body, headers = SENT[way](request_body("ping").ljust(size))
        return node.post(body, headers=headers)

    assert [post(size)[0] for size in (MAX_REQUEST_BYTES, MAX_REQUEST_BYTES + 1)] == [200, 413]
    before = peak_megabytes(node)
    status, reply = post(64 * MAX_REQUEST_BYTES)
    assert status == 413 and "at most" in reply["error"]["message"] and peak_megabytes(node) < before + 24


def test_headers_are_bounded(node):
    def status(headers):
        return node.request("GET", "/healthz", headers=headers)[0]

    assert [status({"X-Long": "x" * size}) for size in (16_000, 17_000)] == [200, 400]
    assert [status({f"X-{number}": "x" for number in range(count)}) for count in (95, 105)] == [200, 400]


@pytest.mark.parametrize("place", [b'"arguments":{"query":"walrus","x":%b}', b'"_meta":{"traceparent":%b}'])
def test_json_nesting(node, place):
    def post(depth):
        params = b'{"name":"search",%b}' % (place % (b"[" * depth + b"]" * depth))
        return node.post(b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%b}' % params)

    assert "result" in post(500)[1]
    status, reply = post(90_000)
    assert status == 400 and "nested too deeply" in reply["error"]["message"]


def test_values_are_counted_outside_strings_alone():
    rng = random.Random(1)

    def made(depth):
        """A value with no empty list or mapping, and its count."""
        if not depth or rng.random() < 0.3:
            return rng.choice([1, None, "".join(rng.choices('\\",[{é', k=rng.randrange(9)))]), 1
        values, counts = zip(*(made(depth - 1) for _ in range(rng.randint(1, 4))), strict=True)
        return rng.choice([values, {f'{n},"\\': one for n, one in enumerate(values)}]), 1 + sum(counts)

    for _ in range(300):
        value, count = made(3)
        check_values(raw := json.dumps([value]).encode(), count + 1)
        with pytest.raises(RpcError):
            check_values(raw, count)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/mcp", request_body("tools/call", {"name": "search", "arguments": {"query": "walrus", "pad": "PAD"}})),
        ("/mcp", request_body("ping", {"_meta": {"tracestate": "PAD"}})),
        ("/_system/graphql", b'{"query": "{__typename}", "variables": {"pad": "PAD"}}'),
    ],
    ids=["arguments", "meta", "graphql"],
)
def test_json_values(node, path, body):
    def post(pad):
        return node.post(body.replace(b'"PAD"', json.dumps(pad).encode()), path=path)

    assert post([0] * (MAX_VALUES - 20))[0] == post("{}," * 300_000)[0] == 200
    for status, reply in (post([0] * MAX_VALUES), post([{}] * 200_000)):
        assert status == 413 and f"{MAX_VALUES} JSON values" in str(reply)


def test_json_values_inside_a_string(node):
    assert "JSON values" in text(node.search(tags=json.dumps([{}] * 200_000)))
    assert "JSON values" in text(node.call("notebook_validate", fields=json.dumps({"a": [{}] * 200_000})))


def test_a_peer_may_send_more_values():
    assert parse(request_body("ping", {"pad": [0] * (MAX_PEER_VALUES - 20)})).method == "ping"
    with pytest.raises(RpcError):
        parse(request_body("ping", {"pad": [0] * MAX_PEER_VALUES}))


def test_id_length(node):
    def post(length):
        return node.post(json.dumps({"jsonrpc": "2.0", "id": "i" * length, "method": "ping"}))

    assert post(MAX_ID)[1]["id"] == "i" * MAX_ID
    status, reply = post(MAX_ID + 1)
    assert (status, reply["id"]) == (400, None) and f"{MAX_ID} characters" in reply["error"]["message"]


def test_query_length(node):
    assert hits(node.search("walrus".ljust(MAX_QUERY_LENGTH))) == ["kb:w.md"]
    refused = node.search("x" * 1_000_000)
    assert refused["isError"] and str(MAX_QUERY_LENGTH) in text(refused) and len(text(refused)) < 1000


def problem_in_config(yaml):
    try:
        document.parse("a.yaml", yaml)
    except ConfigError as error:
        return error.problems[0].message
    return ""


def problem_in_note(yaml):
    return frontmatter.split(f"---\n{yaml}\n---\n").problem


@pytest.mark.parametrize("problem", [problem_in_config, problem_in_note])
def test_yaml_nesting_and_aliases(problem):
    def nested(depth):
        return "a: " + "[" * (depth - 1) + "x" + "]" * (depth - 1)

    def tenfold(times):
        return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(times))

    assert problem(nested(20)) == problem(tenfold(4)) == ""
    assert "20 deep" in problem(nested(21)) and "nest" in problem(nested(100_000))
    assert "aliases" in problem(tenfold(15))


def test_note_size():
    assert notes.parse("a.md", b"# Long\n".ljust(notes.MAX_NOTE_BYTES, b"x")).title == "Long"
    with pytest.raises(notes.BadNote, match="over 8"):
        notes.parse("a.md", b"x" * (notes.MAX_NOTE_BYTES + 1))


def test_catalogue_size():
    def routes_in(count):
        raw = msgspec.json.encode(Catalogue("etag", routes=[own_route("kb", "bob", "id", 3)] * count))
        return len(msgspec.json.decode(raw, type=Catalogue).routes)

    assert routes_in(ROUTES_PER_CATALOGUE) == ROUTES_PER_CATALOGUE
    with pytest.raises(msgspec.ValidationError, match="length <= 5000"):
        routes_in(10 * ROUTES_PER_CATALOGUE)
