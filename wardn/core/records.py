"""The records of `wardn-ledger/2`, which also hold what `/1` wrote. docs/ledger.md describes each field."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from wardn.policy.calls import NO_HINTS, NOWHERE, Disk, Disposition, Effect, Evidence, Hints, Place

FORMAT = "wardn-ledger/2"
FORMAT_1 = "wardn-ledger/1"

Verdict = Literal["approve", "deny", "timeout", "cancelled", "ask", "twin"]
RELEASING = frozenset({"approve", "ask"})  # "ask": the agent's host puts the question itself


class Provenance(msgspec.Struct):
    wardn_version: str
    servers: list[str]
    policy: list[str]  # a summary for people, one rule a line
    policy_hash: str


class Count(msgspec.Struct, omit_defaults=True):
    """One meter of a checkpoint. `wardn.core.budgets.Account` explains the numbers."""

    key: tuple[str, str, str | None, str]
    used: int = 0
    longer: dict[float, int] = {}
    forgotten: dict[float, int] = {}
    carried: dict[int, int] = {}


class Checkpoint(msgspec.Struct, omit_defaults=True):
    """All that a run needs of its earlier records in order to go on."""

    attempts: int
    counts: list[Count] = []
    # A budget, whether for all agents, and the lengths of its windows.
    windows: list[tuple[str, bool, Annotated[list[float], msgspec.Meta(min_length=1)]]] = []
    steers: dict[str, int] = {}
    part: int = 0  # the number of the last finished part
    hash: str = ""  # of the line that the checkpoint follows
    gap: bool = False  # the lines up to that one were removed from the file while the run was live


class Header(msgspec.Struct, omit_defaults=True):
    format: str
    run_id: str
    provenance: Provenance
    policy: dict[str, Any] | None = None  # the document, variables unexpanded; `/1` has none
    vars: dict[str, str] = {}
    checkpoint: Checkpoint | None = None  # if this file is not the start of its run

    @property
    def follows_part(self) -> int:
        """The number of the finished part before this file, or 0."""
        return self.checkpoint.part if self.checkpoint else 0


class _Record(msgspec.Struct, tag_field="kind", omit_defaults=True, gc=False):
    pass


class Attempt(_Record, tag="attempt"):
    seq: int
    server: str
    tool: str
    args: dict[str, Any]
    matched_rule: str
    effect: Effect
    effect_source: str
    disposition: Disposition
    reason: str
    cost: float
    refusal: str
    hints: Hints = msgspec.field(default=NO_HINTS, name="annotations")
    agent: str = ""
    warnings: tuple[str, ...] = ()  # the `warn` rules that matched
    place: Place = NOWHERE  # kept only where a rule could have used it
    roots: tuple[str, ...] = ()  # kept only where the call has an undo
    hosted: bool = False
    hold: str = ""
    veto: str = ""
    irreversible: bool = False
    scores: dict[str, float] | None = None
    masked: bool = False
    evidence: list[Evidence] | None = None
    disk: Disk | None = None
    matching: int = 1  # the revision of matching that the verdict needed
    conversation: str = ""
    seen: dict[str, bool] | None = None  # by rule: whether its `seen` tests held, wherever the verdict asked
    over: str = ""  # the limit that the call would pass, if that is why it is held
    groups: tuple[str, ...] = ()  # the agent's

    @property
    def unmasked(self) -> tuple[str, ...]:
        return self.evidence[0].unmasked if self.evidence else ()

    def found(self) -> list[Evidence]:
        """What matching found in its day, as far as the record shows it."""
        named = () if self.matched_rule == "default" else (self.matched_rule,)
        return self.evidence or [Evidence(self.effect, self.effect_source, (*self.warnings, *named))]


class Reviewer(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A proved identity."""

    name: str
    groups: tuple[str, ...] = ()


class Approval(_Record, tag="approval"):
    seq: int
    verdict: Verdict
    by: str
    reason: str = ""  # reaches the agent when the verdict is not "approve"
    via: str = ""  # how, if not by a person's direct answer: "retry", "allowance", "grant", "judge", "card"...
    scores: dict[str, float] | None = None
    ran_as: int = 0  # for "twin": the identical call that was approved, and ran in this one's place
    proved: bool | None = None  # whether `by` is a token's name, or only the one that the reviewer gave
    agreed: tuple[Reviewer, ...] = ()  # for a rule with `reviewers`: all who agreed, of whom `by` was the last

    @property
    def reviewers(self) -> str:
        """The names of all who decided."""
        return ", ".join(reviewer.name for reviewer in self.agreed) or self.by


class Overtaken(_Record, tag="overtaken"):
    """A write that took effect after write `after`, though it arrived earlier; the `turn`-th one to do so."""

    seq: int
    after: int
    turn: int


class Carried(_Record, tag="carried"):
    """A call that was let through only after this many later `turn` records. It counts in those windows too."""

    seq: int
    turns: int


class Step(msgspec.Struct, gc=False, omit_defaults=True):
    tool: str
    args: dict[str, Any]
    server: str = ""  # if it is not the call's own


