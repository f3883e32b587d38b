"""How an MCP client finds the OpenID provider: the challenge of a 401, and the metadata that it names (RFC 9728)."""

from urllib.parse import quote

from wardn.base.jsontext import dumps
from wardn.serve.exchange import Header, Refusal
from wardn.serve.state import GateRequest

PATH = "/.well-known/oauth-protected-resource"
RESOURCES = ("/mcp", "/sse")


def challenge(exchange: GateRequest, *, invalid: bool) -> Header:
    parts = ['Bearer realm="wardn"']
    if invalid:
        parts.append('error="invalid_token"')
    if issuer := exchange.service.callers.issuer:
        path = exchange.path.removesuffix("/")
        origin = _origin(exchange, issuer.options.audience)
        parts.append(f'resource_metadata="{origin}{PATH}{path if path in RESOURCES else ""}"')
    return b"www-authenticate", ", ".join(parts).encode()


async def metadata(exchange: GateRequest) -> None:
    """Clients ask the provider for a token for `resource`, so that is the audience wherever it can be."""
    if (issuer := exchange.service.callers.issuer) is None:
        raise Refusal(404, "this gate has no --oidc-issuer; its tokens come from `wardn token add`")
    audience = issuer.options.audience
    url = _origin(exchange, audience) + exchange.path.removesuffix("/").removeprefix(PATH)
    document = {
        "resource": audience if f"{url}/".startswith(audience.rstrip("/") + "/") else url,
        "authorization_servers": [issuer.options.issuer],
        "bearer_methods_supported": ["header"],
        "resource_name": "wardn",
    }
    await exchange.respond(200, dumps(document), headers=[(b"cache-control", b"no-store")])


def _origin(exchange: GateRequest, audience: str) -> str:
    """The gate's own, as this client reaches it. A proxy in front may have ended the TLS."""
    host = quote(exchange.header(b"host") or "", safe=":[]")
    secure = (
        exchange.service.has_tls
        or (exchange.header(b"x-forwarded-proto") or "").startswith("https")
        or f"{audience}/".startswith(f"https://{host}/")
    )
    return f"http{'s' if secure else ''}://{host}"
