"""How a command is told its servers: `--servers FILE`, or `[--server-name NAME] -- COMMAND...`.

def check(*command: Command, servers: ServerFlags = NO_SERVERS):
    specs = servers.load(command, named=[the server names that the policy or ledger uses])
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from wardn.base.errors import WardnError
from wardn.base.home import at_home

if TYPE_CHECKING:
    from wardn.mcp.config.spec import ServerSpec

DEFAULT_NAME = "server"

Command = Annotated[str, Parameter(help="After `--`: the command of a single server.")]


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class ServerFlags:
    servers: Path | None = None
    "A servers file: your MCP client's own configuration."
    server_name: str = ""
    "The name of the server after `--`. Default: the one server name that the policy uses."

    def given(self, command: Sequence[str]) -> bool:
        return bool(self.servers or command)

    def load(self, command: Sequence[str], named: Iterable[str] = ()) -> "list[ServerSpec]":
        """The servers. Raises WardnError unless exactly one of the two forms was used."""
        from wardn.mcp.config.spec import ServerSpec

        if self.servers and (command or self.server_name):
            raise WardnError("give either --servers FILE or a single server's command after --, not both")
        if self.servers:
            from wardn.mcp.config.servers_file import load_servers

            return load_servers(at_home(self.servers))
        if not command or not command[0]:
            raise WardnError("name the servers: --servers FILE, or a single server's command after --")
        return [ServerSpec(name=self.server_name or _sole_name(named), command=command[0], args=tuple(command[1:]))]


NO_SERVERS = ServerFlags()


def _sole_name(named: Iterable[str]) -> str:
    """The name for a server that was given none: the only one in use, so that the rules about it apply."""
    names = {name for name in named if name and not re.search(r"[*?[]|\$\{", name)}
    if len(names) > 1:
        if DEFAULT_NAME in names:
            return DEFAULT_NAME
        raise WardnError(f"say with --server-name which server this is: {', '.join(sorted(names))}")
    return names.pop() if names else DEFAULT_NAME


def named_by_policy(policy: object) -> Iterator[str]:
    """The server names in a policy file's rules, read only if asked for. Loading the policy reports its faults."""
    from wardn.mcp.wire.messages import member, objects

    if isinstance(policy, str | Path) and (path := at_home(policy)).is_file():
        from wardn.policy.loading import resolve

        document = resolve(path, "careful").document
        for rule in objects(document.get("rules") if isinstance(document, dict) else None):
            if isinstance(name := member(rule, "match").get("server"), str):
                yield name
