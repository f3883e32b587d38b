"""The core's machine as every replica of a fleet runs it: on the log's masked events, and so to the same state."""

from collections.abc import Callable
from typing import Any, Self, cast, get_args

import msgspec
from msgspec.structs import replace

from wardn.core.answers import Answer
from wardn.core.call_state import CallState, Stage
from wardn.core.commands import Write
from wardn.core.decider import Decider
from wardn.core.events import Arrived, Decided, Expired, Fence, Happened, Heard, Unfence
from wardn.core.history import Restorer
from wardn.core.machine import Machine
from wardn.core.own_files import OwnFiles
from wardn.core.records import Header, Reload
from wardn.core.results import ScreenedResult
from wardn.core.rules import Rules, Screened
from wardn.core.screening import Screening
from wardn.core.sets import Hasher, Sets
from wardn.fleet import events, snapshot
from wardn.fleet.events import Arrival, Batch, Outcome, PolicyOffer
from wardn.guards.masking import Masking, renumbering
from wardn.policy.calls import Call
from wardn.policy.rulings import Ruling, Rulings
from wardn.policy.schema import Policy
from wardn.policy.subjects import Subject
from wardn.policy.validation import parse_policy
from wardn.run.budget_clock import Places, turn_places
from wardn.run.channels import ID_BITS

REPLICA_GONE = "the replica that had this call was cut off from its fleet"
NOTICES = Answer({}, b"")  # stands for every result, and so ends up holding only the notices that go with it


class Start(msgspec.Struct, gc=False):
    """To the call's replica: its turn has come, so make its capture."""

    id: int


class Stale(msgspec.Struct, gc=False):
    """To the call's replica: the policy has changed since the call was matched, so match and send it again."""

    id: int


class Fenced(msgspec.Struct, gc=False):
    """To the replica that asked for this `Fence`: the fenced servers are now idle."""

    ref: int


class Setup(msgspec.Struct):
    """What a run's first replica chose for all."""

    serial: bool
    presence: str
    job: str
    sets_key: bytes = b""  # sealed; that of the ledger which the run took over


class Checkpoint(msgspec.Struct):
    setup: Setup
    policy: PolicyOffer
    machine: snapshot.Graph
    cases: snapshot.Graph | None = None


class _Masked(Screening):
    """Each replica knows other secrets, so masking here would make them differ. Events are masked already."""

    def __init__(self) -> None:
        self.wanted = 0


class _StandIn(msgspec.Struct):
    """All that the machine needs of a call's `Masking`."""

    number: int

    def renumber(self, seq: int) -> Callable[[Any], Any]:
        return renumbering(self.number, seq)


class _Matched(msgspec.Struct):
    """All that a record needs of a call's `Subject`."""

    used_place: bool
    command: bool


