"""Clients that read slowly, never, or ask ahead, against the event loop that nodes use, with and without TLS."""

import asyncio
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest
from aiohttp import web

from meshgate.server import connections
from meshgate.server.run import run
from tests.certificates import certify
from tests.nodes import Node, eventually

LARGE = bytes(range(256)) * 2**14  # 4 MiB


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode()


@pytest.fixture(params=["http", "https"])
def serving(request, tmp_path):
    (tmp_path / "file").write_bytes(LARGE)
    ours = theirs = None
    if request.param == "https":
        theirs = ssl.create_default_context(cadata=certify(Node(tmp_path, "n")))
        ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        ours.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")

    @asynccontextmanager
    async def serve():
        handled, cut, clients = [], [], []

        async def handle(request):
            handled.append(request.path)
            if request.path == "/file":
                return web.FileResponse(tmp_path / "file")
            return web.Response(body=LARGE if request.path == "/large" else b"small")

        def connect(sent, source="127.0.0.1"):
            client = socket.socket()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            client.settimeout(20)
            client.bind((source, 0))
            client.connect(runner.addresses[0])
            clients.append(theirs.wrap_socket(client, server_hostname="localhost") if theirs else client)
            clients[-1].sendall(sent)
            return clients[-1]

        runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        connections.Connections(runner.server, SimpleNamespace(refused=lambda *said: cut.append(said[2])))
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ours).start()
        try:
            yield SimpleNamespace(
                connect=connect, handled=handled, cut=cut, open=lambda: len(runner.server.connections)
            )
        finally:
            for client in clients:
                client.close()
            await runner.cleanup()

    async def beside(client):
        async with serve() as server:
            await asyncio.to_thread(client, server)

    return lambda client: run(beside(client))


def body(client, pause=0.0):
    reply = HTTPResponse(client)
    reply.begin()
    return b"".join(iter(lambda: time.sleep(pause) or reply.read(2**16), b""))


def holds(check):
    def passes():
        assert check()

    eventually(passes)


def test_a_reply_that_is_not_read_is_cut_and_one_that_is_read_slowly_is_not(serving, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 2)

    def client(server):
        idle = server.connect(get("/"))
        assert body(idle) == b"small"
        for path in ("/large", "/file"):
            server.connect(get(path), "127.0.0.2")
        slow = [server.connect(get(path)) for path in ("/large", "/file")]
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(lambda one: body(one, pause=0.05) == LARGE, slow))
        holds(lambda: server.open() == 3)
        assert server.cut == ["Its reply was not being read; dropped a connection from 127.0.0.2"] * 2
        idle.sendall(get("/"))
        assert body(idle) == b"small"

    serving(client)


def test_large_replies_that_wait_are_bounded_at_the_cost_of_the_address_with_most(serving, monkeypatch):
    monkeypatch.setattr(connections, "MAX_LEAVING", 3 * len(LARGE))

    def client(server):
        quiet = server.connect(get("/large"))
        for _ in range(10):
            server.connect(get("/large"), "127.0.0.2")
        holds(lambda: len(server.handled) == 11 and server.open() == 3)
        for _ in range(5):  # a reply that has left makes room
            assert body(quiet) == LARGE
            quiet.sendall(get("/large"))
        assert len(server.cut) == 8

    serving(client)


@pytest.mark.parametrize("together", [True, False], ids=["in one packet", "behind a waiting reply"])
def test_a_connection_that_asks_ahead_ends_after_the_first_reply(serving, together):
    def client(server):
        ahead = get("/ahead") * 40
        one = server.connect(get("/large") + ahead * together)
        if not together:
            holds(lambda: server.handled)
            one.sendall(ahead)
        assert body(one) == LARGE and one.recv(1) == b"" and server.handled == ["/large"]

    serving(client)
