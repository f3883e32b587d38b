"""The secrets that were masked in a ledger's captures, kept in the state folder so that revert can restore them.

A ledger holds no nonce, so secrets are filed under the hash of the masked undo that needs them. Two runs can have
the same masked undo but different secrets; the ledger's inode, which survives a rename, tells those apart.
"""

import hashlib
import time
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.core.records import Capture, Reversal


def keep(ledger: Path, seq: int, piece: Capture | Reversal, secrets: dict[str, str]) -> None:
    folder = state_folder("secrets", _key(seq, piece))
    write_private(folder / f"{ledger.stat().st_ino}-{time.time_ns()}.json", dumps(secrets))


def recall(ledger: Path, seq: int, piece: Capture | Reversal) -> dict[str, str]:
    """Each placeholder in the piece, with its true text. Raises WardnError if that cannot be known for sure."""
    if not piece.masked:
        return {}
    folder = state_path() / "secrets" / _key(seq, piece)
    own = sorted(folder.glob(f"{ledger.stat().st_ino}-*.json"))
    candidates = {path.read_bytes() for path in own[-1:] or folder.glob("*.json")}
    if not candidates:
        raise WardnError(f"its masked secrets are not in the state folder {state_path()}")
    if len(candidates) > 1:
        raise WardnError("several runs masked different secrets here; revert the original ledger, not a copy")
    secrets: dict[str, str] = loads(candidates.pop())
    return secrets


def _key(seq: int, piece: Capture | Reversal) -> str:
    return hashlib.sha256(dumps([seq, piece.undo, piece.check], sort=True)).hexdigest()[:32]
