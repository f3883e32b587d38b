"""The life of every call, as a pure state machine: each method takes an event, and leaves records and commands.

    arrive -> [wait] -> decide -> [hold] -> [queue] -> [capture] -> forward -> [capture again] -> result

Each call owns one slot of the ledger, given out in arrival order, and so does each fact. That is why the ledger
tells the serial story however the calls interleave.
"""

from collections import OrderedDict, defaultdict, deque
from typing import Any, Literal

from msgspec.structs import replace

from wardn.core import recording, wording
from wardn.core.call_state import CallState, Stage
from wardn.core.commands import DRAFT, Abandon, Close, Finish, Forward, Keep, Refuse, Stall, Warn, Write
from wardn.core.decider import Decider
from wardn.core.events import Arrived, Fence, Lost, Reported, Unfence
from wardn.core.fences import Fences
from wardn.core.holds import hold_of
from wardn.core.lanes import Lane
from wardn.core.records import (
    RELEASING,
    Approval,
    Attempt,
    Capture,
    Carried,
    Fact,
    Message,
    Notice,
    Overtaken,
    Record,
    Reload,
    Result,
    Seal,
    Taint,
)
from wardn.core.results import ScreenedResult, Steering, screen_late_result
from wardn.core.rules import Rules, Screened
from wardn.core.running import Running
from wardn.core.screening import Screening, call_digest
from wardn.policy.rulebook import Ruling
from wardn.policy.schema import Policy

MAX_HOLDS = 10_000  # held calls, and those that wait behind them
MAX_RUNNING = 20_000  # further calls wait, unnumbered, until one of these ends


