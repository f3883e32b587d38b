"""What a route's handler gets: its request, with the caller and the state that all requests share."""

from collections import Counter
from typing import TYPE_CHECKING

import trio

from wardn.hooks.session.door import HookDoor
from wardn.hooks.session.pending_results import PendingResults
from wardn.policy.calls import MAX_CONVERSATION
from wardn.proxy.gateway import Gateway
from wardn.serve import limits
from wardn.serve.callers import Caller, Callers
from wardn.serve.exchange import RETRY_SOON, Exchange, Refusal
from wardn.serve.histogram import Histogram
from wardn.serve.listener import Listener
from wardn.serve.streams import Stream

if TYPE_CHECKING:
    from wardn.serve.replica import Replica


class ServiceState:
    """A service is open, then `draining` (running calls may still finish), then `closed` (every request gets 503)."""

    def __init__(
        self, gateway: Gateway, listener: Listener, callers: Callers, replica: "Replica | None", *, has_tls: bool
    ) -> None:
        self.gateway, self.run = gateway, gateway.run
        self.listener, self.callers, self.has_tls = listener, callers, has_tls
        self.replica = replica  # only in a fleet
        self.hook_door = replica.hook_door if replica else HookDoor(self.run, PendingResults())
        self.draining = self.closed = False
        self.responses: Counter[int] = Counter()
        self.call_seconds = Histogram()


class GateRequest(Exchange):
    service: ServiceState
    caller: Caller  # set before any handler that needs a token runs

    @property
    def conversation(self) -> str:
        name = self.caller.conversations and self.header(b"wardn-conversation")
        if name and len(name) > MAX_CONVERSATION:
            raise Refusal(400, f"Wardn-Conversation may have at most {MAX_CONVERSATION} characters")
        return name or ""

    def open_stream(self) -> Stream:
        stream = self.caller.exchanges[self] = Stream(self)
        return stream

    def check_open(self) -> None:
        if self.service.closed:
            raise Refusal(503, "the gate is stopping; nothing ran", RETRY_SOON)

    async def body(self) -> bytes:
        if int(self.request.headers.get(b"content-length", 0)) > limits.BODY_BYTES:
            raise _too_large()
        parts, size, until = [], 0, trio.current_time() + limits.STALL_S
        try:
            while part := await self.next_part(until):
                parts.append(part)
                size += len(part)
                self.caller.uploading += len(part)
                if size > limits.BODY_BYTES:
                    raise _too_large()
                if self.caller.uploading > limits.UPLOADING_BYTES:
                    raise Refusal(429, "this token has too many large requests under way", RETRY_SOON)
        finally:
            self.caller.uploading -= size
        self.check_open()
        return b"".join(parts)


def _too_large() -> Refusal:
    return Refusal(413, f"a request may be at most {limits.BODY_BYTES >> 20} MB")
