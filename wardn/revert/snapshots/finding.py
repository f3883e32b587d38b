"""Which store and calls a command means: those of the current folder, or those of a ledger's run."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from wardn.audit.calls import Ledger
from wardn.audit.report.forms import undo_tools
from wardn.base.errors import WardnError
from wardn.base.project import current_folder
from wardn.ledger.runs import ListedRun, list_runs, run_of, runs_in
from wardn.policy.patterns import any_glob
from wardn.revert.snapshots import attribution
from wardn.revert.snapshots.attribution import Span
from wardn.revert.snapshots.locating import store_here
from wardn.revert.snapshots.reverting import newest_call
from wardn.revert.snapshots.store import store_folders
from wardn.revert.snapshots.upkeep import opened


class Work(msgspec.Struct):
    """What a revert is to undo. With no `store`, a run's servers undo all of it."""

    store: Path | None = None
    calls: Callable[[Span], bool] | None = None  # default: those of the store's newest session that changed something
    ledger: Path | None = None
    through_servers: frozenset[int] = frozenset()  # the calls of that ledger which its servers undo
    unsure: tuple[str, ...] = ()  # the keys of proxy runs with changes that may be this session's or another's


def work_of_run(ledger: Path, agents: tuple[str, ...] = (), *, files_only: bool) -> Work:
    """A proxy's calls may have done more than change files, so its servers undo them unless files are asked for."""
    run = run_of(ledger) if ledger.exists() else None
    found = store_of_run(ledger) if run and (files_only or run.is_hooked) else None
    if found and agents:
        attempts = [call.attempt for call in Ledger(ledger).calls()]
        theirs = {attempt.seq for attempt in attempts if any_glob(list(agents), attempt.agent)}
        if not theirs:
            raise WardnError("this run has no call of that agent; `wardn log --agent` shows the runs that have")
        return Work(found[0], lambda span: found[1](span) and span.seq in theirs)
    return Work(*found) if found else Work()


def newest_work(*, files_only: bool) -> Work:
    """That of this project's newest session which changed something, be it files or what a server can undo.

    Of a proxy's calls, one with a recorded undo goes to its server, unless it changed a file that it named.
    """
    folder, newest, spans = store_here(), None, []
    if folder is not None and not files_only:
        with opened(folder) as store:
            newest, spans = newest_call(store, store.root), attribution.spans(store)
    runs = [] if files_only else sorted(runs_in(current_folder(), list_runs()), key=lambda run: -run.resumed)
    runs = [run for run in runs if run.door != "serve"]  # it has many agents' work, so it must be named
    for run in (run for run in runs if not run.is_hooked):
        if not os.path.exists(run.ledger) or (newest and (run.ended or math.inf) < newest.started):
            continue
        of_run, ledger = spans_of(run), Path(run.ledger)
        undoable = _undoable(run)
        last = max([run.resumed, *(span.started for span in spans if of_run(span) and span.seq in undoable)])
        if folder and newest and of_run(newest):
            with opened(folder) as store:
                changes = attribution.owned(store, store.root, list(filter(of_run, spans)))
                undoable -= {each.span.seq for each in changes if each.named}
            return Work(folder, functools.partial(_but, of_run, undoable), ledger, frozenset(undoable))
        if (newest is None and run is runs[0]) or (undoable and last > (newest.started if newest else 0)):
            return Work(ledger=ledger)
    return Work(folder)


def with_both_doors(work: Work) -> Work:
    """A coding agent's session is a hook run and the calls that its proxy got meanwhile. Add the other door's.

    A proxy is not told who calls, so a call counts only if the host had no other session open in the project.
    """
    runs = [run for run in runs_in(current_folder(), list_runs()) if run.host and os.path.exists(run.ledger)]
    if work.store is None or all(run.door != "proxy" for run in runs):
        return work
    with opened(work.store) as store:
        root, spans = store.root, attribution.spans(store)
        newest = newest_call(store, root)
        own = next((run for run in runs if newest and spans_of(run)(newest)), None)
        if newest is None or own is None:
            return work
        hooks = [(run, _last_open(run)) for run in runs if run.host == own.host and run.door != "proxy"]

        def callers(span: Span) -> list[ListedRun]:
            return [run for run, last in hooks if run.started <= span.started <= last]

        if len(sessions := callers(newest) if own.door == "proxy" else [own]) != 1:
            return work
        ids, unsure = {span.id for span in filter(spans_of(sessions[0]), spans)}, dict[str, None]()
        for run in (run for run in runs if run.host == own.host and run.door == "proxy"):
            meanwhile = [span for span in filter(spans_of(run), spans) if sessions[0] in callers(span)]
            undoable = _undoable(run) if meanwhile else set()
            for each in attribution.owned(store, root, meanwhile):
                if each.span.seq in undoable and not each.named:
                    continue
                if len(callers(each.span)) == 1:
                    ids.add(each.span.id)
                elif run is not own and not each.change.undone_by and attribution.matters(store, each.change):
                    unsure[run.key] = None
    for span in filter(work.calls or spans_of(own), spans):
        if sessions[0] in (found := callers(span)) or not found:  # a proxy may have served an earlier session too
            ids.add(span.id)
    return msgspec.structs.replace(work, calls=lambda span: span.id in ids, unsure=tuple(unsure))


def _last_open(run: ListedRun) -> float:
    return run.ended or (math.inf if run.state() == "running" else os.stat(run.ledger).st_mtime)


def _undoable(run: ListedRun) -> set[int]:
    return {call.attempt.seq for call in Ledger(Path(run.ledger)).calls() if undo_tools(call)}


def _but(test: Callable[[Span], bool], seqs: set[int], span: Span) -> bool:
    return test(span) and span.seq not in seqs


def store_of_run(ledger: Path) -> tuple[Path, Callable[[Span], bool]] | None:
    """The store that has a run's calls, and a test for them."""
    if (run := run_of(ledger)) is None:
        return None
    of_run = spans_of(run)
    for folder in dict.fromkeys(filter(None, [store_here(run.project), store_here(), *store_folders()])):
        with opened(folder) as store:
            if any(map(of_run, attribution.spans(store))):
                return folder, of_run
    return None


def spans_of(run: ListedRun) -> Callable[[Span], bool]:
    """A ledger's name may have been another run's before, and it may have had another name."""
    path, inode = os.path.realpath(run.ledger), os.stat(run.ledger).st_ino

    def of_run(span: Span) -> bool:
        in_time = run.started <= span.started <= (run.ended or span.started)
        return in_time and (span.session.ledger == path or span.session.ledger_inode == inode)

    return of_run
