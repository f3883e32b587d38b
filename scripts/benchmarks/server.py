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


def main():
    results, timers, unread = Results(), collections.deque(), bytearray()
    while True:
        replies = []
        if not timers or select.select([0], [], [], max(timers[0][0] - time.monotonic(), 0))[0]:
            if not (data := os.read(0, 1 << 16)):
                return
            unread += data
            if b"\n" in data:
                *lines, unread = unread.split(b"\n")
                for request in map(json.loads, lines):
                    if request.get("method") == "tools/call":
                        tool = request["params"]["name"].removeprefix(PREFIX)
                        reply = b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (
                            json.dumps(request["id"]).encode(),
                            results[tool],
                        )
                        timers.append((time.monotonic() + DELAY_S, reply)) if "slow" in tool else replies.append(reply)
                    elif "id" in request:
                        replies.append(
                            json.dumps({"jsonrpc": "2.0", "id": request["id"], **other(request)}).encode() + b"\n"
                        )
        while timers and timers[0][0] <= time.monotonic():
            replies.append(timers.popleft()[1])
        sys.stdout.buffer.write(b"".join(replies))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
