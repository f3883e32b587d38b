"""Working out what a revert would do to each path, and what it must leave alone."""

import functools
import itertools
import math
import os
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from wardn.revert.snapshots import entries, git
from wardn.revert.snapshots.attribution import Owned, alike
from wardn.revert.snapshots.entries import ABSENT, Entry, folders_above, is_within, shown
from wardn.revert.snapshots.tree import Tree

DRIFTED = "it has changed since"
HOLDS_WORK = "it holds what is not the session's"


class Step(msgspec.Struct, gc=False):
    path: bytes
    now: Entry
    target: Entry
    undoes: list[Owned]  # newest first
    source: bytes = b""  # where it was moved to, if it has no copy and is moved back
    moves_away: bool = False  # it is another step's source

    @property
    def unnamed(self) -> bool:
        """Whether the path changed during a call that did not name it."""
        return not all(each.named for each in self.undoes)

    @property
    def removes_folder(self) -> bool:
        return self.now.is_folder and not self.target.is_folder and not self.moves_away


class Left(msgspec.Struct, gc=False):
    path: bytes
    why: str
    cause: Owned
    needs_force: bool = False
    harmless: bool = False  # it stays, but that is no failure


class Plan:
    """For each path, the chain of changes is walked back from what is there now, for as long as it is unbroken.

    So a path that someone has changed since is not touched, and one that they changed between two calls goes back
    only as far as their version.
    """

    def __init__(self, tree: Tree, changes: Iterable[Owned], *, force: bool) -> None:
        self.tree, self.store, self.force = tree, tree.store, force
        self.steps: dict[bytes, Step] = {}
        self.left: dict[bytes, Left] = {}
        self.chains: dict[bytes, list[Owned]] = {}
        for each in changes:
            self.chains.setdefault(each.change.path, []).append(each)
        self._own = self.store.own_files.settings
        self._covered: dict[bytes, bool] = {}
        self._already_undone: set[int] = set()  # changes that need no step, since the path is as it was before them
        self._kept_folders: set[bytes] = set()  # for the sake of something inside them
        self._lost: list[Step] = []  # with a target that has no copy
        self._unsaved: list[Step] = []  # which would remove something that has no copy

    def now(self, path: bytes) -> Entry:
        folder = path.rpartition(b"/")[0]
        if folder not in self._covered:
            self._covered[folder] = self.tree.covers(path)
        return self.store.entry(path) or ABSENT if self._covered[folder] else self.tree.take(path, deep=False)

    def walk_back(self, path: bytes) -> None:
        chain, now = self.chains[path], self.now(path)
        states, oldest = [now], chain[0].change.before
        same = functools.partial(alike, self.store, path)
        breaks = (later for one, later in itertools.pairwise(chain) if not same(one.change.after, later.change.before))
        first_break = next((each.change.id for each in breaks), math.inf)  # someone else wrote just before this change
        for each in reversed(chain):
            state, change = states[-1], each.change
            # A revert that is killed while it swaps a file for a folder leaves neither.
            swapping = not state.exists and oldest.exists and oldest.is_folder != change.after.is_folder
            follows = same(state, change.after)
            if same(state, oldest) and (change.id < first_break or not follows):
                self._already_undone.update(older.change.id for older in chain if older.change.id <= change.id)
                break
            if not (follows or swapping):
                why = DRIFTED if len(states) == 1 else "someone changed it between two calls, and their version stays"
                self.leave(path, why, each)
                break
            if each.doubt and not self.force:
                self.left[path] = Left(path, f"it changed {each.doubt}", each, needs_force=True)
                break
            states.append(change.before)
        undoes = chain[::-1][: len(states) - 1]
        while len(states) > 1 and _lacks_copy(states[-1], now):
            self._lost.append(Step(path, now, states[-1], undoes[:]))
            self.leave(path, f"there is no copy: it {states.pop().unsaved}", undoes.pop())
        self.propose(Step(path, now, states[-1], undoes))

    def propose(self, step: Step) -> None:
        path, now, target = step.path, step.now, step.target
        if not step.undoes or alike(self.store, path, now, target):
            self._already_undone.update(each.change.id for each in step.undoes)
            return
        if path in self._own:
            self.leave(path, "it is one of wardn's own files, which are never restored", step.undoes[0])
            return
        if now.unsaved == entries.NO_ROOM and target.exists:  # a full store must not stand between a person and a copy
            step.now = now = self.tree.take(path, deep=False, past_limit=True)
        if now.unsaved and not now.same_content(target):
            self._unsaved.append(step)
            self.leave(path, f"it {now.unsaved}, so it cannot be saved first", step.undoes[0])
            self.left[path].harmless = now.unsaved == entries.REBUILDABLE and not target.exists
            return
        if target.is_folder and not (target.listed or now.is_folder):
            self.leave(path, "not all that it held was saved", step.undoes[-1])
        self.steps[path] = step

    def leave(self, path: bytes, why: str, cause: Owned) -> None:
        self.left[path] = Left(path, why, cause)

    def cancel(self, path: bytes, why: str = "") -> None:
        """Without `why`, another path's line explains it."""
        step = self.steps.pop(path)
        if why:
            self.leave(path, why, step.undoes[0])
        if step.source in self.steps:
            del self.steps[step.source]

    def finish(self, session: list[Owned]) -> None:
        """Take out the steps that depend on others which are not taken. `session` has all of its changes that stand."""
        self._pair_moves()
        origins: dict[tuple[int, bytes], list[Owned]] = {}
        for each in session:
            if each.change.before.is_file and each.change.before.content and not git.locate(each.change.path)[0]:
                origins.setdefault((each.span.id, each.change.before.content), []).append(each)
        self._keep_folders(session)
        count = None
        while count != len(self.steps):
            count = len(self.steps)
            self._check_folders()
            self._keep_moved(origins)

    def _keep_folders(self, session: list[Owned]) -> None:
        """A person's file that goes back into a folder which the session made, or later removed, needs that folder."""
        last = {each.change.path: each for each in session}
        needed = {folder for path, step in self.steps.items() if step.target.exists for folder in folders_above(path)}
        for folder in sorted(needed & last.keys()):
            step, change = self.steps.get(folder), last[folder].change
            if step and step.target.exists:
                continue
            if step and step.now.is_folder:
                self.cancel(folder, HOLDS_WORK)
            elif change.before.is_folder and not (
                change.after.exists or change.before.left_out or self.now(folder).exists
            ):
                self.steps[folder] = Step(folder, ABSENT, change.before, [last[folder]])
                if folder in self.chains:
                    self.leave(folder, HOLDS_WORK, last[folder])

    def _keep_moved(self, origins: dict[tuple[int, bytes], list[Owned]]) -> None:
        """A file that a call moved stays where it is if it cannot go back, or it would be nowhere."""
        undone = self._already_undone | {each.change.id for step in self.steps.values() for each in step.undoes}
        for step in list(self.steps.values()):
            for each in step.undoes:
                found = origins.get((each.span.id, each.change.after.content), ())
                sources = [] if each.change.before.same_content(each.change.after) else found
                if sources and not any(source.change.id in undone for source in sources) and step.path in self.steps:
                    name = shown(sources[0].change.path, self.tree.root)
                    self.cancel(step.path, f"it was moved here from {name}, which is not put back")

    def _pair_moves(self) -> None:
        """What has no copy can still be moved back, if a call only moved it."""
        moved = {(step.now.mode, step.now.identity): step for step in self._unsaved if not step.target.exists}
        for step in self._lost:
            source = moved.get((step.target.mode, step.target.identity))
            same_name = source and os.path.basename(source.path) == os.path.basename(step.path)
            if source and not step.now.exists and (same_name or not step.target.is_folder):
                del moved[step.target.mode, step.target.identity]
                for each in (replace(step, source=source.path), replace(source, moves_away=True)):
                    self.steps[each.path] = each
                    self.left.pop(each.path, None)

    def _check_folders(self) -> None:
        """Each path needs a real folder to be in, and a folder goes only once it is empty."""
        real: dict[bytes, bool] = {}
        for path in sorted(self.steps):
            folder = path.rpartition(b"/")[0]
            if (step := self.steps.get(path)) is None or not step.target.exists:
                continue
            if folder not in real:
                real[folder] = os.path.isdir(folder or b"/") and os.path.realpath(folder or b"/") == (folder or b"/")
            if not (self.steps[folder].target.is_folder if folder in self.steps else real[folder]):
                explained = any(above in self.left for above in folders_above(path))
                self.cancel(path, "" if explained else "its folder is gone")
        for path in sorted((path for path, step in self.steps.items() if step.removes_folder), reverse=True):
            inside = (path + b"/" + name for name in _names(path))
            staying = [each for each in inside if each not in self.steps or self.steps[each].target.exists]
            if not staying:
                continue
            strange = [each for each in staying if each not in self.left and each not in self._kept_folders]
            why = f"it holds {os.fsdecode(os.path.basename(strange[0]))}" if strange else ""
            self.cancel(path, why or ("a folder is in its place" if self.steps[path].target.exists else ""))
            self._kept_folders.add(path)
            if os.path.basename(path) == b".git":  # half a repository is of no use to anyone
                for inner in [inner for inner in self.steps if is_within(inner, path)]:
                    self.cancel(inner)
                self.leave(path, "the repository has changed since", self.chains[path][-1])


def _lacks_copy(target: Entry, now: Entry) -> bool:
    missing = target.left_out if target.is_folder else bool(target.unsaved)
    return missing and not target.same_content(now)


def _names(folder: bytes) -> list[bytes]:
    try:
        return os.listdir(folder)
    except OSError:
        return []  # removing it will say what is wrong
