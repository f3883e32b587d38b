"""Marking where each call of one session begins and ends in the store's log. All of it blocks; see `actor`."""

import contextlib
import math
import os
import stat
import time
from collections.abc import Iterator

from msgspec.structs import replace

from wardn.base import posix
from wardn.core.records import Files
from wardn.policy.patterns import is_glob
from wardn.policy.schema import Snapshots
from wardn.revert.snapshots import attribution, git, upkeep
from wardn.revert.snapshots.attribution import OPEN, Session, Span
from wardn.revert.snapshots.coverage import OwnFiles
from wardn.revert.snapshots.created import Created
from wardn.revert.snapshots.entries import Entry, folders_above, is_within, lstat, shown
from wardn.revert.snapshots.locating import store_among
from wardn.revert.snapshots.restore import settle
from wardn.revert.snapshots.store import Store, folder_of
from wardn.revert.snapshots.targets import Intent, places
from wardn.revert.snapshots.tree import QuietPeriod, Tree

SLICE_S = 0.25  # the longest that background work keeps the store from others
TARGET_BYTES, TARGET_FILES = 100_000_000, 20_000  # of one call's targets that no pass sees
MAX_LISTED = 50_000
NOT_READY = "the copy of the project was not complete, so only the call's named targets were covered"
_JUST_NOW_S = 0.02
_CLOCK_SLACK_S = 3  # between a tool's end and its hook's arrival


