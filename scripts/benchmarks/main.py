"""Time wardn, with every default guard on, beside a direct connection and its peers. Exit 4 if a target is missed."""

import argparse
import compileall
import os
import resource
import sys
import tempfile
from pathlib import Path

import wardn
from benchmarks import features, fleet, history, over_http, snapshots
from benchmarks import rows as targets
from benchmarks.chart import draw, number
from benchmarks.contenders import Setups

ROWS = targets.ROWS | over_http.ROWS | history.ROWS | fleet.ROWS | snapshots.ROWS | features.ROWS


def line(row):
    others = ", ".join(f"{name}: {number(figure)}" for name, figure in row.figures.items() if name != "wardn")
    ratios = "; ".join(
        (f"{ratio:.2f}× {other} ({sign} {limit:.3g})" if other else f"{sign} {limit} {row.unit}")
        + ("" if met else " **missed**")
        for other, ratio, sign, limit, met in row.ratios()
    )
    return f"| {row.work} | {number(row.figures['wardn'])} {row.unit} | {others} | {ratios} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="also write an SVG chart here")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {unknown.pop()}")
    compileall.compile_dir(Path(wardn.__file__).parent, quiet=1)  # as pip does for the peers
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, min(most, 4096)), most))
    print("| work | wardn | others | ratio (target) |\n|---|---|---|---|")
    rows = []
    with tempfile.TemporaryDirectory(prefix="wardn-bench-") as folder:
        os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
        for name in options.rows or ROWS:
            os.environ["WARDN_HOME"] = tempfile.mkdtemp(dir=folder)
            for row in ROWS[name](Setups(Path(tempfile.mkdtemp(dir=folder))), options.rounds):
                rows.append(row)
                print(line(row), flush=True)
    if options.chart:
        options.chart.write_text(draw(rows))
    sys.exit(0 if all(met for row in rows for *_, met in row.ratios()) else 4)
