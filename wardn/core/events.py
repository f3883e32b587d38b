"""What the governor is told. A call is named by the `id` that its door gave it, and has a `seq` only once numbered."""

from typing import Any

import msgspec

from wardn.core.answers import Answer
from wardn.core.records import Approval, Fact, Files
from wardn.policy.calls import Call


class Arrived(msgspec.Struct, gc=False):
    id: int
    call: Call
    encoded: bytes  # the arguments as JSON: what is judged is exactly what the server is sent
    host_asks: bool = False  # a hold becomes the host's own question, instead of waiting for a reviewer
    note: str = ""  # for the reviewer only, such as how the tool's definition changed
    tools: frozenset[str] | None = None  # all that the call's server has, where that is known
    digest: bytes = b""  # in a fleet's log, that of the true call


class Progressed(msgspec.Struct, gc=False):
    """A running call showed a sign of life, which restarts `call_timeout_s`."""

    id: int
    answered: bool = False  # its answer is with the judge, so it can no longer time out


class Answered(msgspec.Struct, gc=False):
    id: int
    seq: int
    call: Call  # for the judge, which reads a result before the governor does
    answer: Answer
    files: Files | None = None  # what changed in the project meanwhile


class Captured(msgspec.Struct, gc=False):
    """The outcome of a `Read`. None if no answer came."""

    id: int
    answer: Answer | None


class Lost(msgspec.Struct, gc=False):
    """A forwarded call will never be answered. The agent is told why."""

    id: int
    why: str
    sent: bool = True  # False if it certainly never reached the server


class Cancelled(msgspec.Struct, gc=False):
    id: int


class Expired(msgspec.Struct, tag="expired", gc=False):
    """The door can wait no longer for this call's hold, which therefore times out."""

    id: int


class Reported(msgspec.Struct, gc=False):
    """The result of a hosted call, to be screened and recorded. `seq` is 0 if this ledger never saw the call."""

    id: int
    seq: int
    call: Call
    answer: Answer
    size: int  # of the arguments and the answer, in bytes


class Decided(msgspec.Struct, tag="decided", gc=False):
    """The review queue's answer to a hold. Only the first one counts."""

    approval: Approval
    twins: tuple[int, ...] = ()  # identical holds, which get this call's result instead of running
    expects: str = ""  # the digest of the state that the reviewer saw; the call runs only if its capture finds it


class Happened(msgspec.Struct, tag="happened", gc=False):
    """A fact to record, and to act on from the next call."""

    fact: Fact
    about: tuple[str, dict[str, Any]] | None = None  # for a taint: the tool and masked arguments of its source


class Heard(msgspec.Struct, gc=False):
    """What the person said to an agent, and each question that they answered. The ledger keeps none of the words."""

    agent: str
    words: str
    exchanges: tuple[tuple[str, str], ...] = ()
    conversation: str = ""
    vouched: bool = True  # the door knows that the agent did not write the words, so they count as `said`
    said: bytes = b""  # their hashes, which the intake adds


class Fence(msgspec.Struct, tag="fence", gc=False):
    """Answered once no call runs on these servers. None starts there until `Unfence` names this `ref`."""

    servers: tuple[str, ...]
    ref: int = 0


class Unfence(msgspec.Struct, tag="unfence", gc=False):
    ref: int


Event = Arrived | Progressed | Answered | Captured | Lost | Cancelled | Expired | Reported | Decided | Happened | Heard
