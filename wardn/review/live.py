"""How reviewers find this user's live runs.

Each run keeps a file under `live/` in the state folder, with its address and token, and holds that file's lock.
The lock dies with the process, so a file that can be locked is stale. The queue file beside the ledger is within
an agent's reach: it holds no token, and our clients take nothing from it but the run's key.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import private_opener, write_private
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.base.posix import try_lock

QUEUE_FORMAT = "wardn-queue/2"


class LiveRun(msgspec.Struct):
    key: str
    url: str
    token: str
    name: str = ""
    ledger: str = ""
    queue: str = ""
    listed_key: str = ""  # `About.key`


@contextlib.contextmanager
def announced(run: LiveRun) -> Iterator[None]:
    """Let reviewers find the run while the block lasts."""
    live_runs()
    entry = state_folder("live") / f"{run.key}.json"
    draft = entry.with_suffix(".tmp")
    with contextlib.ExitStack() as stack:
        try:
            _check_replaceable(Path(run.queue))
            file = stack.enter_context(open(draft, "wb", buffering=0, opener=private_opener))
            stack.callback(_withdraw, entry, run)
            try_lock(file.fileno())
            file.write(dumps(run))
            draft.replace(entry)
            _point(run)
        except OSError as error:
            raise WardnError(f"cannot announce the review queue at {run.queue}: {error.strerror}") from None
        yield


def live_runs() -> list[LiveRun]:
    """Every live run of this user, oldest first. What killed runs left behind is removed."""
    found = []
    for entry in (state_path() / "live").glob("*.json"):
        with contextlib.suppress(OSError, ValueError), entry.open("rb") as file:
            if stale := try_lock(file.fileno()):
                entry.unlink()
            run = msgspec.convert(loads(file.read()), LiveRun)
            if not stale:
                found.append((os.fstat(file.fileno()).st_mtime, run))
            elif pointed_key(Path(run.queue)) == run.key:
                Path(run.queue).unlink()
    return [run for _, run in sorted(found, key=lambda pair: pair[0])]


def pointed_key(queue: Path) -> str | None:
    """The run that a queue file names: None if there is no such file, "" if it names none."""
    try:
        pointer = loads(queue.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return ""
    return str(pointer.get("run", "")) if isinstance(pointer, dict) else ""


def is_queue_file(path: Path) -> bool:
    """Whether writing a pointer here loses nothing: the file is missing, empty or a queue of any version."""
    try:
        with path.open("rb") as file:
            head = file.read(200)
    except (FileNotFoundError, IsADirectoryError):
        return not path.exists()
    return not head.strip() or b'"wardn-queue/' in head


def _check_replaceable(queue: Path) -> None:
    if (queue.exists() and not queue.is_file()) or not is_queue_file(queue):
        raise WardnError(f"{queue} exists and is not a queue file; choose another with --queue")


def _point(run: LiveRun) -> None:
    Path(run.queue).parent.mkdir(parents=True, exist_ok=True)
    write_private(Path(run.queue), dumps({"format": QUEUE_FORMAT, "run": run.key, "url": run.url}) + b"\n")


def _withdraw(entry: Path, run: LiveRun) -> None:
    with contextlib.suppress(OSError):
        entry.with_suffix(".tmp").unlink(missing_ok=True)
        entry.unlink(missing_ok=True)
        if pointed_key(Path(run.queue)) == run.key:
            Path(run.queue).unlink()
            for other in live_runs():
                if other.queue == run.queue:
                    _point(other)
