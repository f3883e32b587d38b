"""What the machine knows of one call, from its arrival to its last record."""

from typing import Any, Final

import msgspec

from wardn.core.answers import Answer
from wardn.core.events import Arrived
from wardn.core.grounds import NO_GROUNDS, Grounds
from wardn.core.lanes import Lane
from wardn.core.records import Files
from wardn.core.screening import call_digest
from wardn.core.seen import Inquiry
from wardn.core.undo import Plan, State
from wardn.guards.screen import Masking
from wardn.policy.calls import Call, Disk
from wardn.policy.rulings import Ruling, Rulings


class Stage:
    """A call's life, in order. It may end at any stage, and skips those that it does not need.

    Not an Enum, whose members take ten times as long to look up.
    """

    WAITING: Final = "waiting"  # its verdict depends on an open hold, or on what an earlier call remembers
    HELD: Final = "held"
    QUEUED: Final = "queued"  # behind a fence
    CAPTURING: Final = "capturing"
    RUNNING: Final = "running"
    RECHECKING: Final = "rechecking"  # the capture is repeated, for the drift check
    SCREENING: Final = "screening"  # its result is being masked
    DONE: Final = "done"


class CallState(msgspec.Struct, eq=False):
    arrived: Arrived
    call: Call
    rulings: Rulings  # what the policy says, after each past
    shown_args: dict[str, Any]  # masked
    masking: Masking | None
    seq: int
    slot: int  # its place in the ledger
    arrival: int  # its number among its agent's calls
    turns: int  # how many budget windows had turned before it came
    shown_disk: Disk | None = None  # masked
    grounds: Grounds = NO_GROUNDS
    stage: str = Stage.DONE
    written: int = 0  # how many records its slot has
    withdrawn: bool = False  # the agent no longer listens
    undo_bytes: int = 0  # the size of all that its undo is made from
    ruling: Ruling = None  # type: ignore[assignment]  # set on deciding
    lane: "Lane[CallState]" = None  # type: ignore[assignment]  # set on release
    capture_args: dict[str, Any] | None = None
    state: State | None = None
    plan: Plan | None = None
    files: Files | None = None
    answer: Answer | None = None
    twins: tuple[tuple[int, int], ...] = ()  # the id and seq of each identical call that waits for this one's result
    expects: str = ""  # as in `Decided`
    inquiry: Inquiry | None = None
    remembers: bool = False  # later calls may wait for what it adds to a set
    kept_place: bool = False  # while it waited, no later call to its server went ahead

    @property
    def digest(self) -> bytes:
        return self.arrived.digest or call_digest(self.call)
