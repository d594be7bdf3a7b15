"""Each parser of ours as a function of bytes, with valid samples. A target raises only when it has found a fault."""

import base64
import io
import json
import math
from contextlib import suppress
from hashlib import sha256

import jwt
import msgspec
import numpy as np
from msgspec.json import encode
from msgspec.structs import replace

from meshgate.bases.failure import Failure
from meshgate.config import document
from meshgate.config.problems import ConfigError
from meshgate.config.settings import Key, Peer
from meshgate.gateway.relay import MESH_CALLS
from meshgate.hub import notes, reading
from meshgate.hub.git import wire
from meshgate.hub.notebooks import splice
from meshgate.hub.pages import Ask, Page
from meshgate.mesh import calls, grants, invites, link, messages, tokens
from meshgate.mesh.catalogues import check_catalogue
from meshgate.mesh.handover import Handover, read_handover
from meshgate.mesh.identity import Identity, b64
from meshgate.mesh.routes import own_route
from meshgate.policy.facts import Facts
from meshgate.policy.view import ALL, Filter, Selector, View
from meshgate.protocol import eras, jsonrpc
from meshgate.ranking.findings import COUNT, Findings, Foreign, Hit, Query
from meshgate.ranking.merge import Source, merge, trim

TARGETS = {}

KEY, NOW = Key("kid", b"k" * 32), 1_800_000_000
ALICE, BOB, CAROL = (Identity(bytes([number]) * 32) for number in range(3))
QUERY = Query("a b", ("a", "b"), 20)
FILTERS = (Filter((ALL,), (Selector.of(["hr/{a,b}*/**"], ["*.[mM]d"]), Selector.of(where={"tags": "secret"}))),)
HITS = [Hit("a.md", "A", "a b", 1, ("Steps",), ("zoo",)), Hit("b.md", "B")]
FOUND = Findings(5, 100, [3, 1], HITS, np.array([(2, 0, 10), (1, 1, 20)], COUNT).tobytes())
URL = "https://kb.example:8701/mcp"
NOTES = [
    b"---\ntitle: 2024\ntags: [a, 'b']\nx: &k {y: 1}\nz: *k\n---\n# Head\n\n[[b#c|d]] ![[e]] #tag %%aside%%\n",
    b"\xef\xbb\xbf---\r\nstatus: draft # why\r\ndescription: |\r\n  caf\xc3\xa9\r\ntags:\r\n- a\r\n---",
    b"---\n{status: draft, stale_after: 2020-01-01T00:00:00Z}\n...\n\nA\n===\n```\n# x\n```\n> [l](u) <b>x</b>\n",
    b"%%c%%\n---\n? a\n: b\nstale_after: 30d\ngenerated: {at: 2020-01-01}\n---\n|a|b|\n|-|-|\n|1|2|\n## H\n[^1]: n\n",
]


def target(*samples):
    return lambda check: TARGETS.setdefault(check.__name__, (check, samples))


def call(name, arguments):
    hop = messages.Hop(100, ("x",), 3, True, messages.Filters.of({"kb": FILTERS}))
    params = {"name": name, "arguments": arguments, "_meta": {jsonrpc.HOP_KEY: hop}}
    return encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def reply(content):
    return encode({"result": {"structuredContent": content}})


@target(
    call(messages.SEARCH, messages.SearchCall(QUERY, ["kb"], {"kb": "a.md"})),
    call(messages.READ, messages.ReadCall("kb", Ask("outline", "a.md", toc_path=("Steps",), first=1))),
    b'{"jsonrpc":"2.0","id":"a","method":"initialize","params":{"protocolVersion":"2025-06-18"}}',
)
def request(data):
    try:
        message = jsonrpc.parse(data)
        params = message.params or jsonrpc.Params()
        eras.is_modern(message.method or "", params, {})
        encode(eras.handshake(params, ""))
    except jsonrpc.RpcError as error:
        json.loads(jsonrpc.failure(None, error))
        return
    try:
        hop = msgspec.json.decode(params.meta.hop if params.meta else b"{}", type=messages.Hop)
        if isinstance(params.name, str) and params.name in MESH_CALLS:
            MESH_CALLS[params.name][0](params.arguments)
    except jsonrpc.MALFORMED:
        return
    for kb_id in hop.filters.ways if hop.filters else ():
        View(relays=hop.filters.on(kb_id)).admits(Facts.of("hr/a/b.md", {"tags": "x"}))


SIGNED = tokens.sign(KEY, "bob", "r", b"", 1, NOW)


@target(SIGNED.encode(), *(base64.urlsafe_b64decode(part + "==") for part in SIGNED.split(".")[:2]))
def token(data):
    """As a whole token, as its header, and as claims that a peer has signed."""
    forged = [data.decode(errors="surrogateescape"), f"{b64(data)}.{SIGNED.partition('.')[2]}"]
    for text in (*forged, jwt.PyJWS().encode(data, KEY.secret, "HS256", {"kid": KEY.kid})):
        verifier = tokens.Verifier("me")
        verifier.trust({"bob": Peer("bob", None, KEY, KEY)})
        with suppress(tokens.Refusal):
            verifier.verify(text, b"", 1, NOW)
            assert text not in forged or text.rstrip("=") == SIGNED


