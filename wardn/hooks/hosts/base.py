"""What an adapter says about its host. The defaults are what most hosts do.

Each host has its own names for its events. wardn sorts them into six "moments", from a session's START to its END.
BEFORE and AFTER are around a tool call, PROMPT is a message to the agent, and STOP is the end of the agent's turn.
"""

from __future__ import annotations

import json
import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from pathlib import Path
    from typing import Any

START, BEFORE, AFTER, PROMPT, STOP, END = "start", "before", "after", "prompt", "stop", "end"
OUTPUT = "output"  # wardn's own moment, while a command runs
HOLD_S = 900  # a client must wait longer for the proxy than a held call does

Reply = dict[str, object]  # what the hook prints; an empty one is silence


class Host:
    """A coding agent's program. An adapter overrides the attributes and methods in which its host differs."""

    name = ""  # in `wardn hook`, and as the `server` of its built-in tools
    client = ""  # in `wardn install`

    # Events
    moments: Mapping[str, str] = {}  # what each of its events means to wardn
    other_events = ""  # those that are none of wardn's business
    also_runs: tuple[str, ...] = ()  # other hosts whose hooks it runs; the first that is wired decides
    deadline_s = 590.0  # just under its default hook timeout, after which it would run the tool
    project_variable = ""  # tells a hook the project's folder
    last_said_key = "last_assistant_message"  # at a stop: where the agent's message is
    # The tags around the text of tools and of other agents, where it delivers that as a prompt
    relay_tags = ("task-notification", "cross-session-message", "agent-message", "teammate-message")

    # Built-in tools. `reads` and `writes` have spaces between the names. A change to the agent's plan counts as a read.
    reads = ""
    writes = ""
    shells: tuple[str, ...] = ()
    question_tool = ""  # by which the agent asks the person
    prompting_tools: tuple[str, ...] = ()  # their text later comes back as a prompt, through the person's own hook
    skill_launcher = ""  # it starts a skill, and its result has none of the skill's text
    can_ask = False  # whether a hook can have it ask the person about a call

    # Results
    unread_keys: tuple[str, ...] = ("returnDisplay", "structuredContent", "_meta")  # of a response: not its text
    # A pattern for the keys in a built-in tool's response, at any depth, whose values are not for the model
    bookkeeping_keys = r"mode|base64|returnDisplay|outputFile|status|service_tier|speed|\w+(?:Id|_id|Path|_type)"
    content_keys = ("content", "llmContent")  # an MCP tool's response has its blocks under one, or else is plain data
    unread_tools: tuple[str, ...] = ()  # the model reads nothing of their responses
    wrapping = ("", "")  # what it puts around a tool's text

    # Masking a command's output before the host reads it
    session_variable = ""  # tells a command its session
    call_variable = ""  # tells a command its `tool_use_id`
    startup_variable = ""  # names, to the hook at a session's start, a file that is run before each command

    # Settings. Paths of a project are relative to it.
    folder = ""  # of its settings and skills, in the home folder or a project
    plugin_skills = ""  # a glob below the home folder, with {plugin}
    program = ""  # a pattern for its command's name
    settings_commands: tuple[str, ...] = ("mcp add", "mcp remove")  # its subcommands that change servers or hooks
    servers_key = "mcpServers"
    allowlist: tuple[str, ...] = ()  # the keys of a setting that lists the only servers that it starts
    project_servers = ""
    project_hooks: tuple[str, ...] = ()  # install writes to the first

    system_settings: tuple[str, ...] = ()  # an administrator's files, which can switch hooks off too
    bare_variables = False  # whether it expands $NAME anywhere in a server's entry
    off_switch: tuple[tuple[str, ...], bool] | None = None  # the setting, and the value, that stops all hooks

    # Install
    flat_hooks = False  # whether an event lists its handlers directly, in a file with a version
    timeout_unit_s = 1.0
    handler_keys: Mapping[str, Mapping[str, object]] = {BEFORE: {"onFailure": "block"}}  # for when wardn is gone
    trust_step = ""  # what the person must do before it runs new or changed hooks
    entry_defaults: Mapping[str, object] = {}  # of the server entry that starts the proxy
    entry_timeouts: Mapping[str, int] = {}  # the least that the proxy needs
    entry_shared: tuple[str, ...] = ()  # keys that the entry takes over; a server that differs from the others stays
    optional_startup_values: tuple[str, ...] = ()  # those of `startup_settings` that may have any other value

    # Reading an event

    def recognises(self, event: dict[str, Any]) -> bool:
        """Whether the event, as it was sent, may be this host's."""
        return True

    def translate(self, event: dict[str, Any], own_hook: bool) -> dict[str, Any]:
        """The event with the keys that most hosts use. `own_hook` is false if the hook was written for another host."""
        return event

    def moment(self, event: dict[str, Any]) -> str:
        return self.moments.get(str(event.get("hook_event_name")), "")

    def project(self, event: dict[str, Any]) -> str:
        return os.environ.get(self.project_variable, "")

    def printed(self, event: dict[str, Any], reply: Reply) -> str:
        return json.dumps(reply) + "\n" if reply else ""

    def name_server(self, event: dict[str, Any], configured: list[str]) -> None:
        """Add the MCP server's name to an event whose tool name alone does not say where that name ends."""

    def mcp_names(self, event: dict[str, Any]) -> tuple[str, str] | None:
        """The server's name and its own name for the tool, or None for a built-in tool."""
        return split_mcp_name(str(event.get("tool_name")), "__")

    def server_entry(self, event: dict[str, Any]) -> Any:
        """How an MCP tool's server is started, if the event says."""
        return None

    def destroys(self, tool: str, args: dict[str, Any]) -> bool:
        return False

    def needs_command(self, tool: str, args: dict[str, Any]) -> bool:
        return tool in self.shells

    def response(self, event: dict[str, Any]) -> Any:
        return event.get("tool_response")

    def failed(self, event: dict[str, Any], own_texts: list[str]) -> bool:
        """Whether the event, or the texts of a built-in tool's response, say that the call failed."""
        return any(re.search(r"(?m)^Exit [Cc]ode: [1-9]", text) for text in own_texts)

    def without_run_details(self, text: str) -> str:
        """A built-in tool's text without process ids and timings, which would make each run's ledger differ."""
        return re.sub(r"(?m)\n(?:Process Group PGID|Background PIDs|Wall time): [\d., ]+(?:seconds)?$", "", text)

    def answers(self, event: dict[str, Any], texts: list[str]) -> list[tuple[str, str]]:
        """After its `question_tool`, whose response has these texts: each question, with what the person answered."""
        from wardn.hooks.hosts.answers import from_json

        return from_json(event["tool_input"], self.response(event), texts)

    def unhooked_results(self, event: dict[str, Any]) -> list[str]:
        """At a stop: the results that it gave the model in this turn without calling a hook."""
        return []

    def can_replace(self, event: dict[str, Any]) -> bool:
        """Whether a hook can keep this result from the model."""
        return True

    # Replies

    def refusal(self, reason: str) -> Reply:
        return self.permission("deny", reason)

    def permission(self, decision: str, reason: str) -> Reply:
        return event_reply("PreToolUse", permissionDecision=decision, permissionDecisionReason=reason)

    def objection(self, reason: str) -> Reply:
        """At a stop, send the agent back to work."""
        return {"decision": "block", "reason": reason}

    def to_person(self, message: str) -> Reply:
        return {"systemMessage": message}

    def context(self, event: dict[str, Any], notices: list[str]) -> Reply:
        """After a tool, add to its result."""
        return event_reply(event["hook_event_name"], additionalContext="\n".join(notices)) if notices else {}

    def replacement(self, event: dict[str, Any], response: Any, text: str, notices: list[str]) -> Reply:
        """After a tool, show another result instead. It comes both in the response's own shape and as one text."""
        return self.objection("\n".join([text, *notices]))

    # Settings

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

    def nested_servers(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The tables of servers that a file has below its top level, each by its place as an error would name it."""
        return {}

    def disabled_servers(self, settings: dict[str, Any]) -> Any:
        """The list of the servers that a file switches off in this folder, if it has one."""
        return None

    def switches_off(self, file: Path, settings: dict[str, Any], server: str) -> bool:
        """Whether a file switches the server off, here or in any project."""
        return False

    def tool_restrictions(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The values in a file that restrict the tools that they name, each by what a note calls that setting."""
        return {}

    def workspace(self) -> str:
        """In a server that it has started: the project's folder."""
        return os.getcwd()

    def user_hooks(self, home: Path) -> list[Path]:
        """The user's files that it reads hooks from. Install writes to the first."""
        return []

    def further_settings(self, user: Path, settings: dict[str, Any]) -> Iterable[tuple[Path, bool]]:
        """Other files that can restrict a server, given the user's servers file. True marks another project's."""
        return ()

    def switch_files(self, home: Path, project: Path) -> Iterable[Path]:
        """Files that have neither servers nor hooks of wardn's, but can stop the hooks."""
        return map(home.joinpath, self.system_settings)

    def why_hooks_idle(self, settings: list[dict[str, Any]], project: Path) -> str:
        """Why it would not run its hooks in this folder, given its hook files, and what to do about it."""
        return ""

    # Install

    def startup_settings(self, hooks_file: Path) -> tuple[Path, Path, list[str], dict[str, Any]] | None:
        """How install makes its shells run wardn's startup file: that file, and a settings file, table and values."""
        return None

    def hook_environment(self, names: list[str]) -> dict[str, str]:
        """The `env` of a handler, if the host would otherwise withhold these variables from it."""
        return {}

    def await_servers(self, entry: dict[str, Any], servers: dict[str, Any]) -> None:
        """Have it wait for the proxy's entry as it would have for these servers."""

    def passes(self, entry: dict[str, Any], variable: str) -> bool:
        """Whether the server with this entry gets the variable."""
        return variable in (entry.get("env") or ())

    def forward_variables(self, entry: dict[str, Any], servers: dict[str, Any], own: list[str]) -> Iterable[str]:
        """Have the proxy's entry pass on the variables that the servers need, and wardn's `own`.

        Returns those that the host would have withheld from the servers that do not name them.
        """
        return ()


def event_reply(event_name: str, **fields: object) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": event_name, **fields}}


def setting(settings: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def split_mcp_name(name: str, joint: str) -> tuple[str, str] | None:
    prefix, _, rest = name.partition(joint)
    server, _, tool = rest.partition(joint)
    return (server, tool) if prefix == "mcp" and server and tool else None
