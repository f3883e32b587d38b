"""`wardn runs`."""

import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from wardn.base.terminal import printable
from wardn.cli.options import AsJson
from wardn.cli.output import local_time, print_json, print_table
from wardn.ledger.names import is_live
from wardn.ledger.runs import Run, list_runs


def runs(
    count: Annotated[int | None, Parameter(name="N", validator=validators.Number(gte=1))] = None,
    /,
    *,
    as_json: AsJson = False,
) -> None:
    """List your runs with their times and ledgers, newest first.

    Example: `wardn runs 5`

    Parameters
    ----------
    count
        How many to show. Default: all.
    """
    found = list_runs()[::-1][:count]
    if as_json:
        rows = [
            {"ledger": run.ledger, "door": run.door, "state": _state(run)}
            | {"started": _stamp(run.started), "ended": run.ended and _stamp(run.ended)}
            for run in found
        ]
        print_json(rows)
    else:
        print_table(("STARTED", "LASTED", "DOOR", "STATE", "LEDGER"), map(_cells, found), "no runs yet")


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
    started = local_time(run.started, seconds=True)
    return started, lasted, printable(run.door), state, printable(run.ledger)
