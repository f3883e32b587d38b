"""HTTP/1.1 itself, on raw sockets. The responses are read by h11, which shares no code with our reader."""

import json
import socket

import h11
import pytest

from tests.support.client import allow_all, eventually, text_of
from tests.support.serve import Served
from tests.support.server import received, scripted

HEALTH = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    policy = allow_all({"match": {"tool": "delete"}, "disposition": "quarantine"})
    limits = {"HALF_CLOSE_WITHIN_S": 60, "HALF_CLOSED_S": 60}
    with Served(folder, {"kv": scripted("--log", folder / "kv.log")}, policy=policy, limits=limits) as gate:
        yield gate


class Raw:
    def __init__(self, gate):
        self.headers = "".join(f"{name}: {value}\r\n" for name, value in gate.agent("ada").headers.items()).encode()
        self.socket = socket.create_connection(("127.0.0.1", gate.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send, self._unread = self.socket.sendall, b""

    def head(self, lines, version=b"1.1"):
        return b"POST /mcp HTTP/%b\r\nhost: localhost\r\n%b%b\r\n\r\n" % (version, self.headers, lines)

    def post(self, body, lines=b"", version=b"1.1"):
        return self.head(b"%bcontent-length: %d" % (lines, len(body)), version) + body

    def response(self, method="POST"):
        reader, body = h11.Connection(h11.CLIENT), b""
        reader.send(h11.Request(method=method, target="/", headers=[("host", "x")]))
        if self._unread:
            reader.receive_data(self._unread)
        while not isinstance(event := reader.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                reader.receive_data(self.socket.recv(1 << 16))
            elif isinstance(event, h11.Response):
                status, self.last_headers = event.status_code, dict(event.headers)
            else:
                body += event.data
        self._unread = reader.trailing_data[0]
        return status, body

    def text(self):
        status, body = self.response()
        assert status == 200
        return text_of(json.loads(body.rpartition(b"data: ")[2])["result"])

    def is_closed(self):
        return not self._unread and self.socket.recv(1) == b""


@pytest.fixture
def raw(gate):
    client = Raw(gate)
    with client.socket:
        yield client


def call(tool="echo", meta=None, **arguments):
    params = {"name": tool, "arguments": arguments, "_meta": meta or {}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


def chunks(body, trailer=b""):
    parts = [body[start : start + 7] for start in range(0, len(body), 7)]
    return b"".join(b"%x;note=1\r\n%b\r\n" % (len(part), part) for part in parts) + b"0\r\n%b\r\n" % trailer


def test_pipelined_requests_are_answered_in_order_whatever_their_size(raw):
    texts = ["a" * (600_000 if number == 3 else number) for number in range(30)]
    raw.send(raw.post(call("sleep", seconds=0.1)) + b"".join(raw.post(call(text=text)) for text in texts[:4]))
    assert raw.text() == "awake"
    raw.send(b"".join(raw.post(call(text=text)) for text in texts[4:]) + b"nonsense\r\n\r\n")
    assert [json.loads(raw.text())["text"] for _ in texts] == texts
    assert raw.response()[0] == 400 and raw.is_closed()


def test_a_request_may_come_in_chunks_and_byte_by_byte_and_its_trailers_are_no_headers(raw):
    for byte in raw.head(b"transfer-encoding: Chunked") + chunks(call(a=1), b"mcp-session-id: other\r\n"):
        raw.send(bytes([byte]))
    assert raw.text() == '{"a": 1}'
    raw.send(raw.head(b"transfer-encoding: chunked") + chunks(call(a=2), b"mcp-session-id: other\r\n"))
    assert raw.text() == '{"a": 2}'


def test_only_a_request_that_is_wanted_is_told_to_continue(raw):
    raw.send(raw.head(b"expect: 100-Continue\r\ncontent-length: %d" % len(call())))
    assert raw.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    raw.send(call())
    assert raw.text() == "{}"
    raw.send(raw.head(b"expect: 100-continue\r\ncontent-length: 99999999999"))
    assert raw.response()[0] == 413 and raw.is_closed()


def test_head_has_a_length_and_no_body_and_a_refusal_keeps_the_connection(raw):
    raw.send(HEALTH.replace(b"GET", b"HEAD") + raw.post(call()).replace(b"/mcp", b"/none") + HEALTH)
    assert raw.response("HEAD") == (200, b"")
    length = int(raw.last_headers[b"content-length"])
    assert raw.response()[0] == 404
    assert len(raw.response()[1]) == length and raw.last_headers[b"date"].endswith(b" GMT")


def test_http_1_0_keeps_its_connection_only_if_it_asks_and_gets_no_chunks(raw):
    raw.send(raw.post(call(), b"connection: keep-alive\r\n", b"1.0"))
    assert raw.text() == "{}" and raw.last_headers[b"connection"] == b"keep-alive"
    raw.send(raw.post(call("progress", {"progressToken": 1}), b"connection: keep-alive\r\n", b"1.0"))
    assert raw.text() == "done" and b"transfer-encoding" not in raw.last_headers


def test_nothing_runs_after_a_request_to_close(gate, raw):
    raw.send(raw.post(call(), b"connection: close\r\n") + raw.post(call(key="after-close")))
    assert raw.text() == "{}" and raw.is_closed()
    assert "after-close" not in (gate.folder / "kv.log").read_text()


def test_an_offer_of_http_2_is_passed_over(raw):
    offer = b"connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AAEAAEAA\r\n"
    raw.send(raw.post(call(a=1), offer) + raw.head(offer + b"transfer-encoding: chunked") + chunks(call(a=2)))
    assert [raw.text(), raw.text()] == ['{"a": 1}', '{"a": 2}']


@pytest.mark.parametrize(
    ("body", "text"), [(call("sleep", seconds=0.4), "awake"), (call("progress", {"progressToken": 1}), "done")]
)
def test_a_client_that_shuts_its_sending_side_gets_its_replies(raw, body, text):
    raw.send(raw.post(body) * 2)
    raw.socket.shutdown(socket.SHUT_WR)
    assert [raw.text(), raw.text()] == [text] * 2 and raw.is_closed()


def test_a_client_that_closes_with_its_request_leaves_no_hold(gate, raw):
    before = gate.metric("attempts_total")
    raw.send(raw.post(call("delete")))
    raw.socket.close()
    eventually(lambda: gate.metric("attempts_total") > before and gate.metric("open_holds") == 0)


@pytest.mark.parametrize(
    ("lines", "version", "status"),
    [
        (b"content-length: SIZE\r\ncontent-length: SIZE", b"1.1", 400),
        (b"content-length: SIZE, 0", b"1.1", 400),
        (b"content-length: +SIZE", b"1.1", 400),
        (b"content-length : SIZE", b"1.1", 400),
        (b"content-length: SIZE\r\ntransfer-encoding: chunked", b"1.1", 400),
        (b"transfer-encoding: chunked\r\ncontent-length: SIZE", b"1.1", 400),
        (b"transfer-encoding: gzip, chunked", b"1.1", 400),
        (b"transfer-encoding: chunked\r\ntransfer-encoding: chunked", b"1.1", 400),
        (b"transfer-encoding:\r\ncontent-length: SIZE", b"1.1", 400),
        (b"transfer-encoding:\r\n chunked", b"1.1", 400),
        (b"a: b\ntransfer-encoding: chunked", b"1.1", 400),
        (b"transfer-encoding: chunked\r\n\r\nzz", b"1.1", 400),
        (b"transfer-encoding: chunked", b"1.0", 400),
        (b"transfer-encoding: chunked", b"2.0", 505),
        (b"a: b\r\n" * 20_000 + b"transfer-encoding: chunked", b"1.1", 431),
        (b"transfer-encoding: chunked\r\n\r\n1;" + b"a" * 300_000, b"1.1", 431),
    ],
    ids=lambda value: str(value)[:60],
)
def test_unclear_framing_is_refused_and_ends_the_connection(gate, raw, lines, version, status):
    body, before = chunks(call()), len(received(gate.folder / "kv.log", "tools/call"))
    raw.send(raw.head(lines.replace(b"SIZE", b"%d" % len(body)), version) + body + raw.post(call()))
    refused, why = raw.response()
    assert refused == status and b"the request cannot be read" in why and raw.is_closed()
    assert len(received(gate.folder / "kv.log", "tools/call")) == before


def test_half_a_websocket_handshake_is_refused(gate, raw):
    token = gate.token("rita", "reviewer").encode()
    lines = b"authorization: Bearer %b\r\nconnection: upgrade\r\nupgrade: websocket\r\n" % token
    raw.send(b"GET /review HTTP/1.1\r\nhost: localhost\r\n%b\r\n" % lines)
    assert raw.response()[0] == 400 and raw.is_closed()
