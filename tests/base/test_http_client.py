"""wardn's HTTP client, against servers and proxies that the tests script byte by byte."""

import gzip
import os
import ssl
import zlib
from contextlib import suppress
from functools import partial

import pytest
import trio

from tests.serve.test_service import certificate
from wardn.base.http import client as client_module
from wardn.base.http.client import Broken, Client, TooLarge
from wardn.base.http.dialing import Unreachable, kind_of
from wardn.base.http.routes import authorities

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"content-length: 5\r\n\r\nhello"
CHUNKED = OK + b"transfer-encoding: chunked\r\n\r\n"


def sized(body, headers=b""):
    return OK + headers + b"content-length: %d\r\n\r\n%b" % (len(body), body)


class Server:
    """Answers each request with the next of `answers`, and closes after the last. CONNECT makes it the TLS origin."""

    async def start(self, nursery, *answers, tls=None, tunnel_tls=None):
        self.answers, self.heads, self.connections = list(answers), [], 0
        self.tls, self.tunnel_tls, self.closed = tls, tunnel_tls, trio.Event()
        listeners = await nursery.start(partial(trio.serve_tcp, self.handle, 0, host="127.0.0.1"))
        self.port = listeners[0].socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/a?b"
        return self

    async def handle(self, plain):
        self.connections += 1
        stream = trio.SSLStream(plain, self.tls, server_side=True) if self.tls else plain
        with suppress(trio.BrokenResourceError):
            while self.answers and (head := await stream.receive_some()):
                self.heads.append(bytes(head))
                await stream.send_all(self.answers.pop(0))
                if head.startswith(b"CONNECT"):
                    stream = trio.SSLStream(stream, self.tunnel_tls, server_side=True)
        plain.socket.close()
        self.closed.set()


async def get(client, url, most=1 << 20):
    async with await client.send("GET", url, {}) as response:
        return await response.body(most)


@pytest.fixture
async def client(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Client() as client:
        yield client


@pytest.fixture
def tls(tmp_path, monkeypatch):
    certificate(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    authorities.cache_clear()
    yield context
    authorities.cache_clear()


@pytest.mark.parametrize(
    "answer",
    [
        HELLO,
        CHUNKED + b"2;x=y\r\nhe\r\n3 \r\nllo\r\n0\r\ntrailer: 1\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 200\nContent-Length: 5\nodd: \xe9\x01\n\nhello",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: a\r\n\r\n" + HELLO,
        sized(b"hello", b"folded: a\r\n b\r\n"),
        sized(gzip.compress(b"hello", mtime=0), b"content-encoding: gzip\r\n"),
        sized(zlib.compress(b"hello"), b"Content-Encoding: Deflate\r\n"),
        sized(b"hello", b"content-encoding: identity\r\n"),
    ],
)
async def test_a_body_in_any_form(nursery, client, answer):
    assert await get(client, (await Server().start(nursery, answer)).url) == b"hello"


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        HELLO[:-1],
        CHUNKED + b"5\r\nhello\r\n",
        CHUNKED + b"zz\r\n",
        sized(b"hello", b"content-length: 4\r\n"),
        sized(b"0\r\n\r\n", b"transfer-encoding: chunked\r\n"),
        OK + b"content-length: 5\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
        sized(b"hello", b"content-encoding: gzip\r\n"),
        pytest.param(sized(b"hello", b"long: %b\r\n" % (b"a" * (101 << 10))), id="long head"),
        b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n",
    ],
)
async def test_a_response_that_is_cut_or_ambiguous_is_refused_and_not_asked_for_again(nursery, client, answer):
    server = await Server().start(nursery, answer)
    with pytest.raises(Broken):
        await get(client, server.url)
    assert server.connections == 1


async def test_the_limit_counts_what_a_body_unpacks_to(nursery, client):
    server = await Server().start(nursery, sized(gzip.compress(bytes(3 << 20)), b"content-encoding: gzip\r\n"))
    with pytest.raises(TooLarge):
        await get(client, server.url)


