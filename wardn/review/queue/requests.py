"""What the review queue does with a reviewer's request: show, approve, deny or revoke."""

from collections.abc import Callable
from typing import Any

import trio
from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.base.terminal import plural
from wardn.core.records import Approval
from wardn.review.protocol import LAPSED, Approve, Deny, Reply, Revoke, Show
from wardn.review.queue.activity_log import ActivityLog
from wardn.review.queue.cases import Case
from wardn.review.queue.messages import Requested
from wardn.review.queue.open_cases import OpenCases
from wardn.review.queue.previews import basis_of, recheck, show_with_preview
from wardn.review.targets import short_list
from wardn.run.channels import Run


class Requests:
    """Only the queue's own task uses it.

    An approval or a denial has two steps. `take` sends its answer to the governor, and `finish` replies once the
    governor has said what stood. An approval that rests on a preview is taken twice: first to read the target again,
    and then with the digest that this found.
    """

    def __init__(self, run: Run, cases: OpenCases, activity: ActivityLog, nursery: trio.Nursery) -> None:
        self._run, self._cases, self._activity, self._nursery = run, cases, activity, nursery

    def take(self, asked: Requested, rechecked: str = "") -> None:
        self._reply(asked, self._begin_request, rechecked)

    def finish(self, case: Case) -> None:
        while case.requests:
            asked, decided_it = case.requests.pop(0)
            self._reply(asked, self._end_request, case, decided_it)

    def _reply(self, asked: Requested, step: Callable[..., Reply | None], *arguments: Any) -> None:
        """A step that returns None leaves the reply for later."""
        try:
            if reply := step(asked, *arguments):
                self._run.review.answer(asked.ref, reply)
        except WardnError as error:
            self._run.review.answer(asked.ref, error)

    def _begin_request(self, asked: Requested, rechecked: str) -> Reply | None:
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
            previewed = case.previewed.get("") or case.previewed.get(request.by, "")
            basis = request.basis or basis_of(previewed)
            if basis and case.hold.preview and case.undecided and not rechecked:
                if self._run.owns(case.hold.id):
                    self._nursery.start_soon(recheck, self._run, case.hold, asked, basis)
                return None
            case.expects = rechecked or (previewed if case.outcome else "")
            repeats = request.allow if isinstance(request.allow, int) else 0
            if case.needs and (case.undecided or case.state in LAPSED):
                case.agree(request)
                self._cases.show(case)
                if case.needs:
                    self._activity.announce("agreed", id=case.id, tool=case.hold.attempt.tool, by=request.by)
                    return Reply(ok=True, waits=True, message=f"it still needs {', and '.join(case.needs)}")
        if case.outcome:
            return self._end_request(asked, case, False)
        case.requests.append((asked, self._cases.decide(case, _verdict(case, request), repeats)))
        return None

    def _end_request(self, asked: Requested, case: Case, decided_it: bool) -> Reply:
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
        elif not decided_it or case.state == "retry" or (case.outcome and case.outcome.verdict == "twin"):
            raise WardnError(self._cases.verdicts[case.id])
        elif case.shared_with:
            notes.append(f"it runs once, also for {short_list(case.shared_with)}")
        if isinstance(request, Approve) and request.allow:
            calls = None if request.allow == "run" else request.allow
            allowance = self._cases.allowances.add(case.hold, request.by, calls, request.proved)
            released = self._cases.use_permissions()
            span = "the rest of the run" if calls is None else f"the next {calls} {plural('call', calls)}"
            span += f", each costing up to {allowance.cost:g}" if allowance.cost else ""
            notes.append(f"{allowance.id} allows {allowance.tool} under rule {allowance.rule} for {span}")
            notes += [f"it released {released} that waited"] if released else []
            self._activity.announce("allowed", id=allowance.id, tool=allowance.tool, summary=span, by=request.by)
        return Reply(ok=True, message="; ".join(notes))

    def _revoke(self, request: Revoke) -> Reply:
        case = self._cases.by_id.get(request.id)
        if case and case.state == "retry":
            self._cases.dismiss(case, Approval(case.seq, "deny", request.by, via="revoked", proved=request.proved))
        elif allowance := self._cases.allowances.revoke(request.id):
            self._activity.announce("revoked", id=allowance.id, tool=allowance.tool, by=request.by)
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
