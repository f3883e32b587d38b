"""Each call as an OpenTelemetry span, made from its masked records. The SDK is loaded and used on a thread alone."""

import contextlib
import logging
import os
import queue
import threading
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from wardn.audit.calls import outcome
from wardn.audit.naming import shown_args
from wardn.base import log
from wardn.base.terminal import clipped
from wardn.base.version import __version__
from wardn.core.commands import DRAFT, Command, Finish, Forward, Refuse, Write
from wardn.core.recorded import RecordedCall
from wardn.core.records import Approval, Attempt, Message, Result
from wardn.policy.calls import READ_METHODS

BACKLOG = 10_000  # spans that may wait for the thread, and as many for the receiver; further ones are dropped
MOST_UNREPORTED = 1000
ARGS_WIDTH = 2000
TEXT_WIDTH = 500
LOAD_S = 5.0  # at the end of a very short run, for the SDK to finish loading
LAST_EXPORT_S = 1.0

_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class _Span(msgspec.Struct, gc=False):
    parent: Mapping[str, Any]
    start: int
    end: int = 0
    call: RecordedCall = None  # type: ignore[assignment]  # set when it ends


class Tracing:
    """Follows the governor's records and commands. Only `close` ever waits.

    A span ends with the last word to its door. That of a hosted call ends with its result; if none has come by the
    person's next prompt, it ends where wardn let the call through.
    """

    def __init__(self, run_key: str) -> None:
        self._run_key = run_key
        self._open: dict[int, _Span] = {}  # by id
        self._calls: dict[int, RecordedCall] = {}  # by seq
        self._unreported: dict[int, _Span] = {}  # by seq
        self._ended: queue.SimpleQueue[_Span | None] = queue.SimpleQueue()
        self._handed_over = threading.Event()
        self._thread = threading.Thread(target=self._export, name="wardn-tracing", daemon=True)
        self._thread.start()

    def arrived(self, id: int, parent: Mapping[str, Any]) -> None:
        self._open[id] = _Span(parent, time.time_ns())

    def note(self, writes: list[Write], commands: list[Command]) -> None:
        now = time.time_ns()
        for _, index, record in writes:
            if isinstance(record, Attempt) and index != DRAFT:
                self._calls[record.seq] = RecordedCall(record)
            elif isinstance(record, Approval) and record.seq in self._calls:
                self._calls[record.seq].approval = record
            elif isinstance(record, Result) and record.seq in self._calls:
                self._calls[record.seq].result = record
            elif isinstance(record, Result) and (span := self._unreported.pop(record.seq, None)):
                span.call.result, span.end = record, now
                self._end(span)
            elif isinstance(record, Message):
                for seq in [seq for seq, span in self._unreported.items() if span.call.attempt.agent == record.agent]:
                    self._end(self._unreported.pop(seq))
        for command in commands:
            if isinstance(command, Finish | Refuse) or (isinstance(command, Forward) and command.hosted):
                span, call = self._open.pop(command.id, None), self._calls.pop(command.seq, None)
                if span is None or call is None:  # such as another replica's
                    continue
                span.call, span.end = call, now
                if isinstance(command, Forward):
                    self._unreported[command.seq] = span
                else:
                    self._end(span)
        while len(self._unreported) > MOST_UNREPORTED:
            self._end(self._unreported.pop(next(iter(self._unreported))))

    def close(self) -> None:
        for span in self._unreported.values():
            self._end(span)
        self._ended.put(None)
        self._handed_over.wait(LOAD_S)
        self._thread.join(LAST_EXPORT_S)

    def _end(self, span: _Span) -> None:
        if self._ended.qsize() < BACKLOG and not self._handed_over.is_set():
            self._ended.put(span)

    def _export(self) -> None:
        try:
            provider = _provider()
            tracer = provider.get_tracer("wardn", __version__)
            for span in iter(self._ended.get, None):
                _record(tracer, span, self._run_key)
        except Exception as error:  # a missing extra or a bad OTEL_ variable costs the spans, and nothing else
            why = "install wardn with its extra `otel`" if isinstance(error, ImportError) else error
            return log.warning(f"an OpenTelemetry endpoint is set, but no spans are sent: {why}")
        finally:
            self._handed_over.set()
        return provider.shutdown()  # type: ignore[no-any-return]


class _ToOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning(f"OpenTelemetry: {clipped(record.getMessage(), TEXT_WIDTH)}")


def _provider() -> Any:
    """One of our own, so that a program which uses `wardn.Gate` keeps its global one."""
    from importlib.metadata import entry_points

    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    env = os.environ
    protocol = env.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or env.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = protocol or "http/protobuf"
    exporters = entry_points(group="opentelemetry_traces_exporter", name=_EXPORTERS.get(protocol, ""))
    if not exporters:
        raise ValueError(f"no exporter for {protocol} is installed; the extra `otel` has http/protobuf")
    if not (logger := logging.getLogger("opentelemetry")).hasHandlers():
        logger.addHandler(_ToOurLog())
    ours = Resource.create({"service.name": "wardn", "service.version": __version__})
    provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
    room = None if env.get("OTEL_BSP_MAX_QUEUE_SIZE") else BACKLOG
    provider.add_span_processor(BatchSpanProcessor(next(iter(exporters)).load()(), room))
    return provider


def _record(tracer: Any, span: _Span, run_key: str) -> None:
    """The names follow OpenTelemetry's conventions for MCP and for tools, where those have one."""
    from opentelemetry.context import Context
    from opentelemetry.trace import SpanKind, StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    call, attempt, approval = span.call, span.call.attempt, span.call.approval
    parent = Context()
    with contextlib.suppress(ValueError):
        carrier = {name: value for name, value in span.parent.items() if isinstance(value, str)}
        parent = TraceContextTextMapPropagator().extract(carrier, parent)
    is_tool = attempt.tool not in READ_METHODS.values()
    texts = {
        "gen_ai.operation.name": "execute_tool" if is_tool else "",
        "gen_ai.tool.name": attempt.tool if is_tool else "",
        "gen_ai.agent.name": attempt.agent,
        "error.type": _error_type(call),
        "wardn.run": run_key,
        "wardn.server": attempt.server,
        "wardn.effect": attempt.effect,
        "wardn.rule": attempt.matched_rule,
        "wardn.verdict": call.decision,
        "wardn.refusal": attempt.refusal,
        "wardn.by": approval.by if approval else "",
        "wardn.outcome": outcome(call.result) if call.committed else "",
    }
    attributes: dict[str, Any] = {name: clipped(text, TEXT_WIDTH) for name, text in texts.items() if text}
    attributes |= {"wardn.seq": attempt.seq, "gen_ai.tool.call.arguments": shown_args(attempt.args, ARGS_WIDTH)}
    if approval and approval.proved is not None:
        attributes["wardn.proved"] = approval.proved
    name = f"execute_tool {clipped(attempt.tool, 100)}" if is_tool else attempt.tool
    made = tracer.start_span(name, parent, SpanKind.INTERNAL, attributes, start_time=span.start)
    if "error.type" in attributes:
        made.set_status(StatusCode.ERROR)
    made.end(span.end)


def _error_type(call: RecordedCall) -> str:
    if not call.committed:
        return "" if call.decision == "twin" else "refused"
    if call.result is None or not call.result.is_error:
        return ""
    return "tool_error" if call.result.outcome == "answered" else call.result.outcome
