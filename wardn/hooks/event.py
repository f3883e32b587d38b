"""One event of a host, with what the hook's machine adds to it."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import MAX_DEPTH, too_deep
from wardn.core.records import Files, GateResult
from wardn.hooks.hosts import HOOK_HOSTS, host_named
from wardn.hooks.hosts.base import OUTPUT, Host, Reply
from wardn.policy.calls import MAX_CONVERSATION, Disk
from wardn.policy.schema import Snapshots

UNFINISHED = "wardn: you are not done."  # opens what a failing result gate tells the agent

TERMS = "wardn"  # the key of a reply that has the `Terms`; it never reaches the host


class Terms(msgspec.Struct):
    """What the snapshots on the hook's machine need to know from the run."""

    snapshots: Snapshots
    seq: int = 0  # of the call that was let through, or reported
    asked: bool = False
    weighs_writes: bool = False  # a rule asks what a mere write loses


class HookEvent(msgspec.Struct, omit_defaults=True):
    """The hook sends the first few fields. The session's process adds the rest, on the event's way to the door."""

    host_name: str = msgspec.field(name="host")
    sent: dict[str, Any] = msgspec.field(name="event")  # what the host wrote to the hook
    project: str
    home: str
    until: float = 0  # when the hook must have its answer, by its own machine's clock
    wait_s: float = 0  # how long that is from now
    token: str = ""  # for a `wardn serve`; not in the arguments of a process, which anyone may read
    trace: dict[str, str] = {}  # the trace context in the hook's environment
    server: str = ""  # an MCP server's name as the host's settings spell it
    veto: str = ""  # why the hook's machine refuses the call under any policy
    disk: Disk | None = None  # what the hook's machine saw of the call's links, scripts and targets
    own_files: list[str] = []  # from another machine: what no call may change there
    absent: tuple[str, ...] = ()  # those of them that do not exist now
    state: list[str] = []  # likewise: its state folder
    known: list[str] = []  # likewise: the values of its env files that stand in this event
    nested: bool = False  # an agent's command started this session, so its prompts are not the person's
    failed: bool = False  # after a command: its exit code was not 0, which the host does not report
    output: str = ""  # during a command: what it has just printed, to be masked before the host reads it
    earlier: str = ""  # likewise: the end of what it printed before
    unhooked: list[str] = []  # at a stop: what the host gave the model without calling a hook
    vouched: bool = True  # `serve` resets it, unless the token was made with --conversations
    groups: tuple[str, ...] = ()  # `serve` sets them to the token's
    gate: GateResult | None = None  # at a stop: the result gate, just run
    reply: dict[str, Any] = {}  # at a stop: the answer to the host, still to be masked
    wants_terms: bool = False
    notes: list[str] = []  # after a tool: what to tell the agent along with its result
    files: list[Files] = []  # in an event of its own: what calls changed, for the ledger

    def __post_init__(self) -> None:
        if self.host_name not in HOOK_HOSTS:
            raise ValueError("an unknown host")

    @property
    def host(self) -> Host:
        return host_named(self.host_name)

    @property
    def moment(self) -> str:
        return OUTPUT if self.output else self.host.moment(self.sent)

    @property
    def session(self) -> str:
        return str(self.sent.get("session_id", ""))

    @property
    def conversation(self) -> str:
        return self.session[:MAX_CONVERSATION] if self.vouched else ""

    @property
    def words(self) -> str | None:
        """The person's prompt. None where the host made the prompt itself, or has it from an agent."""
        prompt = str(self.sent.get("prompt", ""))
        tagged = re.search(rf"(?m)^[ \t]*<\\?(?:{'|'.join(self.host.relay_tags)})\b", prompt)
        relayed = tagged or self.sent.get("agent_id") or prompt.lstrip().startswith(UNFINISHED)
        return None if relayed or self.nested else prompt

    @property
    def last_said(self) -> str:
        """At a stop: the agent's message to the person."""
        return str(self.sent.get(self.host.last_said_key) or "")

    @property
    def ran_s(self) -> float | None:
        """After a tool: how long it ran, without any wait for the person's permission. Not every host says."""
        taken = self.sent.get("duration_ms")
        return taken / 1000 if isinstance(taken, int | float) and 0 <= taken < 1e12 else None

    @property
    def cwd(self) -> str:
        cwd = self.sent.get("cwd")
        return cwd if isinstance(cwd, str) and cwd.startswith("/") else self.project


Door = Callable[[HookEvent], Awaitable[Reply]]


def read_event(document: Any) -> HookEvent:
    if too_deep(document):
        raise WardnError(f"the event is nested more than {MAX_DEPTH} levels deep")
    try:
        return msgspec.convert(document, HookEvent)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise WardnError(f"not a hook's event ({error}); use the same version of wardn at both ends") from None
