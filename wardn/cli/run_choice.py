"""Which run an audit command is about: `--ledger`, `--run`, or this project's newest."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.cli.output import complain, local_time
from wardn.ledger import runs

RunKey = Annotated[
    str, Parameter(name="--run", help="A run's key, as `wardn runs` shows it. Default: this project's newest run.")
]
Since = Annotated[str, Parameter(help="Only calls from this time on: 2h, 14:00, yesterday or 2027-01-31T14:00.")]
Agents = Annotated[tuple[str, ...], Parameter(name="--agent", help="Only the calls of agents that match this glob.")]


def chosen(ledgers: Sequence[Path], key: str) -> tuple[Path, list[Path] | None]:
    """The ledger, and the earlier parts that were named with it; None if none were."""
    if ledgers and key:
        raise WardnError("give --ledger or --run, not both")
    if ledgers:
        *earlier, last = (at_home(path) for path in ledgers)
        return last, earlier or None
    if os.environ.get("WARDN_DATABASE"):
        complain("this command reads no database; for a fleet's run, give it the --ledger that `wardn export` prints")
    run = runs.run_keyed(key) if key else runs.newest_here()
    if not key:
        complain(f"using run {run.key}, this project's newest ({run.door}, {local_time(run.started)})")
    return Path(run.ledger), None
