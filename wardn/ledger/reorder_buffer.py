"""Where records wait for their turn: in memory, and past a few megabytes in a nameless file on disk."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlite3

IN_MEMORY_BYTES = 4 << 20
_OVERHEAD = 150  # of keeping one line in a dict of dicts
_NOTHING: dict[int, bytes] = {}


class ReorderBuffer:
    """Holds lines by slot and index until their slot is taken. One slot may be in memory and on disk at once."""

    def __init__(self) -> None:
        self.last_slot = -1  # the highest that was ever put
        self._memory: dict[int, dict[int, bytes]] = {}
        self._size = 0
        self._disk: sqlite3.Connection | None = None
        self._last_on_disk = -1

    @property
    def spilled(self) -> bool:
        return self._disk is not None

    def put(self, slot: int, index: int, line: bytes) -> None:
        """A second line for one position replaces the first."""
        lines = self._memory.get(slot)
        if lines is None:
            self._memory[slot] = {index: line}
            if slot > self.last_slot:
                self.last_slot = slot
        else:
            lines[index] = line
        self._size += len(line) + _OVERHEAD
        if self._size > IN_MEMORY_BYTES:
            self._spill()

    def take(self, slot: int) -> dict[int, bytes]:
        """A slot's lines by index. Slots are taken in rising order."""
        lines = self._memory.pop(slot, _NOTHING)
        for line in lines.values():
            self._size -= len(line) + _OVERHEAD
        if self._disk is not None:
            lines = dict(self._disk.execute("SELECT n, line FROM lines WHERE slot = ? ORDER BY n", (slot,))) | lines
            if slot >= self._last_on_disk:
                self._disk.close()
                self._disk = None
        return lines

    def in_memory(self) -> Iterator[tuple[int, int, bytes]]:
        return ((slot, index, line) for slot, lines in self._memory.items() for index, line in lines.items())

    def _spill(self) -> None:
        import sqlite3

        try:
            if self._disk is None:
                disk = sqlite3.connect("", check_same_thread=False)  # threads take turns with it
                disk.execute("CREATE TABLE lines (slot, n, line, PRIMARY KEY (slot, n))")
                self._disk = disk
            self._last_on_disk = max(self._last_on_disk, *self._memory)
            with self._disk:
                self._disk.executemany("REPLACE INTO lines VALUES (?, ?, ?)", self.in_memory())
        except sqlite3.Error:
            self._size -= IN_MEMORY_BYTES  # no room on disk: memory is better than loss, so try again later
        else:
            self._memory, self._size = {}, 0
