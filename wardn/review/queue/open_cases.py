"""The queue's cases, and the ways to answer one: at once, late for a retry, or through an allowance."""

from collections import deque

from msgspec.structs import replace

from wardn.core.events import Decided
from wardn.core.records import Approval
from wardn.judge.loading import JudgeLoader
from wardn.review.items import brief
from wardn.review.queue.activity_log import OUTCOMES, ActivityLog
from wardn.review.queue.cases import Allowances, Case
from wardn.run.channels import Run

UNRUN_KEPT = 200  # calls that ended without a person's verdict, and can still be approved for a retry
VERDICTS_KEPT = 5000


class OpenCases:
    """Only the review queue's own task uses it."""

    def __init__(self, run: Run, activity: ActivityLog, judges: JudgeLoader) -> None:
        self.by_id: dict[str, Case] = {}  # open ones, and those that a late approval can still release
        self.verdicts: dict[str, str] = {}  # what to tell a reviewer who comes second
        self.allowances = Allowances()
        self._run, self._activity, self._judges = run, activity, judges
        self._retries: dict[tuple[str, str], tuple[Case, Approval]] = {}
        self._unrun: deque[Case] = deque()

    def get(self, seq: int) -> Case | None:
        return self.by_id.get(f"q{seq}")

    def show(self, case: Case) -> None:
        self._run.board.put(brief(case.item()))

    def decide(self, case: Case, approval: Approval) -> bool:
        """Answer a hold. False if it already has an answer."""
        if not case.undecided:
            return False
        case.claim = replace(approval, scores=approval.scores or case.scores)
        self._run.governor.post(Decided(case.claim))
        return True

    def close(self, case: Case, outcome: Approval) -> None:
        case.outcome = outcome
        if case.give_back and outcome.verdict != "approve":
            case.give_back()
        self._activity.ended(case, outcome)
        self._remember(case, outcome)
        if self._run.settings.presence == "live" and (outcome.verdict == "timeout" or outcome.verdict == "cancelled"):
            case.state = outcome.verdict
            self.show(case)
        elif not (outcome.verdict == "deny" and outcome.via == "steer"):
            self._forget(case)
            return
        self._unrun.append(case)
        if len(self._unrun) > UNRUN_KEPT:
            self._forget(self._unrun[0])

    def releasable(self, agent: str) -> list[Case]:
        """The agent's calls that a person's word could still let run, oldest first: open, lapsed or steered."""
        mine = (case for case in self.by_id.values() if case.hold.attempt.agent == agent and not case.released_by)
        return [case for case in mine if case.undecided or case.outcome]

    def release(self, case: Case, approval: Approval) -> bool:
        """Let a call run: now if it or an identical one waits, or else on one identical retry. False if too late."""
        if case.outcome is None:
            return self.decide(case, approval)
        if case.released_by:
            return False
        case.released_by, case.state = approval.by, "retry"
        self.show(case)
        self._remember(case, approval)
        self._activity.ended(case, approval, "approved late")
        if earlier := self._retries.get(case.identity):
            self._forget(earlier[0])
        self._retries[case.identity] = case, approval
        self.use_permissions()
        return True

    def dismiss(self, case: Case, denial: Approval) -> None:
        """Put a call that did not run beyond any late approval."""
        item = case.item()
        self._remember(case, denial)
        self._activity.tell("dismissed", id=case.id, tool=item.tool, summary=item.summary, by=denial.by)
        self._forget(case)

    def use_permissions(self) -> None:
        for case in list(self.by_id.values()):
            self.use_permission(case)

    def use_permission(self, case: Case) -> bool:
        """Release the case if a late approval or an allowance covers it."""
        if not case.undecided:
            return False
        retry, judge = self._retries.get(case.identity), self._judges.active()
        if retry and (retry[1].via != "reply" or (judge and judge.may_release(case.hold))):
            earlier, approval = retry
            self._forget(earlier)
            case.give_back = lambda: self._restore_retry(earlier, approval)
            return self.decide(case, replace(approval, seq=case.seq))
        allowed = self.allowances.use(case)
        return allowed is not None and self.decide(case, allowed)

    def _restore_retry(self, earlier: Case, approval: Approval) -> None:
        self.by_id[earlier.id] = earlier
        self._unrun.append(earlier)
        self._retries[earlier.identity] = earlier, approval
        self.show(earlier)

    def _remember(self, case: Case, approval: Approval) -> None:
        by = f" by {approval.by}" if approval.by else ""
        self.verdicts[case.id] = f"{case.id} was already {OUTCOMES[approval.verdict]}{by}"
        if len(self.verdicts) > VERDICTS_KEPT:
            del self.verdicts[next(iter(self.verdicts))]

    def _forget(self, case: Case) -> None:
        self.by_id.pop(case.id, None)
        self._run.board.remove(case.id)
        if case in self._unrun:
            self._unrun.remove(case)
        if case.released_by:
            self._retries.pop(case.identity, None)
