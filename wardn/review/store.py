"""Escalations, grants and the hold log, kept between runs in one SQLite file that processes share.

An escalation starts as "escalated". A reviewer makes it "denied" or "granted", or the judge "cleared". A grant ends as
"used" or "revoked".

Every function blocks, so actors call them in a thread. All text in the file is masked.
"""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import create_private
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.review.items import brief
from wardn.review.protocol import FEED_LENGTH, Entry, Item

if TYPE_CHECKING:
    import sqlite3

FILE = "review.sqlite"
BUSY_S = 10.0
DAY_S = 86400

_SCHEMA = """
CREATE TABLE IF NOT EXISTS escalations (
    n INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT, digest TEXT, policy TEXT, at REAL, times INTEGER DEFAULT 1,
    state TEXT DEFAULT 'escalated', reviewer TEXT DEFAULT '', reason TEXT DEFAULT '', brief BLOB, whole BLOB);
CREATE INDEX IF NOT EXISTS escalations_by_call ON escalations (job, digest);
CREATE INDEX IF NOT EXISTS escalations_by_state ON escalations (state);
CREATE TABLE IF NOT EXISTS log (key TEXT PRIMARY KEY, policy TEXT, kind TEXT, at REAL, row BLOB);
CREATE INDEX IF NOT EXISTS log_by_time ON log (at);
CREATE INDEX IF NOT EXISTS log_by_policy ON log (policy, kind, at);
CREATE TABLE IF NOT EXISTS retention (policy TEXT PRIMARY KEY, calls REAL, holds REAL);
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT, at REAL, entry BLOB);
CREATE TABLE IF NOT EXISTS proofs (n INTEGER PRIMARY KEY, proved INTEGER);
PRAGMA user_version = 3;
"""
_STATES = {
    "escalated": "has not been approved",
    "granted": "was already approved by {}",
    "used": "was already approved by {}, and its call has run",
    "cleared": "was already cleared by the {}, and its call has run",
    "denied": "was already denied by {}",
    "revoked": "was already revoked by {}",
}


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


class Escalated(msgspec.Struct):
    id: str
    new: bool
    last_denial: str  # what a reviewer said to this same call before


class Statements(Protocol):
    def execute(self, statement: str, values: Sequence[Any], /) -> Any: ...


class SharedTables(Protocol):
    def transaction(self, *, write: bool) -> contextlib.AbstractContextManager[Statements]: ...


shared: SharedTables | None = None  # in a fleet's replica: where escalations and grants are, in place of the file


def exists() -> bool:
    return (state_path() / FILE).exists()


def escalate(job: str, digest: str, policy: str, item: Item) -> Escalated:
    """Leave an escalation, or count one more try on the one that already waits for this call."""
    with _jobs() as db:
        earlier = db.execute(
            "SELECT n, state, reviewer, reason FROM escalations WHERE job = ? AND digest = ? ORDER BY n DESC LIMIT 1",
            (job, digest),
        ).fetchone()
        n, state, reviewer, reason = earlier or (0, "", "", "")
        if state == "escalated":
            db.execute("UPDATE escalations SET times = times + 1 WHERE n = ?", (n,))
            return Escalated(f"e{n}", False, "")
        db.execute(
            "INSERT INTO escalations (job, digest, policy, at, brief, whole) VALUES (?, ?, ?, ?, ?, ?)",
            (job, digest, policy, time.time(), dumps(brief(item)), dumps(item)),
        )
        [added] = db.execute("SELECT max(n) FROM escalations", ()).fetchone()
        denial = f"{reviewer} denied this call as e{n}{': ' if reason else ''}{reason}" if state == "denied" else ""
        return Escalated(f"e{added}", True, denial)


def take_grant(job: str, digest: str) -> tuple[str, str, bool | None] | None:
    """Use up a grant for exactly this call. Of any racers, one gets its id, its reviewer and whether that is proved."""
    with _jobs() as db:
        found = db.execute(
            "SELECT n, reviewer, proved FROM escalations LEFT JOIN proofs USING (n) "
            "WHERE job = ? AND digest = ? AND state = 'granted'",
            (job, digest),
        ).fetchone()
        if found is None:
            return None
        db.execute("UPDATE escalations SET state = 'used' WHERE n = ?", found[:1])
        return f"e{found[0]}", found[1], None if found[2] is None else bool(found[2])


def move(escalation: str, old: str, new: str, reviewer: str, reason: str = "", proved: bool | None = None) -> None:
    """Change an escalation's state, if it is still `old`, and note the decision for every reviewer's feed."""
    with _jobs() as db:
        n, state, earlier = _find(db, escalation, "n, state, reviewer")
        if state != old:
            raise WardnError(f"{escalation} {_STATES[state].format(earlier)}")
        _decide(db, n, new, reviewer, reason)
        if proved is not None:
            db.execute("DELETE FROM proofs WHERE n = ?", (n,))
            db.execute("INSERT INTO proofs VALUES (?, ?)", (n, proved))


def clear(job: str, digest: str) -> None:
    """Close the escalation that waits for this call, if there is one."""
    if shared or exists():
        with _jobs() as db:
            query = "SELECT n FROM escalations WHERE job = ? AND digest = ? AND state = 'escalated'"
            for (n,) in db.execute(query, (job, digest)).fetchall():
                _decide(db, n, "cleared", "judge", "")


