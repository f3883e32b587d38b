"""Carrying out a plan, so that a crash at any point loses nothing and the command can be run again.

Before the project is touched, each step is in the store's log as `pending`, with a copy of what it replaces. `settle`
then compares those rows with the disk. Whoever opens the store next after a crash settles them.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator

from wardn.base.errors import WardnError
from wardn.revert.snapshots import git
from wardn.revert.snapshots.coverage import DRAFT
from wardn.revert.snapshots.entries import ABSENT, Entry, folders_above, lstat
from wardn.revert.snapshots.plan import DRIFTED, Plan, Step
from wardn.revert.snapshots.store import pack
from wardn.revert.snapshots.tree import Tree


def carry_out(plan: Plan, *, redo: bool) -> None:
    """Inside the store's lock. A step that fails moves to the plan's `left`."""
    store = plan.store
    if not plan.steps:
        return
    number = 0 if redo else store.recall("unfinished", int) or store.position + 1  # a second try is the same revert
    for step in plan.steps.values():
        row = 0 if redo else store.log(step.path, step.now, step.target, number)
        for id in [each.change.id for each in step.undoes] if redo else [row]:
            store.run("UPDATE changes SET state = 'pending' WHERE id = ?", id)
        for each in () if redo else step.undoes:
            store.run("UPDATE changes SET undone_by = ? WHERE id = ?", row, each.change.id)
    store.remember("unfinished", number)
    store.remember("pending", True)
    store.commit(durably=True)
    mask = os.umask(0)
    try:
        _Writer(plan).run()
    finally:
        os.umask(mask)
    settle(plan.tree)
    store.remember("unfinished", 0)


def settle(tree: Tree) -> None:
    """A pending row stands if the disk agrees with it. Otherwise it is void, and what it undid stands again."""
    store = tree.store
    if not store.recall("pending", bool):
        return
    rows = sorted(store.changes("revert > 0 AND state = 'pending'"), key=lambda change: change.path)
    for folder in {os.path.dirname(row.path) for row in rows}:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folder, DRAFT))
    logging, tree.logging = tree.logging, False  # these changes are no call's
    try:
        for row in rows:
            if not tree.covers(row.path) and not row.before.exists:
                store.put(row.path, ABSENT)  # so that a folder counts as new, and as listed
            now = tree.take(row.path, deep=False)
            stands = now.same(row.after)
            if halfway := not (stands or now.exists) and row.before.exists:  # between a file and a folder
                store.run("UPDATE changes SET after = ? WHERE id = ?", pack(ABSENT), row.id)
            store.run("UPDATE changes SET state = ? WHERE id = ?", "" if stands or halfway else "void", row.id)
            if not stands:
                store.run("UPDATE changes SET undone_by = 0 WHERE undone_by = ? AND undone_by > 0", row.id)
        tree.note_head()
    finally:
        tree.logging = logging
    store.remember("pending", False)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._written: dict[tuple[int, bytes], bytes] = {}  # a name for each file that had several

    def run(self) -> None:
        # Objects go first, so that no ref ever names one that is missing.
        order = sorted(self._plan.steps.values(), key=lambda step: (git.locate(step.path)[0] != "object", step.path))
        folders = sorted((step for step in order if step.target.is_folder and not step.source), key=lambda s: s.path)
        going = sorted((step for step in order if not step.moves_away and _must_go(step)), key=lambda s: s.path)[::-1]
        swapped = {step.path for step in going if step.target.exists}
        in_the_way = [step for step in going if not swapped.isdisjoint((step.path, *folders_above(step.path)))]
        early = {step.path for step in in_the_way}
        self._each(self._open_folder, [step for step in folders if step.now.is_folder])
        self._each(self._remove, in_the_way)
        self._each(self._make_folder, [step for step in folders if not step.now.is_folder])
        self._each(
            self._write, [step for step in order if step.source or (step.target.exists and not step.target.is_folder)]
        )
        self._each(self._remove, [step for step in going if step.path not in early])
        self._each(lambda step: os.chmod(step.path, stat.S_IMODE(step.target.mode)), folders[::-1])

    def _each(self, action: Callable[[Step], None], steps: list[Step]) -> None:
        checked = None
        for step in steps:
            if step.path not in self._plan.steps:
                continue
            folder = os.path.dirname(step.path)
            try:
                if folder != checked and os.path.realpath(folder) != folder:
                    raise WardnError("its folder has become a link")
                checked = folder
                try:
                    action(step)
                except PermissionError:
                    with _writable(folder):
                        action(step)
            except (OSError, WardnError) as error:
                self._plan.cancel(step.path, getattr(error, "strerror", None) or str(error))

    def _open_folder(self, step: Step) -> None:
        _expect(step.path, step.now)
        os.chmod(step.path, stat.S_IMODE(step.target.mode) | stat.S_IRWXU)

    def _remove(self, step: Step) -> None:
        _expect(step.path, step.now)
        (os.rmdir if step.now.is_folder else os.unlink)(step.path)

    def _make_folder(self, step: Step) -> None:
        os.mkdir(step.path, stat.S_IMODE(step.target.mode) | stat.S_IRWXU)
        _give_back(step.path, step.target)

    def _write(self, step: Step) -> None:
        path, target = step.path, step.target
        if step.source:
            _expect(path, ABSENT)
            _expect(step.source, target)
            return os.rename(step.source, path)
        if target.is_file and step.now.same_content(target):
            _expect(path, step.now)
            return os.chmod(path, stat.S_IMODE(target.mode))
        draft = os.path.join(os.path.dirname(path), DRAFT)
        try:
            self._draft(draft, target)
            _expect(path, ABSENT if step.now.is_folder else step.now)
            os.replace(draft, path)
        finally:
            if os.path.lexists(draft):
                os.unlink(draft)
        if target.is_file and target.links > 1:
            self._written[target.inode, target.content] = path
        return None

    def _draft(self, draft: bytes, target: Entry) -> None:
        if target.is_link:
            os.symlink(target.content, draft)
            return _give_back(draft, target)
        if twin := self._written.get((target.inode, target.content)):
            return os.link(twin, draft)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(self._plan.store.chunks(target))
        _give_back(draft, target)
        return os.chmod(draft, stat.S_IMODE(target.mode))


def _must_go(step: Step) -> bool:
    """Whether what is there must be removed, since no rename can replace it."""
    return step.now.exists and (not step.target.exists or step.now.is_folder != step.target.is_folder)


def _expect(path: bytes, expected: Entry) -> None:
    """The last look before a path is touched, in case someone has written it since the plan."""
    found = Entry.of(status) if (status := lstat(path)) else ABSENT
    if found.mode != expected.mode or found.identity != expected.identity:
        raise WardnError(DRIFTED)


def _give_back(path: bytes, target: Entry) -> None:
    if (target.uid, target.gid) != (os.geteuid(), os.getegid()):
        with contextlib.suppress(PermissionError):
            os.lchown(path, target.uid, target.gid)


@contextlib.contextmanager
def _writable(folder: bytes) -> Iterator[None]:
    mode = stat.S_IMODE(os.lstat(folder).st_mode)
    os.chmod(folder, mode | stat.S_IRWXU)
    try:
        yield
    finally:
        os.chmod(folder, mode)
