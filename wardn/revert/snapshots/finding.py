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
from wardn.base.project import possible_roots
from wardn.ledger.runs import Run, list_runs, run_of, runs_in
from wardn.policy.patterns import any_glob
from wardn.revert.snapshots import attribution
from wardn.revert.snapshots.attribution import Span
from wardn.revert.snapshots.reverting import newest_call
from wardn.revert.snapshots.store import folder_of, store_folders
from wardn.revert.snapshots.upkeep import opened


class Work(msgspec.Struct):
    """What a revert is to undo. With no `store`, a run's servers undo all of it."""

    store: Path | None = None
    calls: Callable[[Span], bool] | None = None  # default: those of the store's newest session that changed something
    ledger: Path | None = None
    through_servers: frozenset[int] = frozenset()  # the calls of that ledger which its servers undo


def work_of_run(ledger: Path, agents: tuple[str, ...] = (), *, files_only: bool) -> Work:
    """A proxy's calls may have done more than change files, so its servers undo them unless files are asked for."""
    run = run_of(ledger) if ledger.exists() else None
    found = store_of_run(ledger) if run and (files_only or run.door.startswith("hook")) else None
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
            newest, spans = newest_call(store, store.recall("root", bytes) or b""), attribution.spans(store)
    runs = [] if files_only else sorted(runs_in(os.getcwd(), list_runs()), key=lambda run: -run.resumed)
    for run in (run for run in runs if not run.door.startswith("hook")):
        if not os.path.exists(run.ledger) or (newest and (run.ended or math.inf) < newest.started):
            continue
        of_run, ledger = _of_run(run), Path(run.ledger)
        undoable = {call.attempt.seq for call in Ledger(ledger).calls() if undo_tools(call)}
        last = max([run.resumed, *(span.started for span in spans if of_run(span) and span.seq in undoable)])
        if folder and newest and of_run(newest):
            with opened(folder) as store:
                changes = attribution.owned(store, store.recall("root", bytes) or b"", list(filter(of_run, spans)))
                undoable -= {each.span.seq for each in changes if each.named}
            return Work(folder, functools.partial(_but, of_run, undoable), ledger, frozenset(undoable))
        if (newest is None and run is runs[0]) or (undoable and last > (newest.started if newest else 0)):
            return Work(ledger=ledger)
    return Work(folder)


def _but(test: Callable[[Span], bool], seqs: set[int], span: Span) -> bool:
    return test(span) and span.seq not in seqs


def store_here() -> Path | None:
    """The store of the nearest project that holds this folder."""
    folders = (folder_of(os.fsencode(root)) for root in possible_roots(os.getcwd()))
    return next((folder for folder in folders if (folder / "store.db").exists()), None)


def store_of_run(ledger: Path) -> tuple[Path, Callable[[Span], bool]] | None:
    """The store that has a run's calls, and a test for them."""
    if (run := run_of(ledger)) is None:
        return None
    of_run = _of_run(run)
    for folder in dict.fromkeys(filter(None, [store_here(), *store_folders()])):
        with opened(folder) as store:
            if any(map(of_run, attribution.spans(store))):
                return folder, of_run
    return None


def _of_run(run: Run) -> Callable[[Span], bool]:
    """A ledger's name may have been another run's before, and it may have had another name."""
    path, inode = os.path.realpath(run.ledger), os.stat(run.ledger).st_ino

    def of_run(span: Span) -> bool:
        in_time = run.started <= span.started <= (run.ended or span.started)
        return in_time and (span.session.ledger == path or span.session.ledger_inode == inode)

    return of_run
