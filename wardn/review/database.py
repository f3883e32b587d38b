"""The SQLite file that keeps escalations and the hold log between runs. Its text is masked."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wardn.base.errors import WardnError
from wardn.base.files import create_private
from wardn.base.home import state_folder, state_path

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


def file_exists() -> bool:
    return (state_path() / FILE).exists()


@contextlib.contextmanager
def file_transaction(*, write: bool = True, busy_s: float = BUSY_S) -> Iterator["sqlite3.Connection"]:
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