class Recorder:
    """A call is opened and closed only right after a complete pass, so its span holds just what changed meanwhile.

    A call that cannot wait for one is confined to its named targets, which are looked at then and there.
    """

    def __init__(self, root: bytes, session: Session, own: OwnFiles, *, watch: bool = True) -> None:
        self.root, self.session = root, session
        self.store = Store(store_among([root]) or folder_of(root))
        self.tree = Tree(self.store, root, watch=watch, review=True)
        self.created = Created(self.store, root, session.key)
        self.settings = Snapshots()
        self._own = own
        self._announced: Snapshots | None = None
        self._running: set[int] = set()  # the spans that this process has opened and not closed
        self._live: int | None = None
        self._pruner = upkeep.Pruner(self.store)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with self.store.locked():
                self._announce()
                settle(self.tree)
                yield
                position = self.store.position
            self.tree.note_quiet(position)
        except BaseException:
            self.tree.distrust()
            self.created.distrust()
            self._announced = None
            raise

    def start_pass(self) -> None:
        with self.locked():
            self.tree.refresh()

    @property
    def has_work(self) -> bool:
        return self.tree.busy or self._pruner.is_due

    def work(self) -> None:
        """One slice of the pass that is under way, or of upkeep."""
        if not self.has_work:
            return
        with self.locked():
            if self.tree.busy:
                if self.tree.advance(SLICE_S):
                    self._abandon_orphans()
            elif self._pruner.prune():
                self.tree.distrust()  # there is room again for what did not fit

    def catch_up(self, seconds: float, since: float = math.inf) -> bool:
        """Make a pass inside `locked`, unless one is still under way. Says whether the store now equals the disk.

        Calls that arrive together share one: a pass that began after `since` and has only just ended will do.
        """
        if self.tree.busy:
            return False
        if self.tree.began < since or time.monotonic() - self.tree.ended > _JUST_NOW_S:
            self.tree.refresh()
        if complete := self.tree.advance(seconds):
            self._abandon_orphans()
        return complete

    def begin(
        self, seq: int, intent: Intent, *, asked: bool = False, patience_s: float = 10, since: float = math.inf
    ) -> None:
        with self.locked():
            complete = self.catch_up(patience_s, since)
            span = Span(self.session, seq, intent.title, 0, 0, asked=asked, runs_on=intent.background)
            span.confined = intent.confined or not complete
            span.uncovered = "" if complete or intent.confined else NOT_READY
            self._take_targets(span, intent, complete)
            span.started, span.opened = time.time(), self.store.position
            attribution.save(self.store, span)
        self._running.add(span.id)

    def span_while_quiet(self, quiet_period: QuietPeriod, seq: int, intent: Intent) -> Span | None:
        """A call's span without touching the store, if nothing has to be saved for it. Any thread may ask.

        It needs to be `adopt`ed only if the quiet period ends before the call does.
        """
        if intent.background:
            return None
        named = []
        for target in intent.targets:
            path = os.fsencode(target.path)
            if is_glob(target.path) or path.rpartition(b"/")[0] not in quiet_period.covered:
                return None
            if os.access(path, os.F_OK, follow_symlinks=False) and not stat.S_ISREG(os.lstat(path).st_mode):
                return None
            named.append(path)
        return Span(
            self.session, seq, intent.title, time.time(), quiet_period.position, named=named, confined=intent.confined
        )

    def adopt(self, span: Span) -> None:
        with self.locked():
            attribution.save(self.store, span)
        self._running.add(span.id)

    def end(self, seq: int | None, since: float, ran_s: float | None = None) -> list[Files] | None:
        """Close a reported call, or with no `seq` all that are open. None means that it must be called again.

        `since` is when the call ended, by `time.monotonic`, and `ran_s` how long the tool ran, if the host says.
        """
        with self.locked():
            if seq is None:
                closing = [span for span in self._open() if span.id in self._running and not span.background]
            else:
                found = attribution.spans(self.store, "session = ? AND seq = ?", self.session.key, seq)[-1:]
                closing = [span for span in found if span.ended != "reported" and not span.background]
            was_running = self._running.intersection(span.id for span in closing)
            self._running -= was_running  # if this fails, the next pass abandons them
            if not all(span.uncovered for span in closing):
                if self.tree.began < since:
                    self.tree.refresh()
                if not self.tree.advance(SLICE_S):
                    self._running |= was_running
                    return None
            for span in closing:
                self._look_at_taken(span)
                if ran_s is not None:
                    span.ran_from = time.time() - (time.monotonic() - since) - ran_s - _CLOCK_SLACK_S
                span.ended, span.closed = "dropped" if seq is None else "reported", self.store.position
                attribution.save(self.store, span)
                if span.runs_on:
                    tail = replace(span, id=0, background=True, opened=span.closed, closed=OPEN, ended="", taken=[])
                    attribution.save(self.store, tail)
                    self._running.add(tail.id)
            return [record for span in closing if (record := self._record(span))]

    @property
    def has_open_calls(self) -> bool:
        return bool(self._running)

    def close(self) -> None:
        """Calls that are still open are abandoned where they stand."""
        try:
            if self._running:
                self._running.clear()
                with self.locked():
                    self.catch_up(SLICE_S)
                    self._abandon_orphans()
        finally:
            self.tree.close()
            self.store.close()
            if self._live is not None:
                upkeep.live_file(self.store, self.session.key).unlink(missing_ok=True)
                os.close(self._live)
                self._live = None

    def take_target(self, path: bytes, *, deep: bool) -> Entry:
        """Save a path that passes do not see, or have not reached. Inside `locked`."""
        tree = self.tree
        in_use = any(
            is_within(path, taken) or is_within(taken, path) for span in self._open() for taken, _ in span.taken
        )
        tree.logging = in_use or tree.covers(path)  # what has happened to it since some earlier call is nobody's
        try:
            entry = tree.take(path, deep=deep, allowance=TARGET_BYTES if deep else 0)
        finally:
            tree.logging = True
        if entry.is_folder and not (deep or in_use):
            self.store.drop_below(path)
            self.store.put(path, entry := replace(entry, listed=False))
        return entry

    def _announce(self) -> None:
        """Tell the store of this session: again after a change of policy, and after the store was deleted."""
        store = self.store
        if self._announced == self.settings and store.recall("root", bytes) is not None:
            return
        if self._live is not None:
            os.close(self._live)
        self._live = os.open(upkeep.live_file(store, self.session.key), os.O_CREAT | os.O_RDONLY, 0o600)
        posix.try_lock(self._live)
        own = store.own_files
        if own != own.merged(self._own) or store.settings.exclude != self.settings.exclude:
            self.tree.coverage_changed()
            self.tree.distrust()
        for key, value in (("root", self.root), ("own", own.merged(self._own)), ("settings", self.settings)):
            store.remember(key, value)
        store.settings = self.settings
        store.measure()
        self._announced = self.settings

    def _open(self) -> list[Span]:
        return attribution.spans(self.store, "closed = ?", OPEN)

    def _abandon_orphans(self) -> None:
        for span in self._open():
            mine = span.session.key == self.session.key
            if span.id not in self._running if mine else not upkeep.is_live(self.store, span.session.key):
                self._look_at_taken(span)
                attribution.save(self.store, replace(span, ended="abandoned", closed=self.store.position))

    def _look_at_taken(self, span: Span) -> None:
        for path, deep in span.taken:
            self.tree.take(path, deep=deep, allowance=TARGET_BYTES)

    def _take_targets(self, span: Span, intent: Intent, complete: bool) -> None:
        tree, budget = self.tree, TargetBudget()
        found = {place: target.whole for target in intent.targets for place in places(target.path)}
        if complete:
            span.globs = [
                place for place in found if is_glob(os.fsdecode(place)) and is_within(place, self.root + b"/")
            ]
        for path, whole in found.items():
            if tree.hides(path) or (is_within(self.root, path) and tree.is_project):
                continue  # to name the whole project is to name nothing in it
            try:
                is_folder = (status := lstat(path)) is not None and stat.S_ISDIR(status.st_mode)
            except OSError:
                continue
            if is_folder and not whole:
                continue
            covered = tree.covers(path)
            if complete and covered:
                if quiet_period := tree.quiet_period:
                    quiet_period.covered.add(path.rpartition(b"/")[0])
                if status and not is_folder and self.store.entry(path):
                    tree.take(path, deep=False)  # it may fit now, or have been written in a way that no event shows
                span.named.append(path)
                continue
            if status is None:  # the folders on its way may be made too
                path = [path, *(folder for folder in folders_above(path) if not os.path.lexists(folder))][-1]
            rebuildable = is_folder and not covered and tree.is_project and is_within(path, self.root)
            deep = not rebuildable and budget.admits(path)
            if covered and not deep:
                continue
            self.take_target(path, deep=deep)
            span.named.append(path)
            span.taken.append((path, deep))

    def _record(self, span: Span) -> Files | None:
        states: dict[bytes, tuple[Entry, Entry]] = {}
        unnamed = set()
        for each in attribution.owned(self.store, self.root, [span]):
            change, path = each.change, each.change.path
            if git.locate(path)[0]:  # one path stands for a repository, whose file names are hashes
                path = path[: path.rindex(b"/.git/") + 5]
                if path not in states and attribution.matters(self.store, change):
                    states[path] = Entry(stat.S_IFDIR), Entry(stat.S_IFDIR | 1)
            elif path:
                states[path] = states.get(path, (change.before,))[0], change.after
            if not each.named:
                unnamed.add(path)
        record = Files(span.seq, [], [], [], [], uncovered=span.uncovered)
        differing = sorted(path for path, (before, after) in states.items() if not before.same(after))
        for path in differing[:MAX_LISTED]:
            before, after = states[path]
            name = shown(path, self.root) + ("/" if (after if after.exists else before).is_folder else "")
            if not after.exists:
                record.deleted.append(name)
            elif before.exists:
                record.changed.append(name)
            else:
                record.created.append(name)
            if path in unnamed:
                record.during.append(name)
        record.more = max(len(differing) - MAX_LISTED, 0)
        return record if differing or record.uncovered else None


class TargetBudget:
    """How much one call may have saved of the targets that no pass sees."""

    def __init__(self) -> None:
        self._bytes, self._files = TARGET_BYTES, TARGET_FILES

    def admits(self, path: bytes) -> bool:
        """Whether a path fits with all that it holds. If so, it is charged."""
        size, count, paths = self._bytes, self._files, [path]
        while paths and size >= 0 and count >= 0:
            with contextlib.suppress(OSError):
                found = os.lstat(each := paths.pop())
                if stat.S_ISDIR(found.st_mode):
                    paths += (names := [each + b"/" + name for name in os.listdir(each)])
                    count -= len(names)
                else:
                    size -= found.st_size
        if fits := size >= 0 and count >= 0:
            self._bytes, self._files = size, count
        return fits
