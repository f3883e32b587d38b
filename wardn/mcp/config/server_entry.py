"""One server's entry in a servers file, in any client's dialect, and the `ServerSpec` that it stands for."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from wardn.base.home import installed_path
from wardn.mcp.config.servers_vars import LeftOut, Variables, read_env_file
from wardn.mcp.config.spec import OAuthSettings, ServerSpec, TransportKind, checked_url

_TRANSPORTS: dict[str, TransportKind] = {
    "stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"
}  # fmt: skip
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


# Other clients' names for the keys of `oauth`.
_OAUTH_KEYS = {
    **dict.fromkeys(["client_id", "CLIENT_ID"], "clientId"),
    **dict.fromkeys(["client_secret", "CLIENT_SECRET"], "clientSecret"),
    "callback_port": "callbackPort",
}
# They describe the server, or spare the person a prompt in a client that reads them.
_NO_EFFECT = re.compile(r"name|description|icon|gallery|version|notes?|\$?comment|[_/#].*|autoApprove|alwaysAllow")
# Without these, the server would be reached as someone else, or run where it is not meant to.
ESSENTIAL = {"headersHelper", "http_headers_helper", "authProviderType", "sandboxEnabled", "environment_id"}
INSTALLED_START_S = 25.0  # each client that wardn installs itself in waits at least 30 s for the proxy


class _OAuthEntry(msgspec.Struct, rename="camel"):
    client_id: str = ""
    client_secret: str = ""
    scopes: list[str] | str = []
    callback_port: int = 0
    enabled: bool = True  # a login is used if there is one


_Scalar = str | int | float | bool
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Entry(msgspec.Struct):
    """The keys of every client's dialect that wardn applies."""

    type: str = ""
    transport: str = ""
    command: str = ""
    args: list[_Scalar] = []
    env: dict[str, _Scalar] = {}
    env_vars: list[str | dict[str, str]] = []
    envFile: str = ""
    cwd: str = ""
    url: str = ""
    httpUrl: str = ""
    serverUrl: str = ""
    headers: dict[str, _Scalar] = {}
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    oauth: _OAuthEntry = msgspec.field(default_factory=_OAuthEntry)
    scopes: list[str] = []
    oauth_resource: str = ""
    required: bool = False
    startup_timeout_sec: _Seconds = 0
    startup_timeout_ms: _Seconds = 0
    prefix: str | None = None
    includeTools: list[str] | None = None
    enabled_tools: list[str] | None = None
    excludeTools: list[str] = []
    disabledTools: list[str] = []
    disabled_tools: list[str] = []
    disabled: bool = False
    enabled: bool = True

    @property
    def may_need_login(self) -> bool:
        return not (self.command or self.headers or self.http_headers or self.bearer_token_env_var)


def unapplied_keys(raw: dict[str, Any]) -> list[str]:
    """The keys of an entry that are set, and may have an effect in its client, but have none in wardn."""
    entry = _respelled(raw)
    inner = {f"oauth.{key}": value for key, value in as_object(entry.get("oauth")).items()}
    known = {*Entry.__struct_fields__, *(f"oauth.{key}" for key in _OAuthEntry.__struct_encode_fields__)}
    known |= {key for key in ESSENTIAL if entry.get(key) in (False, "local")}  # these values ask for nothing
    given = (key for key, value in (entry | inner).items() if value not in ("", [], {}))
    keys = [key for key in given if key not in known and not _NO_EFFECT.fullmatch(key)]
    sources = entry["env_vars"] if isinstance(entry.get("env_vars"), list) else []
    if any(as_object(each).get("source", "local") != "local" for each in sources):
        keys.append("env_vars.source")
    return keys


def parse_entry(raw: Any) -> Entry:
    return msgspec.convert(_respelled(raw) if isinstance(raw, dict) else raw, Entry, strict=False)


def _respelled(raw: dict[str, Any]) -> dict[str, Any]:
    entry = {key: _without_nulls(value) for key, value in raw.items() if value is not None}
    if isinstance(entry.get("auth"), dict) and "oauth" not in entry:
        entry["oauth"] = entry.pop("auth")
    if isinstance(entry.get("oauth"), dict):
        entry["oauth"] = {_OAUTH_KEYS.get(key, key): value for key, value in entry["oauth"].items()}
    return entry