class SharedMachine(Machine):
    """Its calls have masked arguments and no answers. The steps that need true ones are taken by `OwnCalls` on the
    call's replica, and their outcomes come back as events. Nothing but the log may change it.
    """

    def __init__(self, setup: Setup, policy: PolicyOffer) -> None:
        decider = Decider(_parsed(policy.record))
        super().__init__(decider, _rules(decider, 0), Sets(), serial=setup.serial, live=setup.presence == "live")
        self.setup, self.policy = setup, policy
        self.policy_number = 0
        self.windows: Places = {}
        self._had = [policy.identity]

    @classmethod
    def starting(cls, setup: Setup, policy: PolicyOffer, header: Header) -> Self:
        machine, past = cls(setup, policy), Restorer(header)
        machine.decider, machine.seq, machine.steering = past.decider, past.seq, past.steering
        return machine

    def save(self) -> Checkpoint:
        return Checkpoint(self.setup, self.policy, snapshot.save(self, self.decider, self.decider.budgets))

    @classmethod
    def restored(cls, saved: Checkpoint) -> Self:
        machine = cls(saved.setup, saved.policy)
        snapshot.load(saved.machine, machine, machine.decider, machine.decider.budgets)
        machine.rules = _rules(machine.decider, machine.policy_number)
        return machine

    @property
    def closed_slots(self) -> int:
        """How many of the ledger's first slots are complete."""
        return min((entry.slot for entry in self.calls.values()), default=self._slots)

    def fold(self, batch: Batch) -> tuple[list[Write], list[Any]]:
        """Apply a batch. Returns what it writes to the ledger, and its commands."""
        self.windows, turns = turn_places(self.windows, self.decider.budgets.windows(), batch.at)
        for turn in turns:
            self.note(turn)
        for event in batch.events:
            if type(event) is events.Left:
                self._left(batch.replica)
            else:
                _HANDLERS[type(event)](self, event)
            self.advance()
        writes, commands, self.writes, self.commands = self.writes, self.commands, [], []
        return writes, [*commands, *map(Fenced, self.fences.newly_standing())]

    # Events

    def _left(self, replica: int) -> None:
        self.end_calls(lambda id: id >> ID_BITS == replica, REPLICA_GONE)
        for ref in [ref for ref in self.fences.by_ref if ref >> ID_BITS == replica]:
            self.unfence(Unfence(ref))

    def _arrival(self, event: Arrival) -> None:
        if event.policy != self.policy_number:
            self.commands.append(Stale(event.id))  # type: ignore[arg-type]
            return
        call = event.call
        rulings = self.decider.book.conclude(call, event.found, event.costs)
        rulings.matching, rulings.evidence = event.matching, event.found if event.keeps_evidence else None
        if event.unread:
            rulings.veto = event.unread
            rulings.refuse(event.unread)
        if event.used_place or event.is_command:
            rulings.subject = cast(Subject, _Matched(event.used_place, event.is_command))
        arrived = Arrived(event.id, call, b"", event.host_asks, event.note, event.tools, event.digest)
        shown = dict(call.args) if event.masked else call.args  # the core takes another object to mean "masked"
        masking = cast(Masking, _StandIn(event.stand_in)) if event.masked else None
        screened = Screened(arrived, event.policy, call, rulings, shown, masking, event.veto, event.disk, event.inquiry)
        screened.grounds = event.grounds
        self.arrive(screened)

    def _capture(self, event: events.CaptureRead) -> None:
        if entry := self.calls.get(event.id):
            self._record_capture(entry, (event.record, None))

    def _outcome(self, event: Outcome) -> None:
        if (entry := self.calls.get(event.id)) and entry.stage is Stage.RUNNING:
            if event.for_twins:
                self.commands.append(event)  # type: ignore[arg-type]  # ahead of the twins' `Finish`
            entry.files = event.files
            self._conclude(entry, _screened(event))

    def _late_outcome(self, event: events.LateOutcome) -> None:
        outcome = event.outcome
        entry = self._late_entry(Arrived(outcome.id, event.call, b"", digest=event.digest), outcome.record.seq)
        entry.ruling = Ruling(event.rule, "unknown", "", "allow", "", taints=event.taints)
        self.hosted_answers.pop(entry.seq, None)
        self._conclude_late(entry, _screened(outcome))

    def _gave_up(self, event: events.GaveUp) -> None:
        if (entry := self.calls.get(event.id)) and entry.stage is Stage.RUNNING and not event.sent:
            self._give_up(entry, event.why, sent=False)
        else:
            self.cancel(event.id, event.why)

    def _lapsed(self, event: events.Lapsed) -> None:
        if (entry := self.calls.get(event.id)) and entry.seq in self.holds:
            self.cancel(event.id, REPLICA_GONE)

    def _offered(self, event: PolicyOffer) -> None:
        if event.identity == self.policy.identity or (event.at_start and event.identity in self._had):
            return
        self.policy = event
        self.policy_number += 1
        if event.identity not in self._had:
            self._had.append(event.identity)
        self.reload(event.record, _parsed(event.record), _Masked())
        self.rules = _rules(self.decider, self.policy_number)

    # Where the machine would need true values

    def _number(self, screened: Screened) -> None:
        if screened.version == self.policy_number:
            super()._number(screened)
        else:
            self.commands.append(Stale(screened.arrived.id))  # type: ignore[arg-type]

    def _rule_vetoed(self, screened: Screened, call: Call) -> Rulings:
        before = screened.rulings
        after = self.decider.book.conclude(call, before.found, before.costs)
        return replace(after, evidence=before.evidence, subject=before.subject, matching=before.matching)

    def _start(self, entry: CallState) -> None:
        if entry.ruling.rule and entry.ruling.rule.capture:
            entry.stage = Stage.CAPTURING
            self.commands.append(Start(entry.arrived.id))  # type: ignore[arg-type]
        else:
            self._forward(entry)


_HANDLERS: dict[type, Callable[[SharedMachine, Any], object]] = {
    Arrival: SharedMachine._arrival,
    events.CaptureRead: SharedMachine._capture,
    Outcome: SharedMachine._outcome,
    events.LateOutcome: SharedMachine._late_outcome,
    events.GaveUp: SharedMachine._gave_up,
    events.Lapsed: SharedMachine._lapsed,
    PolicyOffer: SharedMachine._offered,
    events.Spoke: lambda machine, event: machine.hear(Heard(event.agent, "", (), event.conversation, said=event.said)),
    Decided: lambda machine, event: machine.review(event.approval, event.twins, event.expects),
    Expired: lambda machine, event: machine.expire(event.id),
    Fence: SharedMachine.fence,
    Unfence: SharedMachine.unfence,
    Happened: SharedMachine.happened,
    **dict.fromkeys(get_args(events.ForQueue), lambda machine, event: machine.commands.append(event)),
}


def _parsed(record: Reload) -> Policy:
    return parse_policy(record.policy, record.vars)


def _rules(decider: Decider, number: int) -> Rules:
    rules = Rules(decider.book, _Masked(), OwnFiles(set(), set()), Hasher(b""), job=False, version=number)
    rules.has_judge = False  # it releases no hold in a fleet, so none waits for it
    return rules


def _screened(event: Outcome) -> ScreenedResult:
    return ScreenedResult(
        event.record, NOTICES, event.planted, event.score, None, event.shows_placeholders, event.additions
    )
