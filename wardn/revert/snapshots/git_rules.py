"""How the files inside `.git` are put back, so that the repository stays whole and nobody's commit is lost."""

import os
import re

from msgspec.structs import replace

from wardn.revert.snapshots import git
from wardn.revert.snapshots.attribution import Owned
from wardn.revert.snapshots.entries import ABSENT, Entry, shown
from wardn.revert.snapshots.plan import DRIFTED, Plan, Step

_NAMED_BY_CONTENT = re.compile(rb"[0-9a-f]{38}")


class GitRules:
    """Adds the steps for paths inside `.git` to a revert's plan, and cancels those that would lose work.

    Objects and remote refs are only ever added back. A ref goes back together with its log, unless its commit is
    pruned. `packed-refs` is restored one ref at a time.
    """

    def __init__(self, plan: Plan, session: list[Owned]) -> None:
        """`session` has all of the session's changes that stand, also those that were not chosen."""
        self._plan, self._session = plan, session
        self._packed: dict[bytes, dict[bytes, bytes]] = {}
        self._objects_restored_in: set[bytes] = set()

    def add(self, paths: list[bytes]) -> None:
        """Plan these paths, after all that lie outside any `.git`."""
        plan, last = self._plan, []
        for path in sorted(paths, key=lambda path: git.locate(path)[0] != "object"):
            part, folder, name = git.locate(path)
            top = plan.steps.get(path[: path.index(b"/.git/") + 5])
            if top and top.removes_folder:  # the session made this repository, so all of it goes
                plan.walk_back(path)
            elif part == "object":
                self._add_back(path, even_if_damaged=bool(_NAMED_BY_CONTENT.search(name)))
                if path in plan.steps:
                    self._objects_restored_in.add(folder)
            elif part == "remote":
                if name not in self._packed_now(folder) and not plan.chains[path][-1].change.after.exists:
                    self._add_back(path)
            elif part == "packed":
                last.append(path)
            elif not name.endswith(b".lock"):
                plan.walk_back(path)
                if part == "bookkeeping":
                    plan.left.pop(path, None)
                elif name.startswith(b"refs/"):
                    self._check_ref(path, folder, name)
        for path in last:
            self._merge_packed(path)
        for _, folder, name in [git.locate(path) for path in plan.left]:  # a ref and its log go together
            name = name.removeprefix(b"logs/")
            for half in {folder + b"/" + name, folder + b"/logs/" + name} & plan.steps.keys():
                plan.cancel(half)

    def keep_checked_out(self) -> None:
        """A branch that the person has switched to is not deleted under them."""
        plan = self._plan
        folder, branch = git.folder_of(plan.tree.root), git.head(plan.tree.root).partition(b" ")[0]
        step = plan.steps.get(folder + b"/" + branch)
        if step and not step.target.exists and folder + b"/HEAD" not in plan.steps:
            plan.cancel(step.path, "it is the branch that is checked out")

    def keep_last_holders(self, switched_at: int | None) -> None:
        """A stash or branch stays if earlier work went into it, and is not coming back into the files.

        `switched_at` is where in the log to look for files that someone's switch of branch may have replaced.
        """
        plan, own = self._plan, self._plan.tree.root + b"/.git/"
        going, staying = dict[bytes, bytes](), b""
        for path, step in plan.steps.items():
            name = path.removeprefix(own)
            if step.now.is_file and name.startswith((b"refs/", b"logs/refs/stash")):
                name = name.removeprefix(b"logs/")  # only its log has the older stashes
                going[name] = going.get(name, b"") + plan.store.read(step.now)
                staying += plan.store.read(step.target) if step.target.is_file else b""
        not_restored = self._versions_not_restored(switched_at) if going else []
        for name in going if not_restored else ():
            held = git.objects_only_in(plan.tree.root, going, name, staying)
            for path, entry in not_restored if held != set() else ():
                if held is None or git.blob_digest(plan.store.chunks(entry), entry.size, len(next(iter(held)))) in held:
                    why = f"it holds the earlier {shown(path, plan.tree.root)}, which is not put back"
                    for half in {own + name, own + b"logs/" + name} & plan.steps.keys():
                        plan.cancel(half, why if half == own + name else "")
                    break

    def _versions_not_restored(self, switched_at: int | None) -> list[tuple[bytes, Entry]]:
        """The versions of files that were not the session's, are gone, and will not be back."""
        plan = self._plan
        changes = [each.change for path in plan.left for each in plan.chains.get(path, ())]
        changes += plan.store.changes("id > ? AND revert = 0", switched_at) if switched_at is not None else ()
        made = {(each.change.path, each.change.after.content) for each in self._session}
        found = {}
        for change in changes:
            path, entry = change.path, change.before
            if entry.is_file and entry.content and (path, entry.content) not in made and not git.locate(path)[0]:
                final = plan.steps[path].target if path in plan.steps else plan.now(path)
                if not final.same_content(entry):
                    found[path, entry.content] = path, entry
        return list(found.values())

    def _add_back(self, path: bytes, *, even_if_damaged: bool = False) -> None:
        plan, chain = self._plan, self._plan.chains[path]
        now = plan.now(path)
        held = [each for each in chain if each.change.before.exists]
        if not held or (now.exists and not (even_if_damaged and now.is_file and chain[0].change.before.exists)):
            return
        source = held[0] if even_if_damaged else held[-1]
        if why := source.change.before.unsaved:
            plan.leave(path, f"there is no copy: it {why}", source)
        else:
            plan.propose(Step(path, now, source.change.before, chain[::-1]))

    def _check_ref(self, path: bytes, folder: bytes, name: bytes) -> None:
        """A ref that has no file of its own may still be in `packed-refs`, and its commit may have been pruned."""
        plan, newest = self._plan, self._plan.chains[path][-1]
        if not plan.now(path).exists and name in (packed := self._packed_now(folder)):
            repacked = [each for each in self._session if each.change.path == folder + b"/packed-refs"]
            as_left = self._refs(repacked[-1].change.after) if repacked and not newest.change.after.exists else {}
            if packed[name] != as_left.get(name):
                plan.steps.pop(path, None)
                plan.leave(path, DRIFTED, newest)
        step = plan.steps.get(path)
        if step and step.target.is_file and self._is_pruned(folder, plan.store.read(step.target)):
            plan.cancel(path, "git has since pruned its commit")

    def _is_pruned(self, folder: bytes, ref_text: bytes) -> bool:
        """Where objects are being added back, the commit is among them."""
        return folder not in self._objects_restored_in and os.path.isdir(folder) and git.lacks_object(folder, ref_text)

    def _merge_packed(self, path: bytes) -> None:
        """The file holds many refs, and each is restored or left by itself."""
        plan, chain, folder = self._plan, self._plan.chains[path], os.path.dirname(path)
        now, oldest = plan.now(path), chain[0].change.before
        sides = [side for each in chain for side in (each.change.before, each.change.after)]
        if any(side.unsaved or side.is_link or side.is_folder for side in (now, *sides)) or (
            any(each.doubt for each in chain) and not plan.force
        ):
            return plan.walk_back(path)
        refs = self._refs(now)
        # A ref that a call packed needs its line for as long as its own file is not back.
        only_packed = {each.change.path for each in self._session if not each.change.after.exists} - plan.steps.keys()
        for each in reversed(chain):
            before, after = self._refs(each.change.before), self._refs(each.change.after)
            for name in {name for name, _ in before.items() ^ after.items()}:
                if name in refs and (name.startswith(b"refs/remotes/") or folder + b"/" + name in only_packed):
                    continue
                if refs.get(name) not in (after.get(name), before.get(name)):
                    plan.leave(folder + b"/" + name, DRIFTED, each)
                elif name not in before:
                    refs.pop(name, None)
                elif name not in refs and name and self._is_pruned(folder, before[name]):
                    plan.leave(folder + b"/" + name, "git has since pruned its commit", each)
                else:
                    refs[name] = before[name]
        if refs == self._refs(oldest):
            target = oldest
        else:
            data = b"".join(lines for _, lines in sorted(refs.items()))
            like = next(side for side in (now, *sides) if side.exists)
            target = replace(like, size=len(data), links=1, content=plan.store.put_bytes(data)) if refs else ABSENT
        return plan.propose(Step(path, now, target, chain[::-1]))

    def _packed_now(self, folder: bytes) -> dict[bytes, bytes]:
        if folder not in self._packed:
            self._packed[folder] = self._refs(self._plan.now(folder + b"/packed-refs"))
        return self._packed[folder]

    def _refs(self, entry: Entry) -> dict[bytes, bytes]:
        return git.packed_refs(self._plan.store.read(entry))
