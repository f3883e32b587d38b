"""What the machine asks its driver to do. Records come first: no command is carried out before they are written."""

from typing import Any, Final

import msgspec

from wardn.core.answers import Answer
from wardn.core.lanes import Lane
from wardn.core.records import Approval, Attempt, Capture, Record, Reversal
from wardn.core.undo import Plan, State
from wardn.guards.screen import Masking
from wardn.policy.calls import Call
from wardn.policy.rulebook import Ruling, Rulings


class Stage:
    """A call's life. It may end at any stage, and skips those that it does not need.

    Not an Enum, whose members take ten times as long to look up.
    """

    UNNUMBERED: Final = "unnumbered"  # `--serial` only: an earlier call still runs
    WAITING: Final = "waiting"  # its verdict depends on an open hold
    HELD: Final = "held"
    QUEUED: Final = "queued"  # behind a fence
    CAPTURING: Final = "capturing"
    RUNNING: Final = "running"
    RECHECKING: Final = "rechecking"  # the capture is repeated, for the drift check
    DONE: Final = "done"


class Entry(msgspec.Struct, eq=False):
    """One call, from its arrival to its last record."""

    handle: Any  # the driver's own object for it
    call: Call
    encoded: bytes
    host_asks: bool = False
    stage: str = Stage.UNNUMBERED
    seq: int = 0
    slot: int = 0
    written: int = 0  # how many records its slot has
    arrival: int = 0  # its number among its agent's calls
    withdrawn: bool = False  # the agent no longer listens
    shown_args: dict[str, Any] = None  # type: ignore[assignment]  # masked; set on numbering
    masking: Masking | None = None
    rulings: Rulings = None  # type: ignore[assignment]  # set on numbering
    ruling: Ruling = None  # type: ignore[assignment]  # set on deciding
    lane: "Lane[Entry]" = None  # type: ignore[assignment]  # set on release
    capture_args: dict[str, Any] | None = None
    state: State | None = None
    plan: Plan | None = None
    answer: Answer | None = None


class Forward(msgspec.Struct, gc=False):
    entry: Entry


class Read(msgspec.Struct, gc=False):
    """Make a capture's read, and report it with `Machine.captured`."""

    entry: Entry
    tool: str
    args: dict[str, Any]


class Finish(msgspec.Struct, gc=False):
    entry: Entry
    answer: Answer


class Refuse(msgspec.Struct, gc=False):
    entry: Entry
    text: str


class Stall(msgspec.Struct, gc=False):
    """Tell the door that the call waits."""

    entry: Entry


class Ask(msgspec.Struct, gc=False):
    entry: Entry
    attempt: Attempt


class Close(msgspec.Struct, gc=False):
    """Tell the reviewers how a hold ended."""

    approval: Approval


class Abandon(msgspec.Struct, gc=False):
    entry: Entry


class Keep(msgspec.Struct, gc=False):
    """Store the secrets that were masked in part of an undo."""

    entry: Entry
    piece: Capture | Reversal
    secrets: dict[str, str]


class Warn(msgspec.Struct, gc=False):
    message: str


Command = Forward | Read | Finish | Refuse | Stall | Ask | Close | Abandon | Keep | Warn

DRAFT = -1  # as an index: what stands for a waiting call, should the run die before it is decided
Write = tuple[int, int, Record | None]  # slot, index in it, and the record; None closes the slot
