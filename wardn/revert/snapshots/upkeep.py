"""Keeping stores within their limits, purging from them, and saying what they hold."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.revert.snapshots import attribution, coverage, git
from wardn.revert.snapshots.attribution import OPEN
from wardn.revert.snapshots.entries import FORGOTTEN, HEAD, Entry, is_within, shown
from wardn.revert.snapshots.store import Store, digests, pack, store_folders, unpack_entry

DAY_S = 24 * 3600
_PRUNE_EVERY_S = 3600
_EXAMPLES = 5


def live_file(store: Store, session: str) -> Path:
    """A session's process holds its lock."""
    return store.folder / f"{session}.live"


def is_live(store: Store, session: str) -> bool:
    try:
        with live_file(store, session).open() as file:
            return not posix.try_lock(file.fileno())
    except FileNotFoundError:
        return False


class Pruner:
    """Deletes what has expired: at a session's start, each hour, and when room is short."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._routine = self._earliest = 0.0

    @property
    def is_due(self) -> bool:
        return time.time() >= (self._earliest if self._store.ran_short else self._routine)

    def prune(self) -> bool:
        """Inside the store's lock. Says whether a store that was short of room has gained some."""
        store, now = self._store, time.time()
        short, store.ran_short, size = store.ran_short, False, store.size
        routine, self._routine = now >= self._routine, now + _PRUNE_EVERY_S
        expiry = now - store.settings.keep_days * DAY_S
        for span in attribution.spans(store, "closed < ?", OPEN):
            if span.started >= expiry:
                break
            store.run("DELETE FROM calls WHERE id = ?", span.id)
        gone = store.run("DELETE FROM changes WHERE (revert > 0 OR path = ?) AND time < ?", HEAD, expiry).rowcount
        # Changes outside any call are the person's. They are kept a while, since a late report may yet claim them.
        last, before = 0, now + 1 if short else max(expiry, now - DAY_S)
        for opened, closed in [*store.run("SELECT opened, closed FROM calls ORDER BY opened"), (OPEN, OPEN)]:
            if opened > last:
                unclaimed = "id > ? AND id <= ? AND revert = 0 AND time < ? AND length(path)"
                gone += store.run(f"DELETE FROM changes WHERE {unclaimed}", last, opened, before).rowcount
            last = max(last, closed)
        if gone or short or now - (store.recall("swept", float) or now) > DAY_S:
            _drop_outside(store)
            sweep(store)
        elif store.recall("swept", float) is None:
            store.remember("swept", now)
        if routine:
            _remove_unused(store)
        self._earliest = now + max(20 * (time.time() - now), 1)
        return short and store.size < size


def sweep(store: Store) -> None:
    """Delete each chunk that no row names."""
    used: set[bytes] = set()
    for row in (store.run("SELECT entry FROM files"), store.run("SELECT before, after FROM changes")):
        for packed in row:
            used.update(digest for each in packed for digest in digests(unpack_entry(each)))
    unused = [digest for (digest,) in store.run("SELECT digest FROM chunks") if digest not in used]
    for count, digest in enumerate(unused, 1):
        store.run("DELETE FROM chunks WHERE digest = ?", digest)
        if count % 64 == 0:  # deleting overwrites, which passes through SQLite's log
            store.commit()
    store.remember("swept", time.time())
    store.shrink()


def forget(store: Store, patterns: list[str]) -> int:
    """Purge every copy of the files that match, and count those files. Inside the store's lock."""
    root, purged = store.root, set()

    def without_copy(path: bytes, entry: Entry) -> Entry:
        if not entry.is_file or entry.unsaved or not coverage.matches(patterns, path, root):
            return entry
        purged.add(path)
        return replace(entry, content=b"", unsaved=FORGOTTEN)

    for path, entry in [(path, bare) for path, kept in store.below(b"") if (bare := without_copy(path, kept)) != kept]:
        store.put(path, entry, entry.stamp)  # so it is not copied again until it changes
    for change in list(store.changes("1")):
        before, after = (without_copy(change.path, entry) for entry in (change.before, change.after))
        if (before, after) != (change.before, change.after):
            store.run("UPDATE changes SET before = ?, after = ? WHERE id = ?", pack(before), pack(after), change.id)
    sweep(store)
    return len(purged)


class Gap(msgspec.Struct):
    why: str
    count: int
    examples: list[str]


class Status(msgspec.Struct):
    project: str
    store: str
    bytes: int
    max_gb: float
    keep_days: float
    files: int
    complete: bool
    not_covered: list[Gap]
    notes: list[str]


def status(store: Store) -> Status:
    """Inside the store's lock."""
    root = store.root
    top = store.entry(root)
    files, complete = 0, bool(top and top.listed)
    counts: Counter[str] = Counter()
    examples: dict[str, list[str]] = {}
    for path, entry in store.below(root):
        files += entry.exists and not (entry.is_folder or entry.unsaved)
        complete &= not entry.is_folder or entry.listed or bool(entry.unsaved)
        if entry.unsaved:
            counts[entry.unsaved] += 1
            if counts[entry.unsaved] <= _EXAMPLES:
                examples.setdefault(entry.unsaved, []).append(shown(path, root) + ("/" if entry.is_folder else ""))
    notes = []
    if not coverage.is_project(root):
        complete = True
        notes.append("this is the home folder or above it, so only the paths that calls name are saved")
    if git.lies_outside(root):
        notes.append("git keeps this worktree's branches and index outside it, so they are not covered")
    if store.disk_room <= 0:
        notes.append("less than a tenth of the disk is free, so nothing new is saved")
    size = sum(file.stat().st_size for file in store.folder.iterdir())
    gaps = [Gap(why, count, examples[why]) for why, count in counts.most_common()]
    limits = store.settings.max_gb, store.settings.keep_days
    return Status(
        root.decode(errors="backslashreplace"), str(store.folder), size, *limits, files, complete, gaps, notes
    )


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[Store]:
    """A store, locked for the whole block."""
    with contextlib.closing(Store(folder)) as store, store.locked():
        yield store


def _drop_outside(store: Store) -> None:
    """The rows of named targets that no pass sees are of use only while their call may still be reported."""
    root = store.root
    if any(span.taken and span.ended in ("", "abandoned") for span in attribution.spans(store)):
        return
    keeps_root = coverage.is_project(root)
    for path in [path for path, _ in store.below(b"") if not (keeps_root and is_within(path, root))]:
        store.drop(path)


def _remove_unused(own: Store) -> None:
    """Delete the stores of projects in which no session has run for their `keep_days`."""
    for folder in store_folders():
        with contextlib.suppress(OSError, WardnError):
            idle_s = time.time() - max(file.stat().st_mtime for file in folder.glob("store.db*"))
            if folder == own.folder or idle_s < DAY_S:
                continue
            with contextlib.closing(Store(folder)) as store, store.locked(wait=False):
                live = any(is_live(store, file.stem) for file in folder.glob("*.live"))
                if idle_s > store.settings.keep_days * DAY_S and not live:
                    for file in list(folder.iterdir()):
                        file.unlink()
