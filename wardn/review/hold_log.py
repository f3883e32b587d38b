"""The hold log that `wardn holds` shows: one row for each hold, warning and escalation. Every function blocks."""

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.review.database import DAY_S, file_exists, file_transaction
from wardn.review.store import find_escalation

if TYPE_CHECKING:
    import sqlite3


class Row(msgspec.Struct, kw_only=True):
    """A line of the hold log."""

    time: float
    run: str
    run_key: str
    kind: Literal["hold", "warning", "escalation"]
    id: str = ""
    agent: str = ""
    tool: str
    action: str
    rule: str = ""
    outcome: str
    by: str = ""
    via: str = ""
    reason: str = ""


def write_log(policy: str, days: tuple[float, float], rows: Callable[[], dict[str, Row]], busy_s: float) -> None:
    """Add or replace rows by their keys. `days` is how long this policy keeps warnings, and all the rest.

    `rows` is called once the file is locked, so that a writer that had to wait does not put back older ones.
    """
    with file_transaction(busy_s=busy_s) as db:
        db.execute("INSERT OR REPLACE INTO retention VALUES (?, ?, ?)", (policy, *days))
        values = [(key, policy, row.kind, row.time, dumps(row)) for key, row in rows().items()]
        db.executemany("INSERT OR REPLACE INTO log VALUES (?, ?, ?, ?, ?)", values)
        _prune(db, policy, *days)


def read_log(count: int) -> list[Row]:
    """The newest rows, newest first. An escalation's outcome is its present state."""
    if not file_exists():
        return []
    with file_transaction() as db:
        for retention in db.execute("SELECT policy, calls, holds FROM retention").fetchall():
            _prune(db, *retention)
        newest = db.execute("SELECT row FROM log ORDER BY at DESC, rowid DESC LIMIT ?", (min(count, 1 << 62),))
        rows = [msgspec.convert(loads(text), Row) for (text,) in newest.fetchall()]
        for row in rows:
            if row.kind == "escalation":
                row.via = row.reason = ""
                with contextlib.suppress(WardnError):
                    row.outcome, row.by, row.reason = find_escalation(db, row.id, "state, reviewer, reason")
        return rows


def _prune(db: "sqlite3.Connection", policy: str, call_days: float, hold_days: float) -> None:
    now = time.time()
    for kind, days in (("warning", call_days), ("hold", hold_days), ("escalation", hold_days)):
        db.execute("DELETE FROM log WHERE policy = ? AND kind = ? AND at < ?", (policy, kind, now - days * DAY_S))
    db.execute(
        "DELETE FROM escalations WHERE state IN ('used', 'cleared', 'denied', 'revoked') AND policy = ? AND at < ?",
        (policy, now - hold_days * DAY_S),
    )
    db.execute("DELETE FROM proofs WHERE n NOT IN (SELECT n FROM escalations)")
