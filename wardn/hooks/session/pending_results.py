"""The calls that a host was allowed to run and has not reported on, so that a result finds its call's number."""

import contextlib
import hashlib
from pathlib import Path

from wardn.base.bounded import keep_newest
from wardn.base.files import private_opener
from wardn.base.jsontext import dumps
from wardn.hooks.event import HookEvent

KEPT = 4096  # many are never reported: the person declined, or the host crashed


class PendingResults:
    """Calls' numbers by a digest of the call. The oldest is forgotten once there are more than KEPT."""

    def __init__(self, file: Path | None = None) -> None:
        """With a `file`, they outlast the process. A line in it is a number and a key; a number alone ends its wait."""
        self._file = file
        self._keys: dict[int, str] = {}
        if file and file.exists():
            for line in file.read_text("ascii", "replace").splitlines():
                seq, _, key = line.partition(" ")
                if seq.isdecimal():
                    self._change(int(seq), key)
            file.write_text("".join(f"{seq} {key}\n" for seq, key in self._keys.items()))

    def add(self, event: HookEvent, agent: str, seq: int) -> None:
        self._log(seq, call_key(event, agent))

    def take(self, event: HookEvent, agent: str) -> int:
        """0 if the call is unknown. Of identical calls the latest is taken, as earlier ones may never have run."""
        key = call_key(event, agent)
        seq = next((seq for seq in reversed(self._keys) if self._keys[seq] == key), 0)
        if not seq and "tool_use_id" not in event.sent:  # the person or another hook edited the arguments
            seq = next((seq for seq in reversed(self._keys) if self._keys[seq][:16] == key[:16]), 0)
        if seq:
            self._log(seq, "")
        return seq

    def _log(self, seq: int, key: str) -> None:
        self._change(seq, key)
        if self._file:
            with contextlib.suppress(OSError), open(self._file, "a", opener=private_opener) as file:
                file.write(f"{seq} {key}\n")

    def _change(self, seq: int, key: str) -> None:
        if not key:
            self._keys.pop(seq, None)
            return
        self._keys[seq] = key
        keep_newest(self._keys, KEPT)


def call_key(event: HookEvent, agent: str) -> str:
    """Sixteen digits for the tool, and sixteen for the call."""
    sent = event.sent
    parts = [agent, event.session, sent["tool_name"]], sent.get("tool_use_id") or sent["tool_input"]
    return "".join(hashlib.sha256(dumps(part, sort=True)).hexdigest()[:16] for part in parts)
