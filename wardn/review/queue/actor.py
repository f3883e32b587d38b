"""The review-queue actor: it finds an answer for every hold.

In order: the retry of a call approved late, an allowance, a job's grant, the judge; then a person, or with nobody
there a refusal. The governor has the last word, since a cancellation may beat any of them: `Close` says what stood.

Each replica of a fleet has a queue. They all get the same messages in the same order (`Run.share`), and so keep the
same cases. Only the call's own replica starts tasks for a case, and tells the governor its answer.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import trio
from msgspec.structs import replace

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.terminal import plural
from wardn.core.commands import Close, Hold
from wardn.core.events import Heard
from wardn.core.records import RELEASING, Approval, Attempt, Fact, Notice
from wardn.core.screening import call_digest
from wardn.judge.loading import JudgeLoader
from wardn.review import notify
from wardn.review.items import brief, full_name
from wardn.review.protocol import LAPSED, Approve, Deny, Item, Reply, Revoke, Show
from wardn.review.queue import jobs
from wardn.review.queue.activity_log import ActivityLog
from wardn.review.queue.cases import Case
from wardn.review.queue.messages import Finding, Previewed, Rechecked, Release, Replied, Requested, TakeBack, Visit
from wardn.review.queue.open_cases import OpenCases
from wardn.review.queue.previews import basis_of, recheck, show_with_preview
from wardn.review.queue.reviewers import RunBoard, open_to_reviewers
from wardn.review.targets import naming
from wardn.run.channels import Run
from wardn.run.messages import Elicit, Flush, Inspect, Noted, Stop


class ReviewQueue:
    """Only the task in `run` touches the cases. Whatever takes time gets a task that posts a `Finding` back."""

    _nursery: trio.Nursery
    _notifiers: notify.Notifiers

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
                self._found(message)
        self._activity.finish()

    async def _visit(self, visit: Visit) -> None:
        by_id = self._cases.by_id
        await trio.to_thread.run_sync(visit.work, self._cases)
        if self._cases.by_id is not by_id:
            self._cases.show_afresh()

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
                self._found(message)
            case Requested():
                self._answer(message, self._begin_request)
            case Replied(ref, reply):
                self._mailbox.answer(ref, reply)
            case Rechecked(asked, digest):
                self._answer(asked, self._begin_request, digest)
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

    # Holds

    def _open(self, hold: Hold) -> None:
        run = self._run
        judge = None if run.replica else self._judges.active()  # a replica's has seen too little to release a hold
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
            self._search(case, jobs.settle, run, judge, hold, case.item(), self._notify)
        else:
            self._search(case, _time_out, case.seq, timeout_s)
            if judge:
                self._search(case, judge.consult, hold)
            else:
                self._ask_people(case)

    def _search(self, case: Case, search: Callable[..., Awaitable[Finding | None]], *arguments: Any) -> None:
        async def run(scope: trio.CancelScope) -> None:
            with scope:
                if finding := await search(*arguments):
                    self._run.share(finding)

        if self._run.owns(case.hold.id):
            case.tasks.append(trio.CancelScope())
            self._nursery.start_soon(run, case.tasks[-1])

    def _found(self, finding: Finding) -> None:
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
            self._search(case, _elicit, self._run, case.hold, notify.question(self._run.board.key, item))

    def _previewed(self, case: Case, seen: Previewed) -> None:
        case.last_read, case.diffed[seen.by] = seen.digest or case.last_read, seen.digest
        if not seen.steady:
            case.diffed.clear()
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
        while case.requests:
            self._answer(case.requests[0][0], self._end_request, case, case.requests.pop(0)[1])

    def _note(self, record: Attempt | Notice | Fact) -> None:
        self._judges.active()  # a reload may have brought one
        if not isinstance(record, Attempt) or record.refusal:
            return
        if self._judges.loaded and record.disposition == "allow":
            self._judges.loaded.ran(record)
        if record.scores and record.disposition == "allow" and (job := self._run.board.about.job):
            self._nursery.start_soon(jobs.close_escalation, job, call_digest(record).hex())
        known = self._cases.get(record.seq) or f"q{record.seq}" in self._cases.verdicts
        if record.hosted and record.disposition == "quarantine" and not known:
            self._activity.left_to_host(record)

    # Reviewers' requests

    def _answer(self, asked: Requested, step: Callable[..., Reply | None], *arguments: Any) -> None:
        """A step that returns None leaves the answer for later."""
        try:
            if reply := step(asked, *arguments):
                self._mailbox.answer(asked.ref, reply)
        except WardnError as error:
            self._mailbox.answer(asked.ref, error)

    def _begin_request(self, asked: Requested, rechecked: str = "") -> Reply | None:
        request = asked.request
        if isinstance(request, Revoke):
            return self._revoke(request)
        case = self._shown_case(request.id)
        if isinstance(request, Show):
            if case.outcome or not case.hold.preview:
                return Reply(ok=True, item=case.item())
            if self._run.owns(case.hold.id):
                self._nursery.start_soon(show_with_preview, self._run, case.item(), case.hold, asked, case.last_read)
            return None
        repeats = 0
        if isinstance(request, Approve) and not case.released_by:
            if request.allow and (case.hold.reviewers or case.hold.attempt.over):
                raise WardnError(f"{case.id} can be approved only once; each such call needs its own approval")
            # `wardn review show` gives no name, so what it showed counts for whoever approves.
            diffed = case.diffed.get("") or case.diffed.get(request.by, "")
            basis = request.basis or basis_of(diffed)
            if basis and case.hold.preview and case.undecided and not rechecked:
                if self._run.owns(case.hold.id):
                    self._nursery.start_soon(recheck, self._run, case.hold, asked, basis)
                return None
            case.expects = rechecked or (diffed if case.outcome else "")
            repeats = request.allow if isinstance(request.allow, int) else 0
            if case.needs and (case.undecided or case.state in LAPSED):
                case.agree(request)
                self._cases.show(case)
                if case.needs:
                    self._activity.tell("agreed", id=case.id, tool=case.hold.attempt.tool, by=request.by)
                    return Reply(ok=True, waits=True, message=f"it still needs {', and '.join(case.needs)}")
        if case.outcome:
            return self._end_request(asked, case, False)
        case.requests.append((asked, self._cases.decide(case, _verdict(case, request), repeats)))
        return None

    def _end_request(self, asked: Requested, case: Case, claimed: bool) -> Reply:
        """Answer an approval or a denial, once the case has its outcome."""
        request, notes = asked.request, []
        assert isinstance(request, Approve | Deny)
        if case.state in LAPSED:
            self._shown_case(case.id)
            notes.append("it had already " + ("timed out" if case.state == "timeout" else "been cancelled"))
            if isinstance(request, Deny):
                self._cases.dismiss(case, _verdict(case, request))
            else:
                self._cases.release(case, replace(_verdict(case, request), via="retry"))
                notes[0] += " and did not run; one identical retry goes through"
        elif not claimed or case.state == "retry" or (case.outcome and case.outcome.verdict == "twin"):
            raise WardnError(self._cases.verdicts[case.id])
        elif case.shared_with:
            notes.append(f"it runs once, also for {naming(case.shared_with)}")
        if isinstance(request, Approve) and request.allow:
            calls = None if request.allow == "run" else request.allow
            allowance = self._cases.allowances.add(case.hold, request.by, calls, request.proved)
            released = self._cases.use_permissions()
            span = "the rest of the run" if calls is None else f"the next {calls} {plural('call', calls)}"
            span += f", each costing up to {allowance.cost:g}" if allowance.cost else ""
            notes.append(f"{allowance.id} allows {allowance.tool} under rule {allowance.rule} for {span}")
            notes += [f"it released {released} that waited"] if released else []
            self._activity.tell("allowed", id=allowance.id, tool=allowance.tool, summary=span, by=request.by)
        return Reply(ok=True, message="; ".join(notes))

    def _revoke(self, request: Revoke) -> Reply:
        case = self._cases.by_id.get(request.id)
        if case and case.state == "retry":
            self._cases.dismiss(case, Approval(case.seq, "deny", request.by, via="revoked", proved=request.proved))
        elif allowance := self._cases.allowances.revoke(request.id):
            self._activity.tell("revoked", id=allowance.id, tool=allowance.tool, by=request.by)
        else:
            raise WardnError(f"{request.id} is neither an allowance nor an approval that waits for its retry")
        return Reply(ok=True)

    def _shown_case(self, id: str) -> Case:
        if id not in self._run.board.items:
            raise WardnError(self._cases.verdicts.get(id, f"there is no hold {id}"))
        return self._cases.by_id[id]


def _verdict(case: Case, request: Approve | Deny) -> Approval:
    if isinstance(request, Deny):
        return Approval(case.seq, "deny", request.by, request.reason.strip(), proved=request.proved)
    return Approval(case.seq, "approve", request.by, proved=request.proved, agreed=case.agreed)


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
