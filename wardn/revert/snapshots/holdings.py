"""What some paths hold, and so what a call that destroyed them would lose."""

import functools
import os
import re
from collections.abc import Iterator

import msgspec

from wardn.revert.snapshots import entries, git
from wardn.revert.snapshots.entries import Entry, is_within, lstat, shown
from wardn.revert.snapshots.recorder import Recorder, TargetBudget
from wardn.revert.snapshots.store import Store
from wardn.revert.snapshots.targets import MAX_TARGETS, places

EXAMPLES = 20
NOT_YET = "has not been copied yet"
OFF = "is not saved, since snapshots are off"
_LOGS = re.compile(
    r".*\.(?:log(?:\.\d++)?(?:\.gz)?|pid|orig|rej|pyc|swp)|(?:.*/)?(?:\.DS_Store|nohup\.out|\.coverage"
    r"|cover(?:age)?\.out|test(?:[_-]\w++)?\.(?:db|sqlite3?)|(?:__pycache__|\.(?:pytest|mypy|ruff)_cache)/.*)"
)


class Group(msgspec.Struct):
    count: int = 0
    paths: list[str] = []  # the first few, relative to the root

    def add(self, path: str) -> None:
        self.count += 1
        if self.count <= EXAMPLES:
            self.paths.append(path)


class Holdings(msgspec.Struct):
    """Each file and link is in one group. Paths that do not exist, and empty folders, are in none."""

    created: Group = msgspec.field(default_factory=Group)  # saved; this session alone made it, and not by a move
    in_git: Group = msgspec.field(default_factory=Group)  # saved; git's index has the same bytes
    logs: Group = msgspec.field(default_factory=Group)  # saved; the project's logs, and what tools leave behind
    work: Group = msgspec.field(default_factory=Group)  # saved; anything else
    rebuildable: Group = msgspec.field(default_factory=Group)  # ignored dependency and build folders; no copy
    unsaved: Group = msgspec.field(default_factory=Group)
    why_unsaved: str = ""  # of the first of them; it completes "it ..."

    def lacks(self, path: str, why: str) -> "Holdings":
        self.why_unsaved = self.why_unsaved or why
        self.unsaved.add(path)
        return self


def holdings(recorder: Recorder, targets: list[str], patience_s: float) -> Holdings:
    """`targets` are absolute paths or globs. Those that no pass sees are saved on the spot, as `begin` would."""
    found, root = Holdings(), recorder.root
    with recorder.locked():
        complete, budget = recorder.catch_up(patience_s), TargetBudget()
        held: dict[bytes, Entry] = {}
        for target in targets:
            matches = list(places(target))
            if len(matches) > MAX_TARGETS:
                found.lacks(target, "matches too many paths to look at")
            for path in matches:
                held.update(_entries(recorder, path, complete, budget, found))
        if held:
            recorder.created.catch_up()
        indexes = _Indexes(recorder.store)
        for path, entry in sorted(held.items()):
            name = shown(path, root)
            if entry.unsaved == entries.REBUILDABLE:
                found.rebuildable.add(name)
            elif entry.unsaved or (entry.is_folder and not entry.listed):
                found.lacks(name, entry.unsaved or NOT_YET)
            elif entry.exists and not entry.is_folder:
                if recorder.created.holds(path, entry):
                    found.created.add(name)
                elif _LOGS.fullmatch(name) and is_within(path, root) and not git.locate(path)[0]:
                    found.logs.add(name)
                else:
                    (found.in_git if indexes.hold(path, entry) else found.work).add(name)
    return found


def _entries(
    recorder: Recorder, path: bytes, complete: bool, budget: TargetBudget, found: Holdings
) -> Iterator[tuple[bytes, Entry]]:
    tree, store, name = recorder.tree, recorder.store, shown(path, recorder.root)
    try:
        if lstat(path) is None:
            return
    except OSError:
        found.lacks(name, entries.UNREADABLE)
        return
    covered = tree.covers(path)
    above = (store.entry(folder) for folder in entries.folders_above(path) if is_within(folder, recorder.root))
    if tree.hides(path):
        found.lacks(name, "is not a file that wardn saves")
    elif not covered and (reason := next((each for each in above if each and each.left_out), None)):
        yield path, reason
    elif not (complete and covered) and not budget.admits(path):
        found.lacks(name, NOT_YET if covered else "is outside the project, and over 100 MB or 20,000 files")
    else:
        entry = store.entry(path) if complete and covered else None
        if entry is None or entry.unsaved == entries.NO_ROOM:
            entry = recorder.take_target(path, deep=True)
        yield path, entry
        if entry.is_folder and not entry.left_out:
            yield from store.below(path)


class _Indexes:
    """The indexes of the repositories that some files are in."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._root_of = functools.cache(git.root_of)
        self._read = functools.cache(_read_index)

    def hold(self, path: bytes, entry: Entry) -> bool:
        if git.locate(path)[0] or (root := self._root_of(os.path.dirname(path))) is None:
            return False
        written, known = self._read(root)
        if (found := known.get(path[len(root) + 1 :])) is None:
            return False
        digest, mtime, size = found
        if (mtime, size) == (entry.mtime, entry.size) and entry.ctime < written:  # untouched since git compared it
            return True
        chunks = [entry.content] if entry.is_link else self._store.chunks(entry)
        return digest == git.blob_digest(chunks, entry.size, len(digest))


def _read_index(root: bytes) -> tuple[int, dict[bytes, tuple[bytes, int, int]]]:
    """When it was written, and its entries."""
    try:
        found = os.stat(path := git.folder_of(root) + b"/index")
        return found.st_mtime_ns, _parsed(path, entries.stamp_of(found))
    except (OSError, ValueError):
        return 0, {}


@functools.lru_cache(maxsize=1)
def _parsed(path: bytes, _stamp: int) -> dict[bytes, tuple[bytes, int, int]]:
    with open(path, "rb") as file:
        return {each.path: (each.digest, each.mtime, each.size) for each in git.index_entries(file.read())}
