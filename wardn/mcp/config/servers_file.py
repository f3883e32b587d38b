"""The servers file: an MCP client's own configuration, read as that client saved it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc, read_text
from wardn.base.home import installed_path
from wardn.hooks.hosts import all_hosts
from wardn.mcp.config.servers_vars import LeftOut, Variables, read_env_file
from wardn.mcp.config.spec import LINEAGE, OAuthSettings, ServerSpec, TransportKind, checked_url

_TRANSPORTS: dict[str, TransportKind] = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


# Other clients' names for the keys of `oauth`.
_OAUTH_KEYS = {
    **dict.fromkeys(["client_id", "CLIENT_ID"], "clientId"),
    **dict.fromkeys(["client_secret", "CLIENT_SECRET"], "clientSecret"),
    "callback_port": "callbackPort",
}
# They describe the server, or spare the person a prompt in a client that reads them.
_NO_EFFECT = re.compile(r"name|description|icon|gallery|version|notes?|\$?comment|[_/#].*|autoApprove|alwaysAllow")
# The client applies these to the proxy's entry.
_CLIENTS_OWN = {key for host in all_hosts() for key in (*host.entry_timeouts, *host.entry_shared)}
# Without these, the server would be reached as someone else, or run where it is not meant to.
_ESSENTIAL = {"headersHelper", "http_headers_helper", "authProviderType", "sandboxEnabled", "environment_id"}
INSTALLED_START_S = 25.0  # each client that wardn installs itself in waits at least 30 s for the proxy


class _OAuthEntry(msgspec.Struct, rename="camel"):
    client_id: str = ""
    client_secret: str = ""
    scopes: list[str] | str = []
    callback_port: int = 0
    enabled: bool = True  # a login is used if there is one


_Scalar = str | int | float | bool
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _Entry(msgspec.Struct):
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


def load_servers(path: Path) -> list[ServerSpec]:
    """The servers that are switched on, in the file's order. Raises WardnError if there are none."""
    document = _read(path)
    source = path.resolve()
    if str(source) in os.environ.get(LINEAGE, "").split(os.pathsep):
        raise WardnError(f"servers file {path} starts a wardn that reads it again; remove that entry")
    variables = Variables(path, document)
    specs = []
    for name, (place, raw) in _entries(document, path).items():
        try:
            entry = _parse(raw)
            if entry.enabled and not entry.disabled:
                unapplied = [key for key in unapplied_keys(raw) if key not in _CLIENTS_OWN]
                if essential := _ESSENTIAL.intersection(unapplied):
                    raise LeftOut(f"only its client can apply its {min(essential)}")
                spec = _spec(name, entry, variables, source)
                if not _is_this_gate(spec):
                    specs.append(spec)
                    if unapplied:
                        log.warning(f"server {name}: wardn does not apply {', '.join(unapplied)}", server=name)
        except LeftOut as missing:
            if entry.required:
                raise WardnError(f"servers file {path}: server {name} is required, but {missing}") from None
            log.warning(f"server {name} is left out: {missing}", server=name)
        except msgspec.ValidationError as error:
            problem, _, inner = str(error).partition(" - at `$")
            raise WardnError(f"servers file {path}, {place}{inner.rstrip('`')}: {problem}") from None
        except (ValueError, WardnError) as error:
            if not _is_installed(source) or entry.required:
                raise WardnError(f"servers file {path}, {place}: {error}") from None
            # Under its client, a missing envFile or the like cost only this server.
            log.warning(f"server {name} is left out: {error}", server=name)
    if not (specs or _is_installed(source)):  # a client may refuse to start without its proxy
        raise WardnError(f"servers file {path} has no server to start: each is disabled, left out or wardn itself")
    return specs


def server_names(path: Path) -> list[str]:
    """The names alone, for a caller that does not have the variables which the client gives the gate."""
    return list(_entries(_read(path), path))


def unapplied_keys(raw: dict[str, Any]) -> list[str]:
    """The keys of an entry that are set, and may have an effect in its client, but have none in wardn."""
    entry = _respelled(raw)
    inner = {f"oauth.{key}": value for key, value in _object(entry.get("oauth")).items()}
    known = {*_Entry.__struct_fields__, *(f"oauth.{key}" for key in _OAuthEntry.__struct_encode_fields__)}
    keys = [key for key, value in (entry | inner).items() if key not in known and value not in ("", [], {})]
    keys = [
        key for key in keys if not (_NO_EFFECT.fullmatch(key) or (key in _ESSENTIAL and entry[key] in (False, "local")))
    ]
    sources = entry["env_vars"] if isinstance(entry.get("env_vars"), list) else []
    if any(_object(each).get("source", "local") != "local" for each in sources):
        keys.append("env_vars.source")
    return keys


def check_entry(name: str, raw: dict[str, Any]) -> None:
    """Raises ValueError if the entry's form would keep the proxy from starting. Its variables are not looked at."""
    _transport(name, _parse(raw))


