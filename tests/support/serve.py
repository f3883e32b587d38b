"""`wardn serve` as a process, and a raw HTTP agent that shows what is on the wire.

with Served(tmp_path, {"kv": scripted()}) as gate:
    assert text_of(gate.agent("ada").call("echo", a=1)) == '{"a": 1}'
"""

import contextlib
import http.client
import itertools
import json
import os
import subprocess
import sys
import tempfile
from unittest import mock
from urllib.parse import urlsplit

from tests.support.client import LEGACY, PATIENCE_S, Client, eventually, gate_files, in_era
from tests.support.command import WARDN, wardn
from tests.support.processes import watch
from tests.support.server import MODERN
from wardn.serve.tokens import TokenStore

_START = """
import json, sys
from wardn.__main__ import main
from wardn.serve import limits
vars(limits).update(json.loads(sys.argv.pop(1)))
main()
"""
_CLOCK = """
import os, time
time.time = lambda real=time.time, file=os.path.abspath("ahead"): real() + os.path.getmtime(file)
"""


class Served:
    """`limits` lowers some of wardn.serve.limits, so that a test can reach them."""

    popen, run = subprocess.Popen, staticmethod(subprocess.run)

    def __init__(self, folder, servers, *flags, policy=None, ledger="run.jsonl", limits=None):
        self.folder, self.port, self.tls = folder, 0, None
        self.env = os.environ | {"WARDN_HOME": str(folder / "state")}
        self.tokens, self.database = {}, ""
        self.setup = ""  # Python that the process runs first
        self._command = [json.dumps(limits or {}), "serve", *map(str, flags)]
        self._command += [*gate_files(folder, servers, policy), *(["--ledger", ledger] if ledger else [])]

    def with_clock(self):
        """Before the start. Its time of day can then be moved with `later`."""
        (self.folder / "ahead").touch()
        self.later(0)
        self.setup += _CLOCK
        return self

    def later(self, seconds):
        """From now on, its time of day is this far ahead of the true one."""
        os.utime(self.folder / "ahead", (seconds, seconds))

    def start(self):
        """Again after a stop, on the same port."""
        (self.folder / "serve.log").unlink(missing_ok=True)  # an earlier one stays whole, for a failure's report
        with open(self.folder / "serve.log", "w+") as log:
            command = [sys.executable, "-c", self.setup + _START, *self._command, "--listen", f"127.0.0.1:{self.port}"]
            self.process = watch(self.popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log), log)
        eventually(lambda: self.process.poll() is not None or "listening on" in self.log)
        assert self.process.poll() is None, self.log
        began = next(line for line in self.lines() if "url" in line)
        self.url, self.ledger = began["url"], began["ledger"]
        self.port = urlsplit(self.url).port
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    def lines(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1]]

    def records(self):
        with open(self.ledger) as file:
            return [json.loads(line) for line in file]

    def wardn(self, *words, token="", **options):
        return wardn(*words, run=self.run, cwd=self.folder, env=self.env | {"WARDN_TOKEN": token}, **options)

    def token(self, name, role="agent", **options):
        if name not in self.tokens:
            with mock.patch.dict(os.environ, self.env):
                self.tokens[name] = TokenStore(self.database).add(name, role, **options)
        return self.tokens[name]

    def agent(self, name, version=LEGACY, **options):
        return Agent(self, self.token(name), version, **options).start()

    def bridge(self, token, **options):
        """A stdio client, through `wardn proxy --connect`."""
        return Client([*WARDN, "proxy", "--connect", self.url], env=self.env | {"WARDN_TOKEN": token}, **options)

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("localhost", self.port, timeout=PATIENCE_S, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)

    def http(self, method, path, body=None, headers=None):
        return Pending(self.connect(), method, path, body, headers or {})

    def metric(self, name):
        lines = self.http("GET", "/metrics").response.read().decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"wardn_{name} ")), 0)

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        try:
            if kind:
                print(self.log[-5000:])
            elif self.process.poll() is None:
                self.stop()
        finally:
            self.kill()
        assert "Traceback" not in self.log and "Error(" not in self.log, self.log


@contextlib.contextmanager
def serving(*words, **options):
    """`wardn serve` on the caller's own files and state folder, with its ledger in run.jsonl. Yields its URL."""
    command = [*WARDN, "serve", *words, "--ledger", "run.jsonl", "--listen", "127.0.0.1:0"]
    with tempfile.TemporaryFile("a+") as log, watch(subprocess.Popen(command, stderr=log, **options), log) as process:

        def url():
            assert process.poll() is None
            log.seek(0)
            return next((json.loads(line)["url"] for line in log if '"url"' in line), None)

        try:
            yield eventually(url)
        finally:
            process.terminate()


class Pending:
    """A request that has been sent, on a connection of its own."""

    def __init__(self, connection, method, path, body, headers):
        self._connection, self._response = connection, None
        connection.request(method, path, body, headers)
        self.socket = connection.sock

    @property
    def response(self):
        self._response = self._response or self._connection.getresponse()
        return self._response

    @property
    def status(self):
        return self.response.status

    def data(self):
        """The text of the next message, from either kind of response. None at its end."""
        if self.response.getheader("content-type") != "text/event-stream":
            return self.response.read() or None
        return next((line[6:].strip() for line in self.response if line.startswith(b"data: ")), None)

    def next(self):
        return json.loads(self.data() or "null")

    def reply(self):
        return next(message for message in iter(self.next, None) if "method" not in message)

    def close(self):
        if self._response:
            self._response.close()
        self._connection.close()


class Agent:
    def __init__(self, gate, token, version=LEGACY, capabilities=None):
        self.gate, self.version, self.capabilities = gate, version, capabilities or {}
        self.headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        self.headers |= {"authorization": f"Bearer {token}"} if token else {}
        self._ids = itertools.count(1)

    def start(self):
        if self.version != MODERN:
            info = {"name": "raw", "version": "1"}
            params = {"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": info}
            hello = self.send("initialize", params)
            assert hello.reply()["result"]["protocolVersion"] == self.version
            self.headers["mcp-session-id"] = hello.response.getheader("mcp-session-id")
            assert self.post({"jsonrpc": "2.0", "method": "notifications/initialized"}).status == 202
        self.headers["mcp-protocol-version"] = self.version
        return self

    def post(self, message, headers=None):
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        sent = {name: value for name, value in (self.headers | (headers or {})).items() if value is not None}
        return self.gate.http("POST", "/mcp", body, sent)

    def send(self, method, params=None, headers=None):
        params, routing = in_era(params, self.version, self.capabilities), {}
        if self.version == MODERN:
            routing = {"mcp-method": method, "mcp-name": params.get("name", params.get("uri"))}
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        return self.post(message, routing | (headers or {}))

    def begin(self, tool, /, **args):
        return self.send("tools/call", {"name": tool, "arguments": args, "_meta": {"progressToken": "p"}})

    def call(self, tool, /, **args):
        return self.begin(tool, **args).reply()["result"]

    def tools(self):
        return [tool["name"] for tool in self.send("tools/list").reply()["result"]["tools"]]

    def listen(self):
        """The stream for what belongs to no request, once it is open."""
        if self.version == MODERN:
            stream = self.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            assert stream.next()["method"] == "notifications/subscriptions/acknowledged"
        else:
            stream = self.gate.http("GET", "/mcp", None, self.headers)
        assert stream.status == 200
        return stream
