"""Keeping all calls off some servers for a while, as a revert of the live run must."""

from typing import Any

import msgspec

from wardn.core.call_state import CallState, Stage
from wardn.core.lanes import Lane


class _Fence(msgspec.Struct, eq=False):
    """It stands in its lanes like a call that runs alone, and that never needs to be started."""

    lanes: set[Lane[Any]]
    announced: bool = False
    stage: str = Stage.DONE


class Fences:
    def __init__(self) -> None:
        self.by_ref: dict[int, _Fence] = {}

    def add(self, ref: int, lanes: set[Lane[Any]]) -> None:
        fence = self.by_ref[ref] = _Fence(lanes)
        for lane in lanes:
            lane.join(fence, fence=True)

    def remove(self, ref: int) -> list[CallState]:
        """Returns the calls that may start now, in the order in which they arrived."""
        fence = self.by_ref.pop(ref, _Fence(set()))
        ready = [entry for lane in fence.lanes for entry in lane.leave(fence) if isinstance(entry, CallState)]
        return sorted(ready, key=lambda entry: entry.seq)

    def newly_standing(self) -> list[int]:
        """Each fence is named once, when all calls before it have ended."""
        found = []
        for ref, fence in self.by_ref.items():
            if not (fence.announced or any(lane.is_queued(fence) for lane in fence.lanes)):
                fence.announced = True
                found.append(ref)
        return found
