"""The way out to a client, which each transport provides."""

from typing import Protocol


class Outlet(Protocol):
    """On stdio, the one pipe. Over HTTP, the response to one POST, or a session's stream for unsolicited messages.

    Whatever belongs to a request goes to the outlet that came with it; the rest goes to the session's own.
    Each text is one line of JSON without its line end. No method may block or raise.
    """

    @property
    def backlog(self) -> int:
        """Bytes that the client has yet to take. Past a limit, progress and log messages are dropped."""

    def send(self, text: bytes) -> None:
        """A notification or a question."""

    def reply(self, text: bytes | None, code: int = 0) -> None:
        """The last word on a request or a batch: None if it was cancelled. `code` is its JSON-RPC error's, if any."""
