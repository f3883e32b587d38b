"""What passes between a door (MCP, a hook, the Python API) and the governor.

A door makes a Ticket for each call and posts `Arrived`. The governor answers by calling the ticket's methods,
none of which may block or raise:

    refuse                                                  denied, over budget, or a hold that was not approved
    [hold] [read] forward -> Answered [read] finish         the usual way; the reads are captures
    [hold] forward                                          a hosted call: `forward` means "no objection"

A door may post `Cancelled` at any time, after which it hears nothing but `abandon`, if a request was out.
"""

from abc import ABC, abstractmethod
from typing import Any

import msgspec

from wardn.base.jsontext import dumps
from wardn.core.answers import Answer as Answer
from wardn.core.records import Approval, Fact
from wardn.policy.calls import Call


class Ticket(ABC):
    """One call, and the way back to whoever made it."""

    __slots__ = ("call", "encoded", "host_asks", "note", "progressed", "seq")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.encoded = dumps(call.args)  # what the server must be sent: exactly the arguments that are judged
        self.seq = 0  # set by the governor on arrival
        self.progressed = False  # the door sets it on any sign of life, which restarts `call_timeout_s`
        self.note = ""  # for the reviewer only, such as how a tool's definition changed
        self.host_asks = False  # a hold becomes the host's own question instead of waiting for a reviewer

    @abstractmethod
    def forward(self) -> None:
        """Run the call, then post `Answered`, or `Lost` if no answer can come."""

    @abstractmethod
    def finish(self, answer: Answer) -> None:
        """Give the agent this answer: the server's, masked and with any notices."""

    @abstractmethod
    def refuse(self, text: str) -> None:
        """Tell the agent that the call did not run or that its outcome is unknown, as an error result."""

    async def read(self, tool: str, args: dict[str, Any]) -> Answer | None:
        """Call `tool` on the same server, for a capture or a preview. None if no answer can come."""
        return None

    def lacks(self, tool: str) -> bool:
        """Whether the same server is known to have no such tool."""
        return False

    def hold(self) -> None:  # noqa: B027
        """The call waits for a person, or behind a call that does."""

    def abandon(self) -> None:  # noqa: B027
        """Nobody waits for the forwarded call any more: tell its server."""

    async def ask(self, question: str) -> bool | None:
        """Put a yes-or-no question to the person at the client. None if this door cannot, or they gave no answer."""
        return None


def unknown_tool(tool: str) -> Answer:
    """What `Ticket.read` answers for a tool that the server `lacks`."""
    return Answer.of({"message": f"unknown tool {tool}"}, error=True)


class Arrived(msgspec.Struct, gc=False):
    ticket: Ticket


class Answered(msgspec.Struct, gc=False):
    ticket: Ticket
    answer: Answer


class Lost(msgspec.Struct, gc=False):
    """A forwarded call will never be answered. The agent is told why."""

    ticket: Ticket
    why: str
    sent: bool = True  # False if it certainly never reached the server


class Cancelled(msgspec.Struct, gc=False):
    ticket: Ticket


class Reported(msgspec.Struct, gc=False):
    """A result that comes after its call has left the ledger's order: a hosted call's.

    It is recorded and screened like any other, and handed back through `ticket.finish`. `ticket.seq` names the call.
    """

    ticket: Ticket
    answer: Answer


class Decided(msgspec.Struct, gc=False):
    """A reviewer's answer to a hold. Only the first one counts."""

    approval: Approval


class Happened(msgspec.Struct, gc=False):
    """A fact to record, and to act on from the next call: taint, a person's message, a gate's result."""

    fact: Fact


Event = Arrived | Answered | Lost | Cancelled | Reported | Decided | Happened
