"""What the state folder keeps of an agent session between one governor and the next: above all, its ledger."""

import hashlib
import os
import time
from pathlib import Path

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder
from wardn.ledger import runs
from wardn.ledger.names import numbered

ABANDONED_S = 24 * 3600  # a session that never ended gives its ledger up after this long without a record


class SessionState:
    def __init__(self, key: str) -> None:
        self._key = key
        self.folder = state_folder("sessions", key)
        self.pending = self.folder / "awaited"
        self._pointer = self.folder / "ledger"

    @property
    def ledger(self) -> Path | None:
        return Path(os.fsdecode(self._pointer.read_bytes())) if self._pointer.exists() else None

    @property
    def is_open(self) -> bool:
        return (ledger := self.ledger) is not None and _owner(ledger) == self._key

    def choose_ledger(self, asked: Path | None) -> Path:
        """An idle session holds no lock on its ledger, so a claim keeps other sessions from spending its budget."""
        ledger = self.ledger or asked or runs.new_ledger_path()
        try:
            with posix.folder_lock(self.folder.parent):
                if _owner(ledger) not in ("", self._key) and not _abandoned(ledger):
                    ledger = next(other for other in numbered(ledger) if not other.exists())
                if not ledger.exists():
                    ledger.parent.mkdir(parents=True, exist_ok=True)
                    ledger.touch(0o600)
                    self.pending.unlink(missing_ok=True)
                self.claim(ledger)
        except OSError as error:
            raise WardnError(f"cannot write ledger {ledger}: {error.strerror}") from None
        return ledger

    def claim(self, ledger: Path) -> None:
        if self.ledger != ledger:
            self.release()
            write_private(self._pointer, os.fsencode(ledger))
        _claim_of(ledger).write_text(self._key)

    def release(self) -> None:
        if self.is_open and self.ledger:
            _claim_of(self.ledger).unlink()
        self.pending.unlink(missing_ok=True)


def _claim_of(ledger: Path) -> Path:
    return state_folder("sessions", "claims") / hashlib.sha256(os.fsencode(ledger.resolve())).hexdigest()[:24]


def _owner(ledger: Path) -> str:
    claim = _claim_of(ledger)
    return claim.read_text() if claim.exists() and ledger.exists() else ""


def _abandoned(ledger: Path) -> bool:
    return time.time() - max(ledger.stat().st_mtime, _claim_of(ledger).stat().st_mtime) > ABANDONED_S
