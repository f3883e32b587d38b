"""Kill, starve, flood and fuzz wardn, and check its promises. Any broken one ends the campaign with a traceback."""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

from campaign import crashes, endurance, failover, fleet, fuzzing, peers, snapshots, statements

# Each part, with its size in the full campaign and in the short one. None leaves it out.
PARTS = {
    "kills": (crashes.kills, 1000, 20),
    "cuts": (crashes.cuts, 300, 50),
    "disk": (crashes.full_disk, 50, 3),
    "read-only": (crashes.read_only, 1, 1),
    "snapshots": (snapshots.snapshots, 20, 2),
    "peers": (peers.misbehave, 30, 3),
    "fleet": (fleet.faults, 200, 4),
    "statements": (statements.statements, 1, 1),
    "failover": (failover.failovers, 30, None),
    "rolling": (fleet.rolling, 5, 1),
    "as-one": (fleet.as_one, 3000, 200),
    "schedules": (endurance.schedules, 10_000, 100),
    "million": (endurance.many_calls, 1_000_000, 100_000),
    "fuzz": (fuzzing.fuzz, 60, 0),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="the form that CI runs")
    parser.add_argument("--size", type=int, help="kills, rounds, schedules or calls; for peers and fuzz, seconds")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {unknown.pop()}")
    for name in options.parts or PARTS:
        part, full, short = PARTS[name]
        if options.short and short is None:
            continue
        with tempfile.TemporaryDirectory(prefix="wardn-faults-") as folder:
            os.environ["WARDN_HOME"] = f"{folder}/state"
            started = time.monotonic()
            found = part(Path(folder), random.Random(options.seed), options.size or (short if options.short else full))
        print(f"{name}: {found} ({time.monotonic() - started:.0f} s)", flush=True)
