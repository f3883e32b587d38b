"""The list of runs: where and when each started and ended. It is `runs.log` in the state folder, one event a line."""

import contextlib
import hashlib
import os
import re
import time
from pathlib import Path
from typing import Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import private_opener
from wardn.base.home import installed_path, state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.base.project import current_folder, possible_roots, project_root
from wardn.ledger.names import is_live
from wardn.policy.schema import Retention

LOG_NAME = "runs.log"
KEEP_DAYS = Retention().calls

State = Literal["running", "ended", "crashed", "missing"]


class ListedRun(msgspec.Struct):
    """What the list knows of one run. Its ledger has the rest."""

    key: str  # it follows from the first event, so the runs of every release have one
    ledger: str
    door: str
    started: float
    resumed: float  # its latest start
    ended: float | None = None
    servers: str = ""  # its servers file, if it had one
    folder: str = ""  # where it started those servers
    project: str = ""
    keep_days: float = KEEP_DAYS  # its policy's `retention_days.calls`
    recovered: list[float] = []  # its starts that followed a crash

    @property
    def is_hooked(self) -> bool:
        return self.door.startswith("hook ")

    @property
    def host(self) -> str:
        """The agent's program. `wardn install` names a proxy's servers file after it, at times with `-code` added."""
        if self.is_hooked:
            return self.door.removeprefix("hook ")
        folder, name = os.path.split(self.servers)
        wired = re.match(r"(.+?)(-code)?-(user|project)-", name) if folder == str(installed_path()) else None
        return wired[1] if wired else ""

    def state(self) -> State:
        ledger = Path(self.ledger)
        try:
            if self.ended is None:
                return "running" if is_live(ledger) else "crashed"
            ledger.stat()
        except OSError:
            return "missing"
        return "ended"


class _Event(msgspec.Struct, omit_defaults=True):
    what: Literal["started", "resumed", "ended", "moved", "retention", "project moved"]
    ledger: str
    time: float
    detail: str = ""  # the door, or where the ledger or the project went
    servers: str = ""
    folder: str = ""
    project: str = ""
    keep_days: float = KEEP_DAYS
    key: str = ""  # another run may have taken the ledger's name since


def new_ledger_path() -> Path:
    return state_folder("ledgers") / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.jsonl"


def started(ledger: Path, door: str, *, resumed: bool, servers: str = "", keep_days: float = KEEP_DAYS) -> str:
    """Returns the run's key."""
    event = _Event("resumed" if resumed else "started", str(ledger), time.time(), door, servers, keep_days=keep_days)
    with contextlib.suppress(OSError):
        event.folder, event.project = servers and os.getcwd(), str(project_root(os.getcwd()))
    earlier = run_of(ledger) if resumed else None
    event.key = earlier.key if earlier else ""
    _append(event)
    return event.key or _key(event)


def ended(key: str, ledger: Path) -> None:
    _append(_Event("ended", str(ledger), time.time(), key=key))


def retention_changed(key: str, keep_days: float) -> None:
    _append(_Event("retention", "", time.time(), keep_days=keep_days, key=key))


def moved(ledger: Path, target: Path) -> None:
    _append(_Event("moved", str(ledger), time.time(), str(target)))


def project_moved(old: str, new: str) -> None:
    _append(_Event("project moved", "", time.time(), new, project=old))


def list_runs() -> list[ListedRun]:
    """Oldest first, each under the name that its ledger has now. A run whose name a later one took is left out."""
    by_name: dict[str, ListedRun] = {}
    by_key: dict[str, ListedRun] = {}
    for event in _read_events():
        if event.what == "project moved":
            by_name = {run.ledger: run for run in (_after_move(run, event) for run in by_name.values())}
            continue
        run = by_key.get(event.key) or by_name.get(event.ledger)
        if event.what == "started" or (event.what == "resumed" and run is None):
            run = ListedRun(_key(event), event.ledger, event.detail, event.time, event.time)
            by_key[run.key] = run
        if run is None:
            continue
        if event.what == "retention":
            run.keep_days = event.keep_days
            continue
        if event.what == "ended":
            run.ended = event.time
        elif event.what != "moved":
            if run.ended is None and event.time != run.started:
                run.recovered.append(event.time)
            run.ended, run.resumed, run.keep_days = None, event.time, event.keep_days
            run.servers, run.folder, run.project = event.servers, event.folder, event.project
        if by_name.get(run.ledger) is run:
            del by_name[run.ledger]
        run.ledger = event.detail if event.what == "moved" else event.ledger
        by_name[run.ledger] = run
    return sorted(by_name.values(), key=lambda run: run.started)


def run_of(ledger: Path) -> ListedRun | None:
    """The latest run that wrote this file, by whatever path."""
    real, found = os.path.realpath(ledger), list_runs()[::-1]
    named = next((run for run in found if run.ledger == str(ledger)), None)
    return named or next((run for run in found if os.path.realpath(run.ledger) == real), None)


def run_keyed(key: str) -> ListedRun:
    """The start of a key is enough, if only one run has it."""
    found = [run for run in list_runs() if run.key.startswith(key)]
    if len(found) != 1:
        raise WardnError(f"--run {key}: {'several runs have' if found else 'no run has'} such a key; see `wardn runs`")
    return found[0]


def runs_in(folder: str, among: list[ListedRun]) -> list[ListedRun]:
    """The runs of the project that holds this folder. The home folder is no project of the folders in it."""
    for project in possible_roots(folder):
        if found := [run for run in among if run.project and Path(run.project) == project]:
            return found
    return []


def newest_here() -> ListedRun:
    if found := runs_in(current_folder(), list_runs()):
        return max(found, key=lambda run: run.resumed)
    root = project_root(current_folder())
    raise WardnError(f"no run is on record for {root}; give --ledger, or --run from `wardn runs`")


def _after_move(run: ListedRun, move: _Event) -> ListedRun:
    for field in ("ledger", "servers", "folder", "project"):
        if (path := Path(getattr(run, field))).is_relative_to(move.project):
            setattr(run, field, str(move.detail / path.relative_to(move.project)))
    return run


def _read_events() -> list[_Event]:
    path, events = state_path() / LOG_NAME, []
    if not path.exists():
        return []
    for line in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError):  # torn by a crash or a full disk
            events.append(event := msgspec.convert(loads(line), _Event))
            if event.folder and not event.project:  # 1.0.0 kept only the folder
                event.project = str(project_root(event.folder))
    return events


def _key(first: _Event) -> str:
    return hashlib.sha256(dumps([first.ledger, first.time])).hexdigest()[:8]


def _append(event: _Event) -> None:
    # A convenience: no run fails for want of it.
    with contextlib.suppress(OSError, WardnError), open(state_folder() / LOG_NAME, "ab", opener=private_opener) as file:
        file.write(dumps(event) + b"\n")
