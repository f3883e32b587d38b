"""`wardn holds`: the hold log."""

from typing import Annotated

from cyclopts import Parameter, validators

from wardn.base.terminal import clipped, printable
from wardn.cli.options import AsJson
from wardn.cli.output import local_time, print_json, print_table
from wardn.review import hold_log, lines, live


def holds(
    count: Annotated[int, Parameter(name="N", validator=validators.Number(gte=1))] = 20,
    /,
    *,
    as_json: AsJson = False,
) -> None:
    """Show the newest holds, warnings and escalations of all your runs, newest first.

    Example: `wardn holds 50`

    Parameters
    ----------
    count
        How many to show.
    """
    rows = hold_log.read_log(count)
    alive = {run.key for run in live.live_runs()}
    for row in rows:
        if row.outcome == "waiting" and row.run_key not in alive:
            row.outcome = "run ended"
    if as_json:
        print_json(rows)
    else:
        print_table(("TIME", "RUN", "TOOL", "ACTION", "OUTCOME"), map(_cells, rows), "no holds yet")


def _cells(row: hold_log.Row) -> tuple[str, str, str, str, str]:
    rule = f" (rule {row.rule})" if row.kind == "warning" and row.rule else ""
    outcome = f"{row.id} {row.outcome}{rule}{lines.credit(row.by, row.via, row.reason)}".strip()
    when = local_time(row.time, seconds=True)
    return when, clipped(row.run, 40), clipped(row.tool or "-", 48), clipped(row.action, 60), printable(outcome)
