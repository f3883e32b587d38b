"""The life of every call, as a pure state machine: each method takes an event, and leaves records and commands.

    arrive -> [wait] -> decide -> [hold] -> [queue] -> [capture] -> forward -> [capture again] -> result

Each call owns one slot of the ledger, given out in arrival order, and so does each fact. That is why the ledger
tells the serial story however the calls interleave.
"""

from collections import defaultdict, deque
from typing import Literal

import msgspec

from wardn.core import recording, undo, wording
from wardn.core.answers import Answer
from wardn.core.commands import (
    DRAFT,
    Abandon,
    Ask,
    Close,
    Command,
    Entry,
    Finish,
    Forward,
    Read,
    Refuse,
    Stage,
    Stall,
    Warn,
    Write,
)
from wardn.core.decider import Decider
from wardn.core.lanes import Lane
from wardn.core.own_files import OwnFiles
from wardn.core.records import (
    RELEASING,
    Approval,
    Attempt,
    Fact,
    Message,
    Overtaken,
    Record,
    Reload,
    Result,
    Seal,
)
from wardn.core.results import Results
from wardn.core.screening import Screening
from wardn.guards.placeholders import holds_placeholder
from wardn.guards.screen import PLACEHOLDER, SECRET
from wardn.policy.rulebook import Ruling, Rulings
from wardn.policy.schema import Policy

MAX_HOLDS = 10_000  # held calls, and those that wait behind them


