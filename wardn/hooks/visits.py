"""A visit: one event of a host, with what the hook's machine adds to it."""

import re
from typing import Any, Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import MAX_DEPTH, too_deep
from wardn.core.records import GateResult
from wardn.hooks.events import MOMENTS, UNFINISHED

# How hosts mark the text of tools and of other agents, which they deliver as a prompt too.
_RELAYED = re.compile(
    r"^[ \t]*<\\?(?:task-notification|cross-session-message|agent-message|teammate-message)\b", re.MULTILINE
)


class Visit(msgspec.Struct, omit_defaults=True):
    host: Literal["claude", "codex", "gemini"]
    event: dict[str, Any]
    project: str
    home: str
    until: float = 0  # when the hook must have its answer, by its own machine's clock
    wait_s: float = 0  # how long that is from now
    token: str = ""  # for a `wardn serve`; not in the arguments of a process, which anyone may read
    server: str = ""  # an MCP server's name as the host's settings spell it
    veto: str = ""  # why the hook's machine refuses the call under any policy
    own_files: list[str] = []  # from another machine: what no call may change there
    state: list[str] = []  # likewise: its state folder
    gate: GateResult | None = None  # at a stop: the result gate, just run
    reply: dict[str, Any] = {}  # at a stop: the answer to the host, still to be masked

    @property
    def moment(self) -> str:
        return MOMENTS[self.host].get(str(self.event.get("hook_event_name")), "")

    @property
    def session(self) -> str:
        return str(self.event.get("session_id", ""))

    @property
    def words(self) -> str | None:
        """The person's prompt. None where the host made the prompt itself, or has it from an agent."""
        prompt = str(self.event.get("prompt", ""))
        relayed = self.event.get("agent_id") or prompt.lstrip().startswith(UNFINISHED) or _RELAYED.search(prompt)
        return None if relayed else prompt

    @property
    def last_said(self) -> str:
        """At a stop: the agent's message to the person."""
        return str(self.event.get("last_assistant_message") or self.event.get("prompt_response") or "")

    @property
    def cwd(self) -> str:
        cwd = self.event.get("cwd")
        return cwd if isinstance(cwd, str) and cwd.startswith("/") else self.project


def read_visit(document: Any) -> Visit:
    if too_deep(document):
        raise WardnError(f"the event is nested more than {MAX_DEPTH} levels deep")
    try:
        return msgspec.convert(document, Visit)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise WardnError(f"not a hook's visit ({error}); use the same version of wardn at both ends") from None
