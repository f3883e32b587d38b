"""Cursor."""

from __future__ import annotations

import contextlib
import json
import os

from wardn.hooks.hosts import vscode
from wardn.hooks.hosts.base import AFTER, BEFORE, END, PROMPT, STOP, Host, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path
    from typing import Any

_MCP = "MCP:"
_READ = "beforeReadFile"  # it has the file's text, and is the only moment at which a read can be kept from the model
_SERVER_CALL = "beforeMCPExecution"  # unlike preToolUse, it names the server


class Cursor(Host):
    name = client = "cursor"
    moments = {
        "preToolUse": BEFORE,
        _SERVER_CALL: BEFORE,
        _READ: AFTER,
        "postToolUse": AFTER,
        "postToolUseFailure": AFTER,
        "beforeSubmitPrompt": PROMPT,
        "stop": STOP,
        "sessionEnd": END,
    }
    other_events = """sessionStart subagentStart subagentStop preCompact afterShellExecution afterMCPExecution
        afterFileEdit afterAgentResponse afterAgentThought beforeTabFileRead afterTabFileEdit workspaceOpen"""
    also_runs = ("claude",)
    deadline_s = 25.0
    project_variable = "CURSOR_PROJECT_DIR"

    reads = "Read Grep Glob List LS ReadLints SemanticSearch WebFetch WebSearch TodoWrite AskQuestion"
    writes = "Write Edit StrReplace EditNotebook ApplyPatch Delete Task"
    shells = ("Shell",)

    folder = ".cursor"
    project_servers = ".cursor/mcp.json"

    project_hooks = (".cursor/hooks.json",)
    system_settings = ("/etc/cursor/hooks.json", "/Library/Application Support/Cursor/hooks.json")
    flat_hooks = True
    handler_keys = {BEFORE: {"failClosed": True}, AFTER: {"failClosed": True}, STOP: {"loop_limit": None}}

    def recognises(self, event: dict[str, Any]) -> bool:
        return "cursor_version" in event

    def translate(self, event: dict[str, Any], own_hook: bool) -> dict[str, Any]:
        event = event | {"session_id": event.get("conversation_id") or event.get("session_id", "")}
        for key in {"tool_input", "tool_output"} & event.keys():
            with contextlib.suppress(TypeError, ValueError, RecursionError):
                event[key] = json.loads(event[key])
        if event.get("hook_event_name") == _READ:
            event |= {"tool_name": "Read", "tool_input": {"file_path": event.get("file_path")}}
        elif event.get("hook_event_name") == _SERVER_CALL:
            event["tool_name"] = f"{_MCP}{event.get('tool_name')}"
        if self.mcp_names(event):
            event.pop("tool_use_id", None)  # a result must find a call that had none
            event["decided_later"] = own_hook and event.get("hook_event_name") == "preToolUse"
        return event

    def moment(self, event: dict[str, Any]) -> str:
        stopped_by_person = event.get("hook_event_name") == "stop" and event.get("status") == "aborted"
        return "" if event.get("decided_later") or stopped_by_person else super().moment(event)

    def project(self, event: dict[str, Any]) -> str:
        return super().project(event) or str(next(iter(event.get("workspace_roots") or ()), ""))

    def printed(self, event: dict[str, Any], reply: Reply) -> str:
        """It takes silence for a failure."""
        name = event["hook_event_name"]
        if self.moments.get(name) == BEFORE or name == _READ:
            reply = {"permission": "allow"} | reply
        elif self.moments.get(name) == PROMPT:
            reply = {"continue": True} | reply
        return json.dumps(reply) + "\n"

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        name = str(event.get("tool_name"))
        return (str(event.get("mcp_server_name") or "mcp"), name.removeprefix(_MCP)) if name.startswith(_MCP) else None

    def server_entry(self, event: dict[str, Any]) -> Any:
        """Older versions give the server's command line, and not its name."""
        command, *args = str(event.get("command", "")).split() or [""]
        return {"command": command, "args": args} if args else None

    def destroys(self, tool: str, args: dict[str, Any]) -> bool:
        return tool == "Delete"

    def response(self, event: dict[str, Any]) -> Any:
        return next((event[key] for key in ("error_message", "tool_output", "content") if key in event), None)

    def failed(self, event: dict[str, Any], own_texts: list[str]) -> bool:
        output = event.get("tool_output")
        return "error_message" in event or (isinstance(output, dict) and bool(output.get("exitCode")))

    def can_replace(self, event: dict[str, Any]) -> bool:
        return event["hook_event_name"] == _READ or (bool(self.mcp_names(event)) and "error_message" not in event)

    def refusal(self, reason: str) -> Reply:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def objection(self, reason: str) -> Reply:
        return {"followup_message": reason}

    def to_person(self, message: str) -> Reply:
        return {"user_message": message}

    def context(self, event: dict[str, Any], notices: list[str]) -> Reply:
        return {"additional_context": "\n".join(notices)} if notices else {}

    def replacement(self, event: dict[str, Any], response: Any, text: str, notices: list[str]) -> Reply:
        if event["hook_event_name"] == _READ:
            refusal = self.refusal("\n".join([text, *notices]))
            return refusal | self.to_person("wardn kept this file from the model: it may hold a secret")
        blocks = [{"type": "text", "text": response}] if isinstance(response, str) else response
        output = response if isinstance(response, dict) else {"content": blocks}
        return {"updated_mcp_tool_output": output} | self.context(event, notices)

    def workspace(self) -> str:
        """It does not start a user's servers in the project."""
        return os.environ.get("WORKSPACE_FOLDER_PATHS", "").partition(",")[0] or super().workspace()

    def user_hooks(self, home: Path) -> list[Path]:
        return [home / self.project_hooks[0]]

    def user_servers(self, home: Path) -> Path:
        return home / self.project_servers

    def forward_variables(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        return vscode.HOST.forward_variables(entry, servers, own)


HOST = Cursor()