async def test_events_are_unpacked_and_limited(nursery, client):
    events = gzip.compress(b"\xef\xbb\xbfid: 1\rdata: a\r\ndata: b\n\n")
    server = await Server().start(nursery, sized(events, b"content-encoding: gzip\r\n"), sized(b"data: " + b"a" * 99))
    async with await client.send("GET", server.url, {}) as response:
        event = await response.next_event(50)
        assert (event.id, event.data, await response.next_event(50)) == ("1", "a\nb", None)
    async with await client.send("GET", server.url, {}) as response:
        with pytest.raises(TooLarge):
            await response.next_event(50)


@pytest.mark.parametrize(
    ("first", "connections"),
    [
        (HELLO, 1),
        (sized(b"hello", b"connection: close\r\n"), 2),
        (HELLO + sized(b"not for the next request"), 2),
        (HELLO + b"HTTP/1.1 2", 2),
        (CHUNKED + b"5\r\nhello\r\n", 2),
    ],
)
async def test_only_a_clean_connection_is_used_again(nursery, client, first, connections):
    server = await Server().start(nursery, first, sized(b"second"))
    async with await client.send("GET", server.url, {}) as response:
        assert await response.next_part() == b"hello"
    assert (await get(client, server.url), server.connections) == (b"second", connections)


async def test_a_connection_that_was_closed_or_is_old_is_not_used(nursery, client, monkeypatch):
    server = await Server().start(nursery, HELLO)
    await get(client, server.url)
    await server.closed.wait()
    server.answers += [HELLO, HELLO]
    monkeypatch.setattr(client_module, "KEPT_S", 60)
    await get(client, server.url)
    monkeypatch.setattr(client_module, "KEPT_S", -1)
    assert (await get(client, server.url), server.connections) == (b"hello", 3)


async def test_cookies_and_a_login_in_the_address(nursery, client):
    given = b"a=1; Expires=Wed, 01 Jan 2098 00:00:00 GMT", b"b=2", b"c=3; Secure", b"d=\0", b"e=\xff"
    cookies = b"".join(b"set-cookie: %b\r\n" % cookie for cookie in given)
    server = await Server().start(nursery, sized(b"", cookies), HELLO)
    for _ in range(2):
        await get(client, server.url.replace("//", "//me:p%40ss@"))
    assert b"\r\ncookie: a=1; b=2\r\n" in server.heads[1]
    assert b"\r\nauthorization: Basic bWU6cEBzcw==\r\n" in server.heads[1]
    assert b"\r\nhost: 127.0.0.1:%d\r\n" % server.port in server.heads[1]


@pytest.mark.parametrize("value", ["a\r\nb: c", "a\n", "a\0", "☃"])
async def test_a_header_cannot_leave_its_line(nursery, client, value):
    server = await Server().start(nursery, HELLO)
    with pytest.raises(Unreachable):
        await client.send("GET", server.url, {"name": value})
    assert not server.connections


async def test_a_certificate_must_name_the_host(nursery, client, tls):
    server = await Server().start(nursery, HELLO, HELLO, HELLO, tls=tls)
    for _ in range(2):
        assert await get(client, f"https://localhost:{server.port}") == b"hello"
    assert server.connections == 1
    with pytest.raises(Unreachable, match="certificate") as failure:
        await get(client, f"https://127.0.0.1:{server.port}")
    assert kind_of(failure.value) == "SSLCertVerificationError"


async def test_an_unknown_authority_is_refused(nursery, client, tls, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    server = await Server().start(nursery, HELLO, tls=tls)
    with pytest.raises(Unreachable, match="certificate"):
        await get(client, f"https://localhost:{server.port}")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_gets_its_own_login_and_tunnels_https(nursery, client, tls, monkeypatch, scheme):
    answers = HELLO, OK + b"\r\n", HELLO, b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n"
    proxy = await Server().start(nursery, *answers, tls=tls if scheme == "https" else None, tunnel_tls=tls)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:p%40ss@localhost:{proxy.port}")
    assert await get(client, "http://gate.example/a") == await get(client, "https://gate.example/a") == b"hello"
    lines = [head.split(b" HTTP")[0] for head in proxy.heads]
    assert lines == [b"GET http://gate.example/a", b"CONNECT gate.example:443", b"GET /a"]
    assert [b"proxy-authorization: Basic bWU6cEBzcw==" in head for head in proxy.heads] == [True, True, False]
    with pytest.raises(Unreachable, match="the proxy answered HTTP 407"):
        await get(client, "https://gate.example/b")
