"""Cursor."""

from __future__ import annotations

from wardn.hooks.hosts import vscode
from wardn.hooks.hosts.base import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any


class Cursor(Host):
    name = client = "cursor"

    folder = ".cursor"
    project_servers = ".cursor/mcp.json"
    workspace_variable = "WORKSPACE_FOLDER_PATHS"

    def user_servers(self, home: Path) -> Path:
        return home / self.project_servers

    def forward(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        return vscode.HOST.forward(entry, servers, own)


HOST = Cursor()
