"""The server behind every contender. It is lean, so that a gate's own cost shows, and answers `slow*` after 20 ms."""

import collections
import json
import os
import select
import sys
import sysconfig
import time
from pathlib import Path

DELAY_S = 0.02
PREFIX = sys.argv[1] if __name__ == "__main__" and len(sys.argv) > 1 else ""
READS = dict.fromkeys(["get", "slow_get", "source", "table"], True) | dict.fromkeys(["put", "slow_put", "run"], False)


def megabyte(kind):
    """Real text: the standard library's source, or a JSON table of its lines."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-m]*.py"))
    text = "".join(path.read_text(errors="replace") for path in files)[: 1 << 20]
    if kind == "table":
        text = json.dumps([{"id": n, "line": line} for n, line in enumerate(text.splitlines())])[: 1 << 20]
    return text


def text_result(text):
    return json.dumps({"content": [{"type": "text", "text": text}]}).encode()


class Results(dict):
    def __missing__(self, tool):
        self[tool] = text_result(megabyte(tool) if tool in ("source", "table") else "The quick answer is 42.")
        return self[tool]


RESULTS = Results()


def other(request):
    if request["method"] == "initialize":
        about = {"name": "bench", "version": "1"}
        version = request["params"]["protocolVersion"]
        return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
    if request["method"] == "tools/list":
        tools = [
            {"name": PREFIX + name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": reads}}
            for name, reads in READS.items()
        ]
        return {"result": {"tools": tools}}
    return {"result": {}} if request["method"] == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


def reply_to(request):
    if request["method"] != "tools/call":
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], **other(request)}).encode() + b"\n"
    result = RESULTS[request["params"]["name"].removeprefix(PREFIX)]
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (json.dumps(request["id"]).encode(), result)


def on_stdio():
    timers, unread = collections.deque(), bytearray()
    while True:
        replies = []
        if not timers or select.select([0], [], [], max(timers[0][0] - time.monotonic(), 0))[0]:
            if not (data := os.read(0, 1 << 16)):
                return
            unread += data
            if b"\n" in data:
                *lines, unread = unread.split(b"\n")
                for request in map(json.loads, lines):
                    if request.get("method") == "tools/call" and "slow" in request["params"]["name"]:
                        timers.append((time.monotonic() + DELAY_S, reply_to(request)))
                    elif "id" in request:
                        replies.append(reply_to(request))
        while timers and timers[0][0] <= time.monotonic():
            replies.append(timers.popleft()[1])
        sys.stdout.buffer.write(b"".join(replies))
        sys.stdout.buffer.flush()


def on_http(port):
    """Streamable HTTP, with each reply in an event stream, as the official SDKs send it. No tool is slow here."""
    import asyncio

    class Connection(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.unread = transport, b""

        def data_received(self, data):
            self.unread += data
            head, ended, body = self.unread.partition(b"\r\n\r\n")
            if ended and len(body) == int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0):
                self.unread = b""
                self.transport.write(response_to(body))

    def response_to(body):
        if not body or "id" not in (request := json.loads(body)):
            return b"HTTP/1.1 %b\r\ncontent-length: 0\r\n\r\n" % (b"202 Accepted" if body else b"405 Not Allowed")
        event = b"event: message\ndata: %b\n" % reply_to(request)
        headers = b"content-type: text/event-stream\r\nmcp-session-id: 1\r\ntransfer-encoding: chunked\r\n"
        return b"HTTP/1.1 200 OK\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n" % (headers, len(event), event)

    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(Connection, "127.0.0.1", port))
    loop.run_forever()


if __name__ == "__main__":
    on_http(int(sys.argv[2])) if sys.argv[2:] else on_stdio()
