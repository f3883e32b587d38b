"""Lean MCP clients, on stdio and on HTTP. They check every reply, so that a gate cannot win by refusing."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
GOOD_BYE_S = 60


def message(method, params=None, number=None):
    fields = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return json.dumps({name: value for name, value in fields.items() if value is not None}).encode()


def call_template(tool, **arguments):
    """For `%`, with a number twice: as the id, and in place of the first `#`, so that no call repeats."""
    path = "src/app/module_1.py" if "command" in arguments else "src/app/module_#.py"
    params = json.dumps({"name": tool, "arguments": {"path": path, **arguments}}).encode()
    template = b'{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":' + params.replace(b"%", b"%%") + b"}\n"
    return template.replace(b"#", b"%d", 1)


def check(replies):
    head = replies[:100_000].replace(b'": ', b'":')
    if b'"isError":true' in head or b'"error":{' in head:
        raise RuntimeError(f"a call failed: {replies[:300]!r}")


def memory_mb(pid, field="VmHWM"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


class Stdio:
    def __init__(self, command):
        started = time.perf_counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, **pipes)
        self._output = self.process.stdout.fileno()
        self._number = 2
        self._exchange(message("initialize", HELLO, 1) + b"\n")
        listed = self._exchange(message("notifications/initialized") + b"\n" + message("tools/list", {}, 2) + b"\n")
        self.start_s = time.perf_counter() - started
        if b"slow_get" not in listed:
            raise RuntimeError(f"no tools from {command}: {listed[:300]!r}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait(GOOD_BYE_S)
        self.process.stdout.close()

    def latencies(self, template, count):
        """Seconds for each of `count` calls, one at a time."""
        times = []
        for _ in range(count):
            request = self._requests(template, 1)
            started = time.perf_counter()
            reply = self._exchange(request)
            times.append(time.perf_counter() - started)
            check(reply)
        return times

    def rate(self, template, in_flight, seconds=float("inf"), calls=10**9):
        """Calls a second, with a new one sent for each reply, until the time or the count is used up."""
        started, sent, done = time.perf_counter(), 0, 0
        while True:
            more = min(in_flight - (sent - done), calls - sent) if time.perf_counter() - started < seconds else 0
            self.send(self._requests(template, more))
            sent += more
            if done == sent:
                return done / (time.perf_counter() - started)
            replies = self._receive()
            check(replies)
            done += replies.count(b"\n")

    def _requests(self, template, count):
        self._number += count
        return b"".join(template % (number, number) for number in range(self._number - count + 1, self._number + 1))

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def _receive(self):
        if not (data := os.read(self._output, 1 << 16)):
            raise RuntimeError(f"{self.process.args} ended")
        return data

    def _exchange(self, request):
        self.send(request)
        chunks = [self._receive()]
        while not chunks[-1].endswith(b"\n"):
            chunks.append(self._receive())
        return b"".join(chunks)


class Agent:
    """One MCP session on one kept-alive connection."""

    async def open(self, port, token):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._headers = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        ).encode()
        headers, _ = await self.post(message("initialize", HELLO, 1))
        self._headers += b"Mcp-Session-Id: %b\r\nMCP-Protocol-Version: 2025-06-18\r\n" % headers[b"mcp-session-id"]
        await self.post(message("notifications/initialized"))
        return self

    async def post(self, body):
        self._writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (self._headers, len(body), body))
        status, *lines = (await self._reader.readuntil(b"\r\n\r\n")).strip().split(b"\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(b":") for line in lines)}
        reply = await self._reader.readexactly(int(headers.get(b"content-length", 0)))
        while b"transfer-encoding" in headers:
            size = int(await self._reader.readline(), 16)
            reply += await self._reader.readexactly(size + 2)
            if not size:
                break
        if not status.split()[1].startswith(b"2"):
            raise RuntimeError(f"{status!r}: {reply[:300]!r}")
        check(reply)
        return headers, reply

    async def call_until(self, template, deadline):
        number = 1
        while time.perf_counter() < deadline:
            number += 1
            if b"42" not in (await self.post(template % (number, number)))[1]:
                raise RuntimeError("a call got no result")
        return number - 1

    def close(self):
        self._writer.close()


def http_rate(port, tokens, seconds=2):
    """Calls a second, by one agent for each token."""

    async def rate():
        agents = [await Agent().open(port, token) for token in tokens]
        started = time.perf_counter()
        done = await asyncio.gather(*(agent.call_until(call_template("get"), started + seconds) for agent in agents))
        took = time.perf_counter() - started
        for agent in agents:
            agent.close()
        return sum(done) / took

    return asyncio.run(rate())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def listening(command, port):
    """Run a server, from the moment that it accepts connections."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            _wait_for_port(port, process)
            yield process
        finally:
            process.terminate()


def _wait_for_port(port, process):
    while process.poll() is None:
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except OSError:
            time.sleep(0.05)
    raise RuntimeError(f"{process.args} ended")
