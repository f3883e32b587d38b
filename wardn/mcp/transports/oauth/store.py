"""Logins to remote servers, kept in the state folder, and refreshed as they run out."""

import contextlib
import hashlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import trio

from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.base.files import private_opener, write_private
from wardn.base.home import state_folder, state_path
from wardn.mcp.config.spec import ServerSpec

REQUEST_S = 20.0
EARLY_S = 30.0


class Login(msgspec.Struct, kw_only=True):
    issuer: str
    token_endpoint: str
    resource: str
    client_id: str
    client_secret: str = ""
    auth_method: str = "none"
    scope: str = ""  # asked for so far, and what the server has since said that it wants
    access_token: str = ""
    refresh_token: str = ""
    stale_at: float | None = None

    def client(self, **options: Any) -> Any:
        from authlib.integrations.httpx_client import OAuth2Client

        from wardn.base.http.routes import client_options

        options |= client_options(self.token_endpoint)
        return OAuth2Client(self.client_id, self.client_secret or None, self.auth_method, timeout=REQUEST_S, **options)

    def take(self, token: dict[str, Any]) -> None:
        """Raises ValueError if the answer has no usable token."""
        if not re.fullmatch(r"[!-~]+", access := str(token.get("access_token") or "")):
            raise ValueError("its answer has no access token")
        self.access_token = access
        self.refresh_token = str(token.get("refresh_token") or self.refresh_token)
        lifetime = float(token.get("expires_in") or 0)
        self.stale_at = time.time() + max(lifetime - EARLY_S, lifetime / 2) if lifetime else None

    def is_stale(self) -> bool:
        return bool(self.refresh_token) and self.stale_at is not None and time.time() > self.stale_at


def login_path(url: str) -> Path:
    """A login belongs to an address, not a name, so that no other server is ever sent it."""
    return state_path() / "logins" / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"


def load(url: str) -> Login | None:
    try:
        return msgspec.json.decode(login_path(url).read_bytes(), type=Login)
    except (OSError, msgspec.DecodeError):
        return None


def save(url: str, login: Login) -> None:
    write_private(login_path(url), msgspec.json.encode(login))


@contextlib.contextmanager
def locked(url: str) -> Iterator[None]:
    """Refresh tokens are good once, so several gates that share a login take turns."""
    state_folder("logins")
    with open(login_path(url).with_suffix(".lock"), "wb", opener=private_opener) as lock:
        deadline = time.monotonic() + 2 * REQUEST_S
        while not posix.try_lock(lock.fileno()):
            if time.monotonic() > deadline:
                raise WardnError("another wardn keeps this login locked")
            time.sleep(0.05)
        yield


def challenge_of(header: str) -> dict[str, str]:
    """The parameters of a WWW-Authenticate header."""
    found = re.findall(r'(\w{1,40})\s*=\s*(?:"([^"]*)"|([^\s,]*))', header[:8192])
    return {name.lower(): quoted or bare for name, quoted, bare in found}


class Credentials:
    """One server's access token. It is refreshed in a thread, under a file lock that all gates share."""

    def __init__(self, spec: ServerSpec) -> None:
        self._spec = spec
        self._login = load(spec.url)
        self._turn = trio.Lock()

    async def token(self, refused: str | None = None) -> str:
        """The access token to send, or "". Given the one that the server has `refused`, another or ""."""
        if refused is not None or (self._login and self._login.is_stale()):
            async with self._turn:
                await trio.to_thread.run_sync(self._refresh, refused, abandon_on_cancel=True)
        token = self._login.access_token if self._login else ""
        return "" if token == refused else token

    async def want(self, scope: str) -> None:
        """Note scopes for the next login to ask for, and pick up any login made since."""

        def note() -> None:
            with contextlib.suppress(OSError, WardnError), locked(self._spec.url):
                self._login = load(self._spec.url)
                if self._login:
                    self._login.scope = " ".join(dict.fromkeys(f"{self._login.scope} {scope}".split()))
                    save(self._spec.url, self._login)

        await trio.to_thread.run_sync(note, abandon_on_cancel=True)

    def _refresh(self, refused: str | None) -> None:
        url = self._spec.url
        if not login_path(url).exists():
            self._login = None
            return
        import httpx2
        from authlib.common.errors import AuthlibBaseError

        try:
            with locked(url):
                self._login = login = load(url)  # another gate, or a new login, may have been first
                if login and login.refresh_token and (login.access_token == refused or login.is_stale()):
                    with login.client() as client:
                        token = client.refresh_token(login.token_endpoint, login.refresh_token, resource=login.resource)
                    login.take(token)
                    save(url, login)
        except (AuthlibBaseError, httpx2.HTTPError, ValueError, TypeError, OSError, WardnError) as error:
            log.warning(
                f"the login to server {self._spec.name} could not be refreshed: {error}", server=self._spec.name
            )
            if self._login:
                self._login.stale_at = time.time() + EARLY_S
