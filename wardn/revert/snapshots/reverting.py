"""`wardn revert` for a project's files: which session and changes are meant, and what the agent is told."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import private_opener
from wardn.base.terminal import first_few, printable
from wardn.revert.snapshots import attribution, coverage, git
from wardn.revert.snapshots.attribution import Owned, Session, Span
from wardn.revert.snapshots.entries import HEAD, folders_above, shown
from wardn.revert.snapshots.git_rules import GitRules
from wardn.revert.snapshots.plan import Plan
from wardn.revert.snapshots.restore import carry_out, settle
from wardn.revert.snapshots.store import Store
from wardn.revert.snapshots.tree import Tree

HEAD_MOVED = "someone has committed or switched branch since"
_NAMED_IN_NOTE = 30


class Request(msgspec.Struct, kw_only=True):
    sessions: Callable[[Span], bool] | None = None  # default: the newest session that changed something
    first: int = 0
    since: float = 0
    only: tuple[int, ...] = ()
    paths: tuple[str, ...] = ()
    force: bool = False
    redo: bool = False

    @property
    def files_only(self) -> bool:
        """Whether it asks for what no server can do."""
        return bool(self.paths or self.redo)


class Outcome(msgspec.Struct):
    root: bytes
    calls: list[Span]  # the chosen ones; empty for a redo
    plan: Plan
    head_moved: bool  # if so, nothing is done without `force`
    moved_elsewhere: bool  # a chosen call moved HEAD, and the repository's own folder is not covered

    @property
    def stopped(self) -> bool:
        return self.head_moved and not self.plan.force

    @property
    def uncovered(self) -> list[Span]:
        return [span for span in self.calls if span.uncovered and not span.background]


def revert(folder: Path, request: Request, consent: Callable[[Outcome], bool] | None) -> Outcome | None:
    """None if no session has changed anything. Without `consent` it does not ask; if that says no, nothing is done.

    The store is not locked while the person thinks. So the plan is made again, and only what they saw is done.
    """
    with contextlib.closing(Store(folder)) as store:
        seen = None
        if consent:
            with store.locked():
                seen = _prepare(store, request)
            if seen is None or not consent(seen):
                return seen
            ids = {span.id for span in seen.calls}
            request = msgspec.structs.replace(request, sessions=lambda span: span.id in ids)
        with store.locked():
            if (outcome := _prepare(store, request, seen)) is None or outcome.stopped:
                return outcome
            carry_out(outcome.plan, redo=request.redo)
            with contextlib.suppress(OSError):
                _leave_note(outcome, request.redo)
            return outcome


def entries_of(outcome: Outcome) -> Iterator[dict[str, Any]]:
    """One for each path, as `wardn revert --json` prints them."""
    stopped = outcome.stopped
    for path, step in sorted(outcome.plan.steps.items()):
        done = "restored" if step.target.exists else "removed"
        status = "remains" if stopped else done
        about = {"seq": step.undoes[0].span.seq, "during": step.unnamed, "why": HEAD_MOVED if stopped else ""}
        yield {"path": shown(path, outcome.root), "status": status, **about}
    for path, left in sorted(outcome.plan.left.items()):
        about = {"seq": left.cause.span.seq, "during": not left.cause.named, "why": left.why}
        yield {"path": shown(path, outcome.root), "status": "stays" if left.harmless else "remains", **about}


def newest_call(store: Store, root: bytes) -> Span | None:
    """The call with the latest change, whether or not that has been reverted.

    One that was never reported counts from its start, since it may be a question that nobody has answered.
    """

    def place(span: Span) -> tuple[int, int]:
        return span.closed if span.ended == "reported" else span.opened, span.id

    for span in sorted(attribution.spans(store), key=place, reverse=True):
        changes = attribution.owned(store, root, [span]) if span.closed > span.opened else ()
        if span.uncovered or any(attribution.matters(store, each.change) for each in changes):
            return span
    return None


def note_file(folder: Path, session: str) -> Path:
    """What a session's agent is yet to be told."""
    return folder / f"{session}.note"


