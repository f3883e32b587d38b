"""When each run started and ended. Ledgers hold no time, so it is kept here, in the state folder."""

import contextlib
import os
import time
from pathlib import Path
from typing import Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import private_opener
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.base.project import project_root

LOG_NAME = "runs.log"


class Run(msgspec.Struct):
    ledger: str
    door: str
    started: float
    ended: float | None = None
    servers: str = ""  # its servers file, if it had one
    folder: str = ""  # where it started those servers
    project: str = ""


class _Event(msgspec.Struct, omit_defaults=True):
    what: Literal["started", "resumed", "ended", "moved"]
    ledger: str
    time: float
    detail: str = ""  # the door, or where the ledger went
    servers: str = ""
    folder: str = ""
    project: str = ""


def new_ledger_path() -> Path:
    return state_folder("ledgers") / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.jsonl"


def started(ledger: Path, door: str, *, resumed: bool, servers: str = "") -> None:
    folder = project = ""
    with contextlib.suppress(OSError):
        folder, project = servers and os.getcwd(), str(project_root(os.getcwd()))
    _log(_Event("resumed" if resumed else "started", str(ledger), time.time(), door, servers, folder, project))


def ended(ledger: Path) -> None:
    _log(_Event("ended", str(ledger), time.time()))


def moved(ledger: Path, target: Path) -> None:
    _log(_Event("moved", str(ledger), time.time(), str(target)))


def list_runs() -> list[Run]:
    """Oldest first, each under the name that its ledger has now."""
    runs: dict[str, Run] = {}
    path = state_path() / LOG_NAME
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            event = msgspec.convert(loads(line), _Event)
        except ValueError:
            continue  # torn by a crash or a full disk
        run = runs.get(event.ledger)
        if event.what == "started" or (event.what == "resumed" and run is None):
            runs[event.ledger] = Run(event.ledger, event.detail, event.time)
        elif run and event.what == "moved":
            run.ledger = event.detail
            runs[event.detail] = runs.pop(event.ledger)
        elif run:
            run.ended = event.time if event.what == "ended" else None
        if event.what in ("started", "resumed"):
            runs[event.ledger].servers, runs[event.ledger].folder = event.servers, event.folder
            runs[event.ledger].project = event.project
    return sorted(runs.values(), key=lambda run: run.started)


def run_of(ledger: Path) -> Run | None:
    """The latest run that wrote this file, by whatever path."""
    real = os.path.realpath(ledger)
    return next((run for run in reversed(list_runs()) if os.path.realpath(run.ledger) == real), None)


def _log(event: _Event) -> None:
    # A convenience: no run fails for want of it.
    with contextlib.suppress(OSError, WardnError), open(state_folder() / LOG_NAME, "ab", opener=private_opener) as file:
        file.write(dumps(event) + b"\n")
