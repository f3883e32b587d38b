"""Codex."""

from __future__ import annotations

import os

from wardn.hooks.hosts import variables
from wardn.hooks.hosts.base import AFTER, BEFORE, END, HOLD_S, PROMPT, STOP, Host, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any

_SHOWN_BYTES = 10_000  # of a hook's reason


class Codex(Host):
    name = client = program = "codex"
    moments = {"PreToolUse": BEFORE, "PostToolUse": AFTER, "UserPromptSubmit": PROMPT, "Stop": STOP, "SessionEnd": END}
    other_events = "SessionStart PermissionRequest PreCompact PostCompact SubagentStart SubagentStop Interrupt"

    reads = """view_image web_search tool_search update_plan request_user_input list_mcp_resources read_mcp_resource
        list_mcp_resource_templates list_agent_models list_agents wait_agent read_file list_dir grep_files"""
    writes = "apply_patch spawn_agent send_input resume_agent close_agent"
    shells = ("Bash",)
    question_tool = "request_user_input"
    prompting_tools = ("send_input", "spawn_agent")

    session_variable, call_variable = "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID"

    folder = ".codex"
    servers_key, project_servers = "mcp_servers", ".codex/config.toml"
    project_hooks = (".codex/hooks.json", project_servers)
    system_settings = ("/etc/codex/config.toml", "/etc/codex/requirements.toml", "/etc/codex/managed_config.toml")
    off_switch = (("features", "hooks"), False)
    settings_commands = (*Host.settings_commands, "features enable", "features disable")
    optional_startup_values = ("SHLVL",)
    trust_step = "Codex skips new or changed hooks until you trust them: start codex and enter /hooks"
    entry_defaults = {"required": True}  # or its first turn waits only 1 s for the proxy, and goes without any server
    entry_timeouts = {"startup_timeout_sec": 30, "tool_timeout_sec": HOLD_S}
    entry_shared = ("default_tools_approval_mode", "supports_parallel_tool_calls")

    def replacement(self, event: dict[str, Any], response: Any, text: str, notices: list[str]) -> Reply:
        """The rest could go in `additionalContext`, but a tool's words would then count as the developer's."""
        if (size := len("\n".join([text, *notices]).encode(errors="replace"))) > _SHOWN_BYTES:
            cut = f"Codex cuts the middle out of these {size:,} bytes. All of them are in the file named at the end."
            text = f"{cut}\n{text}"
        return super().replacement(event, response, text, notices)

    def user_servers(self, home: Path) -> Path:
        return home / (os.environ.get("CODEX_HOME") or self.folder) / "config.toml"

    def user_hooks(self, home: Path) -> list[Path]:
        return [self.user_servers(home).with_name("hooks.json"), self.user_servers(home)]

    def why_hooks_idle(self, settings: list[dict[str, Any]], project: Path) -> str:
        return "" if any(each.get("hooks", {}).get("state") for each in settings) else self.trust_step

    def startup_settings(self, hooks_file: Path) -> tuple[Path, Path, list[str], dict[str, Any]] | None:
        """Without SHLVL, bash in the sandbox takes itself for a remote shell, and skips BASH_ENV."""
        script = hooks_file.with_name("wardn") / ".zshenv"
        values = {"BASH_ENV": str(script), "ZDOTDIR": str(script.parent), "SHLVL": "1"}
        return script, hooks_file.with_name("config.toml"), ["shell_environment_policy", "set"], values

    def await_servers(self, entry: dict[str, Any], servers: dict[str, Any]) -> None:
        for server in servers.values():
            seconds = float(server.get("startup_timeout_sec") or float(server.get("startup_timeout_ms") or 0) / 1000)
            entry["startup_timeout_sec"] = max(entry["startup_timeout_sec"], round(seconds) + 5)
            if server.get("required"):
                entry["required"] = True

    def passes(self, entry: dict[str, Any], variable: str) -> bool:
        from wardn.base.jsontext import strings

        return super().passes(entry, variable) or variable in strings(entry.get("env_vars"))

    def forward_variables(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        from wardn.base.jsontext import strings

        named: set[str] = set()
        for server in servers.values():
            listed = [each.get("name") if isinstance(each, dict) else each for each in server.get("env_vars") or ()]
            named.update(strings([listed, server.get("bearer_token_env_var"), server.get("env_http_headers")]))
        if forwarded := sorted({*named, *own, *strings(entry.get("env_vars"))}):
            entry["env_vars"] = forwarded
        return named.union(own) - variables.STANDARD


HOST = Codex()
