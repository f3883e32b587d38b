"""The governor's store in a fleet. An event goes to the log first, and takes effect when it is read back from there."""

import contextlib
from collections.abc import Callable
from typing import Any, get_args

import msgspec
import trio
from msgspec.structs import replace

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.core import wording
from wardn.core.answers import Answer
from wardn.core.commands import Abandon, Close, Finish, Forward, Given, Hold, Keep, Read, Refuse, Stall, Warn
from wardn.core.events import Cancelled, Decided, Expired, Fence, Happened, Heard, Lost, Reported, Unfence
from wardn.core.records import Reload
from wardn.core.rules import Screened
from wardn.core.screening import Screening
from wardn.core.sets import Addition
from wardn.fleet import events, policies, snapshot
from wardn.fleet.checkpoints import Checkpoints
from wardn.fleet.database import AWAY, RETRY_S
from wardn.fleet.events import Arrival, Event, Outcome, PolicyOffer
from wardn.fleet.link import Link, News
from wardn.fleet.own_calls import NO_POLICY, OwnCalls
from wardn.fleet.shared_machine import REPLICA_GONE, Checkpoint, Fenced, SharedMachine, Stale, Start
from wardn.policy.loading import LoadedPolicy
from wardn.policy.rulebook import Rulebook
from wardn.policy.schema import Policy
from wardn.review.protocol import Deny
from wardn.review.queue.messages import Replied, Requested, Visit
from wardn.run.channels import Run
from wardn.run.known_secrets import KnownSecrets
from wardn.run.messages import Drain, Flush, Stop
from wardn.run.store import Store

IDLE_POLL_S = 0.1
HOLD_POLL_S = 0.025  # while a call of this replica waits for a person
TURN_POLL_S = 0.002  # at first, while one waits for its turn behind another replica's
EVENTS_PER_TURN = 500  # then other tasks get the event loop


class _Exchanged(msgspec.Struct):
    news: News
    caught_up: list[Flush | Reported]  # what waited until the whole log had been read
    folded: trio.Event


class _Failed(msgspec.Struct):
    why: str


