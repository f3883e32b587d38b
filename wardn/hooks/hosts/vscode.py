"""VS Code's own agent. Its sessions with Claude Code, Codex or Copilot CLI use the hooks of those."""

from __future__ import annotations

import os
import re

from wardn.hooks.hosts import copilot, variables
from wardn.hooks.hosts.base import AFTER, BEFORE, PROMPT, STOP, Host, Reply, event_reply, setting, split_mcp_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any


class VsCode(Host):
    name = client = "vscode"
    moments = {"PreToolUse": BEFORE, "PostToolUse": AFTER, "UserPromptSubmit": PROMPT, "Stop": STOP}
    other_events = "SessionStart SessionEnd PostToolUseFailure PreCompact SubagentStart SubagentStop ErrorOccurred"
    also_runs = ("copilot", "claude")
    deadline_s = 25.0

    reads = """read_file list_dir file_search grep_search semantic_search test_search search_workspace_symbols
        list_code_usages get_errors get_changed_files read_project_structure get_project_setup_info get_vscode_api
        get_search_view_results test_failure fetch_webpage github_repo copilot_getNotebookSummary
        read_notebook_cell_output get_terminal_output get_task_output terminal_selection terminal_last_command
        manage_todo_list vscode_askQuestions"""
    writes = """create_file create_directory replace_string_in_file multi_replace_string_in_file insert_edit_into_file
        apply_patch edit_notebook_file create_new_jupyter_notebook memory runSubagent"""
    shells = ("run_in_terminal",)
    question_tool = "vscode_askQuestions"

    folder = ".vscode"
    servers_key, project_servers = "servers", ".vscode/mcp.json"
    project_hooks = (".github/hooks/wardn-vscode.json",)
    flat_hooks = True
    handler_keys = {}
    entry_defaults = {"type": "stdio"}

    def recognises(self, event: dict[str, Any]) -> bool:
        return "timestamp" in event and not copilot.HOST.recognises(event)

    def translate(self, event: dict[str, Any], own_hook: bool) -> dict[str, Any]:
        """Some versions spell these two keys in another way."""
        return {"hook_event_name": event.get("hookEventName"), "session_id": event.get("sessionId", "")} | event

    def project(self, event: dict[str, Any]) -> str:
        return str(event.get("cwd") or "")  # the workspace's, which does not move with the terminal

    def name_server(self, event: dict[str, Any], configured: list[str]) -> None:
        for name in sorted(configured, key=len):
            if event["tool_name"].startswith(prefix := f"mcp_{re.sub(r'[^a-z0-9_.-]+', '_', name.lower())[:13]}_"):
                event["mcp_names"] = [name, event["tool_name"].removeprefix(prefix)]

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        return tuple(event.get("mcp_names", ())) or split_mcp_name(str(event.get("tool_name")), "_")

    def failed(self, event: dict[str, Any], own_texts: list[str]) -> bool:
        return any(re.search(r"(?m)^Command exited with code [1-9]", text) for text in own_texts)

    def can_replace(self, event: dict[str, Any]) -> bool:
        return False  # a block only adds its reason to the result

    def objection(self, reason: str) -> Reply:
        return event_reply("Stop", decision="block", reason=reason)

    def user_hooks(self, home: Path) -> list[Path]:
        return [home / ".copilot/hooks/wardn-vscode.json"]

    def nested_servers(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The servers that stand inside its settings.json, and not in a file of their own."""
        servers = setting(settings, "mcp", "servers")
        return {} if servers is None else {"mcp.servers": servers}

    def switch_files(self, home: Path, project: Path) -> Iterable[Path]:
        return [self.user_servers(home).with_name("settings.json"), project / ".vscode/settings.json"]

    def user_servers(self, home: Path) -> Path:
        from platformdirs import user_config_path

        return user_config_path("Code") / "User/mcp.json"

    def forward_variables(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        from wardn.base.jsontext import strings

        texts = "\n".join(strings(servers))
        asked = re.findall(r"\$\{input:([\w./-]+)\}", texts)
        inputs = {variables.for_input(name): f"${{input:{name}}}" for name in asked}
        own = variables.needed_or_set(own)
        entry["env"] |= inputs | {name: f"${{env:{name}}}" for name in [*re.findall(r"\$\{env:(\w+)\}", texts), *own]}
        paths = strings([[server.get("cwd"), server.get("envFile")] for server in servers.values()])
        relative = any(not path.startswith(("$", "~")) and not os.path.isabs(path) for path in paths)
        if relative or re.search(r"\$\{workspace(?:Folder|Root)", texts):
            entry["env"]["WARDN_WORKSPACE"] = "${workspaceFolder}"
        return inputs


HOST = VsCode()
