"""A call as the core sees it: what was asked, and every outside fact that its verdict may rest on."""

from typing import Any, Literal, Protocol

import msgspec

from wardn.guards.questions import Answer

Effect = Literal["read", "write", "destructive", "unknown"]
Loses = Literal["nothing", "saved", "unsaved"]
Sends = Literal["nothing", "data", "release"]
Disposition = Literal["allow", "deny", "quarantine"]


class Hints(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """A tool's own claims about itself, from its MCP annotations."""

    read_only_hint: bool | None = None
    destructive_hint: bool | None = None

    @classmethod
    def of(cls, annotations: dict[str, Any]) -> "Hints":
        claims = (annotations.get("readOnlyHint"), annotations.get("destructiveHint"))
        return cls(*(claim if isinstance(claim, bool) else None for claim in claims))


class Place(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a relative path may start."""

    bases: tuple[str, ...] = ()  # absolute folders: the server's own, those in its command, the client's roots
    home: str = ""  # what `~` means


class Link(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a path of a call really leads."""

    path: str  # as the call has it
    target: str
    via: str = ""  # the link that takes it there; "" if `target` only spells the same place from the root


class Loss(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What the targets of one part of a call hold."""

    level: Loses
    what: str = ""  # for a person
    key: str = ""  # stands for the targets


class Disk(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a door saw on the disk that bears on a call."""

    links: tuple[Link, ...] = ()
    answers: tuple[Answer, ...] = ()  # to the questions of the shell classifier
    masked: bool = False  # in a record: some of it is masked or left out
    losses: tuple[Loss, ...] = ()
    own_env: tuple[str, ...] = ()  # the project's env files that the call may load, as it names them
    public: tuple[str, ...] = ()  # files of the project that it reads, which look secret and hold no secret
    supposed: Loses | None = None  # in an example: what it loses


MATCHING = 2
"""The revision of matching. A change to matching raises it, and calls `Subject.needs_revision` where that matters.

A record keeps the revision that its verdict needed. If replay needs a later one, the call is from before the change.
"""

READ_METHODS = {"resources": "resources/read", "prompts": "prompts/get"}  # by capability; governed as tools

MAX_CONVERSATION = 200  # characters of its name

NO_HINTS = Hints()
READ_ONLY = Hints(read_only_hint=True)
NOWHERE = Place()


class Call(msgspec.Struct, omit_defaults=True, gc=False):
    server: str
    tool: str  # the server's own name for it
    args: dict[str, Any]
    agent: str = ""
    hints: Hints = NO_HINTS
    place: Place = NOWHERE
    roots: tuple[str, ...] = ()  # the URIs of the client's roots, which revert gives to the server again
    hosted: bool = False  # the agent's host runs it: charged when passed, never captured or waited for
    hold: str = ""  # why a guard wants a person to see it, even if the policy allows it
    veto: str = ""  # why a guard refuses it under any policy
    irreversible: bool = False  # the judge found that an `unknown` shell command or tool destroys something
    scores: dict[str, float] | None = None  # the judge's scores behind `irreversible`
    disk: Disk | None = None
    conversation: str = ""  # past the screen, only under `taint_scope: conversation`
    masked: bool = False  # its arguments carry a secret; the screen says so
    unmasked: tuple[str, ...] = ()  # the arguments in which true values have replaced placeholders
    known: tuple[str, ...] = ()  # secrets in it or its result that only the agent's machine can tell; never recorded
    groups: tuple[str, ...] = ()  # those that the agent's token gives it


class AnyCall(Protocol):
    """A live `Call` or a recorded `Attempt`, so that replay decides the record as it stands."""

    server: str
    tool: str
    args: dict[str, Any]
    agent: str
    hints: Hints
    place: Place
    hosted: bool
    hold: str
    veto: str
    irreversible: bool
    disk: Disk | None
    conversation: str
    masked: bool
    groups: tuple[str, ...]

    @property
    def unmasked(self) -> tuple[str, ...]: ...


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What matching found in one part of a call's true arguments. Kept for masked and shell calls."""

    effect: Effect
    source: str
    rules: tuple[str, ...]  # every rule that matched, marks and sets aside
    unmasked: tuple[str, ...] = ()  # as in the call
