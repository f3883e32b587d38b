"""Where each client keeps its servers and its hooks."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from wardn.base.project import project_root
from wardn.hooks.hosts import all_hosts
from wardn.hooks.hosts.base import Host

CLIENTS = {host.client: host for host in all_hosts()}
if TYPE_CHECKING:
    ClientName = str
else:
    ClientName = Literal[tuple(CLIENTS)]
Scope = Literal["user", "project"]

GATE_NAME = re.compile(r"wardn(?:[-_]?\d)?")  # of the server entry that `wardn install` adds
GATE_NAMES = ["wardn", *(f"wardn-{number}" for number in range(2, 10))]  # those that install chooses from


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
    folders = project_folders(project)
    main = _main_worktree(folders[0])
    files = [folder / host.project_servers for folder in host.server_folders(folders) if host.project_servers]
    tables += [Table("project", file, keys) for file in files if file != user]
    privates = (host.private_servers(folder) for folder in dict.fromkeys([main, project]))
    tables += [Table("project", user, private) for private in privates if private]
    hooks: dict[Path, Scope] = dict.fromkeys(host.user_hooks(home), "user")
    for file in host.hook_files(folders, main) if host.project_hooks else ():
        hooks.setdefault(file, "project")
    return Client(name, project, tables, host, tuple((scope, path) for path, scope in hooks.items()))


def project_folders(here: Path) -> list[Path]:
    """From the project's root down to this folder, under the names that lead here unless a link lies between."""
    root, real = project_root(here), Path(os.path.realpath(here))
    depth = len(real.relative_to(root).parts)
    named = [here, *here.parents][depth::-1]
    return named if os.path.realpath(named[0]) == str(root) else [real, *real.parents][depth::-1]


def _main_worktree(root: Path) -> Path:
    try:
        own = root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
    except (OSError, ValueError):  # an ordinary repository, a submodule, or none
        return root
    return common.parent if common.name == ".git" else root


def mentions_wardn(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and b"wardn" in path.read_bytes().replace(b"\0", b"")


def runs_proxy(entry: Any) -> bool:
    """Whether a server entry starts `wardn proxy`, by any launcher."""
    if not isinstance(entry, dict) or not isinstance(args := entry.get("args"), list) or "proxy" not in args:
        return False
    program = [entry.get("command"), *args][args.index("proxy")]
    return re.fullmatch(r"wardn(?:[@=].*)?", os.path.basename(str(program))) is not None


def proxies_in(servers: dict[str, Any]) -> dict[str, list[str]]:
    """The entries that start `wardn proxy`, each with its words from `proxy` on."""
    found = {name: entry["args"] for name, entry in servers.items() if runs_proxy(entry)}
    return {name: [str(word) for word in args[args.index("proxy") :]] for name, args in found.items()}


def is_gate(name: str, entry: Any) -> bool:
    """Whether wardn decides this server's calls. Its name is trusted unless its entry starts some other program."""
    starts = str([entry["command"], entry.get("args")]) if isinstance(entry, dict) and entry.get("command") else "wardn"
    return runs_proxy(entry) or (GATE_NAME.fullmatch(name) is not None and "wardn" in starts)
