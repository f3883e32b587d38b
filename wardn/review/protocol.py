"""The messages of `wardn-review/1`, one JSON object each. docs/review-protocol.md describes them."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import msgspec

from wardn.base.jsontext import dumps, loads

PROTOCOL = "wardn-review/1"
PATH = "/review"
MAX_REQUEST_BYTES = 64 << 10
FEED_LENGTH = 100
MAX_UPDATE_BYTES = 512 << 20

# All that the protocol needs of a transport. `Receive` gives None once the other side has gone.
Send = Callable[[str], Awaitable[None]]
Receive = Callable[[], Awaitable[str | None]]

State = Literal["open", "timeout", "cancelled", "retry", "escalated", "granted"]
PENDING = ("open", "escalated")
LAPSED = ("timeout", "cancelled")


class Item(msgspec.Struct, kw_only=True):
    """A hold or an escalation, as reviewers see it: masked, and with large arguments cut."""

    id: str
    state: State = "open"
    seq: int
    server: str
    tool: str
    agent: str = ""
    summary: str = ""
    args: dict[str, Any]
    cut: bool = False
    rule: str
    reason: str
    effect: str
    cost: float = 0
    undoable: bool = False
    tainted: bool = False
    marks: list[str] = []  # the agent's others
    over: str = ""  # the limit that the call would pass
    agreed: list[str] = []
    needs: list[str] = []  # the reviewers who must still agree, in words
    notes: list[str] = []
    preview: bool = False
    opened: float = 0
    expires: float | None = None
    job: str = ""
    times: int = 1
    by: str = ""
    twins: str = ""  # a label that identical holds of one agent share


class Entry(msgspec.Struct, kw_only=True):
    """A line of the feed."""

    at: float
    outcome: str
    id: str = ""
    tool: str = ""
    summary: str = ""
    by: str = ""
    via: str = ""
    reason: str = ""


class About(msgspec.Struct, kw_only=True):
    name: str
    key: str = ""  # as `wardn runs` shows it; unlike a message's `run`, it outlasts a restart
    door: str = ""
    ledger: str = ""
    policy: str = ""
    presence: str = ""
    job: str = ""
    pid: int = 0
    started: float = 0


class Preview(msgspec.Struct):
    """`lines` are those of a unified diff. For "current", the call's result is unknown and all are context.

    `basis` stands for the content that was read. An approval that names it holds only while that content is there.
    """

    kind: Literal["change", "new", "current", "failed"]
    lines: list[str] = []
    problem: str = ""
    basis: str = ""


class _Update(msgspec.Struct, tag_field="type", kw_only=True):
    run: str = ""


class Snapshot(_Update, tag="snapshot", kw_only=True):
    protocol: str = PROTOCOL
    now: float
    about: About
    status: dict[str, Any]
    items: list[Item]
    feed: list[Entry]
    reviewer: str = ""

    @property
    def shown_key(self) -> str:
        return self.about.key or self.run


class Changed(_Update, tag="item"):
    item: Item


class Removed(_Update, tag="removed"):
    id: str


class Fed(_Update, tag="feed"):
    entry: Entry


class Status(_Update, tag="status"):
    status: dict[str, Any]


class Reply(_Update, tag="reply", kw_only=True, omit_defaults=True):
    ok: bool
    ref: int | str | None = None
    message: str = ""
    by: str = ""
    item: Item | None = None
    preview: Preview | None = None
    outcomes: list[dict[str, Any]] | None = None  # of a revert
    waits: bool = False  # an approval was counted, but the call needs more


class Gone(_Update, tag="gone"):
    """Made on the reviewer's side, when a run's connection ends or cannot be made."""

    problem: str = ""


Name = Annotated[str, msgspec.Meta(max_length=200)]


class _Request(msgspec.Struct, tag_field="type", kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    ref: int | str | None = None
    run: str = ""
    by: Name = ""
    proved: bool = False  # whether `by` is a token's name. The gate sets it, whatever was sent
    groups: tuple[str, ...] = ()  # those of a proved name; likewise


class Approve(_Request, tag="approve"):
    id: Name
    allow: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | Literal["run"] | None = None
    basis: Name = ""


class Deny(_Request, tag="deny"):
    id: Name
    reason: Annotated[str, msgspec.Meta(max_length=4000)] = ""


class Show(_Request, tag="show"):
    id: Name


class Revoke(_Request, tag="revoke"):
    id: Name


class ClearTaint(_Request, tag="clear_taint"):
    agent: str = ""


class Revert(_Request, tag="revert"):
    """For a `wardn serve`. The fields are the flags of `wardn revert`."""

    agents: tuple[str, ...] = ()
    since: float | None = None
    first: int = 0
    only: tuple[int, ...] = ()
    servers: tuple[str, ...] = ()
    dry_run: bool = False
    force: bool = False


Update = Snapshot | Changed | Removed | Fed | Status | Reply | Gone
QueueRequest = Approve | Deny | Show | Revoke | ClearTaint
Request = QueueRequest | Revert


def encode(message: Update | Request | dict[str, Any]) -> str:
    return dumps(message).decode()


def parse_update(text: str) -> Update:
    update: Update = msgspec.convert(loads(text.encode()), Update)
    return update


def parse_request(text: str) -> Request | Reply:
    """The request, or the reply that says what is wrong with it."""
    value = None
    try:
        if len(text) > MAX_REQUEST_BYTES:
            raise ValueError(f"larger than {MAX_REQUEST_BYTES >> 10} KB")
        value = loads(text.encode())  # it also reads broken Unicode, so that the refusal has its `ref`
        request: Request = msgspec.convert(msgspec.json.decode(text), Request)
    except (ValueError, RecursionError) as error:
        ref = value.get("ref") if isinstance(value, dict) else None
        return Reply(ok=False, ref=ref if isinstance(ref, int | str) else None, message=f"bad request: {error}")
    return request
