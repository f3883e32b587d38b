"""Where each client keeps its servers and its hooks."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from wardn.hooks.hosts import all_hosts
from wardn.hooks.hosts.base import Host

CLIENTS = {host.client: host for host in all_hosts()}
if TYPE_CHECKING:
    ClientName = str
else:
    ClientName = Literal[tuple(CLIENTS)]
Scope = Literal["user", "project"]

GATE_NAME = re.compile(r"wardn(?:[-_]\d)?")  # of the server entry that `wardn install` adds


class Table(NamedTuple):
    """One map of names to servers, in a settings file."""

    scope: Scope
    path: Path
    keys: tuple[str, ...]


class Client(NamedTuple):
    """A host's settings files, for this user and one project."""

    name: ClientName
    project: Path
    tables: list[Table]
    host: Host
    hooks: tuple[tuple[Scope, Path], ...]  # every file that it reads hooks from; install uses a scope's first

    def files(self) -> list[Path]:
        return list(dict.fromkeys([*(table.path for table in self.tables), *(path for _, path in self.hooks)]))


def client(name: ClientName, project: Path) -> Client:
    host, home = CLIENTS[name], Path.home()
    user, keys = host.user_servers(home), (host.servers_key,)
    tables = [Table("user", user, keys)]
    if host.project_servers and project / host.project_servers != user:
        tables.append(Table("project", project / host.project_servers, keys))
    if private := host.private_servers(project):
        tables.append(Table("project", user, private))
    hooks: dict[Path, Scope] = dict.fromkeys(host.user_hooks(home), "user")
    for each in host.project_hooks:
        hooks.setdefault(project / each, "project")
    return Client(name, project, tables, host, tuple((scope, path) for path, scope in hooks.items()))


def runs_proxy(entry: Any) -> bool:
    """Whether a server entry starts `wardn proxy`, by any launcher."""
    if not isinstance(entry, dict) or not isinstance(args := entry.get("args"), list) or "proxy" not in args:
        return False
    program = [entry.get("command"), *args][args.index("proxy")]
    return re.fullmatch(r"wardn(?:[@=].*)?", os.path.basename(str(program))) is not None


def is_gate(name: str, entry: Any) -> bool:
    """Whether wardn decides this server's calls. Its name is trusted unless its entry starts some other program."""
    starts = str([entry["command"], entry.get("args")]) if isinstance(entry, dict) and entry.get("command") else "wardn"
    return runs_proxy(entry) or (GATE_NAME.fullmatch(name) is not None and "wardn" in starts)