@target(*(link.pack([link.Frame(kind, 7, 200, b"{}", "a.b.c")] * 2) for kind in range(3)))
def frame(data):
    try:
        one = link.unpack(data)
    except jsonrpc.MALFORMED:
        return
    assert link.unpack(msgspec.msgpack.encode(one)) == one


GIVEN = grants.signed(own_route("eng", "carol", CAROL.id, 3), CAROL.sign, BOB.id, NOW)
ROUTE = grants.signed(replace(GIVEN, kb_id="carol/eng", nodes=(CAROL.id, BOB.id)), BOB.sign, ALICE.id, NOW)


@target(reply(messages.Catalogue("etag", BOB.id, BOB.sign(grants.proof_of_identity(KEY, ALICE.id)), [ROUTE])))
def catalogue(data):
    with suppress(Failure):
        for route in check_catalogue(calls._unwrap(data, messages.Catalogue), KEY, ALICE.id, [ROUTE]).offers:
            assert (route.kb_id, route.nodes, route.grants) == (ROUTE.kb_id, ROUTE.nodes, ROUTE.grants)


@target(
    reply(messages.SearchReply([messages.Outcome("kb", FOUND), messages.Outcome("b", "timeout")])),
    reply({"outcomes": [["kb", replace(FOUND, foreign=Foreign(QUERY.terms, [900, 0], True, False))]]}),
    reply(messages.ReadReply(Page(HITS[0], "text", 4, 9))),
    b'{"error":{"code":-32001,"message":"no"}}',
)
def peer_reply(data):
    with suppress(Failure):
        if isinstance(page := calls._unwrap(data, messages.ReadReply).found, Page):
            messages.check_note(page.note, FILTERS)
    with suppress(Failure):
        sources = []
        for number, outcome in enumerate(calls._unwrap(data, messages.SearchReply).outcomes):
            if isinstance(outcome.found, str):
                assert Failure(outcome.found).reason
                continue
            messages.check_findings(outcome.found, QUERY, FILTERS)
            sources.append(Source(number, ("b", "b", "kb", 1), outcome.found))
        for some in (sources, [*sources, Source("ours", ("a", "a", "kb", 0), FOUND)]):
            assert all(math.isfinite(ranked.score) for ranked in merge(some, 10))
            for passed_on in trim(some, 1):
                messages.check_findings(passed_on, QUERY, FILTERS)


@target(*NOTES)
def note(data):
    try:
        one = notes.parse("a.md", data)
    except notes.BadNote:
        return
    resaved = notes.parse("a.md", one.source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert resaved == one
    for ask in (Ask(), Ask("outline"), Ask(section=len(one.sections) - 1, format="markdown")):
        with suppress(Failure):
            page = reading.read(one, ask, stale=False, inside=False, resolve=lambda name: name)
            msgspec.json.decode(encode(page), type=Page)  # as the asking node will


@target(*NOTES)
def frontmatter_splice(data):
    with suppress(notes.BadNote):
        before = notes.parse("a.md", data)
        after = notes.parse("a.md", splice.with_fields(data, {"status": "stable"}, ["tags"]))
        assert after.status == "stable" and "tags" not in after.frontmatter
        assert splice.body_of(after.source.encode("utf-8-sig")) == splice.body_of(data)
        if before.frontmatter:
            for changed in (splice.with_body(data, "New."), splice.appended(data, "More.")):
                assert notes.parse("a.md", changed).frontmatter == before.frontmatter


@target(b'base: "**"\nshare:\n  - &r {to: [public], paths: ["a/**"]}\n  - <<: *r\n    where:\n      a: |\n        b\n')
def config_file(data):
    with suppress(ConfigError):
        document.parse("a.yaml", data.decode(errors="replace"))


INVITE = invites.Invite(b"s" * 20, URL, "alice", NOW)


@target(INVITE.text().encode(), msgspec.msgpack.encode([INVITE.secret, URL, "alice", NOW]), URL.encode())
def invite(data):
    """As text, as the contents behind a good checksum, and as the address in an offer."""
    wrapped = base64.b32encode(len(data).to_bytes(2) + sha256(data).digest()[:3] + data).decode()
    invites.address_to_learn(data.decode(errors="replace"), URL, "192.0.2.1")
    for text in (data.decode(errors="replace"), invites.PREFIX + wrapped):
        try:
            read = invites.read_invite(text)
        except ValueError as error:
            assert str(error).startswith("it is ")
        else:
            assert invites.read_invite(read.text()) == read


HANDOVER = Handover(KEY, URL, "hub").text()


@target(HANDOVER.encode(), base64.urlsafe_b64decode(HANDOVER + "=="))
def handover(data):
    for text in (data.decode(errors="replace"), b64(data)):
        try:
            read = read_handover(text)
        except ValueError as error:
            assert str(error).startswith("it") and KEY.secret.hex() not in str(error)
        else:
            assert read_handover(read.text()) == read


@target(wire.packet(b"shallow a") + wire.packet(b"%040d %040d refs/heads/main\0side-band-64k\n" % (1, 2)) + b"0000PACK")
def git_push(data):
    with suppress(wire.Malformed):
        commands, abilities = wire.read_commands(io.BytesIO(data))
        answer = wire.report(commands, abilities, "no", "")
        while answer != wire.FLUSH:
            assert 4 < int(answer[:4], 16) < len(answer)
            answer = answer[int(answer[:4], 16) :]
