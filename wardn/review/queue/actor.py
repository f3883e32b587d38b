"""The review-queue actor: it finds an answer for every hold.

It tries these in order: a late approval of an identical call, an allowance, a job's grant, the judge, and a person.
If no person is there, it refuses. A cancellation may reach the governor before any answer, so only the governor's
`Close` says which stood.

Each replica of a fleet has a queue. They all get the same messages in the same order (`Run.share`), and so keep the
same cases. Only the call's own replica starts tasks for a case, and tells the governor its answer.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.commands import Close, Hold
from wardn.core.events import Heard
from wardn.core.records import RELEASING, Approval, Attempt, Fact, Notice
from wardn.core.screening import call_digest
from wardn.judge.loading import JudgeLoader
from wardn.review import lines, notify
from wardn.review.items import brief, full_name
from wardn.review.protocol import Item
from wardn.review.queue import jobs
from wardn.review.queue.activity_log import ActivityLog
from wardn.review.queue.cases import Case
from wardn.review.queue.messages import Finding, Previewed, Rechecked, Release, Replied, Requested, TakeBack, Visit
from wardn.review.queue.open_cases import OpenCases
from wardn.review.queue.requests import Requests
from wardn.review.queue.reviewers import RunBoard, open_to_reviewers
from wardn.run.channels import Run
from wardn.run.messages import Elicit, Flush, Inspect, Noted, Stop


class ReviewQueue:
    """Only the task in `run` touches the cases. Whatever takes time gets a task that posts a `Finding` back."""

    _nursery: trio.Nursery
    _notifiers: notify.Notifiers
    _requests: Requests

    def __init__(self, run: Run, judges: JudgeLoader) -> None:
        run.board = RunBoard(run)
        self._run, self._judges, self._mailbox = run, judges, run.review
        self._activity = ActivityLog(run)
        self._cases = OpenCases(run, self._activity, judges)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        settings = self._run.settings
        async with trio.open_nursery() as self._nursery:
            await self._nursery.start(open_to_reviewers, self._run)
            self._notifiers = notify.Notifiers(self._nursery)
            self._requests = Requests(self._run, self._cases, self._activity, self._nursery)
            self._nursery.start_soon(self._activity.run)
            if self._judges.active() is None and (settings.task or settings.skills):
                log.warning("the policy has no judge, so a task or a skill does nothing")
            task_status.started()
            while not self._nursery.cancel_scope.cancel_called:
                for message in await self._mailbox.receive():
                    if isinstance(message, Visit):
                        await self._visit(message)
                    else:
                        self._take(message)
            self._notifiers.wind_down()
        for message in self._mailbox.close():
            if isinstance(message, Finding):  # it may hold a grant, which must go back
                self._take_finding(message)
        self._activity.finish()

    async def _visit(self, visit: Visit) -> None:
        by_id = self._cases.by_id
        await trio.to_thread.run_sync(visit.work, self._cases)
        if self._cases.by_id is not by_id:
            self._cases.show_all()

    def _take(self, message: Any) -> None:
        cases = self._cases
        match message:
            case Hold():
                self._open(message)
            case Close(approval) if (case := cases.get(approval.seq)) and not case.outcome:
                self._close(case, approval)
            case Noted(record, about):
                self._activity.noted(record, about)
                self._note(record)
            case Heard() if judge := self._judges.active():
                judge.hear(message, [(case.opened, case.hold) for case in cases.releasable(message.agent)])
            case Finding():
                self._take_finding(message)
            case Requested():
                self._requests.take(message)
            case Replied(ref, reply):
                self._mailbox.answer(ref, reply)
            case Rechecked(asked, digest):
                self._requests.take(asked, digest)
            case Previewed(seq) if (case := cases.get(seq)) and case.undecided:
                self._previewed(case, message)
            case Release(approval, ref):
                case = cases.get(approval.seq)
                self._mailbox.answer(ref, case is not None and cases.release(case, approval))
            case TakeBack(denial) if (case := cases.get(denial.seq)) and case.state == "retry":
                cases.dismiss(case, denial)
            case Inspect(ref):
                judge = self._judges.active()
                self._mailbox.answer(ref, {"allowances": cases.allowances.in_force(), "judge": judge and judge.problem})
            case Flush(ref):
                self._mailbox.answer(ref)
            case Stop():
                self._nursery.cancel_scope.cancel()

    def _open(self, hold: Hold) -> None:
        run = self._run
        judge = None if run.replica else self._judges.active()  # a replica's judge sees too little to release a hold
        timeout_s = run.rules.policy.approval_timeout_s
        case = Case(hold, timeout_s, run.board.about.job)
        self._cases.add(case)
        self._activity.held(case)
        if self._cases.use_permission(case, set()):
            return
        if run.settings.presence == "internal":
            self._cases.decide(case, Approval(case.seq, "deny", "", "nobody reviews this run's calls", "presence"))
        elif run.settings.presence == "job" and hold.reviewers:
            why = f"it needs {', and '.join(case.needs)}, and a job waits for nobody"
            self._cases.decide(case, Approval(case.seq, "deny", "", why, "presence"))
        elif run.settings.presence == "job":  # each step has its own limit, and a timeout would leave no escalation
            self._start_task(case, jobs.settle, run, judge, hold, case.item(), self._notify)
        else:
            self._start_task(case, _time_out, case.seq, timeout_s)
            if judge:
                self._start_task(case, judge.consult, hold)
            else:
                self._ask_people(case)

    def _start_task(self, case: Case, search: Callable[..., Awaitable[Finding | None]], *arguments: Any) -> None:
        """Start a task that may find the case's answer. Closing the case cancels it."""

        async def run(scope: trio.CancelScope) -> None:
            with scope:
                if finding := await search(*arguments):
                    self._run.share(finding)

        if self._run.owns(case.hold.id):
            case.tasks.append(trio.CancelScope())
            self._nursery.start_soon(run, case.tasks[-1])

    def _take_finding(self, finding: Finding) -> None:
        case = self._cases.get(finding.seq)
        if case is None or not case.undecided:
            if finding.grant and finding.replica == self._run.replica:
                jobs.return_grant(*finding.grant)
            return
        case.notes += finding.notes
        case.scores, case.escalation = finding.scores or case.scores, finding.escalation
        case.grant = finding.grant or case.grant
        if finding.approval:
            self._cases.decide(case, finding.approval)
        else:
            self._ask_people(case)

    def _ask_people(self, case: Case) -> None:
        if case.hold.host_asks:
            self._cases.decide(case, Approval(case.seq, "ask", ""))
            return
        self._cases.show(case)
        if not self._run.owns(case.hold.id):
            return
        item = self._run.board.items[case.id]
        log.info(f"{item.id} holds {full_name(item)} (rule {item.rule}); decide with `wardn review watch`", id=item.id)
        self._notify(item)
        if self._run.rules.policy.review.elicit and not case.hold.reviewers:
            self._start_task(case, _elicit, self._run, case.hold, lines.question(self._run.board.key, item))

    def _previewed(self, case: Case, seen: Previewed) -> None:
        case.last_read, case.previewed[seen.by] = seen.digest or case.last_read, seen.digest
        if not seen.stable:
            case.previewed.clear()
        if case.undoable != seen.undoable:
            case.undoable = seen.undoable
            self._cases.show(case)

    def _notify(self, item: Item) -> None:
        review, board = self._run.rules.policy.review, self._run.board
        if review.command or review.webhook:
            body = notify.event(board.key, board.about, brief(item))
            self._notifiers.send(review.command, review.webhook, body, lasting=item.state == "escalated")

    def _close(self, case: Case, outcome: Approval) -> None:
        for task in case.tasks:
            task.cancel()
        if (judge := self._judges.loaded) and outcome.verdict in RELEASING:
            judge.ran(case.hold.attempt)
        elif judge and outcome.verdict == "deny" and outcome.via in ("", "elicitation"):
            judge.denied(case.hold)
        if approved := self._cases.get(outcome.ran_as):
            approved.shared_with.append(case.id)
        self._cases.close(case, outcome)
        self._requests.finish(case)

    def _note(self, record: Attempt | Notice | Fact) -> None:
        """The governor has written a record. The judge follows what runs, and the feed shows the host's own holds."""
        self._judges.active()  # loads the judge, if a reload has brought one
        if not isinstance(record, Attempt) or record.refusal:
            return
        if self._judges.loaded and record.disposition == "allow":
            self._judges.loaded.ran(record)
        if record.scores and record.disposition == "allow" and (job := self._run.board.about.job):
            self._nursery.start_soon(jobs.close_escalation, job, call_digest(record).hex())
        known = self._cases.get(record.seq) or f"q{record.seq}" in self._cases.verdicts
        if record.hosted and record.disposition == "quarantine" and not known:
            self._activity.left_to_host(record)


async def _time_out(seq: int, seconds: float) -> Finding:
    await trio.sleep(seconds)
    return Finding(seq, Approval(seq, "timeout", ""))


async def _elicit(run: Run, hold: Hold, question: str) -> Finding | None:
    seq = hold.attempt.seq
    try:
        agreed = await run.replies.ask(Elicit(hold.id, question))
    except WardnError:  # the run has ended
        return None
    if agreed is None:
        return None
    return Finding(seq, Approval(seq, "approve" if agreed else "deny", "client", via="elicitation"))
