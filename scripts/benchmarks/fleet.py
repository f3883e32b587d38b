"""A fleet of one replica beside `serve` on a file, and the two parts of a call that replicas cannot do side by side."""

import asyncio
import time

import trio

from benchmarks import clients
from benchmarks.clients import Agent, http_rate, listening
from benchmarks.contenders import WARDN
from benchmarks.measuring import Row, add_tokens, in_turns
from tests.support.postgres import running_postgres
from wardn.base.jsontext import dumps
from wardn.fleet import events
from wardn.fleet.database import Database
from wardn.fleet.shared_machine import SharedMachine
from wardn.fleet.stored import StoredRun

WRITERS = 3


def fleet(setups, rounds):
    def serve(port, *flags):
        files = ["--policy", setups.policy(), "--servers", setups.servers()]
        return listening([*WARDN, "serve", *files, "--listen", f"127.0.0.1:{port}", *flags], port)

    with running_postgres(fsync=True) as postgres:
        url, ports = postgres.url(), {"wardn": clients.free_port(), "on a file": clients.free_port()}
        tokens = {ports["wardn"]: add_tokens(32, "--database", url), ports["on a file"]: add_tokens(32)}
        with serve(ports["wardn"], "--database", url, "--drain-delay", "0"), serve(ports["on a file"]):
            asyncio.run(Agent().open(ports["wardn"], tokens[ports["wardn"]][0]))
            run = StoredRun(Database(url), "run")
            position, start = run.checkpoint()
            for agents, targets in ((32, [("on a file", "≥", 0.5)]), (1, [])):
                measures = {name: lambda p=port, n=agents: http_rate(p, tokens[p][:n]) for name, port in ports.items()}
                figures = in_turns(measures, min(rounds, 3))
                yield Row(f"a fleet of one replica, {agents} agent{'s' * (agents > 1)}", "calls/s", figures, targets)
                if agents > 1:
                    batches = list(_batches(run, position))
        bodies = [dumps(batch.events) for batch in batches]
        calls = sum(isinstance(event, events.Arrival) for batch in batches for event in batch.events)
        target = [(None, "≥", 20_000)]
        folding = in_turns({"wardn": lambda: calls / _fold_seconds(start, batches, bodies)}, rounds)
        yield Row("a fleet's serial part: each replica folds every call", "calls/s", folding, target)
        appending = in_turns({"wardn": lambda: _appends_per_second(url, bodies) * calls / len(bodies)}, min(rounds, 3))
        yield Row(
            f"the same: commits in order, of {2 * calls / len(bodies):.0f} events each", "calls/s", appending, target
        )


def _batches(run, position):
    while batches := run.batches(position):
        yield from batches
        position = batches[-1].position


def _fold_seconds(start, batches, bodies):
    """The processor time in which a replica decodes and folds what the agents' calls left in the log."""
    machine, started = SharedMachine.restored(start), time.process_time()
    for batch, body in zip(batches, bodies, strict=True):
        batch.events = events.decode(body)
        machine.fold(batch)
    assert machine.seq
    return time.process_time() - started


def _appends_per_second(url, bodies):
    """Several writers append those batches again as fast as they can, each commit synced to the disk."""

    async def write(run):
        count = 0
        while time.perf_counter() < started + 1:
            count += 1
            assert (await run.append(count, bodies[count % len(bodies)]))[0]
        counts.append(count)

    async def all_write():
        async with trio.open_nursery() as nursery:
            for run in runs:
                nursery.start_soon(write, run)

    runs = [StoredRun(Database(url), "run") for _ in range(WRITERS)]
    for run in runs:
        run.join("bench")
    counts, started = [], time.perf_counter()
    trio.run(all_write)
    return sum(counts) / (time.perf_counter() - started)


ROWS = {"fleet": fleet}
