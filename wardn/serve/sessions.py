"""A legacy client's session, which lasts over many HTTP requests and belongs to one token."""

import secrets
from collections import deque

import trio

from wardn.proxy.clients.session import Session
from wardn.proxy.gateway import Gateway
from wardn.serve import limits
from wardn.serve.exchange import Refusal
from wardn.serve.streams import Stream
from wardn.serve.tokens import Identity

KEPT_MESSAGES = 64
KEPT_MESSAGE_BYTES = 16 << 10


class HttpSession:
    """Open for as long as it is among its token's sessions. A message that belongs to no request goes to the listener
    (the client's GET stream), else to the stream of any open POST, and else is kept for the next listener."""

    __slots__ = ("_kept", "_open", "id", "last_used", "listener", "mcp", "posts", "sse")

    def __init__(
        self, gateway: Gateway, who: Identity, sessions: dict[str, "HttpSession"], *, sse: bool = False, id: str = ""
    ) -> None:
        self._open = sessions
        if len(sessions) >= limits.SESSIONS:  # many clients never end theirs
            idle = [session for session in sessions.values() if session.idle]
            if not idle:
                raise Refusal(429, f"this token already has {limits.SESSIONS} sessions in use")
            min(idle, key=lambda session: session.last_used).close()
        self.id = id or gateway.id_prefix + secrets.token_urlsafe(24)
        self.sse = sse  # HTTP+SSE, where replies too go to the listener
        self.listener: Stream | None = None
        self.posts: dict[Stream, None] = {}
        self.last_used = trio.current_time()
        self._kept: deque[bytes] | None = None
        self.mcp = Session(gateway, who.name, self, groups=who.groups)
        sessions[self.id] = self

    @property
    def idle(self) -> bool:
        return not (self.listener or self.posts)

    @property
    def backlog(self) -> int:
        return self.listener.backlog if self.listener else 0

    def send(self, text: bytes) -> None:
        stream = self.listener or next((post for post in self.posts if post.accepts_events and not post.ended), None)
        if stream:
            stream.send(text)
        elif len(text) <= KEPT_MESSAGE_BYTES:
            self._kept = self._kept or deque(maxlen=KEPT_MESSAGES)
            self._kept.append(text)

    def reply(self, text: bytes | None, code: int = 0) -> None:
        if text is not None and self.sse:
            self.send(text)

    async def stream_to(self, stream: Stream) -> None:
        """Make this the listener until it ends. It replaces any other, whose client may be long gone."""
        if self.listener:
            self.listener.reply(None)
        self.listener = stream
        for text in self._kept or ():
            stream.send(text)
        self._kept = None
        try:
            await stream.deliver()
        finally:
            self.last_used = trio.current_time()
            if self.listener is stream:
                self.listener = None

    def close(self) -> None:
        if self._open.pop(self.id, None):
            self.mcp.close()
            for stream in filter(None, [self.listener, *self.posts]):
                stream.reply(None)


def unknown_session() -> Refusal:
    return Refusal(404, "session not found; begin again with initialize")
