"""What a connection to one server offers, whether it is a process on stdio or a URL.

A transport moves JSON texts and nothing more. Handshakes, eras, ids and restarts belong to `wardn.mcp.link`, which
makes a new transport for each attempt. For a `url` entry that is a `wardn.mcp.transports.http.client.HttpTransport`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol


class Peer(Protocol):
    """Our end of the connection, as a transport sees it. Only `room` blocks, and none of these raises."""

    version: str  # the agreed protocol revision; "" during the handshake

    def received(self, texts: Iterable[bytes], about: int | None = None) -> None:
        """Whole messages (or batches) from the server. `about` is the request on whose response stream they came."""

    def awaits(self, request: int) -> bool:
        """Whether this request has yet to be answered, failed or given up."""

    def failed(self, request: int, why: str, *, sent: bool = True) -> None:
        """This request will never be answered; ignored if it has been. `sent` is False if it certainly did not run.

        During the handshake this counts as "not my era": a failed `server/discover` is followed by `initialize`, and
        the other way round. What says nothing of the era, such as no route, should end `run` instead.
        """

    def complained(self, lines: str) -> None:
        """Whole lines of the server's own diagnostics, for the operator."""

    def input_schema(self, tool: str) -> dict[str, Any]:
        """The schema that the server listed for a tool, or {}: `x-mcp-header` is found there."""

    async def room(self) -> None:
        """Await this before reading more. It returns at once unless the reader of these messages has fallen behind."""


class Transport(ABC):
    names_causes = False  # whether `Peer.received` is told which request a server's question or log line is about

    @abstractmethod
    async def run(self) -> str:
        """Connect, and feed the peer until the connection is over. Returns why it is: "exited with code 1".

        Requests still open then fail once, and a new transport with a new handshake follows. So returning is also the
        way to report an expired session. Cancelling this task closes the connection.
        """

    @abstractmethod
    def send(self, text: bytes, request: int | None = None) -> None:
        """Queue one message, without blocking; it may come before `run` starts. `request` is its id, if it is one.

        A request is given up by a `notifications/cancelled`, in every era.
        """

    @property
    def backlog(self) -> int:
        """Bytes queued that the server has not yet taken."""
        return 0

    def can_call(self, tool: dict[str, Any]) -> bool:
        """Whether a tool with this definition can be called over this connection. If not, it is left out."""
        return True

    async def hang_up(self) -> None:  # noqa: B027
        """Let the server end in good order. It is awaited for a second at most, before `run` is cancelled."""
