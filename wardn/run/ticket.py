"""A door's side of one call."""

from typing import TYPE_CHECKING, Any

from wardn.core.answers import Answer
from wardn.core.commands import Forward


class Ticket:
    """The way back to whoever made a call. It stays with its door, and only its `id` travels.

    `Run.submit` takes it in, and `replies` calls these methods as the governor's commands come. None may block.

        refuse                                          denied, over budget, or a hold that was not approved
        [hold] [read] forward [read] finish             the usual way; the reads are captures
        [hold] forward                                  a hosted call

    The calls of a server that has an actor are run by that actor, so their tickets see no `forward` or `read`.
    """

    if not TYPE_CHECKING:
        __slots__ = ()  # so that a Struct can be a ticket

    id: int = 0
    seq: int = 0  # known from the first command on

    def trace_context(self) -> dict[str, Any]:
        """The caller's `traceparent` and `tracestate`, perhaps among other keys. Asked only while spans are sent."""
        return {}

    def hold(self) -> None:
        """The call waits for a person, or behind a call that does."""

    def forward(self, command: Forward) -> None:
        """Run the call, and post `Answered` or `Lost`."""

    def finish(self, answer: Answer) -> None:
        """Give the agent this answer: the server's, masked and with any notices."""

    def finish_as_twin(self, ran: "Ticket", answer: Answer) -> None:
        """Give the agent the answer of an identical call, which ran in this one's place."""
        self.finish(answer)

    def refuse(self, text: str) -> None:
        """Tell the agent that the call did not run, or that its outcome is unknown."""

    async def read(self, tool: str, args: dict[str, Any]) -> Answer | None:
        """Call `tool` on the same server, for a capture or a preview. None if no answer can come."""
        return None

    async def elicit(self, question: str) -> bool | None:
        """Put a yes-or-no question to the person at the client. None if this door cannot, or they gave no answer."""
        return None
