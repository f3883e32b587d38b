"""Reverting a fleet's run. Its calls come from an export, and its secrets and revert ledger from the database."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.fleet.database import Database
from wardn.fleet.export import export
from wardn.fleet.link import CHECKPOINT_S
from wardn.fleet.stored import StoredRun
from wardn.revert.progress import Progress
from wardn.revert.run import Request, Revert

_REVERTING = 0x7761_7264  # with a run's id, the advisory lock of its revert


class _StoredProgress(Progress):
    """Lines are numbered, so a revert that lost its lock with its connection cannot go on after another."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__()
        self._run, self._writing = run, False
        lines = run.database.rows("SELECT line FROM wardn.revert_steps WHERE run = %s ORDER BY number", [run.id])
        self._count = len(lines)
        for (line,) in lines:
            self.learn(line)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self._writing = True
        yield

    def write(self, kind: str, seq: int, **fields: Any) -> None:
        if self._writing:
            line = dumps({"kind": kind, "seq": seq, **fields})
            self._run.database.rows(
                "INSERT INTO wardn.revert_steps VALUES (%s, %s, %s)", [self._run.id, self._count, line]
            )
            self._count += 1


@contextlib.contextmanager
def prepared(url: str, name: str, request: Request) -> Iterator[Revert]:
    """As `wardn.revert.run.prepared`, but the request's `ledger` and `out` are not used."""
    with (
        contextlib.closing(Database(url, limit_s=CHECKPOINT_S)) as database,
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as spool,
    ):
        run = StoredRun(database, name)
        if not request.live and run.live_replicas():
            raise WardnError(
                f"run {name} is live, so it reverts itself: give --connect URL, with a reviewer's token in WARDN_TOKEN"
            )
        if not (request.dry_run or database.rows("SELECT pg_try_advisory_lock(%s, %s)", [_REVERTING, run.id])[0][0]):
            raise WardnError(f"another revert of run {name} is under way; let that end first")
        export(run, ledger := Path(folder) / "export.jsonl")
        yield Revert(replace(request, ledger=ledger, earlier=request.earlier or []), spool, run, _StoredProgress(run))