def _read(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".toml":
        import tomllib

        try:
            return tomllib.loads(read_text(path, "servers file"))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise WardnError(f"servers file {path}: not valid TOML: {error}") from None
    document = read_jsonc(path, "servers file")
    if not isinstance(document, dict):
        raise WardnError(f'servers file {path}: expected an object such as {{"mcpServers": {{...}}}}')
    return document


def _entries(document: dict[str, Any], path: Path) -> dict[str, tuple[str, Any]]:
    """Each server's name, with its place in the file and its entry."""
    section, project = _object(document.get("mcp")), _claude_project(document)
    tables: dict[str, Any] = {key: document[key] for key in ("mcpServers", "servers", "mcp_servers") if key in document}
    if "servers" in section:  # VS Code's settings.json
        tables["mcp.servers"] = section["servers"]
    if "mcpServers" in project:
        tables["this folder's project, mcpServers"] = project["mcpServers"]
    # In a bare map, one of those keys may be a server's name.
    tables = {key: table for key, table in tables.items() if not isinstance(_object(table).get("command"), str)}
    entries: dict[str, tuple[str, Any]] = {}
    for key, table in tables.items():
        if not isinstance(table, dict):
            raise WardnError(f"servers file {path}, {key}: expected an object that maps names to servers")
        entries |= {name: (f"{key}.{name}", entry) for name, entry in table.items()}
    if not tables and any(_object(entry).keys() & {"command", "url", "httpUrl"} for entry in document.values()):
        entries = {name: (name, entry) for name, entry in document.items() if name != "$schema"}
    if not entries:
        raise WardnError(f'servers file {path} names no servers: put them under "mcpServers"')
    try:
        off = msgspec.convert([*section.get("excluded", ()), *project.get("disabledMcpServers", ())], set[str])
        on = msgspec.convert(section.get("allowed") or list(entries), set[str])
    except (TypeError, msgspec.ValidationError):
        raise WardnError(f"servers file {path}: allowed, excluded and disabled servers are lists of names") from None
    return {name: entry for name, entry in entries.items() if name in on and name not in off}


def _claude_project(document: dict[str, Any]) -> dict[str, Any]:
    """The part of ~/.claude.json for the project that we are in."""
    projects, here = _object(document.get("projects")), Path.cwd()
    return next((_object(projects[str(at)]) for at in (here, *here.parents) if str(at) in projects), {})


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _parse(raw: Any) -> _Entry:
    return msgspec.convert(_respelled(raw) if isinstance(raw, dict) else raw, _Entry, strict=False)


def _respelled(raw: dict[str, Any]) -> dict[str, Any]:
    entry = {key: _without_nulls(value) for key, value in raw.items() if value is not None}
    if isinstance(entry.get("auth"), dict) and "oauth" not in entry:
        entry["oauth"] = entry.pop("auth")
    if isinstance(entry.get("oauth"), dict):
        entry["oauth"] = {_OAUTH_KEYS.get(key, key): value for key, value in entry["oauth"].items()}
    return entry


def _without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _transport(name: str, entry: _Entry) -> tuple[TransportKind, str]:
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


def _spec(name: str, entry: _Entry, variables: Variables, source: Path) -> ServerSpec:
    transport, url = _transport(name, entry)
    patient = entry.required or _is_installed(source)
    included = entry.enabled_tools if entry.includeTools is None else entry.includeTools
    return ServerSpec(
        name=name,
        transport=transport,
        prefix=entry.prefix,
        # Gemini CLI also takes "tool(argument)" here.
        include_tools=None if included is None else frozenset(tool.partition("(")[0] for tool in included),
        exclude_tools=frozenset([*entry.excludeTools, *entry.disabledTools, *entry.disabled_tools]),
        source=str(source),
        required=entry.required,
        start_s=entry.startup_timeout_sec or entry.startup_timeout_ms / 1000 or (INSTALLED_START_S if patient else 0),
        **(_process(entry, variables) if transport == "stdio" else _remote(entry, url, variables)),
    )


def _is_installed(source: Path) -> bool:
    return source.parent == installed_path().resolve()


def _process(entry: _Entry, variables: Variables) -> dict[str, Any]:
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


def _remote(entry: _Entry, url: str, variables: Variables) -> dict[str, Any]:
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


def _is_this_gate(spec: ServerSpec) -> bool:
    """Whether the entry is how the client starts wardn on this very file."""
    words = [part for word in (spec.command, *spec.args) for part in word.split("=", 1)]
    if "--servers" not in words[:-1] or not any("wardn" in word for word in words[: words.index("--servers")]):
        return False
    named = os.path.expanduser(words[words.index("--servers") + 1])
    return any(str(Path(base, named).resolve()) == spec.source for base in (spec.cwd or ".", Path(spec.source).parent))
