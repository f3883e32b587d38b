"""The servers file: an MCP client's own configuration, read as that client saved it."""

import os
from pathlib import Path
from typing import Any

import msgspec

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc, read_text
from wardn.hooks.hosts import all_hosts
from wardn.hooks.hosts.base import setting
from wardn.mcp.config import server_entry
from wardn.mcp.config.server_entry import as_object, is_installed
from wardn.mcp.config.servers_vars import LeftOut, Variables
from wardn.mcp.config.spec import LINEAGE, ServerSpec

# The client applies these to the proxy's entry.
_CLIENTS_OWN = {key for host in all_hosts() for key in (*host.entry_timeouts, *host.entry_shared)}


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
            entry = server_entry.parse_entry(raw)
            if entry.enabled and not entry.disabled:
                unapplied = [key for key in server_entry.unapplied_keys(raw) if key not in _CLIENTS_OWN]
                if essential := server_entry.ESSENTIAL.intersection(unapplied):
                    raise LeftOut(f"only its client can apply its {min(essential)}")
                spec = server_entry.spec_of(name, entry, variables, source)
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
            if not is_installed(source) or entry.required:
                raise WardnError(f"servers file {path}, {place}: {error}") from None
            # Under its client, a missing envFile or the like cost only this server.
            log.warning(f"server {name} is left out: {error}", server=name)
    if not (specs or is_installed(source)):  # a client may refuse to start without its proxy
        raise WardnError(f"servers file {path} has no server to start: each is disabled, left out or wardn itself")
    return specs


def server_names(path: Path) -> list[str]:
    """The names alone, for a caller that does not have the variables which the client gives the gate."""
    return list(_entries(_read(path), path))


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
    hosts = all_hosts()  # nothing says whose file this is
    tables: dict[str, Any] = {key: document[key] for key in ("mcpServers", "servers", "mcp_servers") if key in document}
    for host in hosts:
        tables |= host.nested_servers(document)
    # In a bare map, one of those keys may be a server's name.
    tables = {key: table for key, table in tables.items() if not isinstance(as_object(table).get("command"), str)}
    entries: dict[str, tuple[str, Any]] = {}
    for key, table in tables.items():
        if not isinstance(table, dict):
            raise WardnError(f"servers file {path}, {key}: expected an object that maps names to servers")
        entries |= {name: (f"{key}.{name}", entry) for name, entry in table.items()}
    if not tables and any(as_object(entry).keys() & {"command", "url", "httpUrl"} for entry in document.values()):
        entries = {name: (name, entry) for name, entry in document.items() if name != "$schema"}
    if not entries:
        raise WardnError(f'servers file {path} names no servers: put them under "mcpServers"')
    try:
        off = msgspec.convert([name for host in hosts for name in host.disabled_servers(document) or ()], set[str])
        allowlists = (setting(document, *host.allowlist) for host in hosts if host.allowlist)
        on = msgspec.convert(next(filter(None, allowlists), list(entries)), set[str])
    except (TypeError, msgspec.ValidationError):
        raise WardnError(f"servers file {path}: allowed, excluded and disabled servers are lists of names") from None
    return {name: entry for name, entry in entries.items() if name in on and name not in off}


def _is_this_gate(spec: ServerSpec) -> bool:
    """Whether the entry is how the client starts wardn on this very file."""
    words = [part for word in (spec.command, *spec.args) for part in word.split("=", 1)]
    if "--servers" not in words[:-1] or not any("wardn" in word for word in words[: words.index("--servers")]):
        return False
    named = os.path.expanduser(words[words.index("--servers") + 1])
    return any(str(Path(base, named).resolve()) == spec.source for base in (spec.cwd or ".", Path(spec.source).parent))
