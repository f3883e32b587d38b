"""What the machine asks of the other actors. Records come first: no command is sent before they are written."""

from typing import Any

import msgspec

from wardn.core.answers import Answer
from wardn.core.records import Approval, Attempt, Capture, Record, Reversal
from wardn.core.sets import Addition
from wardn.policy.schema import Reviewers

# To whoever runs the call: its server's actor, or else its door.


class Forward(msgspec.Struct, gc=False):
    """Run the call, and post `Answered` or `Lost`. For a hosted call it means "no objection", and is the last word."""

    id: int
    seq: int
    server: str
    args: bytes
    writes: bool  # so its records must be on the disk itself first
    hosted: bool = False
    question: str = ""  # what the host must ask the person before it runs the call
    reveal: bool = False  # its rule lets the agent read the secrets in its result
    unmasked: tuple[str, ...] = ()  # the arguments that differ from what the door brought


class Read(msgspec.Struct, gc=False):
    """Call another tool of the call's server, and post `Captured`. With a `ref` it is a question, for a preview."""

    id: int
    seq: int
    server: str
    tool: str
    args: dict[str, Any]
    ref: int = 0


class Abandon(msgspec.Struct, gc=False):
    """Nobody waits for the forwarded call any more."""

    id: int
    server: str


# To the call's door. `Finish` or `Refuse` is the last word, also for a call that was cancelled.


class Stall(msgspec.Struct, gc=False):
    """The call waits for a person, or behind a call that does."""

    id: int
    seq: int


class Finish(msgspec.Struct, gc=False):
    id: int
    seq: int
    answer: Answer
    twin_of: int = 0  # the id of the call that ran in this one's place; its own `Finish` comes after this


class Refuse(msgspec.Struct, gc=False):
    id: int
    seq: int
    text: str


# To the review queue.


class Hold(msgspec.Struct, frozen=True, gc=False):
    """A call that waits for review."""

    id: int
    attempt: Attempt  # masked
    digest: str  # of the true call, and so equal for an identical retry
    concerns: tuple[str, ...]  # what guards want a person to weigh
    undoable: bool
    tainted: bool
    person: bool  # only a person may release it
    host_asks: bool
    preview: Read | None  # the read that shows what the call would change
    args: dict[str, Any]  # the true arguments, which a preview masks together with what it read
    marks: tuple[str, ...] = ()  # all that its agent bears; `tainted` says that `untrusted` is among them
    reviewers: tuple[Reviewers, ...] = ()  # who must agree
    grounds: str = ""  # which part of it is held, and what that would lose


class Close(msgspec.Struct, gc=False):
    """How a hold ended."""

    approval: Approval


# For the governor itself.


class Keep(msgspec.Struct, gc=False):
    """Store the secrets that were masked in part of an undo."""

    id: int
    seq: int
    piece: Capture | Reversal
    secrets: dict[str, str]


class Given(msgspec.Struct, gc=False):
    """For the intake: the personal placeholders that an agent gets, with their true values. A fleet seals it."""

    seq: int
    agent: str
    conversation: str
    values: dict[str, Any]


class Warn(msgspec.Struct, gc=False):
    message: str


Command = Forward | Read | Abandon | Stall | Finish | Refuse | Hold | Close | Keep | Warn | Addition | Given

DRAFT = -1  # as an index: what stands for a waiting call, should the run die before it is decided
Write = tuple[int, int, Record | None]  # slot, index in it, and the record; None closes the slot
