"""Keeping the store equal to the disk, and logging each difference."""

import hashlib
import heapq
import itertools
import math
import os
import stat
import time
from collections.abc import Iterator

from msgspec.structs import replace

from wardn.disk.limits import MAX_FILE_BYTES
from wardn.revert.snapshots import coverage, entries, git
from wardn.revert.snapshots.coverage import DRAFT, REBUILDABLE_NAMES, OwnFiles
from wardn.revert.snapshots.entries import ABSENT, HEAD, Entry, folders_above, is_within, lstat, stamp_of
from wardn.revert.snapshots.store import CHUNK, Store
from wardn.revert.snapshots.watcher import Watcher, can_watch

_TICK_NS, _COARSE_TICK_NS = 30_000_000, 2_000_000_000
_COMMIT_CHUNKS = 64  # within one large file, so that SQLite's log stays small


class QuietPeriod:
    """A stretch of time in which nothing in the project changes."""

    def __init__(self, position: int) -> None:
        self.position = position  # of the store's log
        self.covered: set[bytes] = set()  # folders known to be covered, and reached through no link


class Tree:
    """A pass begins with `refresh`, which queues the folders that may have changed, and `advance` works through them.

    A pass may span many transactions, and other processes make passes of their own in between. Whoever sees a
    difference first logs it. What must stay true:

    - A path counts as absent only if its row says so, or if it has no row and its folder is `listed`. Otherwise it is
      unknown, and what is found there is no change.
    - After a transaction fails, `distrust` is called, since the work that was rolled back is no longer queued.
    """

    def __init__(self, store: Store, root: bytes, *, watch: bool = False, review: bool = False) -> None:
        """With `review`, the first pass asks git again which folders to leave out."""
        self.store, self.root = store, root
        self.is_project = coverage.is_project(root)
        self.logging = True
        self.began = self.ended = -math.inf  # the latest pass, by `time.monotonic`
        self._watcher: Watcher | None = None
        self._wants_watcher, self._review = watch and self.is_project, review
        self._queue: list[tuple[bool, int, int, bytes, set[bytes] | None]] = []
        self._order = itertools.count()
        self._undecided: dict[bytes, bool] = {}  # folders that git may ignore, and whether each is new
        self._work: Iterator[None] | None = None
        self._generation: bytes | None = None  # of the store's coverage, at the last scan
        self._root_inode = 0
        self._quiet_period: QuietPeriod | None = None
        self._scanning = False
        self._hidden = OwnFiles().hidden()
        self._allowance: float = math.inf  # the bytes that `take` may still save
        self._past_limit = False

    @property
    def busy(self) -> bool:
        return self._work is not None

    @property
    def watching(self) -> bool:
        return self._watcher is not None

    @property
    def quiet_period(self) -> QuietPeriod | None:
        """Set while the watcher shows that the store equals the disk. Any thread may ask."""
        watcher = (
            self._watcher
        )  # the events are looked at first, since `refresh` ends the quiet period before it takes them
        return self._quiet_period if watcher and not watcher.has_events() else None

    def note_quiet(self, position: int) -> None:
        """After a transaction has been committed."""
        if self._generation and not (self._quiet_period or self._work or self._queue):
            self._quiet_period = QuietPeriod(position)

    def distrust(self) -> None:
        self._generation = self._work = self._quiet_period = None
        self.began = -math.inf
        self._queue.clear()
        self._undecided.clear()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = None

    def coverage_changed(self) -> None:
        """Have every other process scan, since its watches no longer fit."""
        known = self._generation == self.store.recall("generation", bytes)
        self.store.remember("generation", generation := os.urandom(8))
        self._generation = generation if known and self._generation else None

    def refresh(self) -> None:
        self.began = time.monotonic()
        if self._wants_watcher and can_watch(self.root):
            try:
                self._watcher = Watcher(self.root)
            except OSError:
                self._watcher = None
        self._wants_watcher = False
        if not (generation := self.store.recall("generation", bytes)):
            self.store.remember("generation", generation := os.urandom(8))
        if generation != self._generation:
            self._hidden = self.store.own_files.hidden()
        names: dict[bytes, set[bytes]] | None = {}
        if not self._watcher or self._watcher.has_events():
            self._quiet_period = None
            names = self._watcher.drain() if self._watcher else None
        inode = found.st_ino if (found := lstat(self.root)) else 0
        if names is None or (generation, inode) != (self._generation, self._root_inode):
            self._scan()
            if inode:
                self.store.remember("root inode", inode)  # by which the project is known again if it moves
        else:
            for folder, changed in names.items():
                self._enqueue(folder, changed)
        self._generation, self._root_inode = generation, inode
        self._work = self._work or self._pass()

    def advance(self, seconds: float = math.inf) -> bool:
        """Whether the pass is complete."""
        until = time.monotonic() + seconds
        for _ in self._work or ():
            if time.monotonic() > until:
                return False
        self._work = None
        return True

    def covers(self, path: bytes) -> bool:
        """Whether passes see this path."""
        if not self.is_project or not is_within(path, self.root) or self._hidden.match(path):
            return False
        above = (self.store.entry(folder) for folder in folders_above(path) if is_within(folder, self.root))
        return not any(entry and entry.left_out for entry in above)

    def hides(self, path: bytes) -> bool:
        return self._hidden.match(path) is not None

    def take(self, path: bytes, *, deep: bool, allowance: float = math.inf, past_limit: bool = False) -> Entry:
        """Look at one path now, covered or not. With `deep`, also at all that it holds."""
        if os.path.realpath(folder := os.path.dirname(path)) != folder:  # what is behind a link is at another path
            self._record(path, self.store.entry(path), ABSENT)
            return ABSENT
        self._allowance, self._past_limit = allowance, past_limit
        try:
            parent = self.store.entry(path.rpartition(b"/")[0]) if self.covers(path) else None
            folders = [path] if self._look(path, bool(parent and parent.listed)) and deep else []
            while folders or self._undecided:
                if folders:
                    folders += filter(None, self._list(folders.pop(), None))
                    continue
                for folder in self._decide():
                    if deep and is_within(folder, path):
                        folders.append(folder)
                    else:
                        self._enqueue(folder, None)
        finally:
            self._allowance, self._past_limit = math.inf, False
        if (entry := self.store.entry(path)) is None:
            self.store.put(path, ABSENT)
        return entry or ABSENT

    def note_head(self) -> None:
        before, now = self.store.recall("head", bytes), git.head(self.root)
        if before != now:
            self.store.remember("head", now)
            if before is not None and self.logging:
                self.store.log(HEAD, Entry(content=before), Entry(content=now))

    def _scan(self) -> None:
        self._scanning, self._quiet_period = True, None
        self._queue.clear()
        if self.is_project and self._look(self.root, False):
            self._enqueue(self.root, None)

    def _enqueue(self, folder: bytes, names: set[bytes] | None) -> None:
        """Parents come before what they hold. Git's objects come last, so that a person's files get the room."""
        late = b"/.git/" in folder and b"/objects" in folder
        heapq.heappush(self._queue, (late, folder.count(b"/"), next(self._order), folder, names))

    def _pass(self) -> Iterator[None]:
        while self._queue or self._undecided:
            if self._undecided and (not self._queue or self._queue[0][0]):
                for folder in self._decide():
                    self._enqueue(folder, None)
                continue
            *_, folder, names = heapq.heappop(self._queue)
            for found in self._list(folder, names):
                if found:
                    self._enqueue(found, None)
                yield
        self._scanning = self._review = False
        self.note_head()
        self.ended = time.monotonic()

    def _list(self, folder: bytes, names: set[bytes] | None) -> Iterator[bytes | None]:
        """Look at some of a folder's names, or at all. Yields each folder to go into, and None at other work."""
        own = self.store.entry(folder)
        if own is None or not own.is_folder or own.left_out:
            return
        if names is not None:
            for path in (folder + b"/" + name for name in sorted(names)):
                yield path if self._look(path, own.listed) else None
            return
        self._watch(folder)
        try:
            present = os.listdir(folder)
        except OSError:
            self.store.put(folder, replace(own, unsaved=entries.UNREADABLE, listed=False))
            return
        stamps, excludes = self.store.stamps(folder), bool(self.store.settings.exclude)
        for name in present:
            path, stamp = folder + b"/" + name, stamps.pop(name, None)
            try:
                if stamp and not (excludes and self._excluded(path)) and stamp == stamp_of(os.lstat(path)):
                    continue
            except OSError:
                pass
            yield path if self._look(path, own.listed) else None
        for name in stamps:
            path = folder + b"/" + name
            yield path if self._look(path, own.listed) else None
        if (not own.listed or own.unsaved) and (own := self.store.entry(folder)) and own.is_folder:
            self.store.put(folder, replace(own, unsaved="", listed=True))
        yield None

    def _watch(self, folder: bytes) -> None:
        if self._watcher and is_within(folder, self.root):
            try:
                self._watcher.watch(folder)
            except OSError:
                self.close()

    def _look(self, path: bytes, listed: bool) -> bool:
        """Bring one path's row up to date, and say whether it is a folder to go into. `listed` is its parent's."""
        if path.endswith(DRAFT) or self._hidden.match(path):
            return False
        before = self.store.entry(path) or (ABSENT if listed else None)
        try:
            found = lstat(path)
        except OSError:  # its folder cannot be searched, and it must not pass for absent
            if not (before and before.exists):
                self.store.put(path, Entry(stat.S_IFREG, unsaved=entries.UNREADABLE))
            return False
        if found is None:
            self._record(path, before, ABSENT)
        elif stat.S_ISDIR(found.st_mode):
            return self._look_at_folder(path, before, found)
        else:
            self._look_at_file(path, before, found)
        return False

    def _look_at_folder(self, path: bytes, before: Entry | None, found: os.stat_result) -> bool:
        known = before if before and before.is_folder else None
        is_new = before is not None and known is None
        unsaved = entries.EXCLUDED if self._excluded(path) else ""
        if not unsaved and path.rpartition(b"/")[2] in REBUILDABLE_NAMES and self._may_rebuild(path):
            if known is None or known.unsaved == entries.EXCLUDED or self._review:
                self._undecided.setdefault(path, is_new)
            if known is None or known.unsaved in (entries.REBUILDABLE, entries.EXCLUDED):
                unsaved = entries.REBUILDABLE
        if known and not unsaved and known.unsaved == entries.UNREADABLE:
            unsaved = known.unsaved  # until it has been listed
        if known and unsaved == entries.EXCLUDED != known.unsaved:
            self.store.drop_below(path)
        after = Entry.of(found, unsaved=unsaved, listed=not unsaved and (is_new or bool(known and known.listed)))
        if after != before:
            self._record(path, before, after)
        return not after.left_out and path not in self._undecided

    def _may_rebuild(self, path: bytes) -> bool:
        return self.is_project and path.startswith(self.root + b"/") and b"/.git/" not in path

    def _decide(self) -> list[bytes]:
        """Ask git about many folders at once, and return the covered ones. Until now, a new one was left out."""
        covered = []
        undecided, self._undecided = self._undecided, {}
        by_root: dict[bytes | None, list[bytes]] = {}
        for path in undecided:
            root = git.root_of(path.rpartition(b"/")[0])
            by_root.setdefault(root if root and is_within(root, self.root) else None, []).append(path)
        for root, paths in by_root.items():
            ignored = git.ignored(root, paths) if root else None
            for path in paths:
                if (entry := self.store.entry(path)) is None or not entry.is_folder:
                    continue
                # A folder that git once ignored stays left out while the repository is gone or broken.
                once = ignored is None and bool(self.store.value("SELECT 1 FROM meta WHERE key = ?", self._key(path)))
                if once or path in (ignored or ()):
                    self.store.remember(self._key(path), True)
                    if not entry.unsaved:
                        self.store.drop_below(path)
                        self.store.put(path, replace(entry, unsaved=entries.REBUILDABLE, listed=False))
                    continue
                if entry.unsaved:
                    self.store.put(path, replace(entry, unsaved="", listed=undecided[path]))
                    if not undecided[path]:
                        self.coverage_changed()
                covered.append(path)
        return covered

    def _look_at_file(self, path: bytes, before: Entry | None, found: os.stat_result) -> None:
        excluded = self._excluded(path)
        unchanged = before and before.exists and self.store.stamp(path) == stamp_of(found)
        if before and unchanged and not excluded:
            return
        now = time.time_ns()
        if excluded:
            after = Entry.of(found, unsaved=entries.EXCLUDED)
        elif stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            after = self._save(path, found)
        else:
            after = replace(Entry.of(found, unsaved=entries.SPECIAL), mtime=0)
        # A second write within the same tick of the clock would leave the stamp as it is.
        tick = _TICK_NS if after.ctime % 1_000_000_000 else _COARSE_TICK_NS
        again = abs(now - after.ctime) < tick or after.unsaved in (entries.NO_ROOM, entries.EXCLUDED)
        if after != before or not again:
            self._record(path, before, after, 0 if again else after.stamp)
        shared = after.links > 1 and before and not after.same(before) and git.locate(path)[0] != "object"
        if shared and self._watcher and not self._scanning:
            self._scanning = True  # its other names have changed too, and no event tells of them
            self._enqueue(self.root, None)

    def _save(self, path: bytes, found: os.stat_result) -> Entry:
        try:
            if stat.S_ISLNK(found.st_mode):
                return Entry.of(found, os.readlink(path))
            if found.st_size > self._allowance or (found.st_size > MAX_FILE_BYTES and git.locate(path)[0] != "object"):
                return Entry.of(found, unsaved=entries.TOO_LARGE)
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                content = self._save_chunks(fd, found.st_size)
            finally:
                os.close(fd)
        except OSError:
            return Entry.of(found, unsaved=entries.UNREADABLE)
        return Entry.of(found, unsaved=entries.NO_ROOM) if content is None else Entry.of(found, content)

    def _save_chunks(self, fd: int, size: int) -> bytes | None:
        """What a file gains while it is read is left to the next look, which its new stamp brings about."""
        fits = self.store.has_room(size, past_limit=self._past_limit)
        self._allowance -= size
        content = []
        while size > 0 and (data := os.read(fd, min(size, CHUNK))):
            size -= len(data)
            digest = self.store.put_chunk(data) if fits else hashlib.sha256(data).digest()
            if not (fits or self.store.holds(digest)):  # a file that was only moved needs no room
                return None
            content.append(digest)
            if len(content) % _COMMIT_CHUNKS == 0:
                self.store.commit()
        return b"".join(content)

    def _record(self, path: bytes, before: Entry | None, after: Entry, stamp: int = 0) -> None:
        if before and before.is_folder and not after.is_folder:
            # Rows inside a folder that was left out may be stale.
            for inner, entry in self.store.below(path) if self.logging and not before.left_out else ():
                if entry.exists:
                    self.store.log(inner, entry, ABSENT)
            self.store.drop_below(path)
        if after.exists:
            self.store.put(path, after, stamp)
        else:
            self.store.drop(path)
        if before and self.logging and not before.same(after):
            self._quiet_period = None
            self.store.log(path, before, after)

    def _excluded(self, path: bytes) -> bool:
        patterns = self.store.settings.exclude
        return bool(patterns) and path != self.root and coverage.matches(patterns, path, self.root)

    def _key(self, path: bytes) -> str:
        return f"ignored {path.removeprefix(self.root)!r}"
