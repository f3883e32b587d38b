"""One project's snapshots: a SQLite file in the state folder, which all of its sessions and `wardn revert` share."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from wardn.base.errors import WardnError
from wardn.base.home import state_folder, state_path
from wardn.policy.schema import Snapshots
from wardn.revert.snapshots.coverage import OwnFiles
from wardn.revert.snapshots.entries import Change, Entry

T = TypeVar("T")

FOLDER = "snapshots"
VERSION = 1
CHUNK = 1 << 20
DIGEST = 32
_ROW_BYTES = 200  # what a chunk costs beyond its data, with the row of its file

_TABLES = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
CREATE TABLE chunks (digest BLOB UNIQUE, data BLOB);
CREATE TABLE files (folder BLOB, name BLOB, stamp INTEGER, entry BLOB, PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, before BLOB, after BLOB,
    revert INTEGER DEFAULT 0, undone_by INTEGER DEFAULT 0, time REAL DEFAULT (strftime('%s')), state TEXT DEFAULT ''
);
CREATE INDEX reverts ON changes (revert) WHERE revert > 0;
CREATE INDEX undone ON changes (undone_by) WHERE undone_by > 0;
CREATE TABLE calls (id INTEGER PRIMARY KEY, session TEXT, seq INTEGER, opened INTEGER, closed INTEGER, call BLOB);
CREATE INDEX calls_by_seq ON calls (seq, session);
CREATE INDEX calls_by_end ON calls (closed, opened);
PRAGMA user_version = {VERSION};
COMMIT;
"""

pack = msgspec.msgpack.Encoder().encode
unpack_entry = msgspec.msgpack.Decoder(Entry).decode


def folder_of(root: bytes) -> Path:
    return state_path() / FOLDER / hashlib.sha256(root).hexdigest()[:24]


def store_folders() -> list[Path]:
    return sorted(file.parent for file in (state_path() / FOLDER).glob("*/store.db"))


