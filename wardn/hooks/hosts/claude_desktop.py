"""Claude Desktop, which has servers but no hooks."""

from pathlib import Path

from platformdirs import user_config_path

from wardn.hooks.hosts.base import Host


class ClaudeDesktop(Host):
    client = "claude-desktop"

    def user_servers(self, home: Path) -> Path:
        return user_config_path("Claude") / "claude_desktop_config.json"


HOST = ClaudeDesktop()
