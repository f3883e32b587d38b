"""Who is calling, and how much each has open."""

import math
import time

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.proxy.gateway import Gateway
from wardn.serve import limits
from wardn.serve.exchange import RETRY_SOON, Exchange, Refusal
from wardn.serve.oidc import Issuer
from wardn.serve.sessions import HttpSession, unknown_session
from wardn.serve.streams import Stream
from wardn.serve.tokens import PREFIX, BadToken, Identity, TokenStore, digest_of

POLL_S = 0.1  # between two checks for revoked and expired tokens


class Caller:
    """Whoever holds a token for one identity. Under `--no-auth`, also everyone who has none."""

    def __init__(self, identity: Identity, rate: int) -> None:
        self.identity = identity
        self.name, self.role, self.groups, self.conversations = identity
        self.exchanges: dict[Exchange, Stream | None] = {}  # its open requests, each with its response's stream
        self.calls: set[Exchange] = set()  # those of them that carry one tool call
        self.sessions: dict[str, HttpSession] = {}
        self.uploading = 0
        self._rate = rate
        self._used_until = -math.inf  # each request moves it on by its share of a second, but never past now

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
        """Another caller's session gets the same 404 as one that does not exist."""
        if id is None:
            raise Refusal(400, "Mcp-Session-Id is missing; begin with initialize")
        session = self.sessions.get(id)
        if session is None or session.sse != sse:
            raise unknown_session()
        session.last_used = trio.current_time()
        return session


class Credential:
    """One token that was shown and found good, with the requests that it has open."""

    def __init__(self, caller: Caller, expires_at: float = math.inf, key: str = "") -> None:
        self.caller, self.expires_at = caller, expires_at
        self.key = key  # for a JWT: the issuer's key that signed it
        self.exchanges: set[Exchange] = set()


class Callers:
    """The tokens that have been shown so far, by their digests, and their callers.

    A token is forgotten once it is revoked, or has expired and has nothing open. A caller whose tokens have all expired
    keeps its sessions, since a client may fetch a new token only when it next gets 401.
    """

    def __init__(self, store: TokenStore, issuer: Issuer | None, rate: int, *, anonymous: bool) -> None:
        self.store, self.issuer = store, issuer
        self._rate = rate
        self._callers: dict[Identity, Caller] = {}
        self._shown: dict[str, Credential] = {}
        self.anonymous = Credential(self.named(Identity("", "agent"))) if anonymous else None

    def all(self) -> list[Caller]:
        return list(self._callers.values())

    def named(self, identity: Identity) -> Caller:
        if identity not in self._callers:
            self._callers[identity] = Caller(identity, self._rate)
        return self._callers[identity]

    async def identify(self, authorization: str | None) -> Credential:
        """Raises BadToken, or WardnError if the token cannot be checked now."""
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise BadToken(f"a bearer token is needed{self._advice}")
        credential = self._shown.get(digest := digest_of(token.encode()))
        if credential is None:
            credential = self._shown.setdefault(digest, await self._check(token, digest))
        elif not credential.key and self.store.values.vanished(digest):
            raise self._unknown_token()
        if credential.expires_at <= time.time():
            raise BadToken("this token has expired")
        return credential

    async def expire_sessions(self) -> None:
        while True:
            await trio.sleep(limits.IDLE_SESSION_S / 100)
            for session in [session for caller in self.all() for session in caller.sessions.values()]:
                if session.idle and trio.current_time() > session.last_used + limits.IDLE_SESSION_S:
                    session.close()
            with_token = {each.caller for each in [*self._shown.values(), self.anonymous] if each}
            self._callers = {who: each for who, each in self._callers.items() if each in with_token or each.sessions}

    async def watch_tokens(self, gateway: Gateway) -> None:
        """End what a token has open, once it is revoked or has expired."""
        while True:
            await trio.sleep(POLL_S)
            revoked = await self._revoked()
            now, keys = time.time(), self.issuer.keys if self.issuer else {}
            for digest, credential in list(self._shown.items()):
                if digest in revoked or (credential.key and credential.key not in keys):
                    del self._shown[digest]
                    self._end_requests(credential, gateway, revoked=True)
                    log.info(f"the token of {credential.caller.name} was revoked", agent=credential.caller.name)
                elif credential.expires_at <= now:
                    self._end_requests(credential, gateway, revoked=False)
                    if not credential.exchanges:
                        del self._shown[digest]

    async def _revoked(self) -> set[str]:
        """Which of wardn's own tokens in use have been revoked. None counts while the store cannot be read."""
        values, own = self.store.values, {digest for digest, each in self._shown.items() if not each.key}
        try:
            return await values.soon(values.missing, own) if own else set()
        except WardnError:
            return set()

    @property
    def _advice(self) -> str:
        return f"; sign in at {self.issuer.options.issuer}" if self.issuer else "; see `wardn token add`"

    async def _check(self, token: str, digest: str) -> Credential:
        if self.issuer and not token.startswith(PREFIX):
            identity, expires_at, key = await self.issuer.verify(token)
            return Credential(self.named(identity), expires_at, key)
        if holder := await self.store.values.soon(self.store.holder, digest):
            return Credential(self.named(holder.identity), holder.expires_at)
        raise self._unknown_token()

    def _unknown_token(self) -> BadToken:
        return BadToken(f"this token is unknown or was revoked{self._advice}")

    def _end_requests(self, credential: Credential, gateway: Gateway, *, revoked: bool) -> None:
        """Close the token's requests. Expiry is routine, so it spares a call that is already running."""
        caller, now = credential.caller, time.time()
        held = [request for request in gateway.still_held() if request.client.agent == caller.name]
        waiting = {request.sink for request in held}
        for exchange in credential.exchanges:
            if revoked or exchange not in caller.calls or caller.exchanges[exchange] in waiting:
                exchange.connection.abort()
        others = [each.caller for each in self._shown.values() if each.expires_at > now]
        if revoked and caller not in others:
            for session in list(caller.sessions.values()):
                session.close()
        if all(other.name != caller.name for other in others):
            for request in held:  # one that waits as a task has no connection to end
                request.cancel()