class Store:
    """The tables, each of which is touched only inside `locked`:

    - `chunks`: contents, in pieces of 1 MB, once each.
    - `files`: what each path held when it was last looked at, and a stamp that tells whether to look again.
    - `changes`: the log of each difference that was found, whoever made it.
    - `calls`: where in that log each call began and ended.

    A copy and the rows that name it are committed together, so no crash leaves a row without its content.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "store.db"
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self.settings = Snapshots()
        self.room = 0  # under `max_gb`
        self.disk_room = 0  # before the disk's last tenth
        self.ran_short = False

    @contextlib.contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """One transaction, which no other process interleaves with. Without `wait`, a busy store is an OSError."""
        fd = os.open(self.folder if self.folder.is_dir() else state_folder(FOLDER, self.folder.name), os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            db = self._connect()
            db.execute("BEGIN IMMEDIATE")
            try:
                self.settings = self.recall("settings", Snapshots) or Snapshots()
                self.measure()
                yield
                db.commit()
            finally:
                db.rollback()
        except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise WardnError(f"cannot use the snapshots in {self.folder}: {error}") from None
        finally:
            os.close(fd)

    def commit(self, *, durably: bool = False) -> None:
        """Keep what the transaction has done so far. `durably`, it also outlasts a loss of power."""
        self.run("COMMIT")
        if durably:
            self.run("PRAGMA wal_checkpoint(TRUNCATE)")
        self.run("BEGIN IMMEDIATE")

    def shrink(self) -> None:
        """Give the space of deleted rows back to the disk."""
        assert self._db
        self.run("COMMIT")
        self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE); BEGIN IMMEDIATE")
        self.measure()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        assert self._db
        return self._db.execute(statement, values)

    def value(self, query: str, *values: Any) -> Any:
        row = self.run(query, *values).fetchone()
        return row[0] if row else None

    def recall(self, key: str, kind: type[T]) -> T | None:
        packed = self.value("SELECT value FROM meta WHERE key = ?", key)
        return None if packed is None else msgspec.msgpack.decode(packed, type=kind)

    def remember(self, key: str, value: object) -> None:
        self.run("REPLACE INTO meta VALUES (?, ?)", key, pack(value))

    @property
    def root(self) -> bytes:
        """The project's folder. Empty until a session has named it."""
        return self.recall("root", bytes) or b""

    @property
    def own_files(self) -> OwnFiles:
        return self.recall("own", OwnFiles) or OwnFiles()

    @property
    def size(self) -> int:
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return int(pages * self.value("PRAGMA page_size"))

    def measure(self) -> None:
        disk = shutil.disk_usage(self.folder)
        self.room = int(self.settings.max_gb * 1e9) - self.size
        self.disk_room = disk.free - disk.total // 10

    def has_room(self, size: int, *, past_limit: bool = False) -> bool:
        # Until a checkpoint, the data is on the disk twice.
        fits = 2 * size < self.disk_room and (past_limit or size + size // 50 < self.room)
        self.ran_short |= not fits
        return fits

    def put_chunk(self, data: bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        if self.run("INSERT OR IGNORE INTO chunks VALUES (?, ?)", digest, data).rowcount:
            cost = len(data) + min(len(data) // 3, 4096) + _ROW_BYTES  # pages are never quite full
            self.room -= cost
            self.disk_room -= 2 * cost
        return digest

    def put_bytes(self, data: bytes) -> bytes:
        return b"".join(self.put_chunk(data[start : start + CHUNK]) for start in range(0, len(data), CHUNK))

    def holds(self, digest: bytes) -> bool:
        return bool(self.value("SELECT 1 FROM chunks WHERE digest = ?", digest))

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        for digest in digests(entry):
            data = self.value("SELECT data FROM chunks WHERE digest = ?", digest)
            if data is None or hashlib.sha256(data).digest() != digest:
                raise WardnError("its copy in the store is damaged")
            yield data

    def read(self, entry: Entry) -> bytes:
        return b"".join(self.chunks(entry))

    def entry(self, path: bytes) -> Entry | None:
        folder, _, name = path.rpartition(b"/")
        packed = self.value("SELECT entry FROM files WHERE folder = ? AND name = ?", folder, name)
        return None if packed is None else unpack_entry(packed)

    def stamp(self, path: bytes) -> int | None:
        folder, _, name = path.rpartition(b"/")
        found: int | None = self.value("SELECT stamp FROM files WHERE folder = ? AND name = ?", folder, name)
        return found

    def stamps(self, folder: bytes) -> dict[bytes, int]:
        return dict(self.run("SELECT name, stamp FROM files WHERE folder = ?", folder))

    def put(self, path: bytes, entry: Entry, stamp: int = 0) -> None:
        """A stamp of 0 has the path read again at the next look."""
        folder, _, name = path.rpartition(b"/")
        self.run("REPLACE INTO files VALUES (?, ?, ?, ?)", folder, name, stamp, pack(entry))

    def drop(self, path: bytes) -> None:
        folder, _, name = path.rpartition(b"/")
        self.run("DELETE FROM files WHERE folder = ? AND name = ?", folder, name)

    def below(self, folder: bytes) -> Iterator[tuple[bytes, Entry]]:
        for parent, name, packed in self.run(f"SELECT folder, name, entry FROM files WHERE {_BELOW}", *_span(folder)):
            yield parent + b"/" + name, unpack_entry(packed)

    def drop_below(self, folder: bytes) -> None:
        self.run(f"DELETE FROM files WHERE {_BELOW}", *_span(folder))

    def move_paths(self, old: bytes, new: bytes) -> None:
        """Rename a folder, with all that it holds or held."""
        for table, column in (("files", "folder"), ("changes", "path")):
            moved = f"CAST(? || substr({column}, ?) AS BLOB)"
            inside = _BELOW.replace("folder", column)
            self.run(f"UPDATE {table} SET {column} = {moved} WHERE {inside}", new, len(old) + 1, *_span(old))
        if top := self.entry(old):
            self.drop(old)
            self.put(new, top)

    def log(self, path: bytes, before: Entry, after: Entry, revert: int = 0) -> int:
        statement = "INSERT INTO changes (path, before, after, revert) VALUES (?, ?, ?, ?)"
        return self.run(statement, path, pack(before), pack(after), revert).lastrowid or 0

    @property
    def position(self) -> int:
        """The id of the newest change that was ever logged."""
        return int(self.value("SELECT seq FROM sqlite_sequence WHERE name = 'changes'") or 0)

    def changes(self, where: str, *values: Any) -> Iterator[Change]:
        query = f"SELECT id, path, before, after, revert, undone_by FROM changes WHERE {where} ORDER BY id"
        for id, path, before, after, revert, undone_by in self.run(query, *values):
            yield Change(id, path, unpack_entry(before), unpack_entry(after), revert, undone_by)

    def _connect(self) -> sqlite3.Connection:
        """A store that someone has deleted meanwhile is made anew."""
        if self._db and self._file.exists() and self._file.stat().st_ino == self._inode:
            return self._db
        self.close()
        if not self._file.exists():
            for stale in self.folder.glob("store.db-*"):
                stale.unlink()
            self._file.touch(0o600)  # SQLite gives its other files the same mode
        db = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise WardnError(f"the snapshots in {self.folder} were made by a newer wardn; upgrade this one")
        if not version:
            db.executescript(_TABLES)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
            f"PRAGMA journal_size_limit = {CHUNK}; PRAGMA wal_autocheckpoint = 256"
        )
        self._db, self._inode = db, self._file.stat().st_ino
        return db


def digests(entry: Entry) -> list[bytes]:
    content = entry.content if entry.is_file else b""
    return [content[start : start + DIGEST] for start in range(0, len(content), DIGEST)]


_BELOW = "folder = ? OR (folder >= ? AND folder < ?)"


def _span(folder: bytes) -> tuple[bytes, bytes, bytes]:
    return folder, folder + b"/", folder + b"0"  # "0" follows "/"
