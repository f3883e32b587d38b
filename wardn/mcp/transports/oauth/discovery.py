"""Finding out who authorizes access to a remote server (RFC 9728, RFC 8414)."""

from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec

from wardn.base.addresses import is_loopback
from wardn.base.errors import WardnError
from wardn.base.http.routes import client_options, same_site
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.oauth.store import REQUEST_S, challenge_of
from wardn.mcp.wire import messages

MAX_REDIRECTS = 5

Document = TypeVar("Document")


class Resource(msgspec.Struct):
    resource: str
    authorization_servers: list[str]
    scopes_supported: list[str] | None = None


class Authority(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


class Discovered(msgspec.Struct):
    authority: Authority
    resource: str
    scopes: list[str]


def client_for(url: str) -> httpx2.Client:
    return httpx2.Client(timeout=REQUEST_S, **client_options(url))


def discover(spec: ServerSpec) -> Discovered:
    url, status, challenge = _probe(spec)
    origin, path = _split(url)
    well_known = f"{origin}/.well-known/oauth-protected-resource"
    places = [challenge["resource_metadata"]] if "resource_metadata" in challenge else [well_known + path, well_known]
    resource = _first(spec, places, Resource)
    if resource and resource.authorization_servers:
        if not (_covers(resource.resource, url) or _covers(resource.resource, spec.url)):
            raise WardnError(f"server {spec.name} asks for a login to another address, {resource.resource}")
        authority = _authority(spec, resource.authorization_servers[0])
        if authority is None:
            raise WardnError(f"{resource.authorization_servers[0]} does not describe itself as an authorization server")
    elif status != 401:
        raise WardnError(f"server {spec.name} asks for no login (it answered HTTP {status})")
    else:  # until 2025-06-18 a server was its own authority, by default at these paths
        resource = Resource(spec.url, [])
        authority = _authority(spec, origin, exact=False) or Authority(
            origin, f"{origin}/authorize", f"{origin}/token", f"{origin}/register", None, ["S256"]
        )
    if "S256" not in (authority.code_challenge_methods_supported or ()):
        raise WardnError(f"{authority.issuer} does not offer PKCE, without which a login is not safe")
    for endpoint in filter(
        None, (authority.authorization_endpoint, authority.token_endpoint, authority.registration_endpoint)
    ):
        _check_address(endpoint, spec)
    return Discovered(
        authority, resource.resource, challenge.get("scope", "").split() or resource.scopes_supported or []
    )


def _probe(spec: ServerSpec) -> tuple[str, int, dict[str, str]]:
    """Where the server really is, and its status and challenge for a request with no token."""
    headers = spec.headers | {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    url, body = spec.url, None if spec.transport == "sse" else messages.request(1, "tools/list", {})
    for _ in range(MAX_REDIRECTS):
        with client_for(url) as http, http.stream("POST" if body else "GET", url, headers=headers, content=body) as got:
            if got.next_request:
                if (moved := same_site(url, got.headers["location"])) is None:
                    elsewhere = _split(str(got.next_request.url))[0]
                    raise WardnError(f"server {spec.name} points to {elsewhere}; if you trust that, make it the url")
                url = moved
            elif body and got.status_code in (404, 405):  # perhaps HTTP+SSE
                body = None
            else:
                return url, got.status_code, challenge_of(got.headers.get("www-authenticate", ""))
    raise WardnError(f"server {spec.name} redirects without end")


def _authority(spec: ServerSpec, issuer: str, *, exact: bool = True) -> Authority | None:
    origin, path = _split(issuer)
    places = [f"{origin}/.well-known/{name}{path}" for name in ("oauth-authorization-server", "openid-configuration")]
    authority = _first(spec, [*places, f"{origin}{path}/.well-known/openid-configuration"], Authority)
    if authority and (_split(authority.issuer)[0] != origin or (exact and _split(authority.issuer)[1] != path)):
        raise WardnError(f"{issuer} calls itself {authority.issuer}, so it cannot be trusted with a login")
    return authority


def _first(spec: ServerSpec, places: Iterable[str], kind: type[Document]) -> Document | None:
    for url in dict.fromkeys(places):
        for _ in range(MAX_REDIRECTS):
            _check_address(url, spec)
            with client_for(url) as http:
                response = http.get(url, headers={"accept": "application/json"})
            if not response.next_request:
                break
            url = str(response.next_request.url)
            url = same_site(str(response.url), url) or url
        if response.status_code == 200:
            try:
                return msgspec.json.decode(response.content, type=kind)
            except msgspec.DecodeError:  # many sites answer any path with a page
                continue
    return None


def _check_address(url: str, spec: ServerSpec) -> None:
    """A server may not send us, or the browser, anywhere less safe than itself."""
    named, server = urlsplit(url), urlsplit(spec.url)
    host, its_host = named.hostname or "", server.hostname or ""
    local = is_loopback(host) and is_loopback(its_host)
    as_plain = named.scheme == "http" and (local or (server.scheme == "http" and host == its_host))
    if not (as_plain or (named.scheme == "https" and host and (local or not is_loopback(host)))):
        raise WardnError(f"server {spec.name} points to {url} for its login, which is no https address of its own")


def _covers(resource: str, url: str) -> bool:
    (claimed_origin, claimed_path), (origin, path) = _split(resource), _split(url)
    return claimed_origin == origin and f"{path}/".startswith(f"{claimed_path}/")


def _split(url: str) -> tuple[str, str]:
    parts = httpx2.URL(url)
    return f"{parts.scheme}://{parts.netloc.decode()}", urlsplit(url).path.rstrip("/")
