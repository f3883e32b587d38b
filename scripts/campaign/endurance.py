"""Many schedules, and many calls."""

import os
import signal
import sys
from unittest import mock

from benchmarks.clients import Stdio, call_template, memory_mb
from benchmarks.contenders import THREE_RULES, Setups, rule

from tests.support.command import wardn
from tests.support.schedules import check_schedule
from wardn.base import log
from wardn.ledger.runs import run_of

FLAT_MB = 3
PASSING = 5  # descriptors or tasks that timers have open just then; a leak would make hundreds

# The proxy as it is, with a signal that makes it print how many tasks it has.
COUNTING_TASKS = """
import gc, os, signal, sys, trio
from wardn.__main__ import main
def count(*_):
    gc.unfreeze()
    tasks = sum(isinstance(each, trio.lowlevel.Task) for each in gc.get_objects())
    os.write(report, b"%d" % tasks)
report = os.open(sys.argv.pop(), os.O_WRONLY)
signal.signal(signal.SIGUSR1, count)
main()
"""


def schedules(folder, rng, count):
    first = rng.randrange(10**9)
    with mock.patch.object(log, "warning"):  # random policies warn all the time
        overtaken = sum(check_schedule(seed, folder) for seed in range(first, first + count))
    return (
        f"{count:,} on the mock clock, with full channels and cancels; no deadlock; "
        "every verdict equals the serial run's; "
        f"the {count - overtaken:,} with no overtaken hold match it byte for byte"
    )


def many_calls(folder, _rng, calls):
    """The second half runs behind an open hold, so that all its records must wait their turn."""
    setups, ledger, pipe = Setups(folder), folder / "run.jsonl", folder / "tasks"
    os.mkfifo(pipe)
    report = os.open(pipe, os.O_RDWR)
    flags = setups.gate_flags([rule("ask", "quarantine", tool="slow_put"), *THREE_RULES], ledger=ledger)
    with Stdio([sys.executable, "-c", COUNTING_TASKS, "proxy", *flags, pipe]) as client:
        pid, samples = client.process.pid, []
        for tenth in range(10):
            if tenth == 5:
                client.send(call_template("slow_put") % (10**9, 0))
            client.rate(call_template("get"), 64, calls=calls // 10 * 4 // 5)
            client.rate(call_template("put"), 64, calls=calls // 10 // 5)
            os.kill(pid, signal.SIGUSR1)
            tasks = int(os.read(report, 99))
            samples.append((memory_mb(pid, "VmRSS"), len(os.listdir(f"/proc/{pid}/fd")), tasks))
    assert f"replayed {calls + 1} " in wardn("replay", "--run", run_of(ledger).key).stdout
    for early, late in ((samples[0], samples[4]), (samples[7], samples[9])):
        assert late[0] - early[0] < FLAT_MB and max(late[1] - early[1], late[2] - early[2]) <= PASSING, samples
    shown = [f"{samples[at][0]:.1f} MB, {samples[at][1]} descriptors, {samples[at][2]} tasks" for at in (0, 4, 9)]
    steps = (f"{calls // 10:,} calls", f"{calls // 2:,}", f"{calls // 2:,} more behind a hold")
    return "; ".join(f"after {step}: {figures}" for step, figures in zip(steps, shown, strict=True))
