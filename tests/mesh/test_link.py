import asyncio
import json
import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import aiohttp
import pytest
from aiohttp import web

from meshgate.config.settings import Key
from meshgate.mesh import link, tokens
from meshgate.mesh.link import CALL, Frame, Link, LinkLost
from meshgate.mesh.links import HANDSHAKE, PROOF_HEADER, proof
from tests.faults.wire import wiring
from tests.nodes import Mesh, eventually, hits, request_body, statuses
from tests.proxy import Proxy


def test_a_laptop_is_searched_while_it_is_online_also_through_a_rotation(mesh):
    a, b, laptop = mesh.open("ab", "bl", refresh="60s", timeout="3s")
    b.peer(laptop, url=None, link=True)
    mesh.start()
    a.wait_for_bases("b/l/kb")
    assert json.loads(b.command("peer", "ping", "l", "--json").stdout)["bases"] == ["l/kb"]
    with ThreadPoolExecutor() as pool:
        rotating = pool.submit(laptop.command, "peer", "rotate", "b")
        until = None
        while until is None or time.monotonic() < until:  # both sides reload, and the link is opened anew
            assert set(statuses(a.search()).values()) == {"ok"}
            until = until or (time.monotonic() + 1.5 if rotating.done() else None)
    assert rotating.result().returncode == 0
    laptop.signal(signal.SIGTERM)
    assert laptop.process.wait(5) == 0
    assert statuses(a.search())["b/l/kb"] in ("unreachable", "skipped")
    laptop.start()
    a.wait_for_bases("b/l/kb")


def test_a_laptop_whose_link_breaks_is_waited_for_while_it_dials_again(mesh):
    office, laptop = mesh.open("ab")
    with wiring() as wire_to:
        laptop.peer(office, url=(wire := wire_to(office)).url, link=True)
        office.peer(laptop, url=None, link=True)
        mesh.start()

        # A busy machine may take longer to dial than a call waits. Without the wait, no try would pass.
        def answered_across_a_cut():
            office.wait_for_bases("b/kb")
            links = wire.links
            laptop.signal(signal.SIGSTOP)
            wire.cut()
            Timer(0.1, laptop.signal, [signal.SIGCONT]).start()
            time.sleep(0.05)
            assert statuses(office.search())["b/kb"] == "ok" and wire.links > links

        eventually(answered_across_a_cut)


def test_calls_go_by_post_where_a_proxy_forbids_a_link(mesh):
    a, b = mesh.open("ab", refresh="0.2s")
    with Proxy(b) as proxy:
        a.peer(b, url=proxy.url, link=True)
        b.peer(a, url=None, link=True)
        mesh.start()

        def told():
            assert "takes no link" in a.log

        eventually(told)
        assert "b/kb:w.md" in hits(a.search("walrus tusk")) and "walrus tusk" in proxy.searches()


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("mesh")) as mesh:
        node, key = mesh.node("office"), Key.shared(secrets.token_bytes(32))
        node.write("peers/laptop.yaml", {"secret": key.secret.hex()})
        mesh.start()
        yield node, key


def token(key, body):
    return tokens.sign(key, "the laptop", secrets.token_hex(8), body, 1, time.time())


def dial(session, node, credential, key):
    headers = {"Authorization": f"Bearer {credential}", "X-MCP-Federation-Depth": "1"}
    headers[PROOF_HEADER] = proof(key, credential)
    return session.ws_connect(f"{node.url}/link", headers=headers)


async def test_only_a_peer_opens_a_link(office):
    node, key = office
    async with aiohttp.ClientSession() as session:
        for credential in (node.token, token(key, b""), token(Key(key.kid, bytes(32)), HANDSHAKE)):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                await dial(session, node, credential, key)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):  # it may call us, but not take our calls
            await dial(session, node, token(key, HANDSHAKE), Key(key.kid, bytes(32)))


async def test_a_frame_passes_the_checks_of_a_post_and_garbage_ends_the_link(office):
    node, key = office
    body = request_body("ping")
    good, big = token(key, body), b" " * (2**20 + 1)
    calls = [(1, body, good), (1, body, good), (2, body, token(key, body)), (1, body + b" ", token(key, body))]
    async with aiohttp.ClientSession() as session, dial(session, node, token(key, HANDSHAKE), key) as socket:
        for number, call in enumerate([*calls, (1, big, token(key, big))]):
            await socket.send_bytes(link.pack([Frame(CALL, number, *call)]))
        replies = {}
        while len(replies) < 5:
            for one in link.unpack(await socket.receive_bytes()):
                if one.kind == link.REPLY:
                    replies[one.id] = json.loads(one.body).get("error", {}).get("code") if one.body else one.number
        assert replies == {0: None, 1: -32001, 2: -32001, 3: -32001, 4: 413}
        await socket.send_bytes(b"\xc1")
        async for _ in socket:
            pass
        assert socket.close_code == 1003


async def test_calls_past_the_limit_wait_and_a_cancelled_one_ends_at_the_other_side(aiohttp_client, monkeypatch):
    monkeypatch.setattr(link, "MAX_IN_FLIGHT", 1)  # and one more for calls with no load
    running, events = set(), asyncio.Queue()

    async def answer(body, headers):
        running.add(body)
        events.put_nowait(sorted(running))
        try:
            await asyncio.Future()
        finally:
            running.discard(body)

    async def serve(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await Link(socket, answer).run()
        return socket

    app = web.Application()
    app.router.add_get("/", serve)
    ours = Link(await (await aiohttp_client(app)).ws_connect("/"), answer)
    reader = asyncio.create_task(ours.run())
    calls = [asyncio.create_task(ours.call(body, "", 1)) for body in (b"a", b"b", b"c")]
    assert [await events.get(), await events.get()] == [[b"a"], [b"a", b"b"]]
    calls[0].cancel()
    assert await events.get() == [b"b", b"c"]
    ours.close(1000)
    assert [type(lost) for lost in await asyncio.gather(*calls[1:], return_exceptions=True)] == [LinkLost] * 2
    await reader


async def test_a_goodbye_keeps_its_code_when_a_message_arrives_with_it(aiohttp_client):
    """The code tells the other side to wait for the next link."""
    codes = asyncio.Queue()

    async def serve(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        codes.put_nowait(await Link(socket, None).run())
        return socket

    app = web.Application()
    app.router.add_get("/", serve)
    ours = Link(socket := await (await aiohttp_client(app)).ws_connect("/"), None)
    reader = asyncio.create_task(ours.run())
    await asyncio.sleep(0)
    ours.close(aiohttp.WSCloseCode.SERVICE_RESTART)
    socket._reader.feed_data(aiohttp.WSMessage(aiohttp.WSMsgType.BINARY, link.pack([]), ""), 1)
    assert await codes.get() == aiohttp.WSCloseCode.SERVICE_RESTART
    await asyncio.gather(reader, ours.closed())
