"""The life of every call, as a pure state machine: each method takes an event, and leaves records and commands.

    arrive -> [wait] -> decide -> [hold] -> [queue] -> [capture] -> forward -> [capture again] -> result

Each call owns one slot of the ledger, given out in arrival order, and so does each fact. So the ledger
reads as if one call had run at a time, however the calls interleave.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import replace

from wardn.core import recording, wording
from wardn.core.call_state import CallState, Stage
from wardn.core.commands import DRAFT, Abandon, Close, Finish, Forward, Keep, Refuse, Stall, Warn, Write
from wardn.core.decider import Decider, Decision
from wardn.core.events import Arrived, Fence, Happened, Heard, Lost, Reported, Unfence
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
from wardn.core.results import ScreenedResult, screen_late_result, taints_of
from wardn.core.reviewers import falls_short
from wardn.core.rules import Rules, Screened
from wardn.core.running import Running
from wardn.core.screening import Screening
from wardn.core.seen import Inquiry, Memory
from wardn.core.sets import Addition, Sets
from wardn.core.steering import Steering
from wardn.policy.calls import Call
from wardn.policy.rulings import Ruling, Rulings
from wardn.policy.schema import SAID, Policy

MAX_HOLDS = 10_000  # held calls, and those that wait behind them
MAX_RUNNING = 20_000  # further calls wait, unnumbered, until one of these ends


class Machine(Running):
    """A call is in `unnumbered` while the run is full, and in `calls` from its numbering to its last record.

    While in `calls`, it is in `holds` until it is released or refused, and in `active` from its release on. The driver
    calls `advance` after each event, and then takes `writes`, `commands` and `jobs`, in that order.

    While no hold is open, a waiting call waits only for a server's answer. It then keeps its place in `_lines`, and
    later calls to its server start after it, so that their order does not depend on how fast that answer came.
    """

    def __init__(
        self,
        decider: Decider,
        rules: Rules,
        sets: Sets,
        *,
        serial: bool = False,
        live: bool = True,
        in_project: bool = False,
    ) -> None:
        """`live` says that a person is there, whom a host may ask. `in_project` says that `wardn allow` applies."""
        super().__init__(rules)
        self._in_project = in_project
        self.decider = decider
        self.memory = Memory(sets)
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
        self._automatic_answers: deque[Approval] = deque()  # answers to holds that no reviewer will see
        self._lines: dict[str, deque[CallState]] = {}  # by server: a waiting call, and all that came after it
        self._remembered: deque[int] = deque()  # calls that have ended, and for whose values others wait
        self.hosted_answers: OrderedDict[int, dict[str, bool]] = OrderedDict()  # by seq, until the result comes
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
        if (entry := self._take_hold(approval.seq)) is None:
            return
        if falls_short(entry.ruling.reviewers, approval, entry.call.agent):
            approval, twins = Approval(entry.seq, "deny", "", wording.TOO_FEW_REVIEWERS), ()
        entry.expects = expects
        entry.twins = tuple(filter(None, (self._end_as_twin(seq, entry, approval) for seq in twins)))
        approval = replace(approval, reason=self.rules.mask(approval.reason, entry.seq))
        self._record_answer(entry, approval)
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
        call = self.rules.scoped(event.call)
        entry = self._late_entry(Arrived(event.id, call, b""), event.seq)
        marks = self.decider.marks.of(call.agent, call.conversation)
        arguments = (self.rules, entry, event.answer, marks, self.hosted_answers.pop(event.seq, {}))
        self._compute(entry, event.size, screen_late_result, arguments, self._conclude_late)

    def happened(self, event: Happened) -> None:
        if isinstance(event.fact, Taint) and event.about:
            self.noticed[event.fact.source] = event.about
        self.note(event.fact)

    def note(self, fact: Fact) -> None:
        self._write_in_own_slot(fact)
        self.decider.apply(fact)
        if isinstance(fact, Message):
            self.steering.reset(fact.agent)

    def hear(self, event: Heard) -> None:
        self.note(Message(event.agent))
        if event.said:
            conversation = event.conversation if self.rules.by_conversation else ""
            self._remember(0, [Addition((event.agent, conversation, SAID), event.said)])

    def reload(self, record: Reload, policy: Policy, screening: Screening) -> None:
        self._write_in_own_slot(record)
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
        self.ending = True
        self.end_calls(lambda _: True, wording.RUN_ENDED)

    def end_calls(self, chosen: Callable[[int], bool], why: str) -> None:
        """End the calls with these ids now. Latest first, so that none is let through by the end of an earlier one."""
        holds = [self.holds[seq] for seq in sorted(self.holds, reverse=True)]
        for id in [*self.unnumbered, *(entry.arrived.id for entry in [*holds, *reversed(self.active)])]:
            if chosen(id):
                self.cancel(id, why)
        self.advance()

    def seal(self) -> None:
        self._write_in_own_slot(Seal(self.seq))

    def advance(self) -> None:
        """Start what the last event made room for. A loop, as such chains may be thousands long."""
        if self._remembered or self._lines:
            self._end_waits()
        while self._automatic_answers or self._ready or (self.unnumbered and len(self.active) < self._most_running):
            if self._automatic_answers:
                self.review(self._automatic_answers.popleft())
            elif not self._ready:
                self._number(self.unnumbered.popitem(last=False)[1])
            elif (entry := self._ready.popleft()).stage is Stage.QUEUED:
                self._start(entry)
            if self._remembered or self._lines:
                self._end_waits()

    # Deciding

    def _number(self, screened: Screened) -> None:
        arrived, veto = screened.arrived, screened.veto
        if screened.version != self.rules.version:
            screened = self.rules.screen(arrived)
        call, rulings, shown = screened.call, screened.rulings, screened.shown_args
        if len(self.holds) >= MAX_HOLDS and any(ruling.disposition == "quarantine" for ruling in rulings.possible()):
            veto = veto or wording.TOO_MANY_HOLDS
        if veto:
            call = replace(arrived.call, veto=veto, conversation=call.conversation)
            rulings = self._rule_vetoed(screened, call)
        self.seq = seq = self.seq + 1
        if screened.masking:
            renumbered = screened.masking.renumber(seq)
            shown = shown if shown is call.args else renumbered(shown)
        repeats = self.steering.repeats[call.agent]
        repeats.arrivals += 1
        turns = self.decider.budgets.turns
        entry = CallState(arrived, call, rulings, shown, screened.masking, seq, self._slots, repeats.arrivals, turns)
        entry.shown_disk, entry.grounds = screened.shown_disk, screened.grounds
        self.calls[arrived.id] = entry
        self._slots += 1
        if rulings.fork or rulings.clean.remembers:
            decision = self._decide_by_past(entry, screened.inquiry)
        else:
            decision = self.decider.decide(seq, call, rulings)
        if decision:
            self._decided(entry, *decision)
        elif len(self.holds) >= MAX_HOLDS:
            self._withdraw(entry, wording.TOO_MANY_HOLDS)
        else:
            entry.stage = Stage.WAITING
            self.holds[seq] = entry
            self.writes.append((entry.slot, DRAFT, self._vetoed(entry, wording.WITHDRAWN)[1]))
            if self._a_hold_is_open() or call.hosted:
                self.commands.append(Stall(arrived.id, seq))
            else:
                entry.kept_place = True
                self._lines.setdefault(call.server, deque()).append(entry)

    def _rule_vetoed(self, screened: Screened, call: Call) -> Rulings:
        return self.rules.book.rule(call, screened.arrived.encoded, screened.shown_args is not call.args)

    def _decide_by_past(self, entry: CallState, inquiry: Inquiry | None) -> Decision | None:
        """A hosted call neither waits for values nor is waited for: a running call may make it, and none may report."""
        seq, call, rulings = entry.seq, entry.call, entry.rulings
        if inquiry and rulings.fork:
            entry.inquiry = inquiry
            self.memory.look_up(inquiry, waits=not call.hosted)
            decision = self.decider.decide(seq, call, rulings, inquiry)
            if call.hosted:
                self.hosted_answers[seq] = inquiry.given
                if len(self.hosted_answers) > MAX_HOLDS:
                    self.hosted_answers.popitem(last=False)
        else:
            decision = self.decider.decide(seq, call, rulings)
        if not call.hosted:
            entry.remembers = self.memory.expect(seq, call, [decision[0]] if decision else rulings.possible())
        return decision

    def _a_hold_is_open(self) -> bool:
        return len(self.holds) > self.decider.waiting

    def _end_waits(self) -> None:
        """Decide the calls whose values are now known, and start those that stood in line behind them."""
        while self._remembered:
            for seq, decision in self.decider.reconsider(self._remembered.popleft(), {}):
                self._decided(self.holds.pop(seq), *decision)
        for server, line in list(self._lines.items()):
            while line and (line[0].stage is not Stage.WAITING or self._a_hold_is_open()):
                entry = line.popleft()
                entry.kept_place = False
                if entry.stage is Stage.WAITING:
                    self.commands.append(Stall(entry.arrived.id, entry.seq))
                elif entry.stage is Stage.QUEUED:
                    self._join_lane(entry)
            if not line:
                del self._lines[server]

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
            self._refuse(entry, wording.refusal(ruling, refusal, entry.grounds.text))
        elif ruling.disposition == "allow":
            self.counts["allowed"] += 1
            self._release(entry)
        else:
            self._hold(entry, attempt)

    def _hold(self, entry: CallState, attempt: Attempt) -> None:
        self.counts["held"] += 1
        entry.stage, entry.kept_place = Stage.HELD, False
        self.holds[entry.seq] = entry
        self.commands.append(Stall(entry.arrived.id, entry.seq))
        # The host asks at once, unless the judge or named reviewers must see the call first.
        if entry.arrived.host_asks and self._live and not (self.rules.has_judge or entry.ruling.reviewers):
            self._automatic_answers.append(Approval(entry.seq, "ask", ""))
        elif self.ending:
            self._automatic_answers.append(Approval(entry.seq, "cancelled", ""))
        else:
            marks = self.decider.marks.of(entry.call.agent, entry.call.conversation)
            self.commands.append(hold_of(entry, attempt, self.rules.screening, marks))

    def _take_hold(self, seq: int) -> CallState | None:
        """None if the hold has ended, or if the call only waits behind one."""
        return self.holds.pop(seq) if seq in self.holds and self.holds[seq].stage is Stage.HELD else None

    def _record_answer(self, entry: CallState, approval: Approval) -> None:
        self.counts[approval.verdict] += 1
        self._write(entry, approval)
        self.commands.append(Close(approval))

    def _end_as_twin(self, seq: int, approved: CallState, approval: Approval) -> tuple[int, int] | None:
        """End a hold without running or charging it. Returns its id and seq, if it now waits for the other's result."""
        if (entry := self._take_hold(seq)) is None:
            return None
        self._record_answer(entry, Approval(seq, "twin", approval.by, ran_as=approved.seq, proved=approval.proved))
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
        return wording.host_question(entry.ruling, entry.seq if can_allow else None, entry.grounds.text)

    def _release(self, entry: CallState, question: str = "") -> None:
        if turns := self.decider.budgets.turns - entry.turns:
            self._write(entry, Carried(entry.seq, turns))
        if entry.ruling.effect != "read":
            if entry.seq > self._last_write:
                self._last_write, self._late_writes = entry.seq, 0
            elif not entry.kept_place:
                self._late_writes += 1
                self._write(entry, Overtaken(entry.seq, self._last_write, self._late_writes))
        if entry.call.hosted:
            self._forward(entry, question)
            self._close(entry)
            return
        self.active[entry] = None
        entry.stage = Stage.QUEUED
        if not (self._lines and (line := self._lines.get(entry.call.server))):
            self._join_lane(entry)
        elif entry.seq > line[-1].seq:
            line.append(entry)
        elif not entry.kept_place:
            self._join_lane(entry)

    def _join_lane(self, entry: CallState) -> None:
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
                arrived.id,
                entry.seq,
                call.server,
                arrived.encoded,
                writes,
                call.hosted,
                question,
                entry.ruling.reveal,
                call.unmasked,
            )
        )

    # Ending

    def _conclude(self, entry: CallState, result: ScreenedResult) -> None:
        records: list[Record] = [result.record, entry.files] if entry.files else [result.record]
        taints = self._finish(entry, result, records)
        for record in records:
            self._write(entry, record)
        self._close(entry)
        self._leave(entry)
        for taint in taints:
            self.note(taint)

    def _late_entry(self, arrived: Arrived, seq: int) -> CallState:
        arrival = self.steering.repeats[arrived.call.agent].arrivals
        return CallState(arrived, arrived.call, None, {}, None, seq, 0, arrival, 0)  # type: ignore[arg-type]

    def _conclude_late(self, entry: CallState, result: ScreenedResult) -> None:
        """A hosted call's own slot has closed, so its result gets another."""
        result.record.late = True
        records: list[Record] = [result.record]
        taints = self._finish(entry, result, records)
        if 0 < entry.seq <= self.seq:
            self._write_in_own_slot(*records)
        for taint in taints:
            self.note(taint)

    def _finish(self, entry: CallState, result: ScreenedResult, records: list[Record]) -> list[Taint]:
        """Give the agent its result, with any notices, and add those to `records`. Returns the marks that it brings."""
        shown, agent = result.shown, entry.call.agent
        taints: list[Taint] = []
        if result.planted or result.score is not None or entry.ruling.taints:
            taints, untrusted = taints_of(entry, result, self.decider.marks.of(agent, entry.call.conversation))
            if untrusted and (text := self._steer(entry, "taint", wording.TAINT.format(reason=untrusted), records)):
                shown = shown.with_notice(text)
        if result.additions:
            self._remember(entry.seq, result.additions)
        if result.record.is_error and (text := self._failed(entry, records)):
            shown = shown.with_notice(text)
        if result.shows_placeholders and agent not in self.steering.told_of_masking:
            self.steering.told_of_masking.add(agent)
            shown = shown.with_notice(wording.MASKED + (wording.UNMASKABLE if self.rules.book.unmasks else ""))
        if result.given:
            self.commands.append(result.given)
        if result.keep:
            self.commands.append(result.keep)
        for id, seq in entry.twins:
            self.commands.append(Finish(id, seq, shown.with_notice(wording.twin(entry.seq)), entry.arrived.id))
        self.commands.append(Finish(entry.arrived.id, entry.seq, shown))
        return taints

    def _remember(self, seq: int, additions: list[Addition]) -> None:
        self.memory.add(seq, additions)
        self.commands += additions

    def _failed(self, entry: CallState, records: list[Record]) -> str:
        """Note that the call failed or was refused. Returns what to tell an agent that keeps repeating it."""
        stuck = self.steering.repeats[entry.call.agent].failed(entry.arrival, entry.digest)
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
        if entry.lane:  # else it still stood in line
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
        if entry.remembers and self.memory.ended(entry.seq):
            self._remembered.append(entry.seq)

    def _write_in_own_slot(self, *records: Record) -> None:
        self.writes.extend((self._slots, index, record) for index, record in enumerate([*records, None]))
        self._slots += 1
