"""Gemini CLI."""

from __future__ import annotations

import os
import re

from wardn.hooks.hosts import variables
from wardn.hooks.hosts.base import AFTER, BEFORE, END, HOLD_S, PROMPT, STOP, Host, Reply, setting, split_mcp_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any

_ENABLEMENT = "mcp-server-enablement.json"  # where `gemini mcp disable` writes


class GeminiCli(Host):
    name = client = "gemini"
    moments = {"BeforeTool": BEFORE, "AfterTool": AFTER, "BeforeAgent": PROMPT, "AfterAgent": STOP, "SessionEnd": END}
    other_events = "SessionStart BeforeModel AfterModel BeforeToolSelection PreCompress Notification"
    deadline_s = 55.0
    project_variable = "GEMINI_PROJECT_DIR"
    last_said_key = "prompt_response"

    reads = """read_file read_many_files glob grep_search search_file_content list_directory web_fetch google_web_search
        ask_user activate_skill write_todos update_topic enter_plan_mode exit_plan_mode complete_task get_internal_docs
        list_mcp_resources read_mcp_resource list_background_processes read_background_output tracker_get_task
        tracker_list_tasks tracker_visualize"""
    writes = (
        "write_file replace save_memory invoke_agent tracker_create_task tracker_update_task tracker_add_dependency"
    )
    shells = ("run_shell_command",)
    question_tool = "ask_user"
    wrapping = ("<untrusted_context>\n", "\n</untrusted_context>")

    folder, program = ".gemini", "gemini(?:-cli)?"
    project_servers = ".gemini/settings.json"
    project_hooks = (project_servers,)
    system_settings = tuple(
        f"{folder}/{name}.json"
        for folder in ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
        for name in ("settings", "system-defaults")
    )
    settings_commands = (*Host.settings_commands, "mcp enable", "mcp disable", "hooks migrate")
    allowlist = ("mcp", "allowed")
    bare_variables = True
    off_switch = (("hooksConfig", "enabled"), False)
    timeout_unit_s = 0.001
    handler_keys = {}  # it blocks anyway when the command is missing
    entry_timeouts = {"timeout": HOLD_S * 1000}
    entry_shared = ("trust",)

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        match event:
            case {"mcp_context": {"server_name": str(server), "tool_name": str(tool)}}:
                return server, tool
        return super().mcp_names(event) or split_mcp_name(str(event.get("tool_name")), "_")

    def server_entry(self, event: dict[str, Any]) -> Any:
        return event.get("mcp_context")

    def refusal(self, reason: str) -> Reply:
        return self.objection(reason)

    def objection(self, reason: str) -> Reply:
        return {"decision": "deny", "reason": reason}

    def user_servers(self, home: Path) -> Path:
        return home / os.environ.get("GEMINI_CLI_HOME", "") / self.project_servers

    def disabled_servers(self, settings: dict[str, Any]) -> Any:
        return setting(settings, "mcp", "excluded")

    def switches_off(self, file: Path, settings: dict[str, Any], server: str) -> bool:
        from wardn.base.jsontext import strings

        if file.name == _ENABLEMENT:
            return setting(settings, server.lower().strip(), "enabled") is False
        allowed = setting(settings, *self.allowlist)
        return server in strings(self.disabled_servers(settings)) or bool(allowed and server not in strings(allowed))

    def tool_restrictions(self, settings: dict[str, Any]) -> dict[str, Any]:
        rules = settings["rule"] if isinstance(settings.get("rule"), list) else []
        strict = (rule for rule in rules if isinstance(rule, dict) and rule.get("decision") != "allow")
        named = [[rule.get("toolName"), f"mcp_{rule.get('mcpName')}"] for rule in strict]
        return {"tools.exclude": setting(settings, "tools", "exclude"), "a rule": named}

    def user_hooks(self, home: Path) -> list[Path]:
        return [self.user_servers(home)]

    def hook_files(self, folders: list[Path], main: Path) -> list[Path]:
        return [folders[-1] / self.project_servers]

    def switch_files(self, home: Path, project: Path) -> Iterable[Path]:
        return [self._trust_file(home), *super().switch_files(home, project)]

    def why_hooks_idle(self, settings: list[dict[str, Any]], project: Path) -> str:
        from wardn.base.files import read_jsonc

        match settings, os.environ.get("GEMINI_CLI_TRUST_WORKSPACE"):
            case (_, "true") | ([{"security": {"folderTrust": {"enabled": False}}}, *_], None):
                return ""
        file = self._trust_file(project.home())
        rules = read_jsonc(file, "settings file") if file.exists() else {}
        levels = {  # of the rules that cover the folder, the longest counts
            len(path): level
            for path, level in (rules.items() if isinstance(rules, dict) else ())
            if project.resolve().is_relative_to(
                os.path.realpath(os.path.dirname(path) if level == "TRUST_PARENT" else path)
            )
        }
        if levels and levels[max(levels)] in ("TRUST_FOLDER", "TRUST_PARENT"):
            return ""
        return (
            f"Gemini CLI does not trust {project}, so it runs no hooks and is not governed there: "
            "start gemini in it and trust the folder"
        )

    def hook_environment(self, names: list[str]) -> dict[str, str]:
        """In GitHub Actions, and with redaction on, hooks get only a short list of variables."""
        return {name: f"${{{name}:-}}" for name in names}

    def _trust_file(self, home: Path) -> Path:
        chosen = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        return home / chosen if chosen else self.user_servers(home).with_name("trustedFolders.json")

    def further_settings(self, user: Path, settings: dict[str, Any]) -> Iterable[tuple[Path, bool]]:
        policies = sorted(user.with_name("policies").glob("*.toml"))
        return [(path, False) for path in (user.with_name(_ENABLEMENT), *policies)]

    def forward_variables(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        named = variables.used_in(servers).union(variables.needed_or_set(own))
        entry["env"] |= {name: f"${{{name}}}" for name in sorted(named)}
        return [name for name in named if re.search(r"(?i)token|secret|passw|key|auth|cred|private|cert", name)]


HOST = GeminiCli()
