"""VS Code."""

from __future__ import annotations

import os
import re

from wardn.hooks.hosts.base import AMBIENT, Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any


class VsCode(Host):
    name = client = "vscode"

    folder = ".vscode"
    servers_key, project_servers = "servers", ".vscode/mcp.json"
    entry_defaults = {"type": "stdio"}

    def user_servers(self, home: Path) -> Path:
        from platformdirs import user_config_path

        return user_config_path("Code") / "User/mcp.json"

    def forward(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        from wardn.base.jsontext import strings

        texts = "\n".join(strings(servers))
        asked = re.findall(r"\$\{input:([\w./-]+)\}", texts)
        inputs = {"WARDN_INPUT_" + re.sub(r"\W", "_", name).upper(): f"${{input:{name}}}" for name in asked}
        own = [name for name in own if name in os.environ or name not in AMBIENT]
        entry["env"] |= inputs | {name: f"${{env:{name}}}" for name in [*re.findall(r"\$\{env:(\w+)\}", texts), *own]}
        paths = strings([[server.get("cwd"), server.get("envFile")] for server in servers.values()])
        relative = any(not path.startswith(("$", "~")) and not os.path.isabs(path) for path in paths)
        if relative or re.search(r"\$\{workspace(?:Folder|Root)", texts):
            entry["env"]["WARDN_WORKSPACE"] = "${workspaceFolder}"
        return inputs


HOST = VsCode()
