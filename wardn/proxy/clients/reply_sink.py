"""The way out to a client, which each transport provides."""

from typing import Protocol


class ReplySink(Protocol):
    """On stdio, the one pipe. Over HTTP, the response to one POST, or a session's stream for unsolicited messages.

    Whatever belongs to a request goes to the sink that came with it; the rest goes to the session's own.
    Each text is one line of JSON without its line end. No method may block or raise.
    """

    @property
    def backlog(self) -> int:
        """Bytes that the client has yet to take. Past a limit, progress and log messages are dropped."""

    def send(self, text: bytes) -> None:
        """A notification or a question."""

    def reply(self, text: bytes | None, code: int = 0) -> None:
        """The last word on a request or a batch: None if it was cancelled. `code` is its JSON-RPC error's, if any."""


class BatchSink:
    """Gathers the replies to a batch into one array."""

    def __init__(self, sink: ReplySink) -> None:
        self.inner = sink
        self._replies: list[bytes | None] = []
        self._expected = 0

    @property
    def backlog(self) -> int:
        return self.inner.backlog

    def send(self, text: bytes) -> None:
        self.inner.send(text)

    def reply(self, text: bytes | None, code: int = 0) -> None:
        self._replies.append(text)
        self._reply_if_whole()

    def expect(self, count: int) -> bool:
        """Say how many replies there will be. Returns whether there will be any."""
        self._expected = count
        self._reply_if_whole()
        return count > 0

    def _reply_if_whole(self) -> None:
        if 0 < self._expected == len(self._replies):
            texts = [text for text in self._replies if text]
            self.inner.reply(b"[%b]" % b",".join(texts) if texts else None)
