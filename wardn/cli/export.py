"""`wardn export`."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.cli.options import DatabaseUrl


def export(
    *,
    database: DatabaseUrl = "",
    run_id: str = "run",
    output: Path | None = None,
    prune: bool = False,
    sign_key: Annotated[Path | None, Parameter(env_var="WARDN_SIGN_KEY")] = None,
) -> None:
    """Print a fleet's run as an ordinary ledger. Calls that have not ended are marked unknown.

    Example: `wardn export --database postgresql://wardn@db/wardn --run-id prod > prod.jsonl`

    Parameters
    ----------
    database
        The fleet's PostgreSQL URL.
    run_id
        The run's name.
    output
        Write this new file instead, with the calls' times beside it.
    prune
        Export only the calls that have ended, as the ledger's next part, and remove them from the database.
    sign_key
        An Ed25519 private key (PEM) that signs the ledger's seal.
    """
    from wardn.fleet import export as exporting
    from wardn.fleet.database import Database
    from wardn.fleet.stored import StoredRun
    from wardn.ledger.signing import load_private_key

    if not database:
        raise WardnError("name the fleet's database with --database URL, or with WARDN_DATABASE")
    if prune and not output:
        raise WardnError("--prune needs --output FILE, so that nothing is removed before it is safe on a disk")
    key = load_private_key(at_home(sign_key)) if sign_key else None
    run = StoredRun(Database(database), run_id)
    if output and prune:
        seal = exporting.export_and_prune(run, at_home(output), key)
        print(f"moved part {seal.part} of run {run_id}, up to call {seal.attempts}, to {output}")
    elif output:
        exporting.export(run, at_home(output), key)
    else:
        with tempfile.TemporaryDirectory() as folder:
            exporting.export(run, path := Path(folder) / "run.jsonl", key)
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
