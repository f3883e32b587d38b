"""A call as the core sees it: what was asked, and every outside fact that its verdict may rest on."""

from typing import Any, Literal, Protocol

import msgspec

Effect = Literal["read", "write", "destructive", "unknown"]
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


NO_HINTS = Hints()
READ_ONLY = Hints(read_only_hint=True)
NOWHERE = Place()


class Call(msgspec.Struct, gc=False):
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
    irreversible: bool = False  # the judge found that an `unknown` shell command destroys something
    scores: dict[str, float] | None = None  # the judge's scores behind `irreversible`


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


class Evidence(msgspec.Struct, frozen=True, gc=False):
    """What matching found in one part of a call's true arguments. Kept for masked and shell calls."""

    effect: Effect
    source: str
    rules: tuple[str, ...]  # every rule that matched, taint aside