class Machine:
    def __init__(
        self, decider: Decider, screening: Screening, own_files: OwnFiles, *, serial: bool = False, job: bool = False
    ) -> None:
        self.decider = decider
        self.seq = 0
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.holds: dict[int, Entry] = {}  # held or waiting
        self.active: dict[Entry, None] = {}  # released, and not yet done
        self.unnumbered: deque[Entry] = deque()
        self.ending = False
        self.writes: list[Write] = []
        self.commands: list[Command] = []
        self.must_sync = False  # the commands let a write out, so the records must reach the disk itself first
        self.results = Results(decider, screening, self.commands)
        self._own_files = own_files
        self._serial = serial
        self._job = job
        self._slots = 0
        self._lanes: defaultdict[str, Lane[Entry]] = defaultdict(Lane)
        self._ready: deque[Entry] = deque()
        self._foregone: deque[Approval] = deque()  # answers to holds that no reviewer will see
        self._last_write = 0
        self._late_writes = 0

    def arrive(self, entry: Entry) -> None:
        if self.ending:
            entry.call.veto = wording.RUN_ENDED
        if self._serial:
            self.unnumbered.append(entry)
        else:
            self._number(entry)

    def review(self, approval: Approval) -> None:
        """End a hold. An answer to one that has already ended changes nothing."""
        entry = self.holds.get(approval.seq)
        if entry is None or entry.stage is not Stage.HELD:
            return
        del self.holds[entry.seq]
        approval.reason = self.results.screening.mask(approval.reason, entry.seq)
        self.counts[approval.verdict] += 1
        self._write(entry, approval)
        self.commands.append(Close(approval))
        released = approval.verdict in RELEASING
        if released:
            self._release(entry)
        else:
            self._refuse(entry, wording.not_approved(entry.ruling, approval))
        self._settle(entry, released)

    def captured(self, entry: Entry, answer: Answer | None) -> None:
        if entry.stage is Stage.CAPTURING:
            self._run(entry, self._state(entry, answer))
        elif entry.stage is Stage.RECHECKING:
            self._conclude(entry, self._state(entry, answer))

    def answered(self, entry: Entry, answer: Answer) -> None:
        if entry.stage is not Stage.RUNNING:
            return
        entry.answer = answer
        rule = entry.ruling.rule
        if entry.state and "exists" in entry.state and rule and undo.needs_second_capture(rule):
            self._read(entry, Stage.RECHECKING)
        else:
            self._conclude(entry, None)

    def lost(self, entry: Entry, why: str, sent: bool) -> None:
        """No answer will come. The call stays charged: it was allowed."""
        if entry.stage is Stage.RECHECKING:
            self._conclude(entry, None)
        elif entry in self.active:
            sent = sent and entry.stage is Stage.RUNNING
            outcome: Literal["unknown", "unsent"] = "unknown" if sent else "unsent"
            self.counts[outcome] += 1
            self._write(entry, Result(entry.seq, True, [], outcome=outcome))
            self._leave(entry)
            self._refuse(entry, wording.lost(why, sent), repeats=False)

    def cancel(self, entry: Entry, why: str = "") -> None:
        """Give up on a call. With a reason the agent is told; without one, it was the agent that gave up."""
        entry.withdrawn = entry.withdrawn or not why
        if entry.stage is Stage.UNNUMBERED:
            entry.call.veto = wording.WITHDRAWN
        elif entry.stage is Stage.WAITING:
            self._withdraw(entry, wording.WITHDRAWN)
        elif entry.stage is Stage.HELD:
            self.review(Approval(entry.seq, "cancelled", ""))
        elif entry.stage is not Stage.RECHECKING or why:
            if entry.stage is Stage.RUNNING:
                self.commands.append(Abandon(entry))
            self.lost(entry, why, sent=True)

    def reported(self, entry: Entry, answer: Answer) -> None:
        """A result for a call whose own slot has closed, or (`seq` 0) for one that this ledger never saw."""
        rulings = self.decider.book.rule(entry.call)
        entry.ruling = rulings.tainted if self.decider.tainted(entry.call.agent) else rulings.clean
        entry.arrival = self.results.steering.repeats[entry.call.agent].arrivals
        records, taint, answer = self.results.screen(entry, answer)
        if 0 < entry.seq <= self.seq:
            records[0].late = True  # type: ignore[union-attr]
            self._stand_alone(*records)
        if taint:
            self.note(taint)
        self.commands.append(Finish(entry, answer))

    def note(self, fact: Fact) -> None:
        self._stand_alone(fact)
        self.decider.apply(fact)
        if isinstance(fact, Message):
            self.results.steering.reset(fact.agent)

    def reload(self, record: Reload, policy: Policy, screening: Screening) -> None:
        self._stand_alone(record)
        self.decider.follow(policy)
        self.results.screening = screening

    def wind_down(self) -> None:
        """Take no more calls and keep no more holds; what is already allowed still runs."""
        self.ending = True
        for seq in sorted(self.holds):
            self.review(Approval(seq, "cancelled", ""))

    def stop(self, *, seal: bool) -> None:
        """End everything now. Latest first, so that no call is let through by the end of an earlier one."""
        self.ending = True
        holds = [self.holds[seq] for seq in sorted(self.holds, reverse=True)]
        for entry in [*self.unnumbered, *holds, *reversed(self.active)]:
            self.cancel(entry, wording.RUN_ENDED)
        self.advance()
        if seal:
            self._stand_alone(Seal(self.seq))

    def advance(self) -> None:
        """Call after each event: starts what it made room for. A loop, as such chains may be thousands long."""
        while self._foregone or self._ready or (self.unnumbered and not self.active):
            if self._foregone:
                self.review(self._foregone.popleft())
            elif not self._ready:
                self._number(self.unnumbered.popleft())
            elif (entry := self._ready.popleft()).stage is Stage.QUEUED:
                self._start(entry)

    # Deciding

    def _number(self, entry: Entry) -> None:
        call = entry.call
        self.seq = entry.seq = self.seq + 1
        entry.slot = self._slots
        self._slots += 1
        repeats = self.results.steering.repeats[call.agent]
        repeats.arrivals = entry.arrival = repeats.arrivals + 1
        screening = self.results.screening
        flags = screening.sniff(entry.encoded) & screening.wanted
        entry.shown_args = self.results.masking(entry).mask(call.args) if flags & SECRET else call.args
        entry.rulings = self._rule(entry, flags)
        if decision := self.decider.decide(entry.seq, call.agent, entry.rulings):
            self._decided(entry, *decision)
        elif len(self.holds) >= MAX_HOLDS:
            self._withdraw(entry, wording.TOO_MANY_HOLDS)
        else:
            entry.stage = Stage.WAITING
            self.holds[entry.seq] = entry
            self.writes.append((entry.slot, DRAFT, self._vetoed(entry, wording.WITHDRAWN)[1]))
            self.commands.append(Stall(entry))

    def _rule(self, entry: Entry, flags: int) -> Rulings:
        """The policy's rulings, once the guards that hold under any policy have had their say."""
        call, book = entry.call, self.decider.book
        masked = entry.shown_args is not call.args
        rulings = book.rule(call, entry.encoded, masked)
        if call.veto:
            return rulings
        if flags & PLACEHOLDER and rulings.effects != {"read"} and holds_placeholder(call.args):
            call.veto = wording.PLACEHOLDER
        elif len(self.holds) >= MAX_HOLDS and "quarantine" in (rulings.clean.disposition, rulings.tainted.disposition):
            call.veto = wording.TOO_MANY_HOLDS
        elif veto := self._own_files.veto(call, entry.encoded, rulings, book):
            call.veto = veto
        elif (
            self._job
            and call.scores is None
            and any(part.effect == "unknown" and part.source == "shell" for part in rulings.evidence or ())
        ):
            call.hold = call.hold or wording.UNJUDGED
        else:
            return rulings
        return book.rule(call, entry.encoded, masked)

    def _vetoed(self, entry: Entry, why: str) -> tuple[Ruling, Attempt]:
        stand_in = msgspec.structs.replace(entry, call=msgspec.structs.replace(entry.call, veto=why))
        ruling = entry.rulings.vetoed(why)
        return ruling, recording.attempt_record(stand_in, ruling, ruling.refusal)

    def _withdraw(self, entry: Entry, why: str) -> None:
        self.holds.pop(entry.seq, None)
        entry.ruling, attempt = self._vetoed(entry, why)
        self.counts["refused"] += 1
        self._write(entry, attempt)
        self._refuse(entry, wording.refusal(entry.ruling, attempt.refusal))
        self._settle(entry, ran=False)

    def _settle(self, entry: Entry, ran: bool) -> None:
        for seq, decision in self.decider.settle(entry.seq, ran):
            self._decided(self.holds.pop(seq), *decision)

    def _decided(self, entry: Entry, ruling: Ruling, refusal: str) -> None:
        entry.ruling = ruling
        attempt = recording.attempt_record(entry, ruling, refusal)
        self._write(entry, attempt)
        for rule in ruling.warnings:
            self.commands.append(Warn(f"call {entry.seq} ({entry.call.tool}) matches rule {rule.id}: {rule.reason}"))
        if refusal:
            self.counts["refused"] += 1
            self._refuse(entry, wording.refusal(ruling, refusal))
        elif ruling.disposition == "allow":
            self.counts["allowed"] += 1
            self._release(entry)
        else:
            self.counts["held"] += 1
            entry.stage = Stage.HELD
            self.holds[entry.seq] = entry
            self.commands.append(Stall(entry))
            if entry.host_asks or self.ending:
                self._foregone.append(Approval(entry.seq, "ask" if entry.host_asks else "cancelled", ""))
            else:
                self.commands.append(Ask(entry, attempt))

    # Running

    def _release(self, entry: Entry) -> None:
        if entry.ruling.effect != "read":
            if entry.seq > self._last_write:
                self._last_write, self._late_writes = entry.seq, 0
            else:
                self._late_writes += 1
                self._write(entry, Overtaken(entry.seq, self._last_write, self._late_writes))
        if entry.call.hosted:
            self._close(entry)
            self._forward(entry)
            return
        self.active[entry] = None
        entry.stage = Stage.QUEUED
        rule = entry.ruling.rule
        entry.lane = self._lanes["" if self._serial else entry.call.server]
        if entry.lane.join(entry, self._serial or (rule is not None and rule.capture is not None)):
            if self._ready:
                self._ready.append(entry)
            else:
                self._start(entry)

    def _start(self, entry: Entry) -> None:
        rule = entry.ruling.rule
        if rule is None or rule.capture is None:
            self._run(entry, None)
        elif (args := undo.capture_args(rule.capture, entry.call.args)) is None:
            self._run(entry, {"unresolved": True})
        else:
            entry.capture_args = args
            self._read(entry, Stage.CAPTURING)

    def _read(self, entry: Entry, stage: str) -> None:
        assert entry.ruling.rule and entry.ruling.rule.capture and entry.capture_args is not None
        entry.stage = stage
        self.commands.append(Read(entry, entry.ruling.rule.capture.tool, entry.capture_args))

    def _state(self, entry: Entry, answer: Answer | None) -> undo.State:
        assert entry.ruling.rule and entry.ruling.rule.capture and entry.capture_args is not None
        again = entry.stage is Stage.RECHECKING
        return undo.read_state(answer, entry.ruling.rule.capture.absent, entry.capture_args, to_compare=again)

    def _run(self, entry: Entry, state: undo.State | None) -> None:
        if state is not None:
            rule = entry.ruling.rule
            assert rule and rule.capture
            entry.state, entry.plan = state, undo.plan(rule, entry.call.args, state, None)
            self._write(entry, self.results.capture(entry, rule.capture))
        entry.stage = Stage.RUNNING
        self._forward(entry)

    def _forward(self, entry: Entry) -> None:
        self.must_sync |= entry.ruling.effect != "read"
        self.commands.append(Forward(entry))

    def _conclude(self, entry: Entry, after: undo.State | None) -> None:
        assert entry.answer is not None
        records, taint, answer = self.results.screen(entry, entry.answer, after)
        for record in records:
            self._write(entry, record)
        self._close(entry)
        self._leave(entry)
        if taint:
            self.note(taint)
        if not entry.withdrawn:
            self.commands.append(Finish(entry, answer))

    def _leave(self, entry: Entry) -> None:
        del self.active[entry]
        self._ready += entry.lane.leave(entry)

    def _refuse(self, entry: Entry, text: str, repeats: bool = True) -> None:
        records: list[Record] = []
        if repeats and not entry.withdrawn and not self.ending and (notice := self.results.failed(entry, records)):
            text += f"\n{notice}"
        for record in records:
            self._write(entry, record)
        self._close(entry)
        if not entry.withdrawn:
            self.commands.append(Refuse(entry, text))

    # Slots

    def _write(self, entry: Entry, record: Record) -> None:
        self.writes.append((entry.slot, entry.written, record))
        entry.written += 1

    def _close(self, entry: Entry) -> None:
        entry.stage = Stage.DONE
        self.writes.append((entry.slot, entry.written, None))

    def _stand_alone(self, *records: Record) -> None:
        self.writes.extend((self._slots, index, record) for index, record in enumerate([*records, None]))
        self._slots += 1
