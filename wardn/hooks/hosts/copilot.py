"""GitHub Copilot CLI. Hooked under these event names, it calls its tools by Claude Code's names."""

from __future__ import annotations

import json
import os
import re
import time

from wardn.hooks.hosts import variables
from wardn.hooks.hosts.base import AFTER, BEFORE, END, HOLD_S, PROMPT, STOP, Host, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any

_TRANSCRIPT_S = 3.0


class CopilotCli(Host):
    name = client = program = "copilot"
    moments = {
        "PreToolUse": BEFORE,
        "PostToolUse": AFTER,
        "PostToolUseFailure": AFTER,
        "UserPromptSubmit": PROMPT,
        "Stop": STOP,
        "SessionEnd": END,
    }
    other_events = "SessionStart Notification PermissionRequest PreCompact SubagentStart SubagentStop ErrorOccurred"
    also_runs = ("vscode", "claude")
    deadline_s = 25.0
    project_variable = "COPILOT_PROJECT_DIR"

    reads = """Read Grep Glob WebFetch WebSearch AskUserQuestion TodoWrite read_bash list_bash read_agent list_agents
        skill report_intent task_complete exit_plan_mode sql session_store_sql fetch_copilot_cli_documentation"""
    writes = "Write Edit apply_patch Agent write_agent stop_bash store_memory"
    shells = ("Bash",)
    question_tool = "AskUserQuestion"

    session_variable = "COPILOT_AGENT_SESSION_ID"

    folder = ".copilot"
    project_servers = ".github/mcp.json"
    project_hooks = (".github/hooks/wardn.json", ".github/copilot/settings.json", ".github/copilot/settings.local.json")
    off_switch = (("disableAllHooks",), True)
    flat_hooks = True
    handler_keys = {}  # it blocks anyway when the command fails
    entry_defaults = {"type": "stdio", "tools": ["*"]}
    entry_timeouts = {"timeout": HOLD_S * 1000}

    def recognises(self, event: dict[str, Any]) -> bool:
        """Unlike VS Code, it gives a call no id."""
        by_shape = "tool_use_id" not in event and bool(event.keys() & {"tool_name", "stop_reason", "reason"})
        return "timestamp" in event and (by_shape or self.project_variable in os.environ)

    def translate(self, event: dict[str, Any], own_hook: bool) -> dict[str, Any]:
        """A patch is called Edit too, but its paths are in its text."""
        given = event.get("tool_input")
        patch = isinstance(given, str) or (isinstance(given, dict) and given.keys() & {"input", "patch"})
        return event | {"tool_name": "apply_patch"} if event.get("tool_name") == "Edit" and patch else event

    def name_server(self, event: dict[str, Any], configured: list[str]) -> None:
        for name in sorted([*configured, "github-mcp-server"], key=len):
            if event["tool_name"].startswith(f"{name}-"):
                event["mcp_names"] = [name, event["tool_name"].removeprefix(f"{name}-")]

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        server, tool = event.get("mcp_names") or str(event.get("tool_name")).partition("-")[::2]
        return (server, tool) if tool else None

    def response(self, event: dict[str, Any]) -> Any:
        result = event.get("error", event.get("tool_result"))
        return result.get("text_result_for_llm") if isinstance(result, dict) else result

    def failed(self, event: dict[str, Any], own_texts: list[str]) -> bool:
        return "error" in event or any(re.search(r"exit code [1-9]\d*>$", text) for text in own_texts)

    def answers(self, event: dict[str, Any], texts: list[str]) -> list[tuple[str, str]]:
        from wardn.hooks.hosts.answers import joined

        if texts and texts[0].startswith(("User responded:", "User selected:")):
            return [(joined(event["tool_input"]), texts[0].partition(":")[2].strip())]
        return super().answers(event, texts)

    def unhooked_results(self, event: dict[str, Any]) -> list[str]:
        """When a command ends in the background, it reads the output by itself. Only the transcript shows that."""
        reads: dict[str, str] = {}
        if not os.path.isfile(transcript := str(event.get("transcript_path"))):
            return []
        until, at_stop, line = time.monotonic() + _TRANSCRIPT_S, False, b""
        with open(transcript, "rb") as file:
            while (more := file.readline()) or (not at_stop and time.monotonic() < until):
                if not (line := line + more).endswith(b"\n"):
                    time.sleep(0.02)  # the transcript is written late, so read on until it shows this stop
                    continue
                match json.loads(line):
                    case {"type": "user.message"}:
                        reads.clear()
                    case {"type": kind, "data": {"hookType": "agentStop"}}:
                        at_stop = kind == "hook.start"
                    case {"type": "tool.execution_start", "data": {"toolName": "read_bash", "toolCallId": str(call)}}:
                        reads[call] = ""
                    case {"data": {"toolCallId": str(call), "result": {"content": str(text)}}} if call in reads:
                        reads[call] = text
                line = b""
        return list(reads.values())

    def can_replace(self, event: dict[str, Any]) -> bool:
        return "error" not in event

    def refusal(self, reason: str) -> Reply:
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def printed(self, event: dict[str, Any], reply: Reply) -> str:
        """A line of progress is its only way to show the person a hook's message."""
        rest = {key: value for key, value in reply.items() if key != "systemMessage"}
        progress = {"type": "progress", "message": reply["systemMessage"]} if "systemMessage" in reply else {}
        return super().printed(event, progress) + super().printed(event, rest)

    def context(self, event: dict[str, Any], notices: list[str]) -> Reply:
        return {"additionalContext": "\n".join(notices)} if notices else {}

    def replacement(self, event: dict[str, Any], response: Any, text: str, notices: list[str]) -> Reply:
        result = {"resultType": "success", "textResultForLlm": response if isinstance(response, str) else text}
        return {"modifiedResult": result} | self.context(event, notices)

    def user_servers(self, home: Path) -> Path:
        return home / (os.environ.get("COPILOT_HOME") or self.folder) / "mcp-config.json"

    def user_hooks(self, home: Path) -> list[Path]:
        return [self.user_servers(home).parent / name for name in ("hooks/wardn.json", "settings.json")]

    def switch_files(self, home: Path, project: Path) -> Iterable[Path]:
        return [self.user_servers(home).with_name("config.json")]

    def startup_settings(self, hooks_file: Path) -> tuple[Path, Path, list[str], dict[str, Any]] | None:
        """It has no setting for a command's variables, so the person must export BASH_ENV."""
        folder = self.user_servers(hooks_file.home()).parent
        if not hooks_file.is_relative_to(folder):
            return None
        return folder / "wardn/startup.sh", folder / "settings.json", [], {"bashEnv": True}

    def forward_variables(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        named = variables.used_in(servers)
        entry["env"] |= {name: f"${{{name}}}" for name in [*sorted(named), *variables.needed_or_set(own)]}
        return named


HOST = CopilotCli()
