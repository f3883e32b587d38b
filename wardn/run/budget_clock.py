"""The clock behind budget windows. A ledger holds no time, so the window in force is kept in the state folder."""

import math
import time
from pathlib import Path

import msgspec

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.core.records import Turn
from wardn.ledger.names import state_name

_Place = tuple[int, int | None]  # the number of the window in force, counted from the UTC epoch, and of the one before
Places = dict[float, _Place]  # by length in seconds


class Windows:
    """Says when windows turn. No change of the clock earns a window twice, or stops the windows for long.

    A clock that goes back by one window is waited for. One that goes back further is followed, with no refill; and if
    it returns to the window that it last left, what was spent there counts again.
    """

    def __init__(self, ledger: Path, *, resumed: bool) -> None:
        self._name = state_name(ledger)
        self._lengths: set[float] = set()
        self._quiet = (-math.inf, math.inf)  # between these times, nothing changes
        self.places: Places = {}
        if resumed:
            try:
                text = (state_path() / "windows" / self._name).read_bytes()
                saved = msgspec.json.decode(text, type=dict[float, int | _Place])  # 1.0.0 kept one number
                self.places = {length: (at, None) if isinstance(at, int) else at for length, at in saved.items()}
            except (OSError, ValueError):
                pass  # then the spend on record counts against the present window, which refills nothing

    def follow(self, lengths: set[float]) -> None:
        self._lengths = lengths
        self._quiet = (0, 0) if lengths else (-math.inf, math.inf)

    def due(self) -> bool:
        return not self._quiet[0] <= time.time() < self._quiet[1]

    def turned(self) -> list[Turn]:
        """The turns since the last call. It writes to the disk."""
        now = time.time()
        places, turns = turn_places(self.places, self._lengths, now)
        try:
            # Saved before the turn is recorded: a crash in between loses a refill, and never doubles one.
            write_private(state_folder("windows") / self._name, msgspec.json.encode(places))
        except (OSError, WardnError) as error:
            log.warning(f"budget windows cannot turn: {error}")
            self._quiet = now, now + 1
            return []
        self.places = places
        self._quiet = (
            max(((number - 1) * length for length, (number, _) in places.items()), default=-math.inf),
            min(((number + 1) * length for length, (number, _) in places.items()), default=math.inf),
        )
        return turns


def turn_places(before: Places, lengths: set[float], now: float) -> tuple[Places, list[Turn]]:
    """Where windows of these lengths stand now, and the turns that have taken them there."""
    places: Places = {}
    turns: list[Turn] = []
    for length in sorted(lengths):
        number = int(now // length)
        current, left = places[length] = before.get(length, (number, None))
        if number > current:
            places[length] = number, None if number == left else current
            if number != left:
                turns.append(Turn(length, "forward"))
        elif number < current - 1:
            places[length] = number, current
            if number == left:
                turns.append(Turn(length, "back"))
            log.warning(
                f"the clock has gone back by {current - number} budget windows of {length:g} s. "
                "They follow it, and what was spent stays spent until the next one begins"
            )
    return places, turns
