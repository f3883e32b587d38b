"""The way to a host, for remote servers, the judge and webhooks alike."""

import select
import socket
import socketserver
import threading

import pytest

from tests.judge.model import ScriptedModel
from wardn.base.http.routes import same_site
from wardn.judge import questions
from wardn.judge.model import Model
from wardn.policy.schema import Judge


class Socks5(socketserver.BaseRequestHandler):
    """Notes the host that is asked for, and connects to that port of this machine."""

    def handle(self):
        client = self.request
        client.recv(64)
        client.sendall(b"\5\0")
        asked = client.recv(512)
        self.server.hosts.append(asked[5:-2].decode())
        with socket.create_connection(("127.0.0.1", int.from_bytes(asked[-2:]))) as far:
            client.sendall(b"\5\0\0\1" + bytes(6))
            while data := (ready := select.select([client, far], [], [])[0][0]).recv(65536):
                (far if ready is client else client).sendall(data)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_carries_all_but_loopback(monkeypatch, scheme):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as proxy, ScriptedModel() as model:
        proxy.hosts, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("NO_PROXY", "fd00::/8,.corp.test")
        for url in (model.url, model.url.replace("127.0.0.1", "judge.test")):
            client = Model(Judge(url=url, model="small"))
            assert await client.probability(questions.irreversible("ls")) == 0.01
            client.close()
        proxy.shutdown()
    assert proxy.hosts == ["judge.test"]


@pytest.mark.parametrize(
    ("ours", "target", "address"),
    [
        ("https://a.test/mcp", "/mcp/", "https://a.test/mcp/"),
        ("https://a.test/mcp", "http://a.test/mcp/", "https://a.test/mcp/"),
        ("http://a.test/mcp", "https://a.test/mcp", "https://a.test/mcp"),
        ("https://a.test/mcp", "http://b.test/mcp", None),
        ("https://a.test/mcp", "https://a.test:8443/mcp", None),
        ("https://a.test:8443/mcp", "http://a.test:8443/mcp", None),
    ],
)
def test_headers_follow_a_redirect_to_the_same_site_only(ours, target, address):
    assert same_site(ours, target) == address
