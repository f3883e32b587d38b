"""What an adapter says about its host. The defaults are what most hosts do."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from pathlib import Path
    from typing import Any

BEFORE, AFTER, PROMPT, STOP, END = "before", "after", "prompt", "stop", "end"
HOLD_S = 900  # a client must wait longer for the proxy than a held call does
EVERYONES = {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ"}
# What the proxy uses if it is set. A host that would turn an unset one into "" is asked only for those set at install.
AMBIENT = (
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "WARDN_SIGN_KEY"),
)

Reply = dict[str, object]  # what the hook prints; an empty one is silence


class Host:
    name = ""  # in `wardn hook`, and as the `server` of its built-in tools
    client = ""  # in `wardn install`

    # Events
    moments: Mapping[str, str] = {}  # what each of its events means to wardn
    deadline_s = 590.0  # just under its default hook timeout, after which it would run the tool
    project_variable = ""  # tells a hook the project's folder
    last_said_key = "last_assistant_message"

    # Tools. One that changes only the conversation, such as its plan, counts as a read.
    reads = ""
    writes = ""
    shells: tuple[str, ...] = ()
    question_tool = ""
    can_ask = False  # whether a hook can have it ask the person about a call

    # Results
    unread_keys: tuple[str, ...] = ("returnDisplay", "structuredContent", "_meta")  # of a response: not its text
    unread_tools: tuple[str, ...] = ()  # the model reads nothing of their responses
    wrapping = ("", "")  # what it puts around a tool's text

    # Settings. Paths of a project are relative to it.
    folder = ""  # of its settings and skills, in the home folder or a project
    plugin_skills = ""  # a glob below the home folder, with {plugin}
    program = ""  # a pattern for its command's name
    servers_key = "mcpServers"
    project_servers = ""
    project_hooks: tuple[str, ...] = ()  # install writes to the first
    workspace_variable = ""  # tells a server the project's folders, where it does not start it in one
    bare_variables = False  # whether it expands $NAME anywhere in a server's entry
    off_switch: tuple[tuple[str, ...], bool] | None = None  # the setting, and the value, that stops all hooks

    # Install
    timeout_unit_s = 1.0
    fail_closed: Mapping[str, object] = {"onFailure": "block"}  # on the handler, for when wardn itself is gone
    trust_step = ""  # what the person must do before it runs new hooks
    entry_defaults: Mapping[str, object] = {}  # of the server entry that starts the proxy
    entry_timeouts: Mapping[str, int] = {}  # the least that the proxy needs
    entry_shared: tuple[str, ...] = ()  # keys that the entry takes over; a server that differs from the others stays
    passes_environment = False  # whether its servers get all of its variables, without `forward`

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        """The server's name and its own name for the tool, or None for a built-in tool."""
        return split_mcp_name(str(event.get("tool_name")), "__")

    def server_entry(self, event: dict[str, Any]) -> Any:
        """How an MCP tool's server is started, if the event says."""
        return None

    def destroys(self, tool: str, args: dict[str, Any]) -> bool:
        return False

    def response(self, event: dict[str, Any]) -> Any:
        return event.get("tool_response")

    def failed(self, event: dict[str, Any], own_texts: list[str]) -> bool:
        """Whether the event, or the texts of a built-in tool's response, say that the call failed."""
        return any(re.search(r"(?m)^Exit [Cc]ode: [1-9]", text) for text in own_texts)

    def steady(self, text: str) -> str:
        """A built-in tool's text without what differs in every run, which must stay out of the ledger."""
        return re.sub(r"(?m)\n(?:Process Group PGID|Background PIDs|Wall time): [\d., ]+(?:seconds)?$", "", text)

    def refusal(self, reason: str) -> Reply:
        return self.permission("deny", reason)

    def permission(self, decision: str, reason: str) -> Reply:
        return specific("PreToolUse", permissionDecision=decision, permissionDecisionReason=reason)

    def objection(self, reason: str) -> Reply:
        """At a stop, send the agent back to work."""
        return {"decision": "block", "reason": reason}

    def to_person(self, message: str) -> Reply:
        return {"systemMessage": message}

    def context(self, event: dict[str, Any], notices: list[str]) -> Reply:
        """After a tool, add to its result."""
        return specific(event["hook_event_name"], additionalContext="\n".join(notices)) if notices else {}

    def replacement(self, event: dict[str, Any], response: Any, text: str, notices: list[str]) -> Reply:
        """After a tool, show a masked result instead. It comes both in the response's own shape and as one text."""
        return self.objection(
            "\n".join(["The tool ran. Its result, masked by wardn:", text.join(self.wrapping), *notices])
        )

    def user_servers(self, home: Path) -> Path:
        raise NotImplementedError

    def server_folders(self, folders: list[Path]) -> list[Path]:
        """Where it looks for a project's servers, given the folders from the repository's root down to this one."""
        return folders

    def hook_files(self, folders: list[Path], main: Path) -> list[Path]:
        """Likewise for hooks; install writes to the first. `main` is the root of the repository's main worktree."""
        return [folder / name for folder in folders for name in self.project_hooks]

    def private_servers(self, project: Path) -> tuple[str, ...]:
        """The keys of a project's servers in the user's file, if it keeps any there."""
        return ()

    def user_hooks(self, home: Path) -> list[Path]:
        """The user's files that it reads hooks from. Install writes to the first."""
        return []

    def further_settings(self, user: Path, settings: dict[str, Any]) -> Iterable[tuple[Path, bool]]:
        """Other files that can restrict a server, given the user's servers file. True marks another project's."""
        return ()

    def trusts_hooks(self, settings: list[dict[str, Any]]) -> bool:
        return True

    def await_servers(self, entry: dict[str, Any], servers: dict[str, Any]) -> None:
        """Have it wait for the proxy's entry as it would have for these servers."""

    def forward(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        """Have the proxy's entry pass on the variables that the servers need, and wardn's `own`.

        Returns those that the host would have withheld from the servers that do not name them.
        """
        return ()


def specific(event_name: str, **fields: object) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": event_name, **fields}}


def split_mcp_name(name: str, joint: str) -> tuple[str, str] | None:
    prefix, _, rest = name.partition(joint)
    server, _, tool = rest.partition(joint)
    return (server, tool) if prefix == "mcp" and server and tool else None
