"""/healthz and /metrics. Neither names an agent or shows an argument."""

from collections.abc import Iterable
from typing import Any

from wardn.base.jsontext import dumps
from wardn.serve.histogram import Sample
from wardn.serve.state import GateRequest, ServiceState

OUTCOMES = ("allowed", "refused", "held")


async def health(exchange: GateRequest) -> None:
    """A server that is down costs only its own tools, so it is no reason to restart the gate."""
    service = exchange.service
    up = [state == "up" for state in service.run.server_health.values()]
    unwritable = (await service.run.status())["disk_problem"]
    problem = "cannot write the ledger" if unwritable else ""
    if service.draining:
        problem = "draining"
    body = {"status": problem or "ok", "servers": len(up), "servers_up": sum(up)}
    await exchange.respond(503 if problem else 200, dumps(body))


async def report(exchange: GateRequest) -> None:
    lines = []
    for name, kind, meaning, samples in _metrics(exchange.service, await exchange.service.run.status()):
        lines += [f"# HELP wardn_{name} {meaning}\n", f"# TYPE wardn_{name} {kind}\n"]
        lines += [f"wardn_{name}{suffix}{_labels(labels)} {value}\n" for suffix, labels, value in samples]
    await exchange.respond(200, "".join(lines).encode(errors="replace"), b"text/plain; version=0.0.4; charset=utf-8")


def _metrics(service: ServiceState, status: dict[str, Any]) -> list[tuple[str, str, str, Iterable[Sample]]]:
    def one(value: int) -> list[Sample]:
        return [("", {}, value)]

    def each(label: str, values: dict[Any, int]) -> list[Sample]:
        return [("", {label: key}, value) for key, value in sorted(values.items())]

    def budgets(column: str) -> list[Sample]:
        shared = (row for row in status["budgets"] if row["agent"] is None)
        return [("", {"budget": row["name"], "limit": row["limit"]}, row[column]) for row in shared]

    callers = service.callers.all()
    counts = status["counts"]
    servers = {name: int(state == "up") for name, state in service.run.server_health.items()}
    return [
        ("attempts_total", "counter", "Calls in the ledger.", one(status["attempts"])),
        ("calls_total", "counter", "Calls by verdict.", each("verdict", {key: counts.get(key, 0) for key in OUTCOMES})),
        (
            "outcomes_total",
            "counter",
            "How holds and running calls ended.",
            each("outcome", {key: count for key, count in counts.items() if key not in OUTCOMES}),
        ),
        ("call_seconds", "histogram", "From a tool call's arrival to its reply.", service.call_seconds.samples()),
        ("running_calls", "gauge", "Calls that have not ended.", one(status["running"])),
        ("open_holds", "gauge", "Calls that wait for a reviewer.", one(status["holds"])),
        ("tainted_agents", "gauge", "Agents that are tainted.", one(len(status["tainted"]))),
        ("budget_used", "gauge", "Use of each shared limit, in its current window.", budgets("used")),
        ("budget_max", "gauge", "Each shared limit.", budgets("max")),
        ("server_up", "gauge", "Whether each server is running.", each("server", servers)),
        ("ledger_writable", "gauge", "Whether the ledger can be written.", one(int(not status["disk_problem"]))),
        ("http_responses_total", "counter", "Responses by status.", each("status", service.responses)),
        ("http_connections", "gauge", "Open connections.", one(len(service.listener.connections))),
        ("http_sessions", "gauge", "Open MCP sessions.", one(sum(len(caller.sessions) for caller in callers))),
    ]


def _labels(labels: dict[str, Any]) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = ",".join(f'{name}="{str(value).translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
