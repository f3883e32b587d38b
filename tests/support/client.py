"""A small raw MCP client, which shows exactly what is on the wire.

with proxy(tmp_path, {"kv": scripted()}, policy=allow_all()) as client:
    assert text_of(client.call("echo", a=1)) == '{"a": 1}'
"""

import contextlib
import itertools
import json
import queue
import subprocess
import tempfile
import threading
import time

from tests.support.command import WARDN
from tests.support.processes import watch
from tests.support.server import IO, MODERN

LEGACY = "2025-11-25"
PATIENCE_S = 30


def allow_all(*rules, **more):
    """A policy: these rules, and after them everything is allowed."""
    numbered = [{"id": f"rule-{place}", "reason": "the test says so"} | rule for place, rule in enumerate(rules)]
    return {"format": "wardn-policy/1", "default": "allow", "rules": numbered, **more}


def text_of(result):
    return result["content"][0]["text"]


def eventually(check):
    """Wait for something outside the protocol, such as a file or a process. Returns what `check` does."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def gate_files(folder, servers, policy):
    """Write a gate's two files, and return the flags that name them."""
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    (folder / "policy.json").write_text(json.dumps(policy or allow_all()))
    return ["--servers", "servers.json", "--policy", "policy.json"]


def in_era(params, version, capabilities):
    """A request's params, with the envelope that a modern one carries."""
    params = dict(params or {})
    if version == MODERN:
        envelope = {IO + "protocolVersion": MODERN, IO + "clientCapabilities": capabilities}
        params["_meta"] = envelope | params.get("_meta", {})
    return params


def proxy(folder, servers, *flags, policy=None, start=True, command=WARDN, **options):
    """`wardn proxy` over these servers, with its files in `folder` and its ledger in run.jsonl."""
    words = [*gate_files(folder, servers, policy), "--ledger", "run.jsonl", *map(str, flags)]
    client = Client([*command, "proxy", *words], cwd=folder, **options)
    return client.start() if start else client


class Client:
    """`answer(method, params)` gives the result for a server's question. Without it, questions wait in `inbox`."""

    def __init__(self, command, *, version=LEGACY, capabilities=None, answer=None, **popen):
        self.version, self.capabilities, self.answer = version, capabilities or {}, answer
        self.inbox = []  # what has arrived and not been asked for
        self.hello = None
        self._ids = itertools.count(1000)
        self._lines = queue.Queue()
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._stderr, **popen)
        watch(self.process, self._stderr)
        self.reading = threading.Event()  # clear it to stop reading after the next line
        self.reading.set()
        threading.Thread(target=self._read, daemon=True).start()

    def start(self):
        if self.version == MODERN:
            self.hello = self.request("server/discover")["result"]
        else:
            params = {"protocolVersion": self.version, "capabilities": self.capabilities}
            self.hello = self.request("initialize", params | {"clientInfo": {"name": "raw", "version": "1"}})["result"]
            self.notify("initialized")
        return self

    def write(self, data):
        """One line: bytes as they are, anything else as JSON."""
        self.process.stdin.write((data if isinstance(data, bytes) else json.dumps(data).encode()) + b"\n")
        self.process.stdin.flush()

    def notify(self, name, **params):
        self.write({"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params})

    def message(self, method, params=None, id=None):
        params = in_era(params, self.version, self.capabilities)
        return {"jsonrpc": "2.0", "id": next(self._ids) if id is None else id, "method": method, "params": params}

    def send(self, method, params=None, id=None):
        """Returns the request's id."""
        self.write(message := self.message(method, params, id))
        return message["id"]

    def begin(self, tool, /, **args):
        return self.send("tools/call", {"name": tool, "arguments": args})

    def take(self, wanted):
        """The first message that `wanted` accepts."""
        for message in self.inbox:
            if wanted(message):
                self.inbox.remove(message)
                return message
        while True:
            line = self._lines.get(timeout=PATIENCE_S)
            assert line, f"the output ended\n{self.stderr}"
            message = json.loads(line)
            if wanted(message):
                return message
            if self.answer and "id" in message and "method" in message:
                result = self.answer(message["method"], message.get("params", {}))
                self.write({"jsonrpc": "2.0", "id": message["id"], "result": result})
            else:
                self.inbox.append(message)

    def reply(self, id):
        return self.take(lambda message: "method" not in message and "id" in message and message["id"] == id)

    def heard(self, method):
        return self.take(lambda message: isinstance(message, dict) and message.get("method") == method)

    def request(self, method, params=None):
        """The whole reply, after as many rounds as `answer` can serve."""
        reply = self.reply(self.send(method, params))
        while self.answer and (result := reply.get("result", {})).get("resultType") == "input_required":
            asked = result.get("inputRequests", {})
            answers = {key: self.answer(asked[key]["method"], asked[key].get("params", {})) for key in asked}
            more = {"inputResponses": answers, "requestState": result["requestState"]}
            reply = self.reply(self.send(method, params | more))
        return reply

    def call(self, tool, /, **args):
        """A tool's result."""
        reply = self.request("tools/call", {"name": tool, "arguments": args})
        assert "result" in reply, reply
        return reply["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read()

    def close(self):
        """End the input, and return the exit code."""
        self.reading.set()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        running = self.process.poll() is None
        if kind:
            self.process.kill()
            print(self.stderr[-5000:])
        code = self.close()
        if not kind:
            assert "Traceback" not in self.stderr, self.stderr
            assert code == 0 or not running, self.stderr

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
                self.reading.wait()
        self._lines.put(b"")