class Capture(_Record, tag="capture"):
    seq: int
    tool: str
    args: dict[str, Any]
    state: dict[str, Any]
    undo: Step | list[Step] | None
    check: dict[str, Any] | None
    masked: bool = False  # the state folder keeps the secrets that were masked here
    absent: str = ""  # the rule's own `capture.absent`, if it has one


class Reversal(msgspec.Struct, omit_defaults=True, gc=False):
    """What became known of the undo and its drift check only after the call. None: as in the capture."""

    undo: Step | list[Step] | None = None
    check: dict[str, Any] | None = None
    masked: bool = False


class Result(_Record, tag="result"):
    seq: int
    is_error: bool
    content: Any  # as the server sent it, or a Digest
    structured: Any = None  # likewise
    outcome: Literal["answered", "unknown", "unsent"] = "answered"
    reversal: Reversal | None = None
    late: bool = False  # recorded where it came, not with its attempt


class Digest(msgspec.Struct, gc=False):
    """Stands for content too large to keep."""

    head: str
    bytes: int
    sha256: str


class Taint(_Record, tag="taint"):
    """From here on the agent is tainted by the result of call `source`; or, if `cleared_by`, no longer."""

    source: int = 0
    reason: str = ""
    agent: str = ""
    cleared_by: str = ""
    scores: dict[str, float] | None = None
    mark: str = ""  # if it is not `untrusted`
    conversation: str = ""


class Notice(_Record, tag="notice"):
    """Something that the agent was told along with a call's result or refusal, or would have been.

    Which notices fit in the steer budget depends on which server was faster, so that is not recorded.
    """

    seq: int
    about: Literal["repeat", "taint"]
    agent: str = ""


class Message(_Record, tag="message"):
    """The person spoke to the agent, which resets its steers and repeats. The words are not kept."""

    agent: str = ""


class Reload(_Record, tag="reload"):
    policy_hash: str
    policy: dict[str, Any]
    vars: dict[str, str] = {}


class Turn(_Record, tag="turn"):
    """Every budget whose window has this length starts afresh."""

    window_s: float
    # "back": the clock has undone the last turn. 1.0.0 wrote "", and kept no spend of a budget's earlier windows.
    clock: Literal["", "forward", "back"] = ""


class GateResult(_Record, tag="gate"):
    """A skill's gate was run."""

    skill: str
    gate: str
    passed: bool
    output: str = ""
    agent: str = ""


class Files(_Record, tag="files"):
    """What changed in the project during call `seq`. Paths are relative to its root, and a folder's ends in a slash."""

    seq: int
    created: list[str] = []
    changed: list[str] = []
    deleted: list[str] = []
    during: list[str] = []  # those of them that the call did not name, so that someone else may have changed them
    more: int = 0  # paths past the most that one record lists
    uncovered: str = ""  # why other changes would have gone unseen
    agent: str = ""
    late: bool = False  # recorded where it came, not with its attempt

    @property
    def paths(self) -> list[str]:
        return [*self.created, *self.changed, *self.deleted]

    @property
    def size(self) -> int:
        return sum(map(len, self.paths))

    def masked(self, mask: Callable[[Any], Any]) -> "Files":
        fields = ("created", "changed", "deleted", "during", "uncovered")
        return msgspec.structs.replace(self, **{name: mask(getattr(self, name)) for name in fields})

    def without(self, paths: set[str]) -> "Files":
        fields = ("created", "changed", "deleted", "during")
        kept = {name: [path for path in getattr(self, name) if path not in paths] for name in fields}
        return msgspec.structs.replace(self, **kept)


class Secret(_Record, tag="secret"):
    """A secret in what call `seq` gave: masked while its command ran, or `leaked`, as its host let no hook mask it."""

    seq: int  # 0 if the call is not known
    placeholder: str
    tool: str = ""
    after: str = ""  # what precedes it on its line, masked
    leaked: bool = False
    agent: str = ""

    @property
    def advice(self) -> str:
        source = f"call {self.seq} ({self.tool})" if self.seq else "a command"
        what = f"{self.after.lstrip()}{self.placeholder} in the output of {source}"
        return f"rotate this secret, which the model read: {what}" if self.leaked else f"masked {what}"


class Reverted(_Record, tag="reverted"):
    """What a reviewer's revert of the live run did about call `seq`. The steps were neither judged nor charged."""

    seq: int
    status: Literal["undone", "nothing", "remains"]
    by: str
    proved: bool
    why: str = ""
    steps: list[Step] = []


class Seal(_Record, tag="seal"):
    attempts: int
    public_key: str = ""
    signature: str = ""
    part: int = 0  # if the run goes on in another file, the number of the part that ends here


class Tools(_Record, tag="tools"):
    """`/1` only: a server's annotations, which hold until its next such record."""

    server: str
    tools: dict[str, dict[str, Any]]


Fact = Taint | Message | Reload | Turn | GateResult | Files | Secret | Reverted
Record = Attempt | Approval | Carried | Overtaken | Capture | Result | Notice | Fact | Seal | Tools


def opens_slot(record: Record) -> bool:
    """A slot is one place in the ledger's order: a call with all its records, or something that stands alone."""
    if isinstance(record, Result | Files):
        return record.late
    if isinstance(record, Seal):
        return not record.part
    return not isinstance(record, Approval | Carried | Overtaken | Capture | Notice)
