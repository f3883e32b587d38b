"""The calls that came to this replica. Their true arguments and answers stay here, and only masked events leave."""

import secrets
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from wardn.base.jsontext import dumps
from wardn.core import undo, wording
from wardn.core.answers import Answer
from wardn.core.call_state import CallState, Stage
from wardn.core.commands import Forward, Given, Hold, Keep, Refuse, Warn
from wardn.core.events import Arrived, Lost, Reported
from wardn.core.records import Capture
from wardn.core.results import ScreenedResult, screen_late_result
from wardn.core.rules import Rules, Screened
from wardn.core.running import Running
from wardn.core.screening import call_digest
from wardn.core.undo import tools_needed
from wardn.fleet.events import Arrival, CaptureRead, Event, GaveUp, LateOutcome, Outcome
from wardn.fleet.sealing import VARIABLE, Key
from wardn.fleet.shared_machine import SharedMachine
from wardn.guards.screen import SECRET
from wardn.policy.rulebook import Rulebook
from wardn.run.channels import ID_BITS

BATCH_BYTES = 1 << 20  # of arguments, past which a batch takes no more. PostgreSQL refuses one of 1 GB
NO_POLICY = -1  # as a policy's number: the run's policy has yet to be loaded


class OwnCall(msgspec.Struct, gc=False):
    screened: Screened
    book: Rulebook | None = None  # that it was matched against; None until it has gone to the log
    numbered: bool = False  # as far as this replica has heard
    given_up: bool = False
    has_undo: bool = True


