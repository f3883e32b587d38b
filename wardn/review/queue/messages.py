"""What the review queue is told by reviewers, by the judge and by its own tasks."""

import msgspec

from wardn.core.records import Approval
from wardn.review.protocol import Approve, Deny, Revoke, Show


class Requested(msgspec.Struct):
    """A reviewer's request. Answered with a `Reply`."""

    request: Approve | Deny | Show | Revoke
    ref: int = 0


class Finding(msgspec.Struct):
    """What one of the queue's tasks has found out about a hold. Without an approval, the hold goes to a person."""

    seq: int
    approval: Approval | None = None
    notes: list[str] = []  # for the person
    scores: dict[str, float] | None = None  # the judge's, where it leaves the call to a person
    escalation: str = ""  # the id of the one that was left
    grant: tuple[str, str] | None = None  # the escalation whose grant was taken, and its reviewer


class Previewed(msgspec.Struct):
    """A preview has shown whether the call could be undone, as only a capture can for a binary file."""

    seq: int
    undoable: bool


class Release(msgspec.Struct):
    """The person's reply lets this call run, now or on an identical retry. Answered with whether that came in time."""

    approval: Approval
    ref: int = 0


class TakeBack(msgspec.Struct):
    """A `Release` whose retry has not come no longer holds."""

    denial: Approval
