"""`wardn holds`: the hold log."""

import time
from typing import Annotated

from cyclopts import Parameter, validators

from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped, printable
from wardn.review import lines, live, store


def holds(
    count: Annotated[int, Parameter(name="N", validator=validators.Number(gte=1))] = 20,
    /,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Show the newest holds, warnings and escalations of all your runs, newest first.

    Example: `wardn holds 50`

    Parameters
    ----------
    count
        How many to show.
    as_json
        Print JSON.
    """
    rows = store.read_log(count)
    alive = {run.key for run in live.live_runs()}
    for row in rows:
        if row.outcome == "waiting" and row.run_key not in alive:
            row.outcome = "run ended"
    if as_json:
        print(dumps(rows).decode())
        return
    if not rows:
        print("no holds yet")
        return
    table = [("TIME", "RUN", "TOOL", "ACTION", "OUTCOME"), *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def _cells(row: store.Row) -> tuple[str, str, str, str, str]:
    rule = f" (rule {row.rule})" if row.kind == "warning" and row.rule else ""
    outcome = f"{row.id} {row.outcome}{rule}{lines.credit(row.by, row.via, row.reason)}".strip()
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(row.time))
    return when, clipped(row.run, 40), clipped(row.tool or "-", 48), clipped(row.action, 60), printable(outcome)
