"""The requests on one connection: those that are out, and those that wait for the server or for their turn."""

import trio

from wardn.mcp.link import Link
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.address import Server
from wardn.proxy.servers.attribution import Attribution
from wardn.proxy.servers.upstream_request import UpstreamRequest

RESTART_WAIT_S = 10.0  # how long a call waits for its server to come back
TICK_S = 0.1


class Traffic:
    """A request is in `_waiting` until the link is ready and its client has the turn, and then in `running`.

    One task sends or fails those that wait. It exists only while there are any, and `wake` cuts its sleep short.
    """

    def __init__(self, gateway: Gateway, server: Server, forwarded: dict[int, UpstreamRequest]) -> None:
        self.forwarded = forwarded  # the governor's calls by id, on all of the server's connections
        self.server = server
        self.link: Link | None = None  # only while it is ready
        self.failure = ""  # why the server's last start failed
        self.pause: trio.CancelScope | None = None  # before its next start
        self.successor: Traffic | None = None  # takes over, once this connection has been given up
        self.attribution: Attribution | None = None  # only where clients share the server
        self.running: dict[UpstreamRequest, None] = {}
        self.stand_ins: dict[int, UpstreamRequest] = {}  # by the id of a request that collects their result
        self._gateway = gateway
        self._waiting: list[UpstreamRequest] = []
        self._sleep: trio.CancelScope | None = None  # of the task that works off `_waiting`

    def submit(self, sent: UpstreamRequest) -> None:
        link, attribution = self.link, self.attribution
        if link and not self._waiting and not link.ended and (not attribution or attribution.admit(sent)):
            self.running[sent] = None
            sent.send(link)
            return
        sent.since = trio.current_time()
        self._waiting.append(sent)
        if self.retry_now():
            self.failure = ""  # so that it waits for this attempt
        if self._sleep is None:
            self._sleep = trio.CancelScope()
            self._gateway.spawn(self._empty_queue)
        self.wake()

    def ended(self, sent: UpstreamRequest, abandoned: bool = False) -> None:
        if self.attribution:
            self.attribution.ended(sent, abandoned and sent in self.running)
            self.wake()
        self.running.pop(sent, None)

    def wake(self) -> None:
        """Something has changed for the requests that wait."""
        if self._sleep:
            self._sleep.cancel()

    def retry_now(self) -> bool:
        """Try a remote server that is down again now: that costs little, and it may be back or have its login."""
        if self.pause is None or self.server.spec.transport == "stdio":
            return False
        self.pause.cancel()
        return True

    async def _empty_queue(self) -> None:
        while self._waiting and self._sleep:
            with self._sleep:
                await trio.sleep(TICK_S)
            self._sleep = trio.CancelScope()
            self._send_or_fail()
        self._sleep = None

    def _send_or_fail(self) -> None:
        """Each client's requests keep their order."""
        waiting, self._waiting = self._waiting, []
        blocked, kept, now = set(), [], trio.current_time()
        for sent in waiting:
            link, client = self.link, sent.request.client
            if sent.over:
                continue
            if self.successor:
                sent.carrier = self.successor
                self.successor.submit(sent)
            elif link and not link.ended:
                if client in blocked or (self.attribution and not self.attribution.admit(sent)):
                    blocked.add(client)
                    kept.append(sent)
                else:
                    self.running[sent] = None
                    sent.send(link)
            elif self.failure or now > sent.since + RESTART_WAIT_S:
                sent.lost(f"is not running: it {self.failure or 'has not finished starting'}", False)
            else:
                kept.append(sent)
        self._waiting[:0] = kept
