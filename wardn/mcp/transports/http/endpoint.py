"""A remote server's address, with the entry's headers and wardn's own login on every request."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
import trio

from wardn.base.http import client_options, retry_after_s, same_site
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.oauth.store import Credentials, challenge_of
from wardn.mcp.wire.messages import MAX_MESSAGE_BYTES

CONNECT_S = 10.0
MAX_REDIRECTS = 3
MAX_WAIT_S = 30.0  # for a server that is busy; a request that would have to wait longer fails at once
MAX_PAUSE_S = 3600.0

_paused_until: dict[tuple[str, str], float] = {}  # by server, since `Retry-After` must outlast a connection


class Failure(Exception):
    """A message got no answer. The text follows a server's name: "cannot be reached"."""

    def __init__(self, why: str, *, sent: bool, lasting: bool = False) -> None:
        super().__init__(why)
        self.sent = sent  # False only if the server certainly did not act on it
        self.lasting = lasting  # whether any other message would meet the same


class Unauthorized(Failure):
    """HTTP 401, which some servers also say of a session that they have forgotten."""

    def __init__(self, why: str) -> None:
        super().__init__(why, sent=False, lasting=True)


class Endpoint:
    """Sends requests to one server. It follows redirects within the origin, and refreshes a refused token once."""

    def __init__(self, spec: ServerSpec) -> None:
        self.spec = spec
        self.url: str = spec.url
        own_login = any(name.lower() == "authorization" for name in spec.headers)
        self._credentials = None if own_login else Credentials(spec)
        self._client: httpx2.AsyncClient | None = None
        self._redirects = {301, 302, 307, 308}

    @asynccontextmanager
    async def request(
        self, method: str, headers: dict[str, str], body: bytes | None = None, url: str = ""
    ) -> AsyncIterator[httpx2.Response]:
        """The response, still unread. Raises Failure, also from within the block."""
        try:
            response = await self._send(method, headers, body, url)
            try:
                yield response
            finally:
                await response.aclose()
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL) as error:
            raise Failure(f"cannot be reached ({_cause(error)})", sent=False, lasting=True) from None
        except httpx2.SSEError:  # `is_event_stream` has ruled out its other cause
            raise _too_large() from None
        except (httpx2.HTTPError, OSError) as error:
            raise Failure(f"lost its connection ({_cause(error)})", sent=True) from None

    def same_origin(self, target: str) -> str:
        """An address that the server names. Our headers are meant for its own origin alone."""
        if (address := same_site(self.url, target)) is None:
            theirs = httpx2.URL(self.url).join(target)
            elsewhere = f"{theirs.scheme}://{theirs.netloc.decode()}"
            raise Failure(f"points to {elsewhere}; if you trust that, make it the url", sent=False)
        return address

    async def wait_until_wanted(self) -> None:
        """Wait out the server's last `Retry-After`."""
        while (left := _paused_until.get((self.spec.name, self.spec.url), 0) - time.monotonic()) > 0:
            if left > MAX_WAIT_S:
                raise Failure(f"is busy, and asks for no calls in the next {left:.0f} s", sent=False)
            await trio.sleep(left)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _send(self, method: str, headers: dict[str, str], body: bytes | None, url: str) -> httpx2.Response:
        """Sends again only after answers which say that nothing ran: 401 and a redirect."""
        client, renewed = self._connect(), False
        for _ in range(MAX_REDIRECTS + 2):
            token = await self._credentials.token() if self._credentials else ""
            request = client.build_request(method, url or self.url, headers=self.spec.headers, content=body)
            request.headers.update(headers | ({"authorization": f"Bearer {token}"} if token else {}))
            response = await client.send(request, stream=True)
            status = response.status_code
            challenge = challenge_of(response.headers.get("www-authenticate", "")) if status in (401, 403) else {}
            if (pause := retry_after_s(response)) is not None:
                _paused_until[self.spec.name, self.spec.url] = time.monotonic() + min(pause, MAX_PAUSE_S)
            if response.is_success:  # after the handshake, a 302 may be the answer to a call that ran
                self._redirects.discard(302)
            if status not in (*self._redirects, 401) and challenge.get("error") != "insufficient_scope":
                return response
            await response.aclose()
            if status < 400:
                moved = self.same_origin(response.headers.get("location", ""))
                url, self.url = (moved, self.url) if url else ("", moved)
            elif self._credentials is None:
                why = f"refused our token (HTTP {status})"
                raise Unauthorized(why) if status == 401 else Failure(why, sent=False)
            elif status == 403:
                await self._credentials.want(challenge.get("scope", ""))
                raise Failure(f"wants wider access for this; {self._login_advice()}", sent=False)
            elif renewed or not await self._credentials.token(refused=token):
                raise Unauthorized(f"needs a login; {self._login_advice()}")
            else:
                renewed = True
        raise Failure("redirects without end", sent=False, lasting=True)

    def _connect(self) -> httpx2.AsyncClient:
        if self._client is None:
            try:
                options = client_options(self.url, httpx2.AsyncHTTPTransport)
                self._client = httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=CONNECT_S), **options)
            except (ValueError, OSError) as error:  # the environment's proxy or certificates
                raise Failure(f"cannot be reached ({error})", sent=False, lasting=True) from None
        return self._client

    def _login_advice(self) -> str:
        if not self.spec.source:
            return "set WARDN_TOKEN to what `wardn token add` printed"
        return f"run `wardn login {self.spec.name} --servers {self.spec.source}`"


def is_event_stream(response: httpx2.Response) -> bool:
    kind = response.headers.get("content-type", "").partition(";")[0]
    return response.status_code == 200 and kind.strip().lower() == "text/event-stream"


def events(response: httpx2.Response) -> httpx2.EventSource:
    response.encoding = "utf-8-sig"
    return httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES + 1024)


async def whole_body(response: httpx2.Response) -> bytes:
    parts, size = [], 0
    async for part in response.aiter_bytes():
        parts.append(part)
        if (size := size + len(part)) > MAX_MESSAGE_BYTES:
            raise _too_large()
    return b"".join(parts)


def _too_large() -> Failure:
    return Failure(f"sent a reply larger than {MAX_MESSAGE_BYTES >> 20} MB", sent=True)


def _cause(error: BaseException) -> str:
    while not str(error) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error).rstrip(".") or type(error).__name__
