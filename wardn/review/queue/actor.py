"""The review-queue actor: it finds an answer for every hold.

In order: the retry of a call approved late, an allowance, a job's grant, the judge; then a person, or with nobody
there a refusal. The governor is the arbiter, since a cancellation may beat any of them: `closed` says what stood.
"""

import os
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from wardn.base import log
from wardn.core.records import Approval, Attempt, Fact, Notice
from wardn.review import live, loopback, notify
from wardn.review.items import brief, full_name
from wardn.review.protocol import PATH, About, Item, Receive, Send
from wardn.review.queue import jobs
from wardn.review.queue.activity_log import OUTCOMES, Chronicle
from wardn.review.queue.cases import Allowance, Case, Permissions
from wardn.review.queue.requests import RunBoard
from wardn.run.holds import Hold
from wardn.run.tickets import Decided

if TYPE_CHECKING:
    from wardn.judge.reviewer import RunJudge
    from wardn.run.governor import Governor

UNRUN_KEPT = 200  # calls that ended without a person's verdict, and can still be approved for a retry
VERDICTS_KEPT = 5000


class ReviewQueue:
    _nursery: trio.Nursery
    _notifiers: notify.Notifiers

    def __init__(self, governor: "Governor") -> None:
        self.governor = governor
        self.judge: RunJudge | None = None
        self.cases: dict[str, Case] = {}  # open ones, and those that a late approval can still release
        self.verdicts: dict[str, str] = {}  # what to tell a reviewer who comes second
        self.permissions = Permissions()
        self.board = RunBoard(os.urandom(4).hex(), _about(governor), self)
        self.chronicle = Chronicle(governor, self.board)
        self._unrun: deque[Case] = deque()
        self._running = False

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        about, token = self.board.about, os.urandom(32).hex()

        async def serve_reviewer(stream: trio.SocketStream) -> None:
            from wardn.review import handshake

            await handshake.serve_reviewer(self.board, token, stream)

        listener = loopback.listen()
        with listener.socket:
            url = f"ws://{loopback.HOST}:{loopback.port_of(listener)}{PATH}"
            queue = self.governor.settings.queue_file(about.ledger).resolve()
            with live.announced(live.LiveRun(self.board.key, url, token, about.name, about.ledger, str(queue))):
                async with trio.open_nursery() as self._nursery:
                    self._notifiers = notify.Notifiers(self._nursery)
                    self._nursery.start_soon(self.chronicle.run)
                    self._find_judge()
                    self.governor.on_reload.append(self._find_judge)
                    if self.judge is None and (self.governor.settings.task or self.governor.settings.skills):
                        log.warning("the policy has no judge, so a task or a skill does nothing")
                    self._running = True
                    task_status.started()
                    try:
                        await loopback.serve(listener, serve_reviewer)
                    finally:
                        self._running = False
                        self._notifiers.wind_down()
                        self.chronicle.finish()

    async def converse(self, send: Send, receive: Receive, reviewer: str | None = None) -> None:
        """Serve one reviewer over any transport, until `receive` gives None. `reviewer` overrides their `by`."""
        await self.board.converse(send, receive, reviewer)

    # What the governor tells us.

    def opened(self, hold: Hold) -> None:
        note = self.governor.mask(hold.ticket.note) if hold.ticket.note else ""
        case = Case(hold, self.governor.policy.approval_timeout_s, self.board.about.job, note)
        self.cases[case.item.id] = case
        self.chronicle.held(case)
        # Not left to the tasks, which start in any order: the earlier call gets the last of an allowance.
        if self._running and not self._use_permission(case):
            if self.board.about.presence == "live" and self.judge is None:
                self._show(case)
            self._nursery.start_soon(self._settle, case)

    def closed(self, approval: Approval) -> None:
        case = self.cases.get(f"q{approval.seq}")
        if case is None or case.outcome:
            return
        case.outcome = approval
        case.waiting.cancel()
        case.ended.set()
        if approval.verdict == "approve":
            case.hold.ticket.host_asks = False
        if self.judge and approval.verdict in ("approve", "ask"):
            self.judge.ran(case.hold.attempt)
        elif self.judge and approval.verdict == "deny" and approval.via in ("", "elicitation"):
            self.judge.denied(case)
        if case.give_back and approval.verdict != "approve":
            case.give_back()
        self.chronicle.ended(case, approval)
        self._remember(case, approval)
        if self.board.about.presence == "live" and (approval.verdict == "timeout" or approval.verdict == "cancelled"):
            case.item.state, case.item.expires = approval.verdict, None
            self.board.put(brief(case.item))
        elif not (approval.verdict == "deny" and approval.via == "steer"):
            self._forget(case)
            return
        self._unrun.append(case)
        if len(self._unrun) > UNRUN_KEPT:
            self._forget(self._unrun[0])

    def noted(self, record: Attempt | Notice | Fact) -> None:
        if self.judge and type(record) is Attempt and record.disposition == "allow" and not record.refusal:
            self.judge.ran(record)
        if type(record) is not Attempt or record.refusal or record.warnings:
            self.chronicle.noted(record)
        if type(record) is Attempt and record.hosted and record.disposition == "quarantine" and not record.refusal:
            item_id = f"q{record.seq}"
            if item_id not in self.cases and item_id not in self.verdicts:
                self.chronicle.left_to_host(record)

    # What reviewers and the judge may do.

    def decide(self, case: Case, approval: Approval) -> bool:
        """Answer a hold. False if it already has an answer."""
        if not case.undecided:
            return False
        case.claim = approval
        approval.scores = approval.scores or case.scores
        self.governor.post_nowait([Decided(approval)])
        return True

    def releasable(self, agent: str) -> list[Case]:
        """The agent's calls that a person's word could still let run, oldest first: open, lapsed or steered."""
        mine = (case for case in self.cases.values() if case.item.agent == agent and not case.released_by)
        return [case for case in mine if case.undecided or case.outcome]

    def release(self, case: Case, by: str, via: str = "retry", scores: dict[str, float] | None = None) -> bool:
        """Let one of `releasable` run: now if it or an identical call waits, else on one identical retry.

        False if it is too late, because it was decided or released meanwhile.
        """
        approval = Approval(case.item.seq, "approve", by, via=via, scores=scores)
        if case.outcome is None:
            return self.decide(case, approval)
        if case.released_by or case.item.id not in self.cases:
            return False
        case.released_by = case.item.by = by
        case.item.state, case.item.expires = "retry", None
        self.board.put(brief(case.item))
        self._remember(case, approval)
        self.chronicle.ended(case, approval, "approved late")
        if earlier := self.permissions.retries.get(case.identity):
            self._forget(earlier[0])
        self.permissions.retries[case.identity] = case, approval
        self._use_permissions()
        return True

    def dismiss(self, case: Case, denial: Approval) -> None:
        """Put a call that did not run beyond any late approval."""
        self._remember(case, denial)
        self.chronicle.tell("dismissed", id=case.item.id, tool=case.item.tool, summary=case.item.summary, by=denial.by)
        self._forget(case)

    def allow(self, case: Case, by: str, calls: int | None) -> Allowance:
        """Release the next `calls` holds like this one, or all of them, beginning with those that wait."""
        allowance = self.permissions.allow(case, by, calls)
        self._use_permissions()
        return allowance

    # Finding the answer.

    async def _settle(self, case: Case) -> None:
        seq, presence = case.item.seq, self.board.about.presence
        with case.waiting:
            if presence == "internal":
                self.decide(case, Approval(seq, "deny", "", "nobody reviews this run's calls", "presence"))
            elif presence == "job":
                await jobs.settle(self, case)
            elif case.item.id not in self.board.items and (verdict := await self.consult_judge(case)):
                self.decide(case, verdict)
            elif case.hold.ticket.host_asks:
                self.decide(case, Approval(seq, "ask", ""))
            elif case.undecided:
                await self._ask_people(case)
        self.decide(case, Approval(seq, "timeout", ""))

    def _find_judge(self) -> None:
        settings = self.governor.policy.judge
        if self.judge is None and settings and settings.enabled:
            from wardn.judge.reviewer import RunJudge

            self.judge = RunJudge(self, self._nursery)

    def _use_permissions(self) -> None:
        for case in list(self.cases.values()):
            self._use_permission(case)

    def _use_permission(self, case: Case) -> bool:
        if not case.undecided:
            return False
        retry = self.permissions.retries.get(case.identity)
        if retry and (retry[1].via != "reply" or (self.judge and self.judge.may_release(case))):
            earlier, approval = retry
            self._forget(earlier)
            case.give_back = lambda: self._restore_retry(earlier, approval)
            return self.decide(case, replace(approval, seq=case.item.seq))
        allowed = self.permissions.use_allowance(case)
        return allowed is not None and self.decide(case, allowed)

    def _restore_retry(self, earlier: Case, approval: Approval) -> None:
        self.cases[earlier.item.id] = earlier
        self._unrun.append(earlier)
        self.permissions.retries[earlier.identity] = earlier, approval
        self.board.put(brief(earlier.item))

    async def consult_judge(self, case: Case) -> Approval | None:
        """Its approval or its steer. Whatever else it has to say becomes a note for the person."""
        if self.judge is None:
            return None
        verdict: Approval | None = Approval(case.item.seq, "ask", "", "the judge gave no answer in time")
        # Half the time at most, so that a judge that hangs still falls to a person or an escalation.
        with trio.move_on_after(self.governor.policy.approval_timeout_s / 2):
            try:
                verdict = await self.judge.review(case)
            except Exception as error:
                log.warning(f"the judge failed on {case.item.id}: {self.governor.mask(repr(error))}")
                verdict = Approval(case.item.seq, "ask", "", "the judge failed")
        if verdict and verdict.verdict == "ask":
            case.item.notes.append(verdict.reason)
            case.scores = verdict.scores
            return None
        return verdict if self.judge.may_release(case) else None  # taint may have come while it thought

    def _show(self, case: Case) -> None:
        item = brief(case.item)
        self.board.put(item)
        log.info(f"{item.id} holds {full_name(item)} (rule {item.rule}); decide with `wardn review watch`", id=item.id)
        self.notify(item)

    async def _ask_people(self, case: Case) -> None:
        if case.item.id not in self.board.items:
            self._show(case)
        item = self.board.items[case.item.id]
        if self.governor.policy.review.elicit:
            answer = await case.hold.ticket.ask(notify.question(self.board.key, item))
            if answer is not None:
                self.decide(case, Approval(item.seq, "approve" if answer else "deny", "client", via="elicitation"))
        await trio.sleep_forever()

    def notify(self, item: Item) -> None:
        review = self.governor.policy.review
        if review.command or review.webhook:
            body = notify.event(self.board.key, self.board.about, item)
            self._notifiers.send(review.command, review.webhook, body, lasting=item.state == "escalated")

    def _remember(self, case: Case, approval: Approval) -> None:
        by = f" by {approval.by}" if approval.by else ""
        self.verdicts[case.item.id] = f"{case.item.id} was already {OUTCOMES[approval.verdict]}{by}"
        if len(self.verdicts) > VERDICTS_KEPT:
            del self.verdicts[next(iter(self.verdicts))]

    def _forget(self, case: Case) -> None:
        self.cases.pop(case.item.id, None)
        self.board.remove(case.item.id)
        if case in self._unrun:
            self._unrun.remove(case)
        if case.released_by:
            self.permissions.retries.pop(case.identity, None)


def _about(governor: "Governor") -> About:
    settings, ledger = governor.settings, Path(governor.ledger_path).resolve()
    policy = governor.policy_path or (settings.policy if isinstance(settings.policy, str) else "")
    return About(
        name=settings.run_id if settings.run_id != "run" else settings.job or ledger.stem,
        door=settings.door,
        ledger=str(ledger),
        policy=str(policy),
        presence=settings.presence,
        job=settings.job if settings.presence == "job" else "",
        pid=os.getpid(),
        started=time.time(),
    )
