"""Long histories: a search among a million calls, and a restart after ten million."""

import math
import os
import subprocess
import time
from pathlib import Path
from unittest import mock

from msgspec.structs import replace

from benchmarks.clients import Stdio, call_template
from benchmarks.contenders import WARDN
from benchmarks.measuring import Row, in_turns, timed
from wardn.audit.calls import Ledger
from wardn.ledger import runs
from wardn.ledger.opening import open_ledger

AGENTS = 32
DAYS = 30
BATCH = 20


def long_run(setups, calls, *, archiving=False):
    """A real read, repeated through wardn's own writer by 32 agents in turn over 30 days. Returns the gate's flags."""
    flags = setups.gate_flags()
    ledger = Path(flags[flags.index("--ledger") + 1])
    with Stdio([*WARDN, "proxy", *flags]) as client:
        client.latencies(call_template("get"), 1)
    source = Ledger(ledger)
    call, start = next(source.calls()), time.time() - DAYS * 86400
    with mock.patch("time.time", lambda: start + DAYS * 86400 * done / calls):
        done = 0
        writer, _ = open_ledger(ledger, source.header, resume=False, cut_bytes=256 << 20)
        key = runs.started(ledger, "serve", resumed=False)
        for done in range(0, calls, BATCH):
            writes = []
            for seq in range(done + 1, done + BATCH + 1):
                attempt = replace(call.attempt, seq=seq, agent=f"agent{seq % AGENTS}")
                writes += [(seq - 1, 0, attempt), (seq - 1, 1, replace(call.result, seq=seq)), (seq - 1, 2, None)]
            writer.write(writes)
            writer.flush()
            if writer.needs_upkeep:
                writer.upkeep()
                for part in ledger.parent.glob(f"{ledger.stem}.part-*") if archiving else ():
                    part.unlink()
        writer.close()
    runs.ended(key, ledger)
    return flags


def log(setups, rounds):
    with mock.patch.dict(os.environ, WARDN_HOME=str(setups.folder / "state")):
        long_run(setups, 1_000_000)
        yield Row("indexing 1,000,000 calls, once", "s", {"wardn": timed([*WARDN, "runs"])[0]})
        commands = {"wardn": ["log", "--agent", "agent7", "--since", "73h", "--until", "72h"], "`wardn runs`": ["runs"]}
        due = 1_000_000 / DAYS / 24 / AGENTS
        if not math.isclose(timed([*WARDN, *commands["wardn"]])[1].count("\n"), due, abs_tol=2):
            raise RuntimeError("wardn log lists the wrong calls")
        figures = in_turns({n: lambda c=c: timed([*WARDN, *c])[0] * 1e3 for n, c in commands.items()}, rounds)
    yield Row("`wardn log`, one hour of one agent among 1,000,000 calls", "ms", figures, [("`wardn runs`", "≤", 2)])


def restart(setups, rounds):
    def once(flags):
        command, started = [*WARDN, "serve", *flags, "--listen", "127.0.0.1:0"], time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gate:
            next(line for line in gate.stderr if "listening on" in line)
            seconds = time.perf_counter() - started
            gate.terminate()
        return seconds * 1e3

    sizes = {"wardn": 10_000_000, "1,000,000 calls": 1_000_000}
    gates = {name: long_run(setups, calls, archiving=True) for name, calls in sizes.items()}
    figures = in_turns({name: lambda flags=flags: once(flags) for name, flags in gates.items()}, rounds)
    yield Row("restart of `serve` after 10,000,000 calls", "ms", figures, [("1,000,000 calls", "≤", 1.2)])


ROWS = {row.__name__: row for row in (log, restart)}
