"""Logging in to a remote server: the authorization-code flow, with PKCE and a redirect to this machine."""

import queue
import secrets
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError

from wardn.base.errors import WardnError
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.oauth import store
from wardn.mcp.transports.oauth.discovery import Authority, Discovered, client_for, discover
from wardn.mcp.transports.oauth.store import Login

PERSON_S = 600.0

# Shows a person the address to visit. If their browser is on another machine, they give the second argument the
# address where it ended up, which says whether that was the right one.
Invite = Callable[[str, Callable[[str], bool]], None]


class _Redirects(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        self.state = secrets.token_urlsafe(24)
        self.answers: queue.Queue[dict[str, str]] = queue.Queue()
        try:
            super().__init__(("127.0.0.1", port), _Page)
        except (OSError, OverflowError) as error:
            raise WardnError(f"cannot listen on port {port} for the login's redirect: {error}") from None
        # Clients that were registered by hand for a fixed port were registered under this name.
        self.address = f"http://{'localhost' if port else '127.0.0.1'}:{self.server_port}/callback"

    def is_ours(self, url: str) -> bool:
        return secrets.compare_digest(_query(url).get("state", "").encode(), self.state.encode())

    def arrived(self, url: str) -> bool:
        if ours := self.is_ours(url):
            self.answers.put(_query(url))
        return ours


class _Page(BaseHTTPRequestHandler):
    server: _Redirects
    timeout = 10

    def do_GET(self) -> None:
        ours = self.server.is_ours(self.path)
        text = b"You can close this page and go back to wardn." if ours else b"This is not the login that wardn began."
        self.send_response(200 if ours else 400)
        self.send_header("content-type", "text/plain")
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)
        self.server.arrived(self.path)

    def log_message(self, *_: Any) -> None:
        """The address holds the code."""


def log_in(spec: ServerSpec, invite: Invite) -> Login:
    """Take a person through the login and keep its tokens. Raises WardnError."""
    try:
        found = discover(spec)
        with _Redirects(spec.oauth.callback_port) as redirects:
            login = _identity(spec, found, _scope(spec, found), redirects.address)
            _authorize(login, found.authority, redirects, invite)
    except (httpx2.HTTPError, httpx2.InvalidURL, AuthlibBaseError, ValueError, TypeError, OSError) as error:
        raise WardnError(f"cannot log in to server {spec.name}: {error}") from None
    with store.locked(spec.url):
        store.save(spec.url, login)
    return login


def _scope(spec: ServerSpec, found: Discovered) -> str:
    scopes = [*(spec.oauth.scopes or found.scopes)]
    if (earlier := store.load(spec.url)) and earlier.issuer == found.authority.issuer:
        scopes += earlier.scope.split()
    if scopes and "offline_access" in (found.authority.scopes_supported or ()):
        scopes.append("offline_access")
    return " ".join(dict.fromkeys(scopes))


def _identity(spec: ServerSpec, found: Discovered, scope: str, redirect: str) -> Login:
    """Who we are to the authority: the client that the entry names, or one registered now."""
    authority, given = found.authority, spec.oauth
    offered = authority.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    with_secret = "client_secret_basic" if "client_secret_basic" in offered else "client_secret_post"
    client: dict[str, Any] = {"client_id": given.client_id, "client_secret": given.client_secret}
    a_document = given.client_id.startswith("https://") and not given.client_secret
    if not given.client_id or (a_document and not authority.client_id_metadata_document_supported):
        if not authority.registration_endpoint:
            raise WardnError(
                f"{authority.issuer} registers no clients by itself. Register one there, and give server {spec.name} "
                '"oauth": {"clientId": "...", "callbackPort": 8849}, for the redirect http://localhost:8849/callback'
            )
        public = "none" in offered or not authority.token_endpoint_auth_methods_supported
        client = _register(authority.registration_endpoint, redirect, "none" if public else with_secret, scope)
    secret = str(client.get("client_secret") or "")
    return Login(
        issuer=authority.issuer,
        token_endpoint=authority.token_endpoint,
        resource=given.resource or found.resource,
        client_id=str(client["client_id"]),
        client_secret=secret,
        auth_method=str(client.get("token_endpoint_auth_method") or with_secret) if secret else "none",
        scope=scope,
    )


def _register(endpoint: str, redirect: str, auth_method: str, scope: str) -> dict[str, Any]:
    wish = {
        "client_name": "wardn",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": auth_method,
    }
    with client_for(endpoint) as http:
        response = http.post(endpoint, json=wish | ({"scope": scope} if scope else {}))
    client = response.json() if response.is_success else None
    if not (isinstance(client, dict) and client.get("client_id")):
        raise WardnError(f"{endpoint} did not register wardn (HTTP {response.status_code}): {response.text[:200]}")
    return client


def _authorize(login: Login, authority: Authority, redirects: _Redirects, invite: Invite) -> None:
    verifier = secrets.token_urlsafe(48)
    with login.client(
        redirect_uri=redirects.address, scope=login.scope or None, code_challenge_method="S256"
    ) as client:
        url, _ = client.create_authorization_url(
            authority.authorization_endpoint, redirects.state, verifier, resource=login.resource
        )
        threading.Thread(target=redirects.serve_forever, args=[0.05], daemon=True).start()
        try:
            invite(url, redirects.arrived)
            answer = redirects.answers.get(timeout=PERSON_S)
        except queue.Empty:
            raise WardnError(f"nobody finished the login within {PERSON_S / 60:g} minutes") from None
        finally:
            redirects.shutdown()
        unnamed = None if authority.authorization_response_iss_parameter_supported else authority.issuer
        if answer.get("iss", unnamed) != authority.issuer:
            raise WardnError(f"the login's answer does not come from {authority.issuer}")
        if "code" not in answer:
            raise WardnError(f"the login was refused: {answer.get('error_description') or answer.get('error')}")
        grant = {"grant_type": "authorization_code", "code": answer["code"], "code_verifier": verifier}
        login.take(client.fetch_token(login.token_endpoint, resource=login.resource, **grant))


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))
