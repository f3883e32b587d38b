"""What a remote server sends back over Streamable HTTP: replies, event streams, and the rest of a broken one."""

import contextlib
from typing import Any

import msgspec
import trio

from wardn.base.http.client import Broken, Response
from wardn.mcp.transports.http.endpoint import MAX_EVENT_BYTES, Endpoint, Failure
from wardn.mcp.transports.http.session import Refused, RemoteSession, check_reply
from wardn.mcp.transports.transport import Peer
from wardn.mcp.wire import messages
from wardn.mcp.wire.messages import Json, RpcError

RETRY_S = 1.0  # before an event stream is reopened, unless the server names a time
MAX_RETRY_S = 30.0
MAX_FRUITLESS_RESUMES = 3


class Post(msgspec.Struct):
    """One message on its way, and the event stream that answers it."""

    text: bytes
    message: Json
    request: int | None = None  # the peer's number for it
    quiet: bool = False  # ours alone: the peer does not hear the reply
    answered: bool = False
    last_event: str = ""
    retry_s: float = RETRY_S
    scope: trio.CancelScope = msgspec.field(default_factory=trio.CancelScope)

    @property
    def method(self) -> Any:
        return self.message.get("method")


class Replies:
    def __init__(self, endpoint: Endpoint, session: RemoteSession, peer: Peer) -> None:
        self._endpoint, self._session, self._peer = endpoint, session, peer

    async def read_events(self, response: Response, post: Post) -> None:
        """Read until the stream ends or breaks. Raises only if it cannot be resumed."""
        try:
            while await self._read_event(response, post):
                if post.answered and not response.has_arrived:
                    with trio.move_on_after(1.0):  # its end follows at once, and frees the connection for another call
                        while await self._read_event(response, post):
                            pass
                    return
        except Broken:
            if not (post.last_event or post.answered):
                raise

    async def _read_event(self, response: Response, post: Post) -> bool:
        if (event := await response.next_event(MAX_EVENT_BYTES)) is None:
            return False
        post.last_event = event.id if event.id and event.id.isascii() else post.last_event
        if event.retry is not None:
            post.retry_s = min(max(event.retry, 10), MAX_RETRY_S * 1000) / 1000
        if event.data and event.event == "message":
            self.take(event.data.encode(), post)
            await self._peer.room()
        return True

    def take(self, text: bytes, post: Post) -> None:
        """Pass a message on, or raise Refused."""
        if self._session.version and "id" in post.message:
            check_reply(text)
        self.pass_on(text, post)

    def pass_on(self, text: bytes, post: Post) -> None:
        if post.request is not None and post.method != "initialize":  # spare a large result a second parse
            self._peer.received([text], post.request)
            post.answered = not self._peer.awaits(post.request)
            return
        try:
            heard = [message for message, _ in messages.parse_from_server(text)]
        except RpcError:
            heard = []
        for message in heard:
            if message.method is None and (len(heard) > 1 or message.id is not None) and post.message:
                post.answered = True
                if post.method == "initialize" and message.result is not None:
                    self._session.began(messages.decoded(message.result))
        if not (post.quiet and post.answered):
            self._peer.received([text], post.request)

    async def resume(self, post: Post) -> None:
        """Ask for the rest of a stream that closed early. This runs nothing again."""
        fruitless = 0
        while post.last_event and not post.answered and fruitless < MAX_FRUITLESS_RESUMES:
            await trio.sleep(post.retry_s)
            with contextlib.suppress(Failure, Refused):  # the request was taken, so it is never sent again
                fruitless += 1
                if await self.get(post) != 200:
                    break
                fruitless = 0

    async def get(self, stream: Post) -> int:
        """Read a stream from its last event on. Returns the status, which is 200 only if there was a stream."""
        headers = {"accept": "text/event-stream", **self._session.headers()}
        if stream.last_event:
            headers["last-event-id"] = stream.last_event
        async with self._endpoint.request("GET", headers) as response:
            if response.is_event_stream:
                with contextlib.suppress(Broken):
                    await self.read_events(response, stream)
                return 200
            return 405 if response.is_success else response.status
