"""The secrets that were masked in a ledger's captures, kept in the state folder so that revert can restore them.

A ledger holds no nonce, so secrets are filed under the hash of the masked undo that needs them. Two runs can have
the same masked undo but different secrets. A file's name, `INODE-TIME-KEY.json`, tells those apart: by the run's key,
or for a ledger that was renamed by hand, by its inode. 1.0.0 wrote no key.
"""

import contextlib
import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.core.records import Capture, Reversal
from wardn.ledger import runs

FOLDER = "secrets"


def keep(ledger: Path, run_key: str, seq: int, piece: Capture | Reversal, secrets: dict[str, str]) -> None:
    folder = state_folder(FOLDER, _folder_name(seq, piece))
    write_private(folder / f"{ledger.stat().st_ino}-{time.time_ns()}-{run_key}.json", dumps(secrets))


class UndoSecrets(Protocol):
    """A `Vault`, or a fleet's run."""

    def recall(self, seq: int, piece: Capture | Reversal) -> dict[str, str]: ...

    def forget(self, seq: int, piece: Capture | Reversal) -> None: ...


class Vault:
    """The secrets of one ledger."""

    def __init__(self, ledger: Path, earlier: list[Path] | None = None) -> None:
        run = runs.run_of(ledger)
        self._key = run.key if run else ""
        self._inodes = {str(path.stat().st_ino) for path in [ledger, *(earlier or ())]}

    def recall(self, seq: int, piece: Capture | Reversal) -> dict[str, str]:
        """Each placeholder in the piece, with its true text. Raises WardnError if that cannot be known for sure."""
        if not piece.masked:
            return {}
        files, own = self._files(seq, piece)
        # A copy of a ledger owns none. A run that is on record never takes those that another run's key marks.
        others = [path for path in files if not (self._key and _run_key(path))]
        try:
            candidates = {path.read_bytes() for path in own[-1:] or others}
            secrets = [msgspec.convert(loads(text), dict[str, str]) for text in candidates]
        except (OSError, ValueError):
            secrets = [{}]
        if not secrets:
            raise WardnError(f"its masked secrets are not in the state folder {state_path()}")
        if len(secrets) > 1:
            raise WardnError("several runs masked different secrets here; revert the original ledger, not a copy")
        if not secrets[0]:
            raise WardnError("the state folder's copy of its masked secrets is damaged")
        return secrets[0]

    def forget(self, seq: int, piece: Capture | Reversal) -> None:
        """The call needs no undo any more."""
        if piece.masked:
            _, own = self._files(seq, piece)
            for path in own:
                _remove(path)

    def _files(self, seq: int, piece: Capture | Reversal) -> tuple[list[Path], list[Path]]:
        """All the files for this undo, and those that are this ledger's own, oldest first."""
        files = sorted(
            (state_path() / FOLDER / _folder_name(seq, piece)).glob("*.json"), key=lambda path: path.stem.split("-")[1:]
        )
        return files, list(filter(self._owns, files))

    def _owns(self, path: Path) -> bool:
        key = _run_key(path)
        return key == self._key if key and self._key else path.name.partition("-")[0] in self._inodes


def prune(oldest_kept: Callable[[str], float]) -> None:
    """Remove each file that was written before the time that `oldest_kept` gives for its run's key."""
    for path in (state_path() / FOLDER).glob("*/*"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < oldest_kept(_run_key(path)):
                _remove(path)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
        path.parent.rmdir()


def _run_key(path: Path) -> str:
    return "".join(path.stem.split("-")[2:3])


def _folder_name(seq: int, piece: Capture | Reversal) -> str:
    return hashlib.sha256(dumps([seq, piece.undo, piece.check], sort=True)).hexdigest()[:32]
