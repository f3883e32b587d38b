"""Claude Code."""

from __future__ import annotations

import os

from wardn.hooks.hosts.base import AFTER, BEFORE, END, PROMPT, START, STOP, Host, Reply, event_reply, setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any


_FAILURE = "PostToolUseFailure"


class ClaudeCode(Host):
    name, client = "claude", "claude-code"
    moments = {
        "PreToolUse": BEFORE,
        "PostToolUse": AFTER,
        "UserPromptSubmit": PROMPT,
        "Stop": STOP,
        "SessionEnd": END,
        _FAILURE: AFTER,
        "SessionStart": START,
    }
    other_events = """Setup Notification PermissionRequest PermissionDenied PostToolBatch SubagentStart SubagentStop
        StopFailure PreCompact PostCompact TeammateIdle TaskCreated TaskCompleted ConfigChange CwdChanged FileChanged
        InstructionsLoaded WorktreeCreate WorktreeRemove Elicitation ElicitationResult UserPromptExpansion"""
    project_variable = "CLAUDE_PROJECT_DIR"

    reads = """Read NotebookRead Glob Grep LS LSP WebFetch WebSearch ToolSearch Skill AskUserQuestion EnterPlanMode
        ExitPlanMode TodoWrite TodoRead TaskCreate TaskGet TaskList TaskUpdate TaskOutput BashOutput CronList ListAgents
        ListMcpResourcesTool ReadMcpResourceTool ReadMcpResourceDirTool ReadNotifications ReportFindings
        StructuredOutput"""
    writes = """Write Edit MultiEdit NotebookEdit Agent Task Workflow SendMessage TaskStop KillShell CronCreate
        CronDelete ScheduleWakeup EnterWorktree ExitWorktree PushNotification"""
    shells = ("Bash", "PowerShell", "Monitor")
    question_tool = "AskUserQuestion"
    prompting_tools = ("CronCreate", "ScheduleWakeup", "SendMessage")
    skill_launcher = "Skill"
    can_ask = True

    unread_keys = ()
    unread_tools = ("Write", "Edit", "MultiEdit", "NotebookEdit")  # they repeat the whole file, for the host's own use

    session_variable, startup_variable = "CLAUDE_CODE_SESSION_ID", "CLAUDE_ENV_FILE"

    folder, program = ".claude", "claude(?:-code)?"
    plugin_skills = ".claude/plugins/cache/*/{plugin}/*/skills"
    project_servers = ".mcp.json"
    project_hooks = (".claude/settings.local.json", ".claude/settings.json")
    system_settings = (
        "/etc/claude-code/managed-settings.json",
        "/Library/Application Support/ClaudeCode/managed-settings.json",
    )
    off_switch = (("disableAllHooks",), True)
    entry_defaults = {"type": "stdio"}
    entry_shared = ("alwaysLoad",)

    def recognises(self, event: dict[str, Any]) -> bool:
        return "cursor_version" not in event and ("timestamp" not in event or "permission_mode" in event)

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        match event:
            case {"mcp_server": {"name": str(server)}, "tool_name": str(name)} if name.startswith(f"mcp__{server}__"):
                return server, name.removeprefix(f"mcp__{server}__")
        return super().mcp_names(event)

    def destroys(self, tool: str, args: dict[str, Any]) -> bool:
        return tool == "ExitWorktree" and bool(args.get("discard_changes"))

    def needs_command(self, tool: str, args: dict[str, Any]) -> bool:
        return tool in self.shells and "ws" not in args  # Monitor can watch a websocket instead

    def response(self, event: dict[str, Any]) -> Any:
        return event.get("error" if self.failed(event, []) else "tool_response")

    def failed(self, event: dict[str, Any], own_texts: list[str]) -> bool:
        return bool(event["hook_event_name"] == _FAILURE)

    def without_run_details(self, text: str) -> str:
        return text

    def answers(self, event: dict[str, Any], texts: list[str]) -> list[tuple[str, str]]:
        closed_by_itself = "afkTimeoutMs" in _object(self.response(event))
        return [] if closed_by_itself else super().answers(event, texts)

    def can_replace(self, event: dict[str, Any]) -> bool:
        return not self.failed(event, [])

    def replacement(self, event: dict[str, Any], response: Any, text: str, notices: list[str]) -> Reply:
        context = {"additionalContext": "\n".join(notices)} if notices else {}
        return event_reply(event["hook_event_name"], **context, updatedToolOutput=response)

    def user_servers(self, home: Path) -> Path:
        return home / os.environ.get("CLAUDE_CONFIG_DIR", "") / ".claude.json"

    def server_folders(self, folders: list[Path]) -> list[Path]:
        return [*reversed(folders[0].parents), *folders]

    def hook_files(self, folders: list[Path], main: Path) -> list[Path]:
        return [main / self.project_hooks[0], *(folders[-1] / name for name in self.project_hooks)]

    def private_servers(self, project: Path) -> tuple[str, ...]:
        return "projects", str(project), "mcpServers"

    def nested_servers(self, settings: dict[str, Any]) -> dict[str, Any]:
        project = _current_project(settings)
        return {"this folder's project, mcpServers": project["mcpServers"]} if "mcpServers" in project else {}

    def disabled_servers(self, settings: dict[str, Any]) -> Any:
        return _current_project(settings).get("disabledMcpServers")

    def switches_off(self, file: Path, settings: dict[str, Any], server: str) -> bool:
        from wardn.base.jsontext import strings

        projects, keys = _object(settings.get("projects")).values(), ("disabledMcpjsonServers", "disabledMcpServers")
        return server in strings([settings.get(keys[0]), *(setting(each, key) for each in projects for key in keys)])

    def tool_restrictions(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {f"permissions.{kind}": setting(settings, "permissions", kind) for kind in ("deny", "ask")}

    def user_hooks(self, home: Path) -> list[Path]:
        return [home / (os.environ.get("CLAUDE_CONFIG_DIR") or self.folder) / "settings.json"]

    def further_settings(self, user: Path, settings: dict[str, Any]) -> Iterable[tuple[Path, bool]]:
        """The user's servers run in every project, under its permissions."""
        projects = _object(settings.get("projects"))
        return [(user.parent / project / name, True) for project in projects for name in self.project_hooks]

    def passes(self, entry: dict[str, Any], variable: str) -> bool:
        return True


def _current_project(settings: dict[str, Any]) -> dict[str, Any]:
    """The part of ~/.claude.json for the project that this process is in."""
    from pathlib import Path

    projects, here = _object(settings.get("projects")), Path.cwd()
    return next((_object(projects[str(at)]) for at in (here, *here.parents) if str(at) in projects), {})


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


HOST = ClaudeCode()