def _decide(db: Statements, n: int, state: str, reviewer: str, reason: str) -> None:
    db.execute("UPDATE escalations SET state = ?, reviewer = ?, reason = ? WHERE n = ?", (state, reviewer, reason, n))
    job, text = _find(db, f"e{n}", "job, brief")
    item, now = loads(text), time.time()
    entry = Entry(
        at=now, outcome=state, id=f"e{n}", tool=item["tool"], summary=item["summary"], by=reviewer, reason=reason
    )
    db.execute("INSERT INTO decisions (job, at, entry) VALUES (?, ?, ?)", (job, now, dumps(entry)))
    db.execute("DELETE FROM decisions WHERE at < ?", (now - DAY_S,))


def decisions(job: str | None, after: int) -> list[tuple[int, Entry]]:
    """The last day's decisions on escalations, numbered and oldest first: of one job, or of all."""
    if not (shared or exists()):
        return []
    with _jobs(write=False) as db:
        newest = db.execute(
            "SELECT id, entry FROM decisions WHERE id > ? AND at > ? AND job = coalesce(?, job) "
            "ORDER BY id DESC LIMIT ?",
            (after, time.time() - DAY_S, job, FEED_LENGTH),
        ).fetchall()
    return [(number, msgspec.convert(loads(text), Entry)) for number, text in reversed(newest)]


def standing(job: str | None = None) -> list[Item]:
    """Escalations that wait and grants that are unused: of one job, or of all."""
    if not (shared or exists()):
        return []
    with _jobs(write=False) as db:
        query = "SELECT n, state, reviewer, times, brief FROM escalations WHERE state IN ('escalated', 'granted')"
        return [_item(*row) for row in db.execute(f"{query} AND job = coalesce(?, job) ORDER BY n", (job,))]


def whole(escalation: str) -> Item:
    with _jobs(write=False) as db:
        n, state, reviewer, times, text = _find(db, escalation, "n, state, reviewer, times, whole")
    if state not in ("escalated", "granted"):
        raise WardnError(f"{escalation} {_STATES[state].format(reviewer)}")
    return _item(n, state, reviewer, times, text)


def write_log(policy: str, days: tuple[float, float], rows: Callable[[], dict[str, Row]], busy_s: float) -> None:
    """Add or replace rows by their keys. `days` is how long this policy keeps warnings, and all the rest.

    `rows` is called once the file is locked, so that a writer that had to wait does not put back older ones.
    """
    with _transaction(busy_s=busy_s) as db:
        db.execute("INSERT OR REPLACE INTO retention VALUES (?, ?, ?)", (policy, *days))
        values = [(key, policy, row.kind, row.time, dumps(row)) for key, row in rows().items()]
        db.executemany("INSERT OR REPLACE INTO log VALUES (?, ?, ?, ?, ?)", values)
        _prune(db, policy, *days)


def read_log(count: int) -> list[Row]:
    """The newest rows, newest first. An escalation's outcome is its present state."""
    if not exists():
        return []
    with _transaction() as db:
        for retention in db.execute("SELECT policy, calls, holds FROM retention").fetchall():
            _prune(db, *retention)
        newest = db.execute("SELECT row FROM log ORDER BY at DESC, rowid DESC LIMIT ?", (min(count, 1 << 62),))
        rows = [msgspec.convert(loads(text), Row) for (text,) in newest.fetchall()]
        for row in rows:
            if row.kind == "escalation":
                row.via = row.reason = ""
                with contextlib.suppress(WardnError):
                    row.outcome, row.by, row.reason = _find(db, row.id, "state, reviewer, reason")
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


def _find(db: Statements, escalation: str, columns: str) -> Any:
    number = re.fullmatch("e([0-9]{1,18})", escalation)
    found = number and db.execute(f"SELECT {columns} FROM escalations WHERE n = ?", (int(number[1]),)).fetchone()
    if found is None:
        raise WardnError(f"there is no escalation {escalation}")
    return found


def _item(n: int, state: str, reviewer: str, times: int, text: bytes) -> Item:
    return msgspec.convert(loads(text) | {"id": f"e{n}", "state": state, "by": reviewer, "times": times}, Item)


def _jobs(*, write: bool = True) -> contextlib.AbstractContextManager[Statements]:
    """A transaction on the tables of escalations, wherever they are."""
    return shared.transaction(write=write) if shared else _transaction(write=write)


@contextlib.contextmanager
def _transaction(*, write: bool = True, busy_s: float = BUSY_S) -> Iterator["sqlite3.Connection"]:
    import sqlite3

    path = state_folder() / FILE
    try:
        create_private(path)
        with contextlib.closing(sqlite3.connect(path, timeout=busy_s, isolation_level=None)) as db:
            db.execute("PRAGMA fullfsync = ON")  # on macOS, or a power cut could bring back a grant that was used
            if db.execute("PRAGMA user_version").fetchone() < (3,):
                db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db
            db.execute("COMMIT")
    except (sqlite3.Error, OSError, UnicodeError) as error:
        raise WardnError(f"cannot use the review store {path}: {error}") from None
