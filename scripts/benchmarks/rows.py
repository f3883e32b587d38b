"""The main rows of the speed table: the proxy, the hook and the audit commands."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import clients, contenders, floods
from benchmarks.clients import Agent, Stdio, call_template, listening
from benchmarks.contenders import WARDN
from benchmarks.measuring import EVERYONE, Row, add_tokens, added, in_turns, side_by_side, timed
from wardn.ledger.runs import run_of


def rates(setups, tool, rounds, seconds):
    commands = {name: setups.command(name) for name in EVERYONE}
    return side_by_side(commands, lambda client, _: client.rate(call_template(tool), 64, seconds), rounds)


def small(setups, rounds):
    figures = added(setups, call_template("get"), 300, 4 * rounds, 1e6)
    yield Row("small read, one at a time, added", "µs", figures, [("FastMCP", "≤", 1 / 8)])


def busy(setups, rounds):
    yield Row("small reads, 64 in flight", "calls/s", rates(setups, "get", rounds, 0.5), [("0.3.0", "≥", 4)])


def slow(setups, rounds):
    for tool, kind in (("slow_get", "reads"), ("slow_put", "synced writes")):
        figures = rates(setups, tool, min(rounds, 3), 1)
        yield Row(f"20 ms {kind}, 64 in flight", "calls/s", figures, [("direct", "≥", 0.9)])


def large(setups, rounds):
    for tool, kind in (("source", "source code"), ("table", "JSON in text")):
        figures = added(setups, call_template(tool), 10, rounds, 1e3)
        yield Row(f"1 MB result of {kind}, added", "ms", figures, [("FastMCP", "≤", 0.5), ("0.3.0", "≤", 0.5)])


def start(setups, rounds):
    def once(name):
        with Stdio(setups.command(name)) as client:
            return client.start_s * 1e3

    figures = in_turns({name: lambda name=name: once(name) for name in EVERYONE}, rounds)
    yield Row("start to first tool list", "ms", figures, [("FastMCP", "≤", 1 / 3)])


def scale(setups, rounds):
    for work, options in (("1,000 rules", {"rules": contenders.many_rules(1000)}), ("50 servers", {"servers": 50})):
        commands = {"wardn": setups.command("wardn", **options), "3 rules, 1 server": setups.command("wardn")}
        times = side_by_side(commands, lambda client, _: client.latencies(call_template("get"), 300), 4 * rounds)
        figures = {name: seconds * 1e6 for name, seconds in times.items()}
        yield Row(f"{work}, time per call", "µs", figures, [("3 rules, 1 server", "≤", 1.2)])


def neighbours(setups, rounds):
    """One agent sends 5 MB that is all triggers for the secret scanner, while another makes small calls."""

    async def slowest():
        loud, quiet = [await Agent().open(port, token) for token in tokens]
        flood = asyncio.create_task(loud.post(call_template("get", text="pwd=a1b2 " * ((5 << 20) // 9)) % (2, 2)))
        times, template = [], call_template("get")
        await asyncio.sleep(0)
        while not flood.done():
            started = time.perf_counter()
            await quiet.post(template % (len(times) + 2, len(times)))
            times.append(time.perf_counter() - started)
        await flood
        for agent in (loud, quiet):
            agent.close()
        return max(times) * 1e3

    tokens, port = add_tokens(2, name="neighbour"), clients.free_port()
    with listening([*WARDN, "serve", *setups.gate_flags(), "--listen", f"127.0.0.1:{port}"], port):
        worst = max(asyncio.run(slowest()) for _ in range(rounds))
    yield Row(
        "another agent's slowest call, while one sends 5 MB of triggers", "ms", {"wardn": worst}, [(None, "≤", 100)]
    )


def triggers(_setups, rounds):
    """Text that is all triggers for the guards, in many shapes."""
    figures = {"wardn": floods.slowest(min(rounds, 3)) * 1e3}
    yield Row("screening 1 MB that is all triggers, worst shape", "ms", figures, [(None, "≤", 200)])


def recorded_run(setups, name, calls):
    """A ledger of four reads to each write, and the proxy's peak memory."""
    ledger = setups.file(".jsonl")
    with Stdio(setups.command(name, ledger=ledger)) as client:
        for _ in range(calls // 5000):
            client.rate(call_template("get"), 64, calls=4000)
            client.rate(call_template("put", content="a line of text"), 64, calls=1000)
        return ledger, clients.memory_mb(client.process.pid)


def audit(setups, rounds):
    programs = {"wardn": WARDN, "0.3.0": contenders.old_wardn()}
    ledgers = {name: [recorded_run(setups, name, 100_000)[0] for _ in range(2)] for name in programs}
    lines = {
        "replay": lambda first, _: ["--policy", setups.policy(), "--ledger", first],
        "diff": lambda first, second: [first, second],
        "report": lambda first, _: ["--ledger", first],
    }
    for word, flags in lines.items():
        commands = {name: [*program, word, *flags(*ledgers[name])] for name, program in programs.items()}
        quiet = {"capture_output": False, "stdout": subprocess.DEVNULL}
        figures = in_turns({n: lambda c=c, q=quiet: timed(c, **q)[0] * 1e3 for n, c in commands.items()}, rounds)
        yield Row(f"{word} of 100,000 calls", "ms", figures, [("0.3.0", "≤", 1 / 3)])


def hook(setups, rounds):
    event = {"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": str(setups.folder), "tool_name": "Bash"}
    call = json.dumps({**event, "tool_input": {"command": "git status && mkdir -p build"}})
    commands = {"wardn": [*WARDN, "hook", "claude"], "cc-safety-net": [*contenders.safety_net(), "hook", "-cc"]}
    options = {"cwd": setups.folder, "env": os.environ | {"HOME": str(setups.folder)}}
    figures = in_turns(
        {n: lambda c=c: timed(c, input=call, **options)[0] * 1e3 for n, c in commands.items()}, 5 * rounds
    )
    timed(commands["wardn"], input=json.dumps({**event, "hook_event_name": "SessionEnd"}), **options)
    yield Row("one hook call", "ms", figures, [("cc-safety-net", "≤", 0.5)])


def peak_mb(*words):
    """One wardn command's peak memory. It must exit 0."""
    # A child's peak counts its parent's size at the fork, so a small interpreter starts and measures it.
    watch = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
        "print(usage.ru_maxrss, file=sys.stderr); sys.exit(bool(status))"
    )
    command = [sys.executable, "-S", "-c", watch, *WARDN, *words]
    return int(subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE).stderr) / 1024


def memory(setups, _rounds):
    peaks = []
    for calls in (100_000, 1_000_000):
        ledger, megabytes = recorded_run(setups, "wardn", calls)
        run = ["--run", run_of(Path(ledger)).key]  # all of its parts
        if f"replayed {calls} " not in (printed := timed([*WARDN, "replay", *run])[1]):
            raise RuntimeError(printed)
        peaks.append(
            {
                "proxy": megabytes,
                "replay": peak_mb("replay", *run),
                "what-if": peak_mb("replay", "--what-if", "--policy", "observe", *run),
                "report": peak_mb("report", "--ledger", ledger),
                "diff": peak_mb("diff", ledger, ledger),
            }
        )
        os.unlink(ledger)
    for name, tenth in peaks[0].items():
        flat = [("100,000 calls", "≤", 1.05)] * (name in ("proxy", "replay"))
        figures = {"wardn": peaks[1][name], "100,000 calls": tenth}
        yield Row(f"{name}'s peak memory, 1,000,000 calls", "MB", figures, [(None, "≤", 60), *flat])


ROWS = {
    row.__name__: row for row in (small, busy, slow, large, start, scale, neighbours, triggers, audit, hook, memory)
}
