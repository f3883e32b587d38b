"""Spans, as an OTLP receiver gets them from each door."""

import http.server
import json
import socket
import subprocess
import sys
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.audit.ledgers import SECRET
from tests.support.client import allow_all, eventually, proxy, text_of
from tests.support.command import wardn
from tests.support.old_wardn import KV_SERVER
from tests.support.serve import Served

KV = {"kv": {"command": KV_SERVER[0], "args": KV_SERVER[1:]}}
TRACE, PARENT = "4" * 32, "1" * 16
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
POLICY = allow_all(
    {"match": {"tool": "drop"}, "disposition": "deny"}, {"match": {"tool": "pay"}, "disposition": "quarantine"}
)


class Receiver(http.server.ThreadingHTTPServer):
    def __init__(self):
        self.bodies, self.answering = [], threading.Event()
        self.answering.set()
        super().__init__(("127.0.0.1", 0), Export)

    def spans(self):
        requests = map(ExportTraceServiceRequest.FromString, self.bodies)
        found = [s for sent in requests for rs in sent.resource_spans for scope in rs.scope_spans for s in scope.spans]
        return sorted(map(fields_of, found), key=lambda span: span["wardn.seq"])


class Export(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.server.answering.wait()
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def fields_of(span):
    attributes = {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
    parent = span.trace_id.hex(), span.parent_span_id.hex()
    return attributes | {"name": span.name, "parent": parent, "failed": span.status.code == 2}


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{receiver.server_port}")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        yield receiver
        receiver.answering.set()
        receiver.shutdown()


def test_a_proxys_calls_are_masked_spans_under_their_callers(tmp_path, receiver):
    with proxy(tmp_path, KV, policy=POLICY) as client:
        args = {"key": "a", "text": f"token {SECRET}"}
        client.request("tools/call", {"name": "put", "arguments": args, "_meta": {"traceparent": TRACEPARENT}})
        client.request("tools/call", {"name": "drop", "arguments": {}, "_meta": {"traceparent": ["no text"]}})
        client.call("get", key="missing \ud800")
    put, drop, get = receiver.spans()
    assert (put["name"], put["parent"], put["failed"]) == ("execute_tool put", (TRACE, PARENT), False)
    assert (put["wardn.verdict"], put["wardn.outcome"], put["wardn.server"]) == ("allowed", "ok", "kv")
    assert "token [masked:" in put["gen_ai.tool.call.arguments"] and SECRET.encode() not in b"".join(receiver.bodies)
    assert (drop["error.type"], drop["wardn.rule"], drop["parent"][1]) == ("refused", "rule-0", "")
    assert (get["error.type"], get["failed"]) == ("tool_error", True)


def test_a_services_span_names_the_agent_and_the_reviewer(tmp_path, receiver):
    with Served(tmp_path, KV, policy=POLICY) as gate:
        held = gate.agent("ada").send("tools/call", {"name": "pay"}, {"traceparent": TRACEPARENT})
        eventually(lambda: "q1" in gate.wardn("review", "list").stdout)
        gate.wardn("review", "approve", "q1", "--connect", gate.url, "--by", "x", token=gate.token("ops", "reviewer"))
        held.reply()
    [span] = receiver.spans()
    assert [span[name] for name in ("parent", "gen_ai.agent.name", "wardn.verdict", "wardn.by", "wardn.proved")] == [
        (TRACE, PARENT), "ada", "approved", "ops", True,
    ]  # fmt: skip


def test_a_hooks_span_lasts_until_its_result(tmp_path, receiver, monkeypatch):
    def send(name, command="", **fields):
        event = {"session_id": "s", "cwd": str(tmp_path), "hook_event_name": name, **fields}
        event |= {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command} if command else {}
        wardn("hook", "claude", "--policy", "observe", input=json.dumps(event), cwd=tmp_path)

    monkeypatch.setenv("TRACEPARENT", TRACEPARENT)
    send("PreToolUse", "ls missing")
    send("PostToolUseFailure", "ls missing", error="Exit code 2")
    monkeypatch.setenv("TRACEPARENT", f"00-{'5' * 32}-{PARENT}-01")
    send("PreToolUse", "ls")
    send("SessionEnd")
    eventually(lambda: len(receiver.spans()) == 2)
    assert [(span["parent"][0], span["wardn.outcome"]) for span in receiver.spans()] == [
        (TRACE, "server error"), ("5" * 32, "none recorded"),
    ]  # fmt: skip


def test_a_python_call_is_under_the_current_span(tmp_path, receiver):
    program = """
import wardn
from opentelemetry.sdk.trace import TracerProvider
with wardn.Gate("observe") as gate, TracerProvider().get_tracer("app").start_as_current_span("turn") as span:
    gate.govern_call("count", {}, lambda tool, args: 1)
    print(f"{span.context.trace_id:032x} {span.context.span_id:016x}")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert [span["parent"] for span in receiver.spans()] == [tuple(done.stdout.split())], done.stderr


@pytest.mark.parametrize("fault", ["slow", "down"])
def test_a_receiver_that_is_slow_or_down_holds_up_neither_calls_nor_the_exit(tmp_path, receiver, monkeypatch, fault):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100")  # longer than a client waits for the exit
    receiver.answering.clear()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if fault == "down":
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with proxy(tmp_path, KV) as client:
            client.call("put", key="a", text="x")
            eventually(lambda: receiver.bodies or "OpenTelemetry" in client.stderr)
            assert [text_of(client.call("get", key="a")) for _ in range(50)] == ["x"] * 50


def test_without_an_endpoint_nothing_of_it_is_loaded(tmp_path):
    program = """
import sys, wardn
with wardn.Gate("observe") as gate:
    gate.govern_call("count", {}, lambda tool, args: 1)
assert not [name for name in sys.modules if name.startswith(("opentelemetry", "wardn.run.tracing"))]
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
