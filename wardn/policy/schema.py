"""The shape of `wardn-policy/1`. These types check every policy and generate its JSON Schema."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from wardn.policy.calls import NO_HINTS, Effect, Hints, Loses, Sends

Text = Annotated[str, Meta(min_length=1)]
Globs = str | Annotated[list[str], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Amount = Count | Annotated[float, Meta(ge=0, le=1e300)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Window = Annotated[str, Meta(pattern=r"^(?!0*\.?0*[smhd])\d{1,9}(\.\d+)?[smhd]$")]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Names = Name | Annotated[list[Name], Meta(min_length=1)]
Url = Annotated[str, Meta(pattern=r"^https?://.")]

CONTENT_KEYS = ("command", "path", "opens", "host", "table", "column")  # the globs of a match on what a call carries
RISK_KEYS = ("loses", "sends", "secret")
UNTRUSTED_MARK = "untrusted"  # what `true` means in `taints` and `tainted`, and what planted instructions bring
SAID = "said"  # the set of what the person's messages hold
DEFAULT_ABSENT = "(?i)ENOENT|not found|no such|does not exist"


class _Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Constraint(_Strict):
    """Tests on one argument, all of which must hold."""

    equals: Any | UnsetType = UNSET
    in_: list[Any] | UnsetType = field(default=UNSET, name="in")
    glob: Globs | UnsetType = UNSET
    path_prefix: str | UnsetType = UNSET
    regex: str | UnsetType = UNSET
    host: Globs | UnsetType = UNSET
    seen: Names | UnsetType = UNSET
    lte: int | float | UnsetType = UNSET
    gte: int | float | UnsetType = UNSET
    exists: bool | UnsetType = UNSET
    not_: "Constraint | UnsetType" = field(default=UNSET, name="not")

    def levels(self) -> list["Constraint"]:
        """This one, and what stands inside each `not`."""
        return [self] if self.not_ is UNSET else [self, *self.not_.levels()]

    @property
    def sets(self) -> list[str]:
        """The sets that its `seen` operators name."""
        return [name for level in self.levels() for name in listed(level.seen)]


class Match(_Strict):
    """Which calls a rule is about. Every key that is given must hold; `{}` matches every call."""

    server: str | None = None
    tool: Globs | None = None
    agent: Globs | None = None
    group: Globs | None = None
    effect: Effect | Annotated[list[Effect], Meta(min_length=1)] | None = None
    command: Globs | None = None
    path: Globs | None = None
    opens: Globs | None = None
    host: Globs | None = None
    table: Globs | None = None
    column: Globs | None = None
    loses: Loses | Annotated[list[Loses], Meta(min_length=1)] | None = None
    sends: Sends | Annotated[list[Sends], Meta(min_length=1)] | None = None
    secret: bool | None = None
    tainted: bool | Names | None = None
    args: dict[str, Constraint] = {}

    @property
    def reads_call(self) -> bool:
        """Whether it tests what a call carries, and not only whose tool it is."""
        return bool(self.args) or any(getattr(self, key) is not None for key in CONTENT_KEYS + RISK_KEYS)

    @property
    def sets(self) -> list[str]:
        return [name for test in self.args.values() for name in test.sets]

    @property
    def marks(self) -> dict[str, bool]:
        """The marks that the agent must bear, or must not."""
        return {UNTRUSTED_MARK: False} if self.tainted is False else dict.fromkeys(mark_names(self.tainted), True)


class Bound(_Strict):
    """How many calls this rule may let through in one run."""

    max_calls: Count


class CaptureSpec(_Strict):
    """A read that saves the state which the call is about to change."""

    tool: Text
    args_from: Annotated[dict[str, str], Meta(min_length=1)]
    absent: str = DEFAULT_ABSENT


class StepSpec(_Strict):
    """A call that undoes something. A string that starts with `$` is a JMESPath template."""

    tool: Text
    args: dict[str, Any] = {}


class InverseSpec(_Strict):
    """How to undo the call, and what the capture must read if nobody has changed the target since."""

    tool: Text
    args: Annotated[dict[str, Any], Meta(min_length=1)]
    expect: str | None = None
    when_absent: StepSpec | None = None
    server: str = ""


class Reviewers(_Strict):
    """How many people must agree to a held call, and globs on their proved names or groups."""

    count: Annotated[int, Meta(ge=1, le=100)] = 1
    from_: Globs = field(default="*", name="from")


class Example(_Strict):
    """A call for `wardn check` to try. `server` and `tool` default to the rule's own."""

    tool: str | None = None
    server: str | None = None
    args: dict[str, Any] = {}
    agent: str = ""
    groups: tuple[str, ...] = ()
    annotations: Hints = NO_HINTS
    tainted: bool | Names = False
    seen: dict[Name, list[str | int | float]] = {}
    loses: Loses | None = None


class Verdicts(_Strict):
    """Calls that the whole policy must allow, hold and refuse."""

    allow: list[Example] = []
    hold: list[Example] = []
    refuse: list[Example] = []


class Examples(Verdicts):
    """Calls that this rule must, and must not, match; and calls that the whole policy must allow, hold and refuse."""

    match: list[Example] = []
    no_match: list[Example] = []


