"""A project's own policy, for hooks and proxies that are installed for the user and so serve every project.

A client adds a project's entries to the user's, so a second set would judge each call twice. The choice is kept in the
state folder instead, where no agent may reach: {folder: {"hooks" or "proxy": the flags that replace the user's}}.
"""

import re
from pathlib import Path
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc
from wardn.base.home import installed_path
from wardn.hooks.hosts import all_hosts
from wardn.hooks.install.flags import values

HOOKS, PROXY = "hooks", "proxy"


def path(client: str) -> Path:
    return installed_path() / f"{client}-policies.json"


def flags_for(choices: Any, folder: Path, door: str) -> list[str]:
    """Those of the nearest project at or above this folder that has any."""
    try:
        projects = msgspec.convert(choices, dict[str, dict[str, list[str]]])
    except msgspec.ValidationError as error:
        raise WardnError(f"the projects' policies in {installed_path()} cannot be read: {error}") from None
    found = (projects.get(str(each), {}).get(door) for each in (folder, *folder.parents))
    return next(filter(None, found), [])


def chosen_for(client: str, folder: str, door: str) -> tuple[str, tuple[str, ...]] | None:
    """The policy and the NAME=VALUE pairs that replace the user's in this folder."""
    choices = read_jsonc(path(client), "file") if path(client).exists() else {}
    flags = flags_for(choices, Path(folder).resolve(), door)
    return ("".join(values(flags, "--policy")), tuple(values(flags, "--var"))) if flags else None


def chosen_for_proxy(servers: Path) -> tuple[str, tuple[str, ...]] | None:
    """As `chosen_for`, for a proxy that starts now, if `servers` is the file of a user's installed servers."""
    for host in all_hosts():
        if re.fullmatch(rf"{host.client}-user-\w{{8}}", servers.stem):
            return chosen_for(host.client, host.workspace(), PROXY)
    return None
