"""Rows without a target: what the other features cost, and whether ten times the work takes ten times as long."""

import json
import subprocess
import time

import wardn
from benchmarks import server
from benchmarks.clients import Stdio, call_template
from benchmarks.contenders import THREE_RULES, WARDN, many_rules, old_wardn, rule
from benchmarks.measuring import Row, added, in_turns, side_by_side, timed

COMMAND = "git diff --stat origin/main | grep -v test_ | sort -k3 -n | tail -20 && mkdir -p build/#"
UNDO = {
    "capture": {"tool": "get", "args_from": {"path": "path"}},
    "inverse": {"tool": "put", "args": {"path": "$args.path", "content": "$capture.value"}},
}


def source(size):
    return (server.megabyte("source") * (size // 2**20 + 1))[:size]


def arguments(setups, rounds):
    for work, size, calls in (("10 kB", 10_000, 100), ("1 MB", 2**20, 5)):
        figures = added(setups, call_template("put", content=source(size)), calls, rounds, 1e3)
        yield Row(f"synced write of {work} of source code, added", "ms", figures)


def guarded(setups, rounds):
    """Each is the whole time of one call through the proxy."""
    cases = {
        "a small synced write": (THREE_RULES, call_template("put")),
        "the same with a capture": ([rule("undo", "allow", tool="put") | UNDO], call_template("put")),
        "a shell line of five commands": (THREE_RULES, call_template("run", command=COMMAND)),
        "the same under 1,000 rules": (many_rules(1000), call_template("run", command=COMMAND)),
        "a read with 10 kB of source code": (THREE_RULES, call_template("get", query=source(10_000))),
        "the same under 1,000 rules ": (many_rules(1000), call_template("get", query=source(10_000))),
    }
    commands = {work: setups.command("wardn", rules=rules) for work, (rules, _) in cases.items()}
    for work, seconds in side_by_side(commands, lambda c, work: c.latencies(cases[work][1], 50), rounds).items():
        yield Row(work.strip(), "µs", {"wardn": seconds * 1e6})


def tenfold(setups, rounds):
    cases = {
        "an argument of 10 MB": lambda n: call_template("put", content=source(n * 2**20)),
        "an argument of 100,000 items": lambda n: call_template("get", rows=[{"path": "a/b", "n": 1}] * n * 10_000),
        "a shell line of 1,000 commands": lambda n: call_template("run", command="; ".join([COMMAND] * n * 20)),
    }
    with Stdio(setups.command("wardn")) as client:
        for work, make in cases.items():
            templates = {"wardn": make(10), "a tenth of it": make(1)}
            figures = in_turns({name: lambda t=t: client.latencies(t, 1) for name, t in templates.items()}, rounds)
            yield Row(work, "ms", {name: seconds * 1e3 for name, seconds in figures.items()})


def api(setups, rounds):
    def seconds(tool):
        started = time.perf_counter()
        for number in range(500):
            gate.govern_call(tool, {"path": f"src/{number}.py"}, lambda *_: "42")
        return (time.perf_counter() - started) / 500

    rules = [rule("reads", "allow", tool="get") | {"effect": "read"}, *THREE_RULES]
    with wardn.Gate(policy=setups.policy(rules), ledger=setups.file(".jsonl")) as gate:
        figures = in_turns({"read": lambda: seconds("get"), "synced write": lambda: seconds("put")}, rounds)
    for kind, found in figures.items():
        yield Row(f"Python API, a {kind}", "µs", {"wardn": found * 1e6})


def matched(setups, rounds):
    lines = {}
    for name, program in (("wardn", WARDN), ("0.3.0", old_wardn())):
        ledger = setups.file(".jsonl")
        with Stdio(setups.command(name, ledger=ledger)) as client:
            client.rate(call_template("put", content="a line of text"), 64, calls=100_000)
        lines[name] = [*program, "replay", "--policy", setups.policy(), "--ledger", ledger]
    figures = in_turns({name: lambda line=line: timed(line)[0] * 1e3 for name, line in lines.items()}, rounds)
    yield Row("replay of 100,000 calls, each matched by its path", "ms", figures)


def commands(setups, rounds):
    policy, large = setups.policy(), setups.policy(many_rules(1000))
    lines = {
        "wardn --version": ["--version"],
        "wardn check": ["check", "--policy", policy],
        "wardn check, 1,000 rules": ["check", "--policy", large],
        "wardn explain": ["explain", "--policy", policy, "get", json.dumps({"path": "a"})],
        "wardn review list": ["review", "list"],
        "wardn status": ["status"],
        "wardn runs": ["runs"],
    }
    quiet = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with Stdio(setups.command("wardn")):
        measures = {work: lambda w=words: timed([*WARDN, *w], **quiet)[0] for work, words in lines.items()}
        for work, seconds in in_turns(measures, rounds).items():
            yield Row(f"`{work}`", "ms", {"wardn": seconds * 1e3})


ROWS = {row.__name__: row for row in (arguments, guarded, tenfold, api, matched, commands)}
