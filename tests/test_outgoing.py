"""A node whose only way out is an HTTP proxy."""

import base64
import json
import socket
from contextlib import suppress
from select import select
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

import pytest
from yarl import URL

from meshgate.hub.automation.calls import network_fault
from meshgate.outgoing import ProxyFailed, client, proxy_for
from tests.certificates import certify
from tests.nodes import eventually, free_port, hits

LOGIN = "me:s3cr@t"


class Tunnel(StreamRequestHandler):
    """Only this proxy knows that b.test is on loopback."""

    def handle(self):
        request, *headers = iter(lambda: self.rfile.readline().decode().strip(), "")
        method, target, _ = request.split()
        host, _, port = target.partition(":")
        if f"Proxy-Authorization: Basic {base64.b64encode(LOGIN.encode()).decode()}" not in headers:
            self.wfile.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        elif (method, host) == ("CONNECT", "b.test"):
            with suppress(OSError), socket.create_connection(("127.0.0.1", int(port))) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                while data := (ready := select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)


@pytest.fixture
def proxy():
    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_peers_links_and_mcp_bases_go_through_it_and_its_faults_are_named(mesh, proxy):
    a, b = mesh.open("ab")
    url = f"https://b.test:{b.port}"
    b.configure(tls={"cert": "cert.pem", "key": "key.pem"}, public_url=url)
    a.write("ca.pem", certify(b, host="b.test"))
    a.peer(b, url=url, ca="ca.pem", link=True)
    b.peer(a, url=None, link=True)
    search = {"tool": "search", "arguments": {"query": "{query}"}, "hits": "data.results", "path": "note_path"}
    server = {"url": f"{url}/mcp", "ca": "ca.pem", "token": b.token, "search": search}
    a.configure(bases=a.settings["bases"] | {"far": {"mcp": server}})
    a.env = {"https_proxy": f"me:s3cr%40t@{proxy}", "no_proxy": ""}
    b.start()
    a.start()
    a.wait_for_bases("b/kb", "far")
    assert {hit.partition(":")[0] for hit in hits(a.search())} == {"kb", "b/kb", "far"}

    def linked():
        assert b.command("peer", "ping", "a").returncode == 0

    eventually(linked)

    faults = {
        f"http://me:wrong-s3cr@{proxy}": "answered HTTP 407",
        f"http://me:s3cr@127.0.0.1:{free_port()}": "cannot be reached",
        f"socks5://me:s3cr@{proxy}": "is not an http:// or https:// address",
    }
    for a.env["https_proxy"], fault in faults.items():
        said = a.command("peer", "ping", "b", "--json")
        found = json.loads(said.stdout)
        assert (found["status"], found["detail"]) == ("own_proxy", f"the proxy in HTTPS_PROXY {fault}")
        assert "s3cr" not in said.stdout + said.stderr


async def test_a_job_says_what_the_proxy_answered(monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", f"me:wrong-s3cr@{proxy}")
    monkeypatch.setenv("no_proxy", "")
    async with client() as session:
        with pytest.raises(ProxyFailed) as failed:
            await session.post("https://hook.test/s3cr")
    assert network_fault(failed.value) == "the proxy in HTTPS_PROXY answered HTTP 407"


@pytest.mark.parametrize(
    ("origin", "proxied"),
    [
        ("https://kb.far.test", True),
        ("https://notcorp.test", True),
        ("https://kb.corp.test:8701", False),
        ("http://kb.far.test", False),
        ("https://localhost:8701", False),
        ("https://127.0.0.2", False),
        ("https://[::1]:8701", False),
    ],
)
def test_which_addresses_use_it(monkeypatch, origin, proxied):
    for name in ("https_proxy", "http_proxy", "all_proxy"):
        monkeypatch.setenv(name, "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "other.test, corp.test")
    assert proxy_for.__wrapped__(URL(origin)) == ("http://proxy.test:3128" if proxied else None)
