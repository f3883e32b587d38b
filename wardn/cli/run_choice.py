"""Which run an audit command is about: `--ledger`, `--run`, or this project's newest."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.base.project import current_folder
from wardn.base.terminal import first_few, plural
from wardn.cli.output import complain, local_time
from wardn.ledger import runs

RUNS_NAMED = 5

RunKey = Annotated[
    str, Parameter(name="--run", help="A run's key, as `wardn runs` shows it. Default: this project's newest run.")
]
Since = Annotated[str, Parameter(help="Only calls from this time on: 2h, 14:00, yesterday or 2027-01-31T14:00.")]
Agents = Annotated[tuple[str, ...], Parameter(name="--agent", help="Only the calls of agents that match this glob.")]


def chosen(
    ledgers: Sequence[Path], key: str, agents: tuple[str, ...] = (), since: float = -math.inf, *, reads: bool = True
) -> tuple[Path, list[Path] | None]:
    """The ledger, and the earlier parts that were named with it; None if none were.

    With `agents` or `since`, the default is this project's newest run that has such calls, and the others are named.
    """
    if ledgers and key:
        raise WardnError("give --ledger or --run, not both")
    if ledgers:
        *earlier, last = (at_home(path) for path in ledgers)
        return last, earlier or None
    if os.environ.get("WARDN_DATABASE"):
        complain("this command reads no database; for a fleet's run, give it the --ledger that `wardn export` prints")
    if key:
        return Path(runs.run_keyed(key).ledger), None
    notice_move()
    every = runs.list_runs()
    here = runs.runs_in(current_folder(), every)
    possible = [run for run in (every if agents or not here else here) if (run.ended or math.inf) >= since]
    is_plain = bool(here) and possible in ([], [runs.newest_here()])  # which spares indexing a long ledger
    fitting = _runs_with(possible, agents, since, reads) if (agents or since > -math.inf) and not is_plain else []
    own = [run for run in fitting if here and run.project == here[0].project]
    if fitting and not here:
        raise WardnError(f"no run is on record for this project; give --run. Such calls are in {_named(fitting)}")
    run = own[0] if own else runs.newest_here()
    newest = "this project's newest" + (" with such calls" if own else "")
    complain(f"using run {run.key}, {newest} ({run.door}, {local_time(run.started)})")
    if others := [each for each in fitting if each.key != run.key]:
        complain(f"such calls are also in {_named(others)}. They are left out; name each with --run")
    return Path(run.ledger), None


def notice_move() -> None:
    """If this project has moved, its snapshots tell from where, and its runs follow them."""
    from wardn.revert.snapshots.locating import store_here

    store_here()


def _runs_with(among: list[runs.ListedRun], agents: tuple[str, ...], since: float, reads: bool) -> list[runs.ListedRun]:
    from wardn.audit.history.search import Query, open_history

    query = Query(runs=tuple(run.key for run in among), agents=agents, since=since)
    with open_history(lambda _: None) as history:
        return history.runs_with(query, reads=reads)


def _named(found: list[runs.ListedRun]) -> str:
    names = [f"{run.key} ({run.door} in {run.project or 'no project'})" for run in found]
    return f"{plural('run', len(found))} {first_few(names, RUNS_NAMED)}"
