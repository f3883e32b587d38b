"""`wardn runs`."""

import math
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from wardn.audit.history.clock import stamp
from wardn.audit.history.search import RunSummary, open_history
from wardn.base.terminal import printable
from wardn.cli.options import AsJson, DatabaseUrl
from wardn.cli.output import complain, local_time, print_json, print_table

TITLES = ("KEY", "STARTED", "LASTED", "PROJECT", "HOST", "DOOR", "STATE", "CALLS", "REFUSED", "FILES", "LEDGER")


def runs(
    count: Annotated[int | None, Parameter(name="N", validator=validators.Number(gte=1))] = None,
    /,
    *,
    as_json: AsJson = False,
    database: DatabaseUrl = "",
) -> None:
    """List your runs with their keys, times, projects and totals, newest first.

    Example: `wardn runs 5`

    Parameters
    ----------
    count
        How many to show. Default: all.
    """
    if database:
        _fleet_runs(database, count, as_json)
        return
    with open_history(complain) as history:
        found = history.runs(count)
    if as_json:
        print_json([*map(_entry, found)])
    else:
        print_table(TITLES, map(_cells, found), "no runs yet")


def _fleet_runs(url: str, count: int | None, as_json: bool) -> None:
    from wardn.fleet.database import Database
    from wardn.fleet.history import RunReader
    from wardn.fleet.stored import StoredRun, list_runs

    database, entries, lines = Database(url), [], []
    for run in list_runs(database)[::-1][:count]:
        calls, refusals = RunReader(StoredRun(database, run.name), since=math.inf).totals()
        state = "running" if run.replicas else "ended"
        totals = {"replicas": run.replicas, "calls": calls, "refusals": refusals}
        entries.append({"key": run.name, "state": state, "started": stamp(run.started, "seconds")} | totals)
        lines.append([printable(run.name), local_time(run.started, seconds=True), state, *map(str, totals.values())])
    if as_json:
        print_json(entries)
    else:
        print_table(("KEY", "STARTED", "STATE", "REPLICAS", "CALLS", "REFUSED"), lines, "no runs yet")


def _entry(summary: RunSummary) -> dict[str, Any]:
    run = summary.run
    return (
        {"key": run.key, "ledger": run.ledger, "door": run.door, "state": summary.state}
        | {"started": stamp(run.started, "seconds"), "ended": run.ended and stamp(run.ended, "seconds")}
        | {"project": run.project, "host": run.host, "with": summary.partner or None}
        | {"calls": summary.calls, "refusals": summary.refusals, "files": summary.files}
    )


def _cells(summary: RunSummary) -> list[str]:
    run = summary.run
    end = time.time() if summary.state == "running" else run.ended
    lasted = "" if end is None else str(timedelta(seconds=max(round(end - run.started), 0)))
    door = ("+" if summary.partner else "") + run.door.partition(" ")[0]
    totals = map(str, (summary.calls, summary.refusals, summary.files))
    project = Path(run.project).name or run.project
    cells = run.key, local_time(run.started, seconds=True), lasted, project, run.host, door, summary.state
    return [printable(cell) or "-" for cell in (*cells, *totals, run.ledger)]
