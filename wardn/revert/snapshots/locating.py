"""Which store is a project's. A store is named after its project's path, and follows a project that has moved."""

import contextlib
import functools
import itertools
import os
import sqlite3
from pathlib import Path

import msgspec
from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.base.project import current_folder, possible_roots
from wardn.ledger import runs
from wardn.revert.snapshots import attribution
from wardn.revert.snapshots.coverage import OwnFiles
from wardn.revert.snapshots.entries import Entry, folders_above, is_within, lstat
from wardn.revert.snapshots.store import Store, folder_of, store_folders
from wardn.revert.snapshots.upkeep import opened

_FILES_TRIED = 2000
_SAME_MOMENT_NS = 1_000_000_000


def store_here(start: str = "") -> Path | None:
    """The store of the nearest project that holds this folder, by default the current one."""
    return store_among([os.fsencode(root) for root in possible_roots(start or current_folder())])


def store_among(roots: list[bytes]) -> Path | None:
    """The store of the first of these that has one, or else of the first that is a project which has moved."""
    if found := next((folder for folder in map(folder_of, roots) if (folder / "store.db").exists()), None):
        return found
    for folder in store_folders():
        with contextlib.suppress(OSError, WardnError, sqlite3.Error, msgspec.DecodeError):
            if root := _follow(folder, roots):
                return folder_of(root)
    return None


def _follow(folder: Path, roots: list[bytes]) -> bytes | None:
    """Give a store to the root that its project has become, if any has."""
    if not (old := _root_of(folder)):
        return None
    with opened(folder) as store:
        if old not in roots:  # else a crash came between the commit and the renaming
            if not (new := next((root for root in roots if _has_moved(store, old, root)), None)):
                return None
            runs.project_moved(os.fsdecode(old), os.fsdecode(new))
            _rewrite(store, old, new)
            store.commit(durably=True)
        folder.rename(folder_of(store.root))
        return store.root


def _root_of(folder: Path) -> bytes:
    """Without the store's lock, which another project's revert may hold for long. Empty if it is still there."""
    with contextlib.closing(sqlite3.connect(f"{folder.as_uri()}/store.db?mode=rw", uri=True)) as db:
        meta = dict(db.execute("SELECT key, value FROM meta WHERE key IN ('root', 'root inode')"))
    root, inode = (msgspec.msgpack.decode(meta.get(key, b"")) for key in ("root", "root inode"))
    found = lstat(root)
    stayed = found and found.st_ino == inode and os.path.realpath(root) == root and folder == folder_of(root)
    return b"" if stayed else bytes(root)


def _has_moved(store: Store, old: bytes, new: bytes) -> bool:
    """A new folder often gets the inode of a deleted one, so it must also hold a file that the project had."""
    found = os.lstat(new)
    renamed = found.st_ino == store.recall("root inode", int)
    if not renamed:
        nearest = next(filter(os.path.exists, (*folders_above(old), b"/")))
        if os.path.realpath(old) != new and (os.path.lexists(old) or os.stat(nearest).st_dev == found.st_dev):
            return False  # on one disk, that is a copy
    if store.entry(new) is not None:  # a call moved it there, which is a change like any other
        return False

    def is_there(path: bytes, entry: Entry) -> bool:
        # Files from the same archive have the same times, so on another disk they prove nothing.
        telling = entry.is_file and (renamed or abs(entry.ctime - entry.mtime) < _SAME_MOMENT_NS)
        now = lstat(new + path[len(old) :]) if telling and is_within(path, old) else None
        return now is not None and (now.st_size, now.st_mtime_ns) == (entry.size, entry.mtime)

    # A session that outlasted the move has logged every file as gone.
    gone = ((change.path, change.before) for change in store.changes("id > ?", store.position - _FILES_TRIED))
    return any(itertools.starmap(is_there, itertools.chain(itertools.islice(store.below(old), _FILES_TRIED), gone)))


def _rewrite(store: Store, old: bytes, new: bytes) -> None:
    moved = functools.partial(_moved, old, new)
    store.move_paths(old, new)
    for span in attribution.spans(store):
        span.session = replace(span.session, ledger=os.fsdecode(moved(os.fsencode(span.session.ledger))))
        span.named, span.globs = [*map(moved, span.named)], [*map(moved, span.globs)]
        span.taken = [(moved(path), deep) for path, deep in span.taken]
        attribution.save(store, span)
    own = (frozenset(map(moved, paths)) for paths in msgspec.structs.astuple(store.own_files))
    store.remember("own", OwnFiles(*own))
    store.remember("root", new)
    store.remember("root inode", os.lstat(new).st_ino)


def _moved(old: bytes, new: bytes, path: bytes) -> bytes:
    return new + path[len(old) :] if is_within(path, old) else path
