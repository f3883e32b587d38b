"""`wardn runs`."""

import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from wardn.audit.naming import json_text
from wardn.base.terminal import printable
from wardn.ledger.opening import is_live
from wardn.ledger.runs import Run, list_runs


def runs(
    count: Annotated[int | None, Parameter(name="N", validator=validators.Number(gte=1))] = None,
    /,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """List your runs with their times and ledgers, newest first.

    Example: `wardn runs 5`

    Parameters
    ----------
    count
        How many to show. Default: all.
    as_json
        Print JSON.
    """
    found = list_runs()[::-1][:count]
    if as_json:
        rows = [
            {"ledger": run.ledger, "door": run.door, "state": _state(run)}
            | {"started": _stamp(run.started), "ended": run.ended and _stamp(run.ended)}
            for run in found
        ]
        print(json_text(rows))
        return
    if not found:
        print("no runs yet")
        return
    table = [("STARTED", "LASTED", "DOOR", "STATE", "LEDGER"), *map(_cells, found)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def _state(run: Run) -> str:
    ledger = Path(run.ledger)
    try:
        if run.ended is None:
            return "running" if is_live(ledger) else "crashed"
        ledger.stat()
    except OSError:
        return "missing"
    return "ended"


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")


def _cells(run: Run) -> tuple[str, str, str, str, str]:
    state = _state(run)
    end = time.time() if state == "running" else run.ended
    lasted = "-" if end is None else str(timedelta(seconds=max(round(end - run.started), 0)))
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.started))
    return started, lasted, printable(run.door), state, printable(run.ledger)
