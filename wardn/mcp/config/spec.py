"""How to start or reach one server, whether a servers file said so or the command line."""

import os
import re
from typing import Literal
from urllib.parse import SplitResult, urlsplit

import msgspec

TransportKind = Literal["stdio", "http", "sse"]

# The servers files of the gates above this process, so that a gate which starts itself is caught however it does so.
LINEAGE = "WARDN_SERVERS_ABOVE"
# Names the variables that the client gave wardn for particular servers. Only an entry that asks for one gets it.
FORWARDED = "WARDN_FORWARDED"

_SECRET_NAME = re.compile(r"(?i)token|secret|passw|credential|authorization|cookie|(?:api|access|private)[-_]?key")


class OAuthSettings(msgspec.Struct, frozen=True):
    """For an authorization server that does not register clients by itself."""

    client_id: str = ""
    client_secret: str = ""
    scopes: tuple[str, ...] = ()
    callback_port: int = 0
    resource: str = ""  # what to ask a token for, if not what the server names


class ServerSpec(msgspec.Struct, frozen=True, kw_only=True):
    """One server: a `command` to start, or a `url` to reach."""

    name: str
    transport: TransportKind = "stdio"  # "http" falls back to "sse" by itself
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuthSettings = OAuthSettings()
    prefix: str | None = None  # put before each of its tools' names; None: only where names collide
    include_tools: frozenset[str] | None = None
    exclude_tools: frozenset[str] = frozenset()
    required: bool = False  # a client's handshake or first tool list fails without it
    start_s: float = 0  # how long the first tool list may wait for it; 0 for the usual time
    source: str = ""  # the file that it came from

    def offers(self, tool: str) -> bool:
        """Whether the entry's tool filters let this tool through."""
        return tool not in self.exclude_tools and (self.include_tools is None or tool in self.include_tools)

    def environment(self) -> dict[str, str]:
        """The whole environment of its process."""
        above = os.pathsep.join(filter(None, [os.environ.get(LINEAGE), self.source]))
        others = [*os.environ.get(FORWARDED, "").split(","), "WARDN_DATABASE", "WARDN_DATABASE_KEY"]
        inherited = {name: value for name, value in os.environ.items() if name not in others}
        return {**inherited, **self.env, **({LINEAGE: above} if above else {})}

    def secrets(self) -> tuple[str, ...]:
        """The credentials that the entry gives its server, to be masked wherever they turn up."""
        found = [value for name, value in self.env.items() if _SECRET_NAME.search(name) and not value.startswith("/")]
        found += [value.rpartition(" ")[2] for name, value in self.headers.items() if _SECRET_NAME.search(name)]
        found += [self.oauth.client_secret, urlsplit(self.url).password or ""]
        return tuple(value for value in found if len(value) >= 8)


def checked_url(url: str) -> SplitResult:
    """Raises ValueError unless it is an address that a server can have."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError('needs a "url" that starts with http:// or https://')
    return parts
