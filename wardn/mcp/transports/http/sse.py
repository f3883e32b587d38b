"""The HTTP+SSE transport of 2024-11-05: one event stream for all that a server says, and a POST for each message."""

import trio

from wardn.mcp.transports.http.endpoint import MAX_EVENT_BYTES, Endpoint, Failure
from wardn.mcp.transports.transport import Peer
from wardn.mcp.wire.messages import MAX_MESSAGE_BYTES


class SseChannel:
    def __init__(self, endpoint: Endpoint, peer: Peer) -> None:
        self._endpoint, self._peer = endpoint, peer
        self._address = ""
        self._open = trio.Event()

    async def listen(self) -> None:
        """Raises Failure when the stream ends, as the session ends with it."""
        async with self._endpoint.request("GET", {"accept": "text/event-stream"}) as response:
            if not response.is_event_stream:
                raise Failure(f"is no MCP server at this address (HTTP {response.status})", sent=False)
            while event := await response.next_event(MAX_EVENT_BYTES):
                if event.event == "endpoint":
                    self._address = self._endpoint.same_origin(event.data.strip())
                    self._open.set()
                elif event.event == "message" and event.data:
                    self._peer.received([event.data.encode()])
                    await self._peer.room()
        raise Failure("closed its event stream", sent=True)

    async def post(self, text: bytes) -> None:
        await self._open.wait()
        async with self._endpoint.request(
            "POST", {"content-type": "application/json"}, text, self._address
        ) as response:
            await response.body(MAX_MESSAGE_BYTES)
        if not response.is_success:
            status = response.status
            raise Failure(f"answered HTTP {status}", sent=status >= 500, lasting=status in (400, 404, 410))