class Machine(Running):
    """A call is in `unnumbered` while the run is full, and in `calls` from its numbering to its last record.

    While in `calls`, it is in `holds` until it is released or refused, and in `active` from its release on. The driver
    calls `advance` after each event, and then takes `writes`, `commands` and `jobs`, in that order.
    """

    def __init__(
        self, decider: Decider, rules: Rules, *, serial: bool = False, live: bool = True, in_project: bool = False
    ) -> None:
        """`live` says that a person is there, whom a host may ask. `in_project` says that `wardn allow` applies."""
        super().__init__(rules)
        self._in_project = in_project
        self.decider = decider
        self.steering = Steering()
        self.seq = 0
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.unnumbered: OrderedDict[int, Screened] = OrderedDict()  # by id
        self.holds: dict[int, CallState] = {}  # by seq
        self.active: dict[CallState, None] = {}
        self.ending = False
        self.fences = Fences()
        self.writes: list[Write] = []
        self.noticed: dict[int, tuple[str, dict[str, Any]]] = {}  # the calls that notices in `writes` are about
        self._serial = serial
        self._most_running = 1 if serial else MAX_RUNNING
        self._live = live
        self._slots = 0
        self._lanes: defaultdict[str, Lane[CallState]] = defaultdict(Lane)
        self._ready: deque[CallState] = deque()
        self._foregone: deque[Approval] = deque()  # answers to holds that no reviewer will see
        self._last_write = 0
        self._late_writes = 0

    def arrive(self, screened: Screened) -> None:
        if self.ending:
            screened.veto = wording.RUN_ENDED
        # A hosted call takes no place among the running ones, and may have been made by one of them.
        if (self.unnumbered or len(self.active) >= self._most_running) and not screened.call.hosted:
            self.unnumbered[screened.arrived.id] = screened
        else:
            self._number(screened)

    def review(self, approval: Approval, twins: tuple[int, ...] = (), expects: str = "") -> None:
        """End a hold, as `Decided` describes. An answer to one that has already ended changes nothing."""
        entry = self.holds.get(approval.seq)
        if entry is None or entry.stage is not Stage.HELD:
            return
        del self.holds[entry.seq]
        entry.expects = expects
        entry.twins = tuple(filter(None, (self._end_as_twin(seq, entry, approval) for seq in twins)))
        approval = replace(approval, reason=self.rules.mask(approval.reason, entry.seq))
        self.counts[approval.verdict] += 1
        self._write(entry, approval)
        self.commands.append(Close(approval))
        released = approval.verdict in RELEASING
        if released:
            self._release(entry, self._question(entry) if approval.verdict == "ask" else "")
        else:
            self._refuse(entry, wording.not_approved(entry.ruling, approval))
        self._settle(entry, released)

    def lost(self, event: Lost) -> None:
        if (entry := self.calls.get(event.id)) and entry.stage is Stage.RUNNING:
            self._give_up(entry, self.rules.mask(event.why, entry.seq), event.sent)

    def cancel(self, id: int, why: str = "") -> None:
        """Give up on a call. With a reason the agent is told; without one, it was the agent that gave up."""
        if id in self.unnumbered:
            self.unnumbered[id].veto = wording.WITHDRAWN
        if (entry := self.calls.get(id)) is None:
            return
        entry.withdrawn = entry.withdrawn or not why
        if entry.stage is Stage.WAITING:
            self._withdraw(entry, wording.WITHDRAWN)
        elif entry.stage is Stage.HELD:
            self.review(Approval(entry.seq, "cancelled", ""))
        elif entry.stage is Stage.RECHECKING and why:
            self._screen_result(entry, None)
        elif entry.answer is None:  # a result that has come is still recorded
            if entry.stage is Stage.RUNNING:
                self.commands.append(Abandon(id, entry.call.server))
            self._give_up(entry, why, sent=entry.stage is Stage.RUNNING)

    def expire(self, id: int) -> None:
        if entry := self.calls.get(id):
            self.review(Approval(entry.seq, "timeout", ""))

    def reported(self, event: Reported) -> None:
        call = event.call
        arrival = self.steering.repeats[call.agent].arrivals
        entry = CallState(Arrived(event.id, call, b""), call, None, {}, None, event.seq, 0, arrival, 0)  # type: ignore[arg-type]
        arguments = (self.rules, entry, event.answer, self.decider.tainted(call.agent))
        self._compute(entry, event.size, screen_late_result, arguments, self._conclude_late)

    def note(self, fact: Fact) -> None:
        self._stand_alone(fact)
        self.decider.apply(fact)
        if isinstance(fact, Message):
            self.steering.reset(fact.agent)

    def reload(self, record: Reload, policy: Policy, screening: Screening) -> None:
        self._stand_alone(record)
        self.commands += map(Warn, self.decider.budgets.renamed(policy))
        self.decider.follow(policy)
        self.rules = self.rules.successor(self.decider.book, screening)

    def fence(self, event: Fence) -> None:
        self.fences.add(event.ref, {self._lanes["" if self._serial else server] for server in event.servers})

    def unfence(self, event: Unfence) -> None:
        self._ready += self.fences.remove(event.ref)

    def wind_down(self) -> None:
        """Take no more calls and keep no more holds; what is already allowed still runs."""
        self.ending = True
        for seq in sorted(self.holds):
            self.review(Approval(seq, "cancelled", ""))

    def stop(self) -> None:
        """End every call now. Latest first, so that no call is let through by the end of an earlier one."""
        self.ending = True
        holds = [self.holds[seq] for seq in sorted(self.holds, reverse=True)]
        for id in [*self.unnumbered, *(entry.arrived.id for entry in [*holds, *reversed(self.active)])]:
            self.cancel(id, wording.RUN_ENDED)
        self.advance()

    def seal(self) -> None:
        self._stand_alone(Seal(self.seq))

    def advance(self) -> None:
        """Start what the last event made room for. A loop, as such chains may be thousands long."""
        while self._foregone or self._ready or (self.unnumbered and len(self.active) < self._most_running):
            if self._foregone:
                self.review(self._foregone.popleft())
            elif not self._ready:
                self._number(self.unnumbered.popitem(last=False)[1])
            elif (entry := self._ready.popleft()).stage is Stage.QUEUED:
                self._start(entry)

    # Deciding

    def _number(self, screened: Screened) -> None:
        arrived, veto = screened.arrived, screened.veto
        if screened.version != self.rules.version:
            screened = self.rules.screen(arrived)
        call, rulings, shown = screened.call, screened.rulings, screened.shown_args
        if len(self.holds) >= MAX_HOLDS and "quarantine" in (rulings.clean.disposition, rulings.tainted.disposition):
            veto = veto or wording.TOO_MANY_HOLDS
        if veto:
            call = replace(arrived.call, veto=veto)
            rulings = self.rules.book.rule(call, arrived.encoded, shown is not call.args)
        self.seq = seq = self.seq + 1
        if screened.masking:
            renumbered = screened.masking.renumber(seq)
            shown = shown if shown is call.args else renumbered(shown)
        repeats = self.steering.repeats[call.agent]
        repeats.arrivals += 1
        turns = self.decider.budgets.turns
        entry = CallState(arrived, call, rulings, shown, screened.masking, seq, self._slots, repeats.arrivals, turns)
        entry.shown_disk = screened.shown_disk
        self.calls[arrived.id] = entry
        self._slots += 1
        if decision := self.decider.decide(seq, call.agent, rulings):
            self._decided(entry, *decision)
        elif len(self.holds) >= MAX_HOLDS:
            self._withdraw(entry, wording.TOO_MANY_HOLDS)
        else:
            entry.stage = Stage.WAITING
            self.holds[seq] = entry
            self.writes.append((entry.slot, DRAFT, self._vetoed(entry, wording.WITHDRAWN)[1]))
            self.commands.append(Stall(arrived.id, seq))

    def _vetoed(self, entry: CallState, why: str) -> tuple[Ruling, Attempt]:
        ruling = entry.rulings.vetoed(why)
        stand_in = replace(entry, call=replace(entry.call, veto=why))
        return ruling, recording.attempt_record(stand_in, ruling, ruling.refusal)

    def _withdraw(self, entry: CallState, why: str) -> None:
        self.holds.pop(entry.seq, None)
        entry.ruling, attempt = self._vetoed(entry, why)
        self.counts["refused"] += 1
        self._write(entry, attempt)
        self._refuse(entry, wording.refusal(entry.ruling, attempt.refusal))
        self._settle(entry, ran=False)

    def _settle(self, entry: CallState, ran: bool) -> None:
        for seq, decision in self.decider.settle(entry.seq, ran):
            self._decided(self.holds.pop(seq), *decision)

    def _decided(self, entry: CallState, ruling: Ruling, refusal: str) -> None:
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
            self._hold(entry, attempt)

    def _hold(self, entry: CallState, attempt: Attempt) -> None:
        self.counts["held"] += 1
        entry.stage = Stage.HELD
        self.holds[entry.seq] = entry
        self.commands.append(Stall(entry.arrived.id, entry.seq))
        if entry.arrived.host_asks and self._live and not self.rules.has_judge:  # a judge would have the first word
            self._foregone.append(Approval(entry.seq, "ask", ""))
        elif self.ending:
            self._foregone.append(Approval(entry.seq, "cancelled", ""))
        else:
            tainted = self.decider.tainted(entry.call.agent)
            self.commands.append(hold_of(entry, attempt, self.rules.screening, tainted=tainted))

    def _end_as_twin(self, seq: int, approved: CallState, approval: Approval) -> tuple[int, int] | None:
        """End a hold without running or charging it. Returns its id and seq, if it now waits for the other's result."""
        entry = self.holds.get(seq)
        if entry is None or entry.stage is not Stage.HELD:
            return None
        del self.holds[seq]
        record = Approval(seq, "twin", approval.by, ran_as=approved.seq, proved=approval.proved)
        self.counts[record.verdict] += 1
        self._write(entry, record)
        self.commands.append(Close(record))
        shares_result = not (entry.call.hosted or approved.call.hosted)  # a host keeps its results
        if shares_result:
            self._close(entry)
        else:
            self._refuse(entry, wording.twin(approved.seq), repeats=False)
        self._settle(entry, ran=False)
        return (entry.arrived.id, seq) if shares_result else None

    # Running

    def _question(self, entry: CallState) -> str:
        can_allow = self._in_project and not entry.call.hold and entry.shown_args is entry.call.args
        return wording.host_question(entry.ruling, entry.seq if can_allow else None)

    def _release(self, entry: CallState, question: str = "") -> None:
        if turns := self.decider.budgets.turns - entry.turns:
            self._write(entry, Carried(entry.seq, turns))
        if entry.ruling.effect != "read":
            if entry.seq > self._last_write:
                self._last_write, self._late_writes = entry.seq, 0
            else:
                self._late_writes += 1
                self._write(entry, Overtaken(entry.seq, self._last_write, self._late_writes))
        if entry.call.hosted:
            self._forward(entry, question)
            self._close(entry)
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

    def _record_capture(self, entry: CallState, screened: tuple[Capture, Keep | None]) -> None:
        if entry.stage is Stage.CAPTURING:
            self._write(entry, screened[0])
            self.commands += filter(None, screened[1:])
            self._forward(entry)

    def _forward(self, entry: CallState, question: str = "") -> None:
        entry.stage, arrived, call = Stage.RUNNING, entry.arrived, entry.call
        writes = entry.ruling.effect != "read"
        self.commands.append(
            Forward(
                arrived.id, entry.seq, call.server, arrived.encoded, writes, call.hosted, question, entry.ruling.reveal
            )
        )

    # Ending

    def _conclude(self, entry: CallState, result: ScreenedResult) -> None:
        records: list[Record] = [result.record, entry.files] if entry.files else [result.record]
        taint = self._finish(entry, result, records)
        for record in records:
            self._write(entry, record)
        self._close(entry)
        self._leave(entry)
        if taint:
            self.note(taint)

    def _conclude_late(self, entry: CallState, result: ScreenedResult) -> None:
        """A hosted call's own slot has closed, so its result gets another."""
        result.record.late = True
        records: list[Record] = [result.record]
        taint = self._finish(entry, result, records)
        if 0 < entry.seq <= self.seq:
            self._stand_alone(*records)
        if taint:
            self.note(taint)

    def _finish(self, entry: CallState, result: ScreenedResult, records: list[Record]) -> Taint | None:
        """Give the agent its result, with any notices, and add those to `records`. Returns the taint that it brings."""
        shown, taint, agent = result.shown, None, entry.call.agent
        planted = result.planted or (result.score is not None and wording.JUDGED)
        if planted or entry.ruling.taints:
            reason = planted or wording.TAINTS_RULE.format(rule=entry.ruling.rule_id)
            # A rule has tainted the agent already, unless a reviewer cleared that while the call ran.
            if planted or not self.decider.tainted(agent):
                taint = Taint(
                    entry.seq, reason, agent, scores=None if result.score is None else {"planted": result.score}
                )
            if text := self._steer(entry, "taint", wording.TAINT.format(reason=reason), records):
                shown = shown.with_notice(text)
        if result.record.is_error and (text := self._failed(entry, records)):
            shown = shown.with_notice(text)
        if result.shows_placeholders and agent not in self.steering.told_of_masking:
            self.steering.told_of_masking.add(agent)
            shown = shown.with_notice(wording.MASKED)
        if result.keep:
            self.commands.append(result.keep)
        for id, seq in entry.twins:
            self.commands.append(Finish(id, seq, shown.with_notice(wording.twin(entry.seq)), entry.arrived.id))
        self.commands.append(Finish(entry.arrived.id, entry.seq, shown))
        return taint

    def _failed(self, entry: CallState, records: list[Record]) -> str:
        """Note that the call failed or was refused. Returns what to tell an agent that keeps repeating it."""
        stuck = self.steering.repeats[entry.call.agent].failed(entry.arrival, call_digest(entry.call))
        return self._steer(entry, "repeat", wording.REPEAT, records) if stuck else ""

    def _steer(self, entry: CallState, about: Literal["repeat", "taint"], text: str, records: list[Record]) -> str:
        records.append(Notice(entry.seq, about, entry.call.agent))
        self.noticed[entry.seq] = entry.call.tool, entry.shown_args or self.rules.mask(entry.call.args, entry.seq)
        self.commands.append(Warn(f"call {entry.seq} ({entry.call.tool}): {text.removeprefix('wardn notice: ')}"))
        return text if self.steering.spend(entry.call.agent, self.rules.policy.steer_budget) else ""

    def _give_up(self, entry: CallState, why: str, sent: bool) -> None:
        """No answer will come. The call stays charged, since it was allowed."""
        outcome: Literal["unknown", "unsent"] = "unknown" if sent else "unsent"
        self.counts[outcome] += 1
        self._write(entry, Result(entry.seq, True, [], outcome=outcome))
        self._leave(entry)
        self._refuse(entry, wording.lost(why, sent), repeats=False)
        for id, seq in entry.twins:
            why_twin = f"the identical call {entry.seq} was approved in this one's place, but {why or 'was cancelled'}"
            self.commands.append(Refuse(id, seq, wording.lost(why_twin, sent)))

    def _leave(self, entry: CallState) -> None:
        del self.active[entry]
        self._ready += entry.lane.leave(entry)

    def _refuse(self, entry: CallState, text: str, repeats: bool = True) -> None:
        records: list[Record] = []
        if repeats and not entry.withdrawn and not self.ending and (notice := self._failed(entry, records)):
            text += f"\n{notice}"
        for record in records:
            self._write(entry, record)
        self._close(entry)
        self.commands.append(Refuse(entry.arrived.id, entry.seq, text))

    # Slots

    def _write(self, entry: CallState, record: Record) -> None:
        self.writes.append((entry.slot, entry.written, record))
        entry.written += 1

    def _close(self, entry: CallState) -> None:
        entry.stage = Stage.DONE
        del self.calls[entry.arrived.id]
        self.writes.append((entry.slot, entry.written, None))

    def _stand_alone(self, *records: Record) -> None:
        self.writes.extend((self._slots, index, record) for index, record in enumerate([*records, None]))
        self._slots += 1
