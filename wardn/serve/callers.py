"""Who is calling, and how much each has open."""

import trio

from wardn.base import log
from wardn.proxy.gateway import Gateway
from wardn.serve import limits
from wardn.serve.exchange import RETRY_SOON, Exchange, Refusal
from wardn.serve.sessions import HttpSession
from wardn.serve.streams import Stream
from wardn.serve.tokens import Holder, TokenStore, digest_of


class Caller:
    """The holder of one token. Under `--no-auth`, also everyone who has none."""

    def __init__(self, holder: Holder, rate: int) -> None:
        self.name, self.role = holder.name, holder.role
        self.conversations = holder.conversations
        self.exchanges: dict[Exchange, Stream | None] = {}  # its open requests, each with its response's stream
        self.sessions: dict[str, HttpSession] = {}
        self.uploading = 0
        self._rate = rate
        self._used_until = -float("inf")

    def admit(self) -> None:
        """Count one more request, or refuse it."""
        if len(self.exchanges) >= limits.OPEN_REQUESTS:
            raise Refusal(429, f"this token already has {limits.OPEN_REQUESTS} requests open", RETRY_SOON)
        now = trio.current_time()
        used_until = max(self._used_until, now - limits.BURST_S) + 1 / self._rate
        if used_until > now:
            raise Refusal(429, f"this token may make {self._rate} requests a second", RETRY_SOON)
        self._used_until = used_until

    def session(self, id: str | None, *, sse: bool = False) -> HttpSession:
        """Another token's session is as unknown as one that never was."""
        if id is None:
            raise Refusal(400, "Mcp-Session-Id is missing; begin with initialize")
        session = self.sessions.get(id)
        if session is None or session.sse != sse:
            raise Refusal(404, "session not found; begin again with initialize")
        session.last_used = trio.current_time()
        return session

    def cut_off(self) -> None:
        for session in list(self.sessions.values()):
            session.close()
        for exchange in self.exchanges:
            exchange.connection.abort()


class Callers:
    """The callers that have shown a token so far, by its digest. One is forgotten when its token is revoked."""

    def __init__(self, rate: int, *, anonymous: bool) -> None:
        self.store = TokenStore()
        self._rate = rate
        self._known: dict[str, Caller] = {}
        self.anonymous = Caller(Holder("", "agent"), rate) if anonymous else None

    def all(self) -> list[Caller]:
        return [*self._known.values(), *filter(None, [self.anonymous])]

    def identify(self, authorization: str | None) -> Caller | None:
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not self.store.holds(digest := digest_of(token.strip().encode())):
            return self.anonymous
        if digest not in self._known and (holder := self.store.holder(digest)):
            self._known[digest] = Caller(holder, self._rate)
        return self._known.get(digest)

    async def expire_sessions(self) -> None:
        while True:
            await trio.sleep(limits.IDLE_SESSION_S / 100)
            for session in [session for caller in self.all() for session in caller.sessions.values()]:
                if session.idle and trio.current_time() > session.last_used + limits.IDLE_SESSION_S:
                    session.close()

    async def watch_revocations(self, gateway: Gateway) -> None:
        """A revoked token's next request is refused anyway. This ends what it already has open."""
        seen, settled_at = -1, 0.0
        while True:
            await trio.sleep(0.1)
            # File times are coarse, so a second change may hide behind one that we have only just seen.
            if (stamp := self.store.stamp()) != seen:
                seen, settled_at = stamp, trio.current_time() + 3
            elif trio.current_time() > settled_at:
                continue
            try:
                revoked = self._known.keys() - self.store.digests()
            except OSError:  # such as no file descriptor to spare
                seen = -1
                continue
            for digest in revoked:
                caller = self._known.pop(digest)
                caller.cut_off()
                for request in list(gateway.held):  # one that waits as a task has no connection to end
                    if request.client.agent == caller.name:
                        request.cancel()
                log.info(f"the token of {caller.name} was revoked", agent=caller.name)