def _without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def transport_of(name: str, entry: Entry) -> tuple[TransportKind, str]:
    """An entry's transport and URL. Raises ValueError or LeftOut if no variables could make it usable."""
    url = entry.httpUrl or entry.url or entry.serverUrl
    kind = entry.type or entry.transport or ("http" if url else "stdio")
    transport = _TRANSPORTS.get(re.sub("[-_]", "", kind.lower()))
    if kind == "ws":
        raise LeftOut("WebSocket is no transport of MCP's; use its HTTP address")
    if transport is None:
        raise ValueError(f'unknown type "{kind}"; use stdio, http or sse')
    if not name:
        raise ValueError("a server needs a name")
    if entry.prefix and not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", entry.prefix):
        raise ValueError("a prefix is at most 32 letters, digits, _ and -")
    if entry.command and url and not (entry.type or entry.transport):
        raise ValueError('has both "command" and "url"; keep one')
    if not (entry.command if transport == "stdio" else url).strip():
        raise ValueError('needs a "command" or a "url"')
    return transport, url


def spec_of(name: str, entry: Entry, variables: Variables, source: Path) -> ServerSpec:
    transport, url = transport_of(name, entry)
    waits_for_start = entry.required or is_installed(source)
    included = entry.enabled_tools if entry.includeTools is None else entry.includeTools
    return ServerSpec(
        name=name,
        transport=transport,
        prefix=entry.prefix,
        # A name here may be written as "tool(argument)".
        include_tools=None if included is None else frozenset(tool.partition("(")[0] for tool in included),
        exclude_tools=frozenset([*entry.excludeTools, *entry.disabledTools, *entry.disabled_tools]),
        source=str(source),
        required=entry.required,
        start_s=entry.startup_timeout_sec
        or entry.startup_timeout_ms / 1000
        or (INSTALLED_START_S if waits_for_start else 0),
        **(_process(entry, variables) if transport == "stdio" else _remote(entry, url, variables)),
    )


def is_installed(source: Path) -> bool:
    """Whether `wardn install` made this servers file."""
    return source.parent == installed_path().resolve()


def _process(entry: Entry, variables: Variables) -> dict[str, Any]:
    env = read_env_file(variables.path(entry.envFile)) if entry.envFile else {}
    asked = (each if isinstance(each, str) else each.get("name", "") for each in entry.env_vars)
    env |= {name: os.environ[name] for name in asked if name in os.environ}
    env |= {name: variables.expand(value, env=True) for name, value in entry.env.items()}
    command = os.path.expanduser(variables.expand(entry.command).strip())
    args = tuple(map(variables.expand, entry.args))
    cwd = str(variables.path(entry.cwd)) if entry.cwd else None
    if any("=" in name or not name for name in env):
        raise ValueError('a name in "env" is empty or has "=" in it')
    if b"\0" in os.fsencode("".join([command, *args, *env, *env.values(), cwd or ""])):
        raise ValueError("has a NUL character, which no process can be given")
    return {"command": command, "args": args, "env": env, "cwd": cwd}


def _remote(entry: Entry, url: str, variables: Variables) -> dict[str, Any]:
    url = variables.expand(url).strip()
    if unset := re.search(r"\$\{(\w+)\}", url):
        raise LeftOut(f"its url needs the variable {unset[1]}")
    checked_url(url)
    headers = {name: variables.expand(value) for name, value in (entry.http_headers | entry.headers).items()}
    headers |= {name: os.environ[key] for name, key in entry.env_http_headers.items() if os.environ.get(key)}
    if key := entry.bearer_token_env_var:
        if not os.environ.get(key):
            raise LeftOut(f"its token's variable {key} is not set")
        headers["Authorization"] = f"Bearer {os.environ[key]}"
    headers = {name: value.strip() for name, value in headers.items()}
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ValueError(f'header "{name}" has characters that HTTP does not allow')
    given = entry.oauth
    scopes = tuple(given.scopes.split() if isinstance(given.scopes, str) else given.scopes or entry.scopes)
    client = variables.expand(given.client_id), variables.expand(given.client_secret)
    oauth = OAuthSettings(*client, scopes, given.callback_port, entry.oauth_resource)
    return {"url": url, "headers": headers, "oauth": oauth}


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
