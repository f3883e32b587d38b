"""One trigger for all the layouts that start at a telling name. With one for each, Hyperscan compiles twice as long."""

from wardn.guards.clues import Choice, Layout
from wardn.guards.secrets.dumps import HEADS_TUPLES
from wardn.guards.secrets.html_tables import ENDS_CELL
from wardn.guards.secrets.leaders import AFTER_MARK, BEFORE_LEADER
from wardn.guards.secrets.names import COMMON_ENDING
from wardn.guards.secrets.records import HEADS_ROWS, OPENS_BLOCK
from wardn.guards.secrets.tables import BEFORE_CELL, HEADS_FRAME, IN_LAST_CELLS


def _candidates(data: bytes | memoryview, at: int) -> tuple[Layout, ...]:
    """Their triggers end differently."""
    last = data[at - 1]
    if last in b"\r\n" or (last in b"nr" and data[at - 2] == ord("\\")):
        opens_block = bytes(data[max(at - 64, 0) : at - 1]).rstrip(b"\\").endswith(b":")
        return (OPENS_BLOCK,) if opens_block else (IN_LAST_CELLS, HEADS_FRAME)
    if last in b",](":
        return (HEADS_TUPLES,) if last == ord("(") else (HEADS_TUPLES, HEADS_ROWS)
    if last in b"._-" or AFTER_MARK.match(data, at):
        return (BEFORE_LEADER,)
    return (OPENS_BLOCK if last in b"{[" else ENDS_CELL if last == ord("/") else BEFORE_CELL,)


_LAYOUTS = (OPENS_BLOCK, HEADS_ROWS, HEADS_TUPLES, BEFORE_CELL, BEFORE_LEADER, IN_LAST_CELLS, ENDS_CELL)
_TAILS = (each.trigger.removeprefix(COMMON_ENDING) for each in _LAYOUTS)
CHOICE = Choice(f"{COMMON_ENDING}(?:{'|'.join(_TAILS)})", _candidates)
