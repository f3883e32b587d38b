"""The server entry that stands for all the others, and what it must carry over."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wardn.base.home import state_path
from wardn.base.jsontext import strings
from wardn.hooks.config_locations import Client
from wardn.hooks.install.handlers import wardn_command

HOLD_S = 900  # a client must wait longer than a held call does
START_S = 30

_REFERENCE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_SECRET = re.compile(r"(?i)token|secret|passw|key|auth|cred|private|cert")  # the names that Gemini withholds
_EVERYONES = {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ"}


def gate_entry(client: Client, words: list[str], servers: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """`words` are the proxy's flags; `old` is the entry as it stands, whose other keys the person may have set."""
    command, *args = wardn_command()
    entry: dict[str, Any] = {"type": "stdio"} if client.name in ("claude-code", "vscode") else {}
    entry |= {**old, "command": command, "args": [*args, "proxy", *words]}
    env = dict(old.get("env") or {})
    if os.environ.get("WARDN_HOME") or os.environ.get("XDG_STATE_HOME"):  # few clients pass either on
        env["WARDN_HOME"] = str(state_path())
    texts = "\n".join(strings(servers))
    token = ["WARDN_TOKEN"] if "--connect" in words else []
    private: Iterable[str] = ()
    if client.name == "codex":
        named = {name for server in servers.values() for name in _codex_variables(server)}
        if forwarded := sorted({*named, *token, *strings(old.get("env_vars"))}):
            entry["env_vars"] = forwarded
        private = named - _EVERYONES
        _at_least(entry, servers, "startup_timeout_sec", START_S)
        _at_least(entry, servers, "tool_timeout_sec", HOLD_S)
        _if_unanimous(entry, servers, "default_tools_approval_mode")
    elif client.name == "gemini":
        named = set(_REFERENCE.findall(texts)) - _EVERYONES
        env |= {name: f"${{{name}}}" for name in [*sorted(named), *token]}
        private = filter(_SECRET.search, named)
        _at_least(entry, servers, "timeout", HOLD_S * 1000)
        _if_unanimous(entry, servers, "trust")
    elif client.name in ("vscode", "cursor"):
        asked = re.findall(r"\$\{input:([\w./-]+)\}", texts)
        private = inputs = {"WARDN_INPUT_" + re.sub(r"\W", "_", name).upper(): f"${{input:{name}}}" for name in asked}
        env |= inputs | {name: f"${{env:{name}}}" for name in [*re.findall(r"\$\{env:(\w+)\}", texts), *token]}
        if re.search(r"\$\{workspace(?:Folder|Root)", texts) or any(map(_has_relative_path, servers.values())):
            env["WARDN_WORKSPACE"] = "${workspaceFolder}"
    if private := sorted(private):
        env["WARDN_FORWARDED"] = ",".join(private)
    return entry | ({"env": env} if env else {})


def _codex_variables(server: dict[str, Any]) -> Iterable[str]:
    listed = [each.get("name") if isinstance(each, dict) else each for each in server.get("env_vars") or ()]
    return strings([listed, server.get("bearer_token_env_var"), server.get("env_http_headers")])


def _has_relative_path(server: dict[str, Any]) -> bool:
    paths = strings([server.get("cwd"), server.get("envFile")])
    return any(not path.startswith(("$", "~")) and not Path(path).is_absolute() for path in paths)


def _at_least(entry: dict[str, Any], servers: dict[str, Any], key: str, least: int) -> None:
    given = [each.get(key) for each in (entry, *servers.values())]
    entry[key] = max([least, *(value for value in given if isinstance(value, int | float))])


def _if_unanimous(entry: dict[str, Any], servers: dict[str, Any], key: str) -> None:
    values = [server.get(key) for server in servers.values()]
    if values and values[0] is not None and all(value == values[0] for value in values):
        entry[key] = values[0]
    elif any(value is not None for value in values):
        entry.pop(key, None)
