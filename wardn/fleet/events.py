"""What a fleet's log holds. No event has a true argument, result or secret: each is masked by the replica that made it.

These are stored, so a change to one needs a step in `schema.STEPS`.
"""

from typing import Any

import msgspec

from wardn.base.jsontext import dumps, loads
from wardn.core.events import Decided, Expired, Fence, Happened, Unfence
from wardn.core.grounds import NO_GROUNDS, Grounds
from wardn.core.records import Capture, Files, Reload, Result
from wardn.core.seen import Inquiry
from wardn.core.sets import Addition
from wardn.policy.calls import Call, Disk, Evidence
from wardn.policy.rulings import Costs
from wardn.review.queue.messages import Finding, Previewed, Rechecked, Replied, Requested


class _Event(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class Arrival(_Event, tag="arrival"):
    """A call after the screen, with what matching found. Every replica concludes the same rulings from that."""

    id: int
    policy: int  # the number of the policy that it was matched against
    call: Call
    found: list[Evidence]
    costs: Costs = ()
    digest: bytes = b""  # if `call` alone does not tell it from other calls
    masked: bool = False
    stand_in: int = 0  # what its placeholders have in place of a seq
    disk: Disk | None = None
    inquiry: Inquiry | None = None
    grounds: Grounds = NO_GROUNDS
    veto: str = ""  # as in `Screened`
    host_asks: bool = False  # these three as in `Arrived`
    note: str = ""
    tools: frozenset[str] | None = None
    keeps_evidence: bool = False  # the rest as in `Rulings`
    unread: str = ""
    matching: int = 1
    used_place: bool = False
    is_command: bool = False


class CaptureRead(_Event, tag="capture"):
    id: int
    record: Capture


class Outcome(_Event, tag="outcome"):
    """A result after the screen."""

    id: int
    record: Result
    planted: str | None = None
    score: float | None = None
    shows_placeholders: bool = False
    additions: list[Addition] | None = None
    files: Files | None = None
    for_twins: tuple[dict[str, Any], bool] | None = None  # its fields and `error`, if a twin waits on another replica


class LateOutcome(_Event, tag="late"):
    """The result of a hosted call, with the little that recording it needs of the call."""

    outcome: Outcome
    call: Call
    digest: bytes
    rule: str
    taints: tuple[str, ...] = ()


class GaveUp(_Event, tag="gave up"):
    """As `Machine.cancel`, but the call's replica also knows whether it was sent."""

    id: int
    why: str
    sent: bool


class Lapsed(_Event, tag="lapsed"):
    """The call's replica is leaving, so the call ends if it still waits for a person."""

    id: int


class Spoke(_Event, tag="spoke"):
    """`Heard` without the words."""

    agent: str
    conversation: str = ""
    said: bytes = b""


class PolicyOffer(_Event, tag="policy"):
    identity: str
    record: Reload
    sealed: bytes = b""  # the true document and variables, if the record has some of them masked
    at_start: bool = False  # then it counts only if the run never had it


class Left(_Event, tag="left"):
    """The replica in whose name this stands is gone, and all its calls end. It may come back with new ones."""


ForQueue = Requested | Replied | Finding | Previewed | Rechecked
Event = (
    Arrival | CaptureRead | Outcome | LateOutcome | GaveUp | Lapsed | Spoke | PolicyOffer | Left
    | Decided | Expired | Happened | Fence | Unfence | ForQueue
)  # fmt: skip


class Batch(msgspec.Struct, gc=False):
    position: int
    replica: int
    at: float  # by the database's clock
    events: list[Event]
    size: int  # in bytes


_decode = msgspec.json.Decoder(list[Event]).decode


def decode(body: bytes) -> list[Event]:
    try:
        return _decode(body)
    except ValueError:  # a lone surrogate
        return msgspec.convert(loads(body), list[Event])


LEFT = dumps([Left()])
