"""What every HTTP client of wardn shares: the way to a host, redirects, and `Retry-After`."""

import ssl
import time
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx2

from wardn.base.addresses import is_loopback
from wardn.base.version import __version__

USER_AGENT = f"wardn/{__version__}"


def client_options(url: str | httpx2.URL) -> dict[str, Any]:
    """For logins, since authlib needs httpx2's client. Raises ValueError or OSError for a bad proxy or certificate."""
    url = httpx2.URL(url)
    verify = False if is_loopback(url.host) and url.scheme == "http" else authorities()
    return {"headers": {"user-agent": USER_AGENT}, "transport": httpx2.HTTPTransport(verify, proxy=proxy_for(url))}


def same_site(ours: str, target: str) -> str | None:
    """The address that a server names, if the headers meant for `ours` may go there too.

    On the usual ports, HTTPS wins: a server behind a TLS proxy often takes itself for plain HTTP.
    """
    here = httpx2.URL(ours)
    there = here.join(target)
    if here.port is there.port is None and {here.scheme, there.scheme} == {"http", "https"}:
        here, there = here.copy_with(scheme="https"), there.copy_with(scheme="https")
    return str(there) if (here.scheme, here.host, here.port) == (there.scheme, there.host, there.port) else None


def retry_after_s(status: int, given: str | None) -> float | None:
    """How long a busy server asks to be left alone, if its `Retry-After` says."""
    if status not in (429, 503) or given is None:
        return None
    try:
        date = parsedate_tz(given)
        seconds = mktime_tz(date) - time.time() if date else float(given)
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else 0.0


def proxy_for(url: httpx2.URL) -> str | None:
    """httpx2 would set up every proxy in the environment, and fail on any that it cannot read, needed or not."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    scheme, _, address = proxy.rpartition("://")
    scheme = {"": "http", "socks": "socks5"}.get(scheme, scheme.lower())  # GNOME writes socks://
    if scheme not in ("http", "https", "socks5", "socks5h"):  # httpx2's own error would show the proxy's user
        raise ValueError(f"the environment names a {scheme} proxy, and only http, https and socks5 work")
    return f"{scheme}://{address}"


@cache
def authorities() -> ssl.SSLContext:
    """Loading them takes 25 ms."""
    context = httpx2.create_ssl_context()
    context.set_alpn_protocols(["http/1.1"])
    return context
