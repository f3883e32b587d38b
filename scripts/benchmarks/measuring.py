"""How a row is measured. Contenders take turns in short rounds, so that a busy moment hits them alike."""

import contextlib
import subprocess
import time
from dataclasses import dataclass, field
from statistics import median

from benchmarks.clients import Stdio
from benchmarks.contenders import WARDN

EVERYONE = ("direct", "wardn", "0.3.0", "FastMCP")


@dataclass
class Row:
    work: str
    unit: str
    figures: dict
    targets: list = field(default_factory=list)  # what wardn is divided by (None: nothing), "≤" or "≥", and the limit

    def ratios(self):
        for other, sign, limit in self.targets:
            ratio = self.figures["wardn"] / (self.figures[other] if other else 1)
            yield other, ratio, sign, limit, ratio <= limit if sign == "≤" else ratio >= limit


def in_turns(measures, rounds):
    """The median of each contender's samples. The first round only warms up."""
    samples = {name: [] for name in measures}
    for number in range(rounds + 1):
        for name, measure in measures.items():
            found = measure()
            samples[name] += (found if isinstance(found, list) else [found]) * bool(number)
    return {name: median(found) for name, found in samples.items()}


def side_by_side(commands, measure, rounds):
    with contextlib.ExitStack() as stack:
        opened = {name: stack.enter_context(Stdio(command)) for name, command in commands.items()}
        return in_turns({name: lambda n=name: measure(opened[n], n) for name in opened}, rounds)


def added(setups, template, calls, rounds, scale):
    """The time that each gate adds to a call on a direct connection."""
    commands = {name: setups.command(name) for name in EVERYONE}
    times = side_by_side(
        commands, lambda c, name: c.latencies(template, max(calls // 10, 5) if name == "FastMCP" else calls), rounds
    )
    return {name: (seconds - times["direct"]) * scale for name, seconds in times.items() if name != "direct"}


def timed(command, **options):
    started = time.perf_counter()
    done = subprocess.run(command, check=True, text=True, **({"capture_output": True} | options))
    return time.perf_counter() - started, done.stdout


def add_tokens(count, *flags, name="agent"):
    return [timed([*WARDN, "token", "add", f"{name}{number}", *flags])[1].strip() for number in range(count)]