def _prepare(store: Store, request: Request, seen: Outcome | None = None) -> Outcome | None:
    if (root := store.recall("root", bytes)) is None:
        return None
    tree = Tree(store, root)
    tree.refresh()
    settle(tree)
    tree.advance()
    for span in attribution.spans(store, "closed = ?", attribution.OPEN):
        for path, deep in span.taken:
            tree.take(path, deep=deep)
    tree.logging = False  # from here on, it looks only at paths that no pass sees
    if request.redo:
        calls, changes = [], _last_revert(store)
        if not changes:
            raise WardnError("there is no revert to redo in this project")
        own_moves: set[int] = set()
    else:
        every = attribution.spans(store)
        meant = filter(request.sessions, every) if request.sessions else filter(None, [newest_call(store, root)])
        keys = {span.session.key for span in meant}
        session = [span for span in every if span.session.key in keys]
        if not session:
            return None
        calls = [span for span in session if _is_chosen(span, request)]
        if unknown := set(request.only) - {span.seq for span in session}:
            raise WardnError(f"the session has no call with seq {min(unknown)} that could change files")
        if request.sessions is None and request.first > max(span.seq for span in session):
            raise WardnError(f"the session has no call from seq {request.first} on that could change files")
        changes = list(attribution.owned(store, root, session))
        own_moves = {each.change.id for each in changes if each.change.path == HEAD and not each.span.background}
    paths = {each.change.path for each in changes} - {HEAD}
    if request.paths and not any(coverage.matches(request.paths, path, root) for path in paths):
        raise WardnError(f"--path fits nothing that the {'last revert' if request.redo else 'session'} changed")
    standing = [each for each in changes if each.change.path != HEAD and not each.change.undone_by]
    chosen = _narrow(standing, {span.id for span in calls} if not request.redo else None, request.paths, root)
    if seen:
        agreed = {each.change.id for chain in seen.plan.chains.values() for each in chain}
        chosen = [each for each in chosen if each.change.id in agreed]
    plan = Plan(tree, chosen, force=request.force)
    for path in plan.chains:
        if not git.locate(path)[0]:
            plan.walk_back(path)
    rules = GitRules(plan, standing)
    rules.add([path for path in plan.chains if git.locate(path)[0]])
    since = min((each.change.id for step in plan.steps.values() for each in step.undoes), default=attribution.OPEN)
    moves = store.changes("id > ? AND path = ?", since, HEAD)
    if head_moved := any(move.id not in own_moves for move in moves):
        rules.keep_checked_out()
    rules.keep_last_holders(since if head_moved else None)
    plan.finish(standing)
    chosen_ids = {span.id for span in calls if not (request.paths or span.background)}
    moved = [each.change for each in changes if each.change.path == HEAD and each.span.id in chosen_ids]
    elsewhere = bool(moved) and git.lies_outside(root) and moved[0].before.content != git.head(root)
    return Outcome(root, calls, plan, head_moved and bool(plan.steps), elsewhere)


def _is_chosen(span: Span, request: Request) -> bool:
    wanted = request.sessions is None or request.sessions(span)
    late_enough = span.seq >= request.first and span.started >= request.since
    return wanted and late_enough and (not request.only or span.seq in request.only)


def _narrow(changes: list[Owned], calls: set[int] | None, globs: tuple[str, ...], root: bytes) -> list[Owned]:
    """The chosen changes, with the folders and the git objects that they need."""
    of_calls = [each for each in changes if calls is None or each.span.id in calls]
    paths = {each.change.path for each in of_calls}
    if globs:
        paths = {path for path in paths if coverage.matches(globs, path, root)}
        above = {folder for path in paths for folder in folders_above(path)}
        paths |= {each.change.path for each in of_calls if each.change.path in above and not each.change.after.exists}
    ids = {each.change.id for each in of_calls if each.change.path in paths}
    repositories = {git.locate(path)[1] for path in paths} - {b""}
    for each in changes if repositories else ():
        part, repository, _ = git.locate(each.change.path)
        if part == "object" and repository in repositories and not each.change.after.exists:
            ids.add(each.change.id)
    return [each for each in changes if each.change.id in ids]


def _last_revert(store: Store) -> list[Owned]:
    """The changes of the newest revert that still stands. Objects that it added back always do, and do not count."""
    span = Span(Session(""), 0, "the last revert", 0, 0)
    for (number,) in store.run("SELECT DISTINCT revert FROM changes WHERE revert > 0 ORDER BY 1 DESC").fetchall():
        rows = list(store.changes("revert = ? AND revert > 0 AND state = ''", number))
        if any(git.locate(row.path)[0] not in ("object", "remote", "bookkeeping") for row in rows):
            return [Owned(row, span) for row in rows]
    return []


def _leave_note(outcome: Outcome, redo: bool) -> None:
    store, steps = outcome.plan.store, outcome.plan.steps
    if not steps:
        return
    names = sorted(
        {shown(path.partition(b"/.git/")[0] + (b"/.git" if b"/.git/" in path else b""), outcome.root) for path in steps}
    )
    listed = first_few(names, _NAMED_IN_NOTE)
    did = "took back a revert, which restored earlier changes to" if redo else "reverted earlier changes to"
    note = f"wardn: the person {did} these paths: {listed}. Read them again before you rely on them."
    if not redo:
        note += " Do not make those changes again unless asked."
        store.remember("told", sorted({span.session.key for span in outcome.calls}))
    for session in store.recall("told", list[str]) or ():
        with open(note_file(store.folder, session), "ab", opener=private_opener) as file:
            file.write(printable(note).encode() + b"\n")
