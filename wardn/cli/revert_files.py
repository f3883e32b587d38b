"""`wardn revert` for a project's files: the preview, the question, and what was done."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from wardn.base.errors import CANNOT, WardnError
from wardn.base.project import current_folder, typed_paths
from wardn.base.terminal import clipped, printable
from wardn.cli.output import complain, confirm, local_time, print_json
from wardn.policy.patterns import escape_glob
from wardn.revert.masks import project_mask
from wardn.revert.snapshots import git, reverting
from wardn.revert.snapshots.attribution import Span
from wardn.revert.snapshots.coverage import is_project
from wardn.revert.snapshots.entries import folders_above, shown
from wardn.revert.snapshots.finding import Work
from wardn.revert.snapshots.plan import Left, Step
from wardn.revert.snapshots.reverting import HEAD_MOVED, Outcome, Request
from wardn.revert.snapshots.upkeep import opened

LINES_PER_CALL = 60
TITLE_WIDTH = 100
_ONLY_COUNTED = ("object", "bookkeeping")  # parts of a repository whose names tell a person nothing


def revert_files(work: Work, request: Request, *, dry_run: bool, yes: bool, as_json: bool) -> int | None:
    """The exit code, or None if the snapshots have nothing of what was chosen."""
    if request.redo and (request.first or request.only):
        raise WardnError("--redo takes back a whole revert, or with --path a part of it; --from and --only name calls")
    if work.store is None:
        return None
    request = replace(request, sessions=work.calls, paths=_globs(request.paths))
    code = _revert(work.store, request, dry_run=dry_run, yes=yes, as_json=as_json)
    for key in work.unsure:
        command = f"wardn revert --run {key} --path '*'"
        complain(f"an MCP server also changed files, for this session or another that was open; see `{command}`")
    return CANNOT if work.unsure else code


def _globs(globs: tuple[str, ...]) -> tuple[str, ...]:
    """`--path` starts at the current folder, or at the project's root."""
    spellings = [each for glob in globs for path in typed_paths(glob) for each in {path, escape_glob(path)}]
    return tuple(os.path.join(start, glob) for glob in spellings for start in (escape_glob(current_folder()), "."))


def _revert(store: Path, request: Request, *, dry_run: bool, yes: bool, as_json: bool) -> int | None:
    asks = sys.stdin.isatty() and not (yes or dry_run)
    previewed = False

    def consent(outcome: Outcome) -> bool:
        nonlocal previewed
        if dry_run or not outcome.plan.steps or outcome.stopped:
            return False
        print(*_lines(outcome, done=False), sep="\n", file=sys.stderr)
        confirm(f"{'Redo' if request.redo else 'Revert'} these?", yes)
        previewed = True
        return True

    if (outcome := reverting.revert(store, request, consent if asks or dry_run else None)) is None:
        return None
    done, count = not (dry_run or outcome.stopped), len(outcome.plan.steps)
    if as_json:
        for entry in reverting.entries_of(outcome):
            print_json(entry)
    else:
        print(*_lines(outcome, done=done, only_left=previewed), sep="\n")
        if not done:
            print(f"would put back {count} path(s)")
        elif count:
            print(f"put back {count} path(s)" + ("" if request.redo else "; `wardn revert --redo` takes that back"))
        else:
            print("nothing is left to put back")
    complaints = list(_complaints(outcome, done))
    for complaint in complaints:
        complain(complaint)
    return CANNOT if complaints else 0


def _complaints(outcome: Outcome, done: bool) -> Iterator[str]:
    if outcome.stopped:
        yield f"nothing was changed, because {HEAD_MOVED}. --force goes on, and keeps their commits"
    if failed := [left for _, left in sorted(outcome.plan.left.items()) if not left.harmless]:
        names = ", ".join(shown(left.path, outcome.root) for left in failed[:5]) + (", ..." if len(failed) > 5 else "")
        yield f"{len(failed)} path(s) {'could' if done else 'would'} not be put back: {names}"
        if doubtful := sum(left.needs_force for left in failed):
            yield f"{doubtful} of them may be someone else's work; --force puts those back too"
    if outcome.moved_elsewhere:
        yield "the session's commits and switches stay, since git keeps this worktree's branches outside it"
    for span in outcome.uncovered:
        yield f"seq {span.seq} may have changed more: {span.uncovered}"


def _lines(outcome: Outcome, *, done: bool, only_left: bool = False) -> Iterator[str]:
    root, calls = outcome.root, outcome.calls
    with opened(outcome.plan.store.folder) as store:
        mask = project_mask(store)
    if not only_left:
        about = f"the {calls[0].session.host} session of {local_time(calls[0].started)}" if calls else "the project"
        yield printable(f"{about} in {os.fsdecode(root)}")
        if not is_project(root):
            yield "this is the home folder or above it, so only the paths that calls named can be put back"
    by_call: dict[int, tuple[Span, list[Step], list[Left]]] = {}
    for step in () if only_left else outcome.plan.steps.values():
        by_call.setdefault(step.undoes[0].span.id, (step.undoes[0].span, [], []))[1].append(step)
    for _, left in sorted(outcome.plan.left.items()):
        by_call.setdefault(left.cause.span.id, (left.cause.span, [], []))[2].append(left)
    for _, (span, steps, lefts) in sorted(by_call.items(), reverse=True):
        yield (f"seq {span.seq}  " if span.seq else "") + clipped(mask(span.title), TITLE_WIDTH)
        yield from _capped([f"  {printable(line)}" for line in _step_lines(steps, root, done)])
        labels = {True: "stays", False: "NOT RESTORED"}
        yield from (printable(f"  {labels[left.harmless]}  {shown(left.path, root)}: {left.why}") for left in lefts)


def _step_lines(steps: list[Step], root: bytes, done: bool) -> Iterator[str]:
    """Where they are many, a folder stands for all that it holds. Git's own files come last."""
    whole = {step.path for step in steps if step.now.is_folder != step.target.is_folder}
    whole = {folder for folder in whole if git.locate(folder)[0] not in _ONLY_COUNTED}
    inside: Counter[bytes] = Counter()
    listed = []
    for step in steps:
        part, repository, _ = git.locate(step.path)
        tops = [folder for folder in folders_above(step.path) if folder in whole]
        if tops and (part or len(steps) > LINES_PER_CALL):
            inside[tops[-1]] += 1
        elif part in _ONLY_COUNTED:
            inside[repository] += 1
        else:
            listed.append(step)
    for step in sorted(listed, key=lambda step: (b"/.git/" in step.path + b"/", step.path)):
        verb = ("removed", "restored")[step.target.exists] if done else ("remove", "restore")[step.target.exists]
        name = shown(step.path, root) + ("/" if (step.target if step.target.exists else step.now).is_folder else "")
        more = f" and {count} inside" if (count := inside.pop(step.path, 0)) else ""
        yield f"{verb:8} {name}{more}" + ("  (changed during the call)" if step.unnamed else "")
    for repository, count in inside.items():
        yield f"{'restored' if done else 'restore':8} {count} of git's objects and logs in {shown(repository, root)}/"


def _capped(lines: list[str]) -> list[str]:
    more = len(lines) - LINES_PER_CALL
    return lines if more <= 0 else [*lines[:LINES_PER_CALL], f"  and {more} more; --dry-run --json lists them all"]