class FleetStore(Store):
    """One exchange with the database is under way at a time, and what comes meanwhile shares the next.

    The machine changes only by batches that are committed, so it is never ahead of the log, and nothing is ever taken
    back. Of its commands, a replica carries out those for its own calls, and all that are for the review queue.
    """

    machine: SharedMachine
    running: OwnCalls

    def __init__(self, run: Run, link: Link, checkpoints: Checkpoints, start: Checkpoint, known: KnownSecrets) -> None:
        own = OwnCalls(run.rules, link.stored.key, lambda: self.machine)
        super().__init__(run, SharedMachine.restored(start), own)
        self._link, self._checkpoints, self._known = link, checkpoints, known
        self._position = link.position  # of the last batch that was folded
        self._wake = trio.Event()  # set when there is something to send
        self._exchanged: _Exchanged | None = None
        self._sending = self._draining = False
        self._to_catch_up: list[Flush | Reported] = []  # they wait until the whole log has been read
        self._catching_up: list[Flush | Reported] = []  # those of them that the present exchange is for
        self._drains: list[Drain] = []
        self._turns: list[Start | Forward] = []  # they wait for a fresh lease
        self._stale: list[Screened] = []  # matched against a policy that has been replaced; they are sent again
        self._for_twins: tuple[int, Answer] | None = None
        self._last_batch_at = 0.0
        self._failures: set[str] = set()  # the reasons, since the database last answered
        self._offered = ""  # the identity of the policy with which this replica started
        run.state_digest, run.recall_given = own.state_digest, self._recall_given
        self._restore_cases(start)
        for_queue = get_args(events.ForQueue)
        self.handlers = {
            Screened: self._arrive,
            Lost: own.lost,
            Reported: self._report,
            Cancelled: lambda event: own.cancel(event.id),
            **dict.fromkeys((Expired, Fence, Unfence), self._append),
            Decided: self._decide,
            Happened: lambda event: self._append(self._masked(event)),
            Heard: lambda event: self._append(events.Spoke(event.agent, event.conversation, event.said)),
            **dict.fromkeys(for_queue, self._share),
            Flush: self._flush,
            Drain: self._drain,
            Stop: self._stop,
            _Exchanged: self._take_news,
            _Failed: self._fail,
        }
        self._senders: dict[type, Callable[[Any], object]] = {
            **dict.fromkeys((Start, Forward), self._queue_turn),
            Abandon: self._abandon,
            Stall: self._stall,
            Finish: self._finish,
            Refuse: self._reply,
            Stale: self._resubmit,
            Outcome: self._note_for_twins,
            Hold: self._hold,
            Fenced: lambda command: run.governor.answer(command.ref),
            **dict.fromkeys((Close, *for_queue), run.review.post),
            **dict.fromkeys((Warn, Addition), lambda _: None),
        }

    # What the governor calls

    @property
    def problem(self) -> str:
        return AWAY if self._failures else ""

    @property
    def busy(self) -> bool:
        own = self.running
        answered = own.late or any(entry.answer for entry in own.calls.values())
        return not self.problem and bool(self._sending or own.outbox or answered)

    def begin(self, nursery: trio.Nursery) -> None:
        super().begin(nursery)
        nursery.start_soon(self._exchange_forever)

    def offer(self, policy: PolicyOffer) -> None:
        """Offer the policy of a replica that starts."""
        self._offered = policy.identity
        self._append(replace(policy, at_start=True))

    def reload(self, loaded: LoadedPolicy, record: Reload, policy: Policy, screening: Screening) -> None:
        self._append(policies.offer_of(loaded, record, self._link.stored.key))

    async def carry_out(self) -> None:
        own, exchanged, self._exchanged = self.running, self._exchanged, None
        if exchanged:
            await self._fold(exchanged.news)
            self._go_on(exchanged)
        if own.commands:
            self._send_own()
        while self._drains and not own.open:
            self.run.replies.post(self._drains.pop())
        if exchanged:
            if self._checkpoints.is_due(self._position):
                await self._checkpoints.take(self.machine, self._position, self._nursery)
            exchanged.folded.set()
        if own.outbox or self._to_catch_up:
            self._wake.set()

    async def close(self, in_order: bool) -> None:
        self.running.refuse_all(wording.RUN_ENDED)
        self._send_own()
        stored = self._link.stored
        if in_order and not self.problem:  # otherwise the others end what it leaves open
            with contextlib.suppress(WardnError):
                await stored.database.on_thread(stored.leave)
        stored.database.abort()
        self._checkpoints.close()

    # Events of this replica

    def _append(self, event: Event) -> None:
        self.running.outbox.append(event)

    def _arrive(self, screened: Screened) -> None:
        if self.problem:
            self.run.replies.post(Refuse(screened.arrived.id, 0, wording.unrecordable(self.problem)))
            return
        if self._draining or self.run.stopping:
            screened.veto = wording.RUN_ENDED
        self.running.arrive(screened)

    def _report(self, event: Reported) -> None:
        """Its call may have come to another replica, so this one reads the log first."""
        self.running.late.add(event.id)
        self._to_catch_up.append(event)

    def _decide(self, event: Decided) -> None:
        reason = self.run.rules.mask(event.approval.reason, event.approval.seq)
        self._append(replace(event, approval=replace(event.approval, reason=reason)))

    def _share(self, message: Any) -> None:
        run = self.run
        if isinstance(message, Replied) and run.owns(message.ref):
            return run.review.post(message)
        if isinstance(message, Requested):
            if isinstance(message.request, Deny):
                message.request.reason = run.rules.mask(message.request.reason)
            try:
                if self.problem:
                    raise ValueError(self.problem)
                events.decode(dumps([message]))
            except ValueError as error:
                return run.review.answer(message.ref, WardnError(f"nothing was decided: {error}"))
        return self._append(message)

    def _flush(self, question: Flush) -> None:
        if self.problem:
            self.run.intake.answer(question.ref)
        else:
            self._to_catch_up.append(question)

    def _drain(self, question: Drain) -> None:
        self._drains.append(question)
        self._draining = True
        self.running.outbox += [events.Lapsed(id) for id in reversed(self.running.open)]

    def _stop(self, _: Stop) -> None:
        for id in reversed(list(self.running.open)):  # latest first, as in `Machine.end_calls`
            self.running.cancel(id, wording.RUN_ENDED)

    # The database

    async def _exchange_forever(self) -> None:
        """Send the outbox and read the log. What was read is posted to the governor, which folds it in its own task."""
        own, complete = self.running, False
        while True:
            if complete and not (own.outbox or self._to_catch_up):
                self._wake = trio.Event()
                with trio.move_on_after(self._poll_s()):
                    await self._wake.wait()
            batch, keeps = own.take()
            waiting, self._to_catch_up = ([], self._to_catch_up) if own.outbox else (self._to_catch_up, [])
            self._sending, self._catching_up = bool(batch), waiting
            news = await self._exchange_with_retries(batch or None, keeps)
            if not (complete := news.complete):
                waiting, self._to_catch_up = [], waiting + self._to_catch_up
            if news.batches or news.restart or news.standing or waiting or self._turns or self.problem:
                self.run.governor.post(exchanged := _Exchanged(news, waiting, trio.Event()))
                await exchanged.folded.wait()

    async def _exchange_with_retries(self, batch: list[Event] | None, keeps: list[Keep | Given]) -> News:
        report_at = trio.current_time() + RETRY_S  # a connection that was only cut is made again at once
        while True:
            try:
                return await self._link.exchange(batch, keeps)
            except WardnError as error:
                if trio.current_time() >= report_at:
                    self.run.governor.post(_Failed(str(error)))
                await trio.sleep(RETRY_S if self.problem else RETRY_S / 10)
            if batch:  # a call that was refused meanwhile should not be charged, if that can still be helped
                batch = [event for event in batch if type(event) is not Arrival or event.id in self.running.open]

    async def _recall_given(self, seqs: list[int]) -> list[Given]:
        """The intake asks this. On a failure, the call goes on with its placeholders."""
        stored = self._link.stored
        try:
            return [] if self.problem else await stored.database.in_turn(stored.given, seqs)
        except WardnError as error:
            log.warning(f"placeholders stay masked: {error}")
            return []

    def _poll_s(self) -> float:
        own, quiet_s = self.running, trio.current_time() - self._last_batch_at
        if len(own.open) == len(own.calls):
            return IDLE_POLL_S if quiet_s > 1 else HOLD_POLL_S
        return min(max(quiet_s / 4, TURN_POLL_S), HOLD_POLL_S)

    def _take_news(self, exchanged: _Exchanged) -> None:
        self._exchanged, self._sending = exchanged, False
        if self.problem:
            self._failures.clear()
            log.info("the database is back")

    def _fail(self, failure: _Failed) -> None:
        if failure.why not in self._failures:
            log.warning(f"{failure.why}; refusing calls until that ends")
        self._failures.add(failure.why)
        self.running.refuse_unnumbered(AWAY)
        for waiting in (*self._catching_up, *self._to_catch_up):
            if isinstance(waiting, Flush):
                self._flush(waiting)

    async def _fold(self, news: News) -> None:
        if news.restart:
            await self._restart(*news.restart)
        machine, senders, me, events_folded = self.machine, self._senders, self._link.replica, 0
        for batch in news.batches:
            writes, commands = machine.fold(batch)
            self._position, self._last_batch_at = batch.position, trio.current_time()
            self._checkpoints.folded(batch, writes)
            for command in commands:
                senders[type(command)](command)
                if type(command) is Warn and batch.replica == me:
                    log.warning(command.message)
            self._tell_reviewers(writes)
            if self.run.tracing:
                self.run.tracing.note(writes, commands)
            if (events_folded := events_folded + len(batch.events)) > EVENTS_PER_TURN:
                events_folded = 0
                await trio.lowlevel.checkpoint()
        if self.running.policy_number != machine.policy_number:
            await self._follow_the_runs_policy()

    def _go_on(self, exchanged: _Exchanged) -> None:
        own = self.running
        own.outbox[:0], self._stale = self._stale, []
        if self._turns and self._link.has_lease:
            turns, self._turns = self._turns, []
            for command in turns:
                own.go_on(command.id, command if isinstance(command, Forward) else None)
        for waited in exchanged.caught_up:
            if isinstance(waited, Flush):
                self.run.intake.answer(waited.ref)
            else:
                own.reported(waited)
        if self._offered and exchanged.caught_up:
            if self._offered != self.machine.policy.identity:
                log.warning("the run has had this replica's policy before, and has a later one now, which it follows")
            self._offered = ""

    async def _follow_the_runs_policy(self) -> None:
        run, own, offer = self.run, self.running, self.machine.policy
        policy, screening = await run.workers.disk(policies.opened, offer, self._link.stored.key, self._known.values)
        if own.policy_number != NO_POLICY:
            log.info("the run has a new policy", policy_hash=offer.record.policy_hash)
        own.policy_number = self.machine.policy_number
        run.rules = own.rules = own.rules.successor(Rulebook(policy), screening)

    async def _restart(self, position: int, checkpoint: Checkpoint) -> None:
        log.warning("this replica has missed events that are no longer kept, and starts again from the checkpoint")
        own = self.running
        own.refuse_all(REPLICA_GONE)
        own.outbox.append(events.Left())
        self.run.true_holds.clear()
        self.machine = await self.run.workers.disk(SharedMachine.restored, checkpoint)
        self._position, own.policy_number = position, NO_POLICY
        self._checkpoints.restart(position)
        self._restore_cases(checkpoint)

    def _restore_cases(self, checkpoint: Checkpoint) -> None:
        if graph := checkpoint.cases:
            self.run.review.post(Visit(lambda cases: snapshot.load(graph, cases)))

    # Commands

    def _queue_turn(self, command: Start | Forward) -> None:
        if isinstance(command, Forward) and command.hosted:
            self._reply(command)
        elif own := self.running.open.get(command.id):
            own.numbered = True
            self._turns.append(command)

    def _abandon(self, command: Abandon) -> None:
        if self.run.owns(command.id):
            self.run.runner(command.server).post(command)

    def _stall(self, command: Stall) -> None:
        if own := self.running.open.get(command.id):
            own.numbered = True
            self.run.replies.post(command)
            if self._draining:
                self._append(events.Lapsed(command.id))

    def _hold(self, hold: Hold) -> None:
        if hold.preview and hold.id in self.running.open and hold.id in self.machine.calls:
            self.run.true_holds[hold.id] = self.running.true_hold(hold)
        self.run.review.post(hold)

    def _resubmit(self, command: Stale) -> None:
        if own := self.running.open.get(command.id):
            self._stale.append(own.screened)

    def _note_for_twins(self, outcome: Outcome) -> None:
        assert outcome.for_twins
        self._for_twins = outcome.id, Answer.of(outcome.for_twins[0], error=outcome.for_twins[1])

    def _finish(self, command: Finish) -> None:
        if not self.run.owns(command.id):
            return
        ran = command.twin_of or command.id
        answer = self.running.answers.get(ran)
        if answer is None and self._for_twins and self._for_twins[0] == ran:
            answer, command.twin_of = self._for_twins[1], 0
        if answer is not None:
            for notice in command.answer.get("content") or ():
                answer = answer.with_notice(notice["text"])
            command.answer = answer
            self._reply(command)

    def _reply(self, command: Finish | Refuse | Forward) -> None:
        if self.running.forget(command.id):
            self.run.true_holds.pop(command.id, None)
            self.run.replies.post(command)

    def _send_own(self) -> None:
        run, own = self.run, self.running
        commands, own.commands = own.commands, []
        if run.tracing:
            run.tracing.note([], commands)
        for command in commands:
            if isinstance(command, Forward | Read):
                run.runner(command.server).post(command)
            elif isinstance(command, Warn):
                log.warning(command.message)
            else:
                run.replies.post(command)
