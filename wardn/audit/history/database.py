"""The index's SQLite file. All of it can be rebuilt from ledgers, so one that is damaged or outdated is replaced."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from wardn.audit.history import INDEX_FILE
from wardn.base.errors import WardnError
from wardn.base.files import create_private
from wardn.base.home import state_folder

BUSY_S = 120.0
VERSION = 3

TIME = "coalesce(arrived, earliest)"
REFUSED = "verdict IN ('refused', 'denied', 'timed out', 'cancelled')"
CHANGED = "(seen OR outcome = 'ok')"  # a path that a call only names counts once the call has succeeded
# A call may spell a file otherwise than wardn saw it: from a subfolder, through a link, or under another root.
ONCE = """(seen OR NOT EXISTS (
    SELECT 1 FROM paths AS twin WHERE (twin.run, twin.seq, twin.name) = (paths.run, paths.seq, paths.name) AND twin.seen
))"""

# In `calls`, NULL is "not known", and a call with no `verdict` waits. `earliest` and `latest` stand in for `arrived`.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, stamp TEXT DEFAULT '', problem TEXT DEFAULT '',
    journal_size INT DEFAULT 0, journal_tail BLOB DEFAULT x'', files INT DEFAULT 0);
CREATE TABLE IF NOT EXISTS parts (
    run INT, name TEXT, first INT, last INT, finished INT, size INT, lines INT, head TEXT, times_size INT, newest REAL,
    refusals INT, dropped INT, PRIMARY KEY (run, name));
CREATE TABLE IF NOT EXISTS calls (
    run INT, seq INT, revision INT, arrived REAL, earliest REAL, latest REAL, decided REAL, ended REAL,
    agent TEXT, server TEXT, tool TEXT, args BLOB, effect TEXT, rule TEXT, reason TEXT, refusal TEXT, held INT,
    verdict TEXT, by TEXT, via TEXT, proved INT, comment TEXT, outcome TEXT, behind INT, turn INT, undone INT,
    PRIMARY KEY (run, seq));
CREATE INDEX IF NOT EXISTS calls_by_time ON calls ({TIME}, run, seq);
CREATE INDEX IF NOT EXISTS calls_by_agent ON calls (agent, {TIME}, run, seq);
CREATE INDEX IF NOT EXISTS calls_by_revision ON calls (revision);
CREATE INDEX IF NOT EXISTS calls_untimed ON calls (latest) WHERE arrived IS NULL;
CREATE INDEX IF NOT EXISTS calls_refused ON calls (run, seq) WHERE {REFUSED};
CREATE TABLE IF NOT EXISTS paths (
    run INT, seq INT, path TEXT, seen INT, name TEXT, PRIMARY KEY (run, seq, path)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS revision AS SELECT 0 AS number;
PRAGMA user_version = {VERSION};
"""


@contextlib.contextmanager
def opened(busy_s: float = BUSY_S) -> Iterator[sqlite3.Connection]:
    path = state_folder() / INDEX_FILE
    try:
        try:
            db = _connect(path, busy_s)
        except sqlite3.DatabaseError as error:
            if not _discard(path, error):
                raise
            db = _connect(path, busy_s)
        with contextlib.closing(db):
            yield db
    except sqlite3.DatabaseError as error:
        advice = "; it has been removed, and the next command rebuilds it" if _discard(path, error) else ""
        raise WardnError(f"cannot use the index {path}: {error}{advice}") from None


@contextlib.contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def revision(db: sqlite3.Connection) -> int:
    """It rises with each pass over a run's files. A call's row has the number of the last pass that changed it."""
    return int(db.execute("SELECT number FROM revision").fetchone()[0])


def temporary() -> sqlite3.Connection:
    """An empty index, which SQLite removes when it is closed."""
    db = sqlite3.connect("", isolation_level=None)
    db.executescript(_SCHEMA)
    return db


def _connect(path: Path, busy_s: float) -> sqlite3.Connection:
    create_private(path)
    with contextlib.ExitStack() as on_failure:
        db = on_failure.enter_context(contextlib.closing(sqlite3.connect(path, timeout=busy_s, isolation_level=None)))
        [version] = db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            db.executescript(f"PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        elif version != VERSION:
            raise sqlite3.DatabaseError("another release wrote it")
        with contextlib.suppress(sqlite3.OperationalError):  # this step does not wait; a later command will take it
            db.execute("PRAGMA journal_mode = WAL")  # so that a listing left open in a pager stops no other
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -32000;")
        on_failure.pop_all()
    return db


def _discard(path: Path, error: sqlite3.DatabaseError) -> bool:
    """Only damage is a plain DatabaseError; a full disk or a busy file is of a subclass."""
    if type(error) is not sqlite3.DatabaseError:
        return False
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return True