class OwnCalls(Running):
    """A call is in `open` from its arrival to its reply, and in `calls` from its start on.

    What is to go to the log waits in `outbox`. A call waits there as `Screened`, since the policy may yet change.
    """

    def __init__(self, rules: Rules, key: Key, shared: Callable[[], SharedMachine]) -> None:
        super().__init__(rules)
        self.policy_number = NO_POLICY  # of the run's policy that `rules` stand for
        self.open: dict[int, OwnCall] = {}
        self.late: set[int] = set()  # the ids of hosted calls' results
        self.answers: dict[int, Answer] = {}  # what agents get, once it is on record
        self.outbox: list[Event | Screened] = []
        self._keeps: list[Keep | Given] = []
        self._key, self._shared = key, shared

    def arrive(self, screened: Screened) -> None:
        self.open[screened.arrived.id] = OwnCall(screened)
        self.outbox.append(screened)

    def take(self) -> tuple[list[Event], list[Keep | Given]]:
        """The outbox's next batch. The secrets must be stored no later than the events."""
        waiting, keeps, self.outbox, self._keeps = self.outbox, self._keeps, [], []
        events: list[Event] = []
        size = 0
        for number, event in enumerate(waiting):
            if size > BATCH_BYTES:
                self.outbox = waiting[number:]
                break
            if not isinstance(event, Screened):
                events.append(event)
            elif own := self.open.get(event.arrived.id):
                events.append(self._arrival(own))
                size += len(event.arrived.encoded)
        return events, keeps

    def go_on(self, id: int, forward: Forward | None) -> None:
        """Start the call's capture, or send it."""
        own, shared = self.open.get(id), self._shared().calls.get(id)
        if own is None or shared is None or own.given_up:
            return
        if (entry := self.calls.get(id)) is None:
            entry = self.calls[id] = self._true_entry(own, shared)
            self._start(entry)
        if forward:
            entry.stage, forward.args = Stage.RUNNING, entry.arrived.encoded
            self.commands.append(forward)

    def true_hold(self, hold: Hold) -> Hold:
        """The hold as a preview needs it."""
        own, rule = self.open[hold.id], self._shared().calls[hold.id].ruling.rule
        assert own.book and rule and hold.preview
        args, capture = own.screened.call.args, own.book.rule_named(rule.id).capture
        assert capture
        return replace(hold, args=args, preview=replace(hold.preview, args=undo.capture_args(capture, args) or {}))

    def cancel(self, id: int, why: str = "") -> None:
        own, entry = self.open.get(id), self.calls.get(id)
        if own is None or own.given_up:
            return
        if entry is None or entry.answer is None:
            own.screened.veto = own.screened.veto or wording.WITHDRAWN  # in case it has yet to be sent to the log
            self._end_early(id, why, sent=entry is not None and entry.stage is Stage.RUNNING)
        elif entry.stage is Stage.RECHECKING and why:
            self._screen_result(entry, None)

    def lost(self, event: Lost) -> None:
        if (entry := self.calls.get(event.id)) and entry.stage is Stage.RUNNING:
            self._give_up(entry, self.rules.mask(event.why, entry.seq), event.sent)

    def refuse_unnumbered(self, problem: str) -> None:
        """The database is away. A call that may have reached the log is recorded as unsent when it is back."""
        for id, own in list(self.open.items()):
            if not (own.numbered or id in self.calls):
                if own.book:
                    self.outbox.append(GaveUp(id, "the database was away", sent=False))
                self.forget(id)
                self.commands.append(Refuse(id, 0, wording.unrecordable(problem)))

    def refuse_all(self, why: str) -> None:
        for id in [*self.open, *self.late]:
            entry = self.calls.get(id)
            sent = id in self.late or (entry is not None and entry.stage is not Stage.CAPTURING)
            self.forget(id)
            self.commands.append(Refuse(id, 0, wording.lost(why, sent)))

    def forget(self, id: int) -> bool:
        """Drop a call that is being answered. False if it has been answered before."""
        known = self.open.pop(id, None) is not None or id in self.late
        self.late.discard(id)
        self.answers.pop(id, None)
        if entry := self.calls.pop(id, None):
            entry.stage = Stage.DONE
        return known

    def reported(self, event: Reported) -> None:
        machine, call = self._shared(), self.rules.scoped(event.call)
        entry = CallState(Arrived(event.id, call, b""), call, None, {}, None, event.seq, 0, 0, 0)  # type: ignore[arg-type]
        marks = machine.decider.marks.of(call.agent, call.conversation)
        arguments = (self.rules, entry, event.answer, marks, machine.hosted_answers.get(event.seq, {}))
        self._compute(entry, event.size, self._screen_late, arguments, self._conclude_late)

    def state_digest(self, state: undo.State) -> str:
        digest = super().state_digest(state)
        return self._key.hide(digest.encode()).hex() if self.rules.screening.sniff(dumps(state)) & SECRET else digest

    # Towards the log

    def _arrival(self, own: OwnCall) -> Arrival:
        screened, rules = own.screened, self.rules
        if screened.version != rules.version:
            screened = own.screened = replace(rules.screen(screened.arrived), veto=screened.veto)
        own.book = rules.book
        arrived, call, rulings = screened.arrived, screened.call, screened.rulings
        event = Arrival(
            arrived.id, self.policy_number, call, list(rulings.found), rulings.costs, disk=screened.shown_disk,
            inquiry=screened.inquiry, grounds=screened.grounds, veto=screened.veto, host_asks=arrived.host_asks,
            keeps_evidence=rulings.evidence is not None, unread=rulings.veto, matching=rulings.matching,
        )  # fmt: skip
        if screened.masking and screened.shown_args is not call.args:
            # The stand-in that the screen chose is a hash of the true arguments.
            event.masked, event.stand_in = True, secrets.randbits(62) | 1 << 62
            screened.shown_args = screened.masking.renumber(event.stand_in)(screened.shown_args)
        if event.masked or call.disk:
            event.call, event.digest = replace(call, args=screened.shown_args, disk=None), call_digest(call)
            if event.masked or (event.disk and event.disk.masked):
                event.digest = self._key.hide(event.digest)
        if call.known:
            event.call = replace(event.call, known=())
        if arrived.note:
            event.note = rules.mask(arrived.note)
        if subject := rulings.subject:
            event.used_place, event.is_command = subject.used_place, bool(subject.command)
        if arrived.tools is not None:
            recipes = [ruling.rule for ruling in rulings.possible() if ruling.rule and ruling.disposition != "deny"]
            if needed := {tool for rule in recipes for tool in tools_needed(rule)}:
                event.tools = arrived.tools & needed
        return event

    def _true_entry(self, own: OwnCall, shared: CallState) -> CallState:
        screened, ruling = own.screened, shared.ruling
        if screened.masking:
            screened.masking.renumber(shared.seq)
        entry = CallState(screened.arrived, screened.call, screened.rulings, {}, screened.masking, shared.seq, 0, 0, 0)
        if own.book and self._shared().policy.sealed:  # the shared rules have their variables masked
            true = own.book.rule_named
            costs = tuple((true(rule.id), cost) for rule, cost in ruling.costs)
            ruling = replace(ruling, rule=ruling.rule and true(ruling.rule.id), costs=costs)
        entry.ruling, entry.expects = ruling, shared.expects
        return entry

    def _forward(self, entry: CallState) -> None:
        """It is sent only when the log says so, in `go_on`."""

    def _record_capture(self, entry: CallState, screened: tuple[Capture, Keep | None]) -> None:
        record, keep = screened
        if entry.stage is Stage.CAPTURING:
            if keep and not self._keep(keep):
                self.open[keep.id].has_undo = False
                record = replace(record, undo=None, check=None, masked=False)
            self.outbox.append(CaptureRead(entry.arrived.id, record))

    def _conclude(self, entry: CallState, result: ScreenedResult) -> None:
        id, shared = entry.arrived.id, self._shared().calls.get(entry.arrived.id)
        if entry.stage is not Stage.SCREENING:
            return
        # A masked check stays beside a capture's undo. It cannot be passed, and without it nothing would be checked.
        only_undo = not (entry.plan and entry.plan.undo)
        if not self.open[id].has_undo or (result.keep and not self._keep(result.keep) and only_undo):
            result.record.reversal = None
        if result.given:
            self._keeps.append(result.given)
        event = _outcome(entry, result)
        if shared and any(twin >> ID_BITS != id >> ID_BITS for twin, _ in shared.twins):
            fields = result.shown.decoded()
            event.for_twins = self.rules.mask(fields, entry.seq) if entry.ruling.reveal else fields, result.shown.error
        self.answers[id] = result.shown
        self.outbox.append(event)

    def _screen_late(self, rules: Rules, entry: CallState, *rest: Any) -> tuple[LateOutcome, Answer]:
        result, call = screen_late_result(rules, entry, *rest), entry.call
        shown, digest = {}, b""
        if result.record.is_error or result.planted or result.score is not None or entry.ruling.taints:  # for a notice
            shown, digest = rules.screening.arguments(call, dumps(call.args), entry.seq).shown, call_digest(call)
            digest = digest if shown is call.args and not call.disk else self._key.hide(digest)
        masked = replace(call, args=shown, disk=None, known=())
        event = LateOutcome(_outcome(entry, result), masked, digest, entry.ruling.rule_id, entry.ruling.taints)
        return event, result.shown

    def _conclude_late(self, entry: CallState, screened: tuple[LateOutcome, Answer]) -> None:
        if entry.arrived.id in self.late:
            self.outbox.append(screened[0])
            self.answers[entry.arrived.id] = screened[1]

    def _give_up(self, entry: CallState, why: str, sent: bool) -> None:
        self._end_early(entry.arrived.id, why, sent)

    def _end_early(self, id: int, why: str, sent: bool) -> None:
        self.open[id].given_up = True
        if entry := self.calls.get(id):
            entry.stage = Stage.DONE
        self.outbox.append(GaveUp(id, why, sent))

    def _keep(self, keep: Keep) -> bool:
        if self._key:
            self._keeps.append(keep)
        else:
            self.commands.append(
                Warn(f"call {keep.seq} cannot be undone: that needs a secret, and {VARIABLE} is not set")
            )
        return bool(self._key)


def _outcome(entry: CallState, result: ScreenedResult) -> Outcome:
    return Outcome(
        entry.arrived.id, result.record, result.planted, result.score, result.shows_placeholders, result.additions,
        entry.files,
    )  # fmt: skip
