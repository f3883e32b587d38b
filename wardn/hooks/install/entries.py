"""The server entry that stands for all the others, and what it must carry over."""

import os
from typing import Any

from wardn.base.home import state_path
from wardn.hooks.config_locations import Client
from wardn.hooks.hosts import variables
from wardn.hooks.install.handlers import wardn_command


def gate_entry(
    client: Client, words: list[str], servers: dict[str, Any], old: dict[str, Any], needed: list[str]
) -> dict[str, Any]:
    """`words` are the proxy's flags, and `needed` the variables that it cannot do without.

    `old` is the entry as it stands, whose other keys the person may have set.
    """
    command, *args = wardn_command()
    host, env = client.host, dict(old.get("env") or {})
    entry: dict[str, Any] = {
        **host.entry_defaults,
        **old,
        "command": command,
        "args": [*args, "proxy", *words],
        "env": env,
    }
    if os.environ.get("WARDN_HOME") or os.environ.get("XDG_STATE_HOME"):  # few clients pass either on
        env["WARDN_HOME"] = str(state_path())
    by_hand = [name for name, value in env.items() if name not in str(value)]  # a value, not a reference to one
    own = [name for name in (*needed, *variables.OPTIONAL) if name not in by_hand]
    if private := sorted(host.forward_variables(entry, servers, own)):
        env["WARDN_FORWARDED"] = ",".join(private)
    for key, least in host.entry_timeouts.items():
        _at_least(entry, servers, key, least)
    host.await_servers(entry, servers)
    for key in host.entry_shared:
        _if_unanimous(entry, servers, key)
    return {key: value for key, value in entry.items() if key != "env" or value}


def _at_least(entry: dict[str, Any], servers: dict[str, Any], key: str, least: int) -> None:
    given = [each.get(key) for each in (entry, *servers.values())]
    entry[key] = max([least, *(value for value in given if isinstance(value, int | float))])


def _if_unanimous(entry: dict[str, Any], servers: dict[str, Any], key: str) -> None:
    values = [server.get(key) for server in servers.values()]
    if values and values[0] is not None and all(value == values[0] for value in values):
        entry[key] = values[0]
    elif any(value is not None for value in values):
        entry.pop(key, None)
