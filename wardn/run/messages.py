"""What a run's actors tell and ask each other, besides the core's events and commands. A question has a `ref`."""

from typing import Any

import msgspec

from wardn.core.records import Attempt, Fact, Notice


class Flush(msgspec.Struct):
    """Answered once everything before it has been dealt with. For the governor, that means recorded."""

    ref: int = 0


class Drain(msgspec.Struct):
    """Cancel the holds and refuse new calls. Answered once the running calls have had their replies."""

    ref: int = 0


class Inspect(msgspec.Struct):
    """Answered with the actor's figures, as a dict."""

    ref: int = 0


class SpendSteer(msgspec.Struct):
    """Answered with whether the agent's steer budget had room for one more."""

    agent: str
    ref: int = 0


class Elicit(msgspec.Struct):
    """Put a yes-or-no question to the person behind a call. Answered with None if they cannot be asked."""

    id: int
    question: str
    ref: int = 0


class Noted(msgspec.Struct):
    """A record that reviewers or the judge should know of."""

    record: Attempt | Notice | Fact
    about: tuple[str, dict[str, Any]] | None = None  # the tool and masked arguments of the call that it concerns


class Stop(msgspec.Struct):
    """The last message that each actor gets."""
