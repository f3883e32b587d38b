"""A remote server's address, with the entry's headers and wardn's own login on every request."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
import trio

from wardn.base.http.client import Broken, Client, Response, TooLarge
from wardn.base.http.dialing import Unreachable
from wardn.base.http.routes import retry_after_s, same_site
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.oauth.store import Credentials, challenge_of
from wardn.mcp.wire.messages import MAX_MESSAGE_BYTES

MAX_EVENT_BYTES = MAX_MESSAGE_BYTES + 1024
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
        self._headers = {name.lower(): value for name, value in spec.headers.items()}
        self._credentials = None if "authorization" in self._headers else Credentials(spec)
        self._client = Client()
        self._redirects = {301, 302, 307, 308}

    @asynccontextmanager
    async def request(
        self, method: str, headers: dict[str, str], body: bytes | None = None, url: str = ""
    ) -> AsyncIterator[Response]:
        """The response, still unread. Raises Failure, also from within the block."""
        try:
            async with await self._send(method, headers, body, url) as response:
                yield response
        except (Unreachable, httpx2.InvalidURL) as error:
            raise Failure(f"cannot be reached ({error})", sent=False, lasting=True) from None
        except TooLarge:
            raise Failure(f"sent a reply larger than {MAX_MESSAGE_BYTES >> 20} MB", sent=True) from None
        except (Broken, OSError) as error:
            raise Failure(f"lost its connection ({error})", sent=True) from None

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

    def close(self) -> None:
        self._client.close()

    async def _send(self, method: str, headers: dict[str, str], body: bytes | None, url: str) -> Response:
        """Sends again only after answers which say that nothing ran: 401 and a redirect."""
        renewed = False
        for _ in range(MAX_REDIRECTS + 2):
            token = await self._credentials.token() if self._credentials else ""
            login = {"authorization": f"Bearer {token}"} if token else {}
            response = await self._client.send(method, url or self.url, self._headers | headers | login, body)
            status = response.status
            challenge = challenge_of(response.header(b"www-authenticate") or "") if status in (401, 403) else {}
            if (pause := pause_asked(response)) is not None:
                _paused_until[self.spec.name, self.spec.url] = time.monotonic() + min(pause, MAX_PAUSE_S)
            if response.is_success:  # after the handshake, a 302 may be the answer to a call that ran
                self._redirects.discard(302)
            if status not in (*self._redirects, 401) and challenge.get("error") != "insufficient_scope":
                return response
            await response.aclose()
            if status < 400:
                moved = self.same_origin(response.header(b"location") or "")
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

    def _login_advice(self) -> str:
        if not self.spec.source:
            return "set WARDN_TOKEN to what `wardn token add` printed"
        return f"run `wardn login {self.spec.name} --servers {self.spec.source}`"


def pause_asked(response: Response) -> float | None:
    return retry_after_s(response.status, response.header(b"retry-after"))
