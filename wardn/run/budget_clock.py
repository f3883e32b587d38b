"""The clock behind budget windows. A ledger holds no time, so the last window used is kept in the state folder."""

import hashlib
import math
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path


class Windows:
    def __init__(self, ledger: Path, *, resumed: bool, clock: Callable[[], float] = time.time) -> None:
        self._name = hashlib.sha256(bytes(ledger)).hexdigest()[:32] + ".json"
        self._clock = clock
        self._lengths: set[float] = set()
        self._next_turn = math.inf
        self._current: dict[float, int] = {}  # by length in seconds, counted from the UTC epoch
        if resumed:
            try:
                saved = (state_path() / "windows" / self._name).read_bytes()
                self._current = msgspec.json.decode(saved, type=dict[float, int])
            except (OSError, ValueError):
                pass  # then the spend on record counts against the present window, which refills nothing

    def follow(self, lengths: set[float]) -> None:
        self._lengths = lengths
        self._next_turn = -math.inf if lengths else math.inf

    def due(self) -> bool:
        return self._clock() >= self._next_turn

    def turned(self) -> list[float]:
        """The lengths of the windows that have ended since the last call. It writes to the disk."""
        now = self._clock()
        # A clock that is set back must not earn the same window twice.
        present = {length: max(int(now // length), self._current.get(length, 0)) for length in sorted(self._lengths)}
        turned = [length for length, number in present.items() if number > self._current.get(length, number)]
        try:
            # Saved before the turn is recorded: a crash in between loses a refill, and never doubles one.
            write_private(state_folder("windows") / self._name, msgspec.json.encode(present))
        except (OSError, WardnError) as error:
            log.warning(f"budget windows cannot turn: {error}")
            self._next_turn = now + 1
            return []
        self._current = present
        self._next_turn = min((number + 1) * length for length, number in present.items())
        return turned
