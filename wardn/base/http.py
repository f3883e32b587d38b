"""The options that every HTTP client of wardn shares."""

import ssl
from functools import cache
from typing import Any

import httpx2

from wardn.base.addresses import is_loopback
from wardn.base.version import __version__

# Servers close idle connections after 5 s. A call sent just then would have an unknown outcome, so we let go first.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=3.0)


def client_options(url: str, transport: type[Any]) -> dict[str, Any]:
    """For an httpx2 client. A proxy in the environment is for other machines, so this one is reached directly."""
    options: dict[str, Any] = {"headers": {"user-agent": f"wardn/{__version__}"}}
    pool = {"limits": _POOL, "verify": _authorities()}
    return options | ({"transport": transport(**pool)} if is_loopback(httpx2.URL(url).host) else pool)


@cache
def _authorities() -> ssl.SSLContext:
    """Loading them takes 25 ms, which each server and each attempt to reconnect would block all calls for."""
    return httpx2.create_ssl_context()
