"""Keeping the state folder bounded. Each run's `retention_days.calls` covers what was kept for it. Ledgers stay."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from wardn.audit.history import INDEX_FILE
from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.ledger import bookmarks, vault
from wardn.ledger.names import state_name
from wardn.ledger.runs import KEEP_DAYS, ListedRun, list_runs

DAY_S = 86400
_LAST_PRUNED = "pruned"


def prune(fresh_s: float = 0) -> None:
    """It blocks, but waits for no lock and never fails: what it cannot remove now, a later call will.

    It reads the list of all runs, so it does nothing if any process has pruned within `fresh_s`.
    """
    state, now = state_path(), time.time()
    if not any(
        (state / name).exists()
        for name in (INDEX_FILE, vault.FOLDER, bookmarks.FOLDER, "windows", "sets", "reverts", "sessions")
    ):
        return
    with contextlib.suppress(OSError, ValueError):
        if 0 <= now - float((state / _LAST_PRUNED).read_text()) < fresh_s:
            return
    with contextlib.suppress(OSError, WardnError):
        runs = list_runs()
        oldest = {run.key: now - run.keep_days * DAY_S for run in runs}
        by_default = now - KEEP_DAYS * DAY_S
        vault.prune(lambda key: oldest.get(key, by_default))
        _prune_by_ledger(state, runs, oldest, by_default)
        _prune_sessions(state / "sessions", by_default)
        if (state / INDEX_FILE).exists():
            _prune_index(oldest)
        (state / _LAST_PRUNED).write_text(str(now))


def _prune_by_ledger(state: Path, runs: list[ListedRun], oldest: dict[str, float], by_default: float) -> None:
    """A ledger that may yet be resumed keeps its sets, and its windows, or the restart would miss a turn."""
    files = [*state.glob(f"{bookmarks.FOLDER}/*"), *state.glob("windows/*"), *state.glob("reverts/*")]
    files += state.glob("sets/*")
    owners = {state_name(Path(run.ledger)): run for run in runs} if files else {}
    for path in files:
        run = owners.get(f"{path.stem}.json")
        needed = run and path.parent.name in ("windows", "sets") and Path(run.ledger).exists()
        if not needed and path.stat().st_mtime < (oldest[run.key] if run else by_default):
            path.unlink(missing_ok=True)


def _prune_sessions(folder: Path, oldest: float) -> None:
    """A session's pointer is what leads it back to its spend, so it stays for as long as its ledger does."""
    for pointer in folder.glob("*/ledger"):
        if pointer.stat().st_mtime < oldest and not Path(os.fsdecode(pointer.read_bytes())).exists():
            shutil.rmtree(pointer.parent)


def _prune_index(oldest: dict[str, float]) -> None:
    from wardn.audit.history import database
    from wardn.audit.history.index import Part, forget

    with database.opened(busy_s=0) as db:
        rows = db.execute("SELECT key, parts.* FROM parts JOIN runs ON id = run").fetchall()
        for key, part in ((key, Part(*columns)) for key, *columns in rows):
            if key not in oldest or (not part.dropped and part.newest < oldest[key]):
                with database.transaction(db):
                    forget(db, part, keep_numbers=key in oldest)
