"""What the review queue is told by reviewers, by the judge and by its own tasks."""

from collections.abc import Callable
from typing import Any

import msgspec

from wardn.core.records import Approval
from wardn.review.protocol import Approve, Deny, Reply, Revoke, Show


class Requested(msgspec.Struct, tag="requested"):
    """A reviewer's request. Answered with a `Reply`."""

    request: Approve | Deny | Show | Revoke
    ref: int = 0


class Replied(msgspec.Struct, tag="replied"):
    """The answer to a request that only the call's own replica could work out, since it had to read the target."""

    ref: int
    reply: Reply


class Finding(msgspec.Struct, tag="finding"):
    """What one of the queue's tasks has found out about a hold. Without an approval, the hold goes to a person."""

    seq: int
    approval: Approval | None = None
    notes: list[str] = []  # for the person
    scores: dict[str, float] | None = None  # the judge's, where it leaves the call to a person
    escalation: str = ""  # the id of the one that was left
    grant: tuple[str, str] | None = None  # the escalation whose grant was taken, and its reviewer
    replica: int = 0  # the one that took it


class Previewed(msgspec.Struct, tag="previewed"):
    """What a reviewer was shown of a call's target."""

    seq: int
    by: str
    undoable: bool  # only a capture can show that a binary file has no undo
    digest: str  # of the state; empty if it could not be read
    stable: bool = True  # False if it differs at every read


class Rechecked(msgspec.Struct, tag="rechecked"):
    """The target of an approval was read again, and is as its reviewer saw it."""

    asked: Requested
    digest: str


class Release(msgspec.Struct):
    """The person's reply lets this call run, now or on an identical retry. Answered with whether that came in time."""

    approval: Approval
    ref: int = 0


class TakeBack(msgspec.Struct):
    """A `Release` whose retry has not come no longer holds."""

    denial: Approval


class Visit(msgspec.Struct):
    """Run this on a thread with the queue's cases, while the queue waits. A fleet saves and restores them so."""

    work: Callable[[Any], object]