class Rule(_Strict):
    """The first rule that matches a call decides it; a `warn` rule is noted and passed over."""

    id: Text
    match: Match
    disposition: Literal["allow", "deny", "quarantine", "warn"]
    reason: Annotated[str, Meta(pattern=r"\S")]
    effect: Effect | None = None
    bound: Bound | None = None
    cost_per_call: Amount = 0
    cost_from: Text | None = None
    charges: Text | list[Text] = []
    capture: CaptureSpec | None = None
    inverse: InverseSpec | Annotated[list[InverseSpec], Meta(min_length=1)] | None = None
    taints: bool | Names = False
    remembers: dict[Name, Text | Annotated[list[Text], Meta(min_length=1)]] = {}
    reveal: bool = False
    unmask: list[Text] = []
    hide: bool = False
    person: bool = False
    reviewers: Reviewers | None = None
    examples: Examples | None = None
    lifts: Text | None = None
    untrusted: bool = False

    @property
    def decides(self) -> bool:
        """Whether matching ends with it, where it matches. After the other kinds of rule, it goes on."""
        return not (self.disposition == "warn" or self.lifts or self.untrusted)


class Limits(_Strict):
    """Caps on use; one that is absent is unlimited. With `window`, use starts afresh in each window."""

    max_calls: Count | None = None
    max_writes: Count | None = None
    max_spend: Amount | None = None
    window: Window | None = None


class Budget(Limits):
    """Caps on the whole run, and on each agent in it."""

    per_agent: Limits | None = None
    over: Literal["deny", "quarantine"] = "deny"


class SqlTool(_Strict):
    """The argument in which a tool takes SQL, and the database that runs it."""

    argument: Text
    dialect: Literal["postgres", "mysql", "sqlite"]


class Secrets(_Strict):
    """Masking. `patterns` are further RE2 patterns, by kind. The values in `allow` are never masked."""

    enabled: bool = True
    patterns: dict[Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$")], Text] | list[Text] = {}
    personal: list[Literal["email", "phone", "card", "iban", "ssn"]] = []
    allow: list[Text] = []


class Thresholds(_Strict):
    """The probability at which each of the judge's answers counts as yes."""

    clear_ask: Probability = 0.7
    card: Probability = 0.7
    irreversible: Probability = 0.9
    planted: Probability = 0.7


class Judge(_Strict):
    """A model behind an OpenAI-compatible endpoint, as one more reviewer."""

    url: Url | None = None
    model: Text | None = None
    enabled: bool = True
    api_key_env: Text | None = None
    card_model: Text | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    timeout_s: Seconds = 20
    question_tools: list[Text] = []  # their results are the person's answers


class Clearance(_Strict):
    """Held calls that a job may run when a skill's card is satisfied."""

    job: Text
    tools: Annotated[list[Text], Meta(min_length=1)]


class Retention(_Strict):
    """Days for which the state folder keeps calls (their index, captured secrets and warnings), and holds."""

    calls: Amount = 90
    holds: Amount = 365


class Review(_Strict):
    """Further ways to be asked about a hold."""

    command: list[str] = []
    webhook: Url | None = None
    elicit: bool = False


class Snapshots(_Strict):
    """Copies of the project's files, from which `wardn revert` takes back what calls changed."""

    enabled: bool = True
    exclude: list[Text] = []
    max_gb: Annotated[float, Meta(ge=0, le=1e6)] = 5.0
    keep_days: Annotated[float, Meta(ge=0, le=1e6)] = 14.0


class Policy(_Strict):
    """A wardn policy."""

    format: Literal["wardn-policy/1"]
    default: Literal["allow", "deny", "quarantine"]
    rules: list[Rule]
    extends: Text | None = None  # only in a file: loading puts what it names in its place
    budget: Budget = field(default_factory=Budget)
    budgets: dict[str, Budget] = {}
    untrusted_budget: Budget | None = None
    vars: list[Annotated[str, Meta(pattern=r"^\w+$")]] = []
    approval_timeout_s: Seconds = 300.0
    call_timeout_s: Seconds = 600.0
    shell_tools: dict[str, str] = {}
    sql_tools: dict[str, SqlTool] = {}
    secrets: Secrets = field(default_factory=Secrets)
    taint_scope: Literal["agent", "conversation"] = "agent"
    steer_budget: Count = 3
    judge: Judge | None = None
    clearances: list[Clearance] = []
    retention_days: Retention = field(default_factory=Retention)
    review: Review = field(default_factory=Review)
    examples: Verdicts | None = None
    snapshots: Snapshots = field(default_factory=Snapshots)
    schema: str = field(default="", name="$schema")

    @property
    def weighs_writes(self) -> bool:
        """Whether a rule asks what a mere write loses."""
        return any(rule.match.loses and "write" in listed(rule.match.effect or "write") for rule in self.rules)


def listed(value: Any) -> list[Any]:
    """The items of a key that takes one item or a list of them."""
    if value is None or value is UNSET:
        return []
    return value if isinstance(value, list) else [value]


def mark_names(value: bool | str | list[str] | None) -> list[str]:
    """The marks that `taints` or `tainted` names."""
    return [UNTRUSTED_MARK] if value is True else listed(value or None)
