"""Host and Origin checks, which keep web pages from reaching the gate through a visitor's browser."""

import ipaddress
import socket
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from wardn.base.addresses import is_loopback
from wardn.serve.exchange import Exchange, Refusal

_PROXY_HEADERS = (b"forwarded", b"via", b"x-real-ip", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto")


class Origins:
    def __init__(self, hosts: Iterable[str], origins: Iterable[str], *, loopback: bool) -> None:
        self._loopback = loopback
        self._hosts = {_split(host)[0] for host in hosts} | (set() if loopback else {socket.gethostname().lower()})
        self._origins = {origin.lower().rstrip("/") for origin in origins}
        self._knows = lru_cache(256)(self._is_ours)

    def check(self, exchange: Exchange) -> None:
        host, origin = exchange.header(b"host") or "", exchange.header(b"origin")
        if origin is not None:
            self._check_origin(exchange, origin.lower(), host)
        if not self._knows(host):
            raise Refusal(421, f"this gate does not go by the name {host[:100]}; see --allow-host")

    def _check_origin(self, exchange: Exchange, origin: str, host: str) -> None:
        if origin in self._origins:
            exchange.extra_headers += [
                (b"access-control-allow-origin", origin.encode("latin-1")),
                (b"access-control-expose-headers", b"mcp-session-id, www-authenticate, retry-after"),
                (b"vary", b"origin"),
            ]
            return
        (page, page_port), (gate, gate_port) = _split(origin.partition("://")[2]), _split(host)
        if not (page and page_port == gate_port and (page == gate or (is_loopback(page) and is_loopback(gate)))):
            raise Refusal(403, f"pages from {origin[:100]} may not use this gate; see --allow-origin")

    def _is_ours(self, host: str) -> bool:
        name = _split(host)[0]
        if is_loopback(name) or any(fnmatchcase(name, pattern) for pattern in self._hosts):
            return True
        try:  # DNS rebinding needs a name, so a bare address is harmless
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return not self._loopback


def is_local(exchange: Exchange) -> bool:
    """Whether the request began on this machine, as far as a reverse proxy lets us tell."""
    # Left to its defaults, nginx adds no header and rewrites Host, but speaks HTTP/1.0.
    forwarded = any(map(exchange.header, _PROXY_HEADERS)) or exchange.request.version == "1.0"
    host = _split(exchange.header(b"host") or "")[0]
    return is_loopback(exchange.connection.client) and is_loopback(host) and not forwarded


def certificate_names(cert: Path) -> list[str]:
    from cryptography import x509

    try:
        extensions = x509.load_pem_x509_certificate(cert.read_bytes()).extensions
        return extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(x509.DNSName)
    except (ValueError, x509.ExtensionNotFound):
        return []


def _split(authority: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{authority}")
        return ("" if "@" in authority else parts.hostname or ""), parts.port
    except ValueError:
        return "", None
