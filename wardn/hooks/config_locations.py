"""Where each client keeps its servers and its hooks."""

import os
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import platformdirs

ClientName = Literal["claude-code", "codex", "gemini", "cursor", "vscode", "claude-desktop"]
Scope = Literal["user", "project"]

GATE_NAME = re.compile(r"wardn(?:[-_]\d)?")  # of the server entry that `wardn install` adds


class Table(NamedTuple):
    """One map of names to servers, in a settings file."""

    scope: Scope
    path: Path
    keys: tuple[str, ...]


class Client(NamedTuple):
    name: ClientName
    project: Path
    tables: list[Table]
    host: str = ""  # its name in `wardn hook`, if wardn has hooks for it
    hooks: tuple[tuple[Scope, Path], ...] = ()  # every file that it reads hooks from; install uses a scope's first

    def files(self) -> list[Path]:
        return list(dict.fromkeys([*(table.path for table in self.tables), *(path for _, path in self.hooks)]))


CLIENT_OF_HOST: dict[str, ClientName] = {"claude": "claude-code", "codex": "codex", "gemini": "gemini"}


def client(name: ClientName, project: Path) -> Client:
    home = Path.home()

    def tables(user: Path, local: str, key: str = "mcpServers") -> list[Table]:
        own = [Table("project", project / local, (key,))] if local and project / local != user else []
        return [Table("user", user, (key,)), *own]

    def hooks(user: list[Path], *local: str) -> tuple[tuple[Scope, Path], ...]:
        found: dict[Path, Scope] = dict.fromkeys(user, "user")
        for each in local:
            found.setdefault(project / each, "project")
        return tuple((scope, path) for path, scope in found.items())

    match name:
        case "claude-code":
            chosen = os.environ.get("CLAUDE_CONFIG_DIR")
            state, folder = Path(chosen or home, ".claude.json"), Path(chosen or home / ".claude")
            private = Table("project", state, ("projects", str(project), "mcpServers"))
            files = hooks([folder / "settings.json"], ".claude/settings.local.json", ".claude/settings.json")
            return Client(name, project, [*tables(state, ".mcp.json"), private], "claude", files)
        case "codex":
            folder = Path(os.environ.get("CODEX_HOME") or home / ".codex")
            files = hooks([folder / "hooks.json", folder / "config.toml"], ".codex/hooks.json", ".codex/config.toml")
            return Client(
                name, project, tables(folder / "config.toml", ".codex/config.toml", "mcp_servers"), "codex", files
            )
        case "gemini":
            local = ".gemini/settings.json"
            user = Path(os.environ.get("GEMINI_CLI_HOME") or home, local)
            return Client(name, project, tables(user, local), "gemini", hooks([user], local))
        case "cursor":
            return Client(name, project, tables(home / ".cursor/mcp.json", ".cursor/mcp.json"))
        case "vscode":
            user = platformdirs.user_config_path("Code") / "User/mcp.json"
            return Client(name, project, tables(user, ".vscode/mcp.json", "servers"))
        case "claude-desktop":
            return Client(
                name, project, tables(platformdirs.user_config_path("Claude") / "claude_desktop_config.json", "")
            )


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
