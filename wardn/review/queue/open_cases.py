"""The queue's cases, and the ways to answer one: at once, late for a retry, or through an allowance."""

import itertools
import time
from collections import deque

from msgspec.structs import replace

from wardn.base.bounded import keep_newest
from wardn.core.events import Decided
from wardn.core.records import Approval
from wardn.judge.loading import JudgeLoader
from wardn.review.items import brief
from wardn.review.queue.activity_log import ActivityLog, outcome_of
from wardn.review.queue.allowances import Allowances, covers
from wardn.review.queue.cases import Case
from wardn.review.queue.jobs import return_grant
from wardn.run.channels import Run

UNRUN_KEPT = 200  # calls that ended without a person's verdict, and can still be approved for a retry
VERDICTS_KEPT = 5000
RECENT_S = 60


class OpenCases:
    """Only the review queue's own task uses it.

    A case is open until `close`. One that then did not run, and has no person's verdict, stays among the unrun.
    `release` makes such a case wait for a retry, which the next identical call uses up.

    Open cases of one agent with identical calls are twins. A permission is a late approval or an allowance.
    """

    def __init__(self, run: Run, activity: ActivityLog, judges: JudgeLoader) -> None:
        self.by_id: dict[str, Case] = {}  # open ones, and those that a late approval can still release
        self.verdicts: dict[str, str] = {}  # what to tell a reviewer who comes second
        self.allowances = Allowances()
        self._run, self._activity, self._judges = run, activity, judges
        self._retries: dict[tuple[str, str], tuple[Case, Approval]] = {}
        self._unrun: deque[Case] = deque()
        self._open: dict[tuple[str, str], dict[int, Case]] = {}  # by identity and seq, in a live run
        self._approved: dict[tuple[str, str], tuple[str, float]] = {}  # the latest ids and times, by identity

    def add(self, case: Case) -> None:
        self.by_id[case.id] = case
        if self._run.settings.presence != "live":
            return
        earlier, approved_at = self._approved.get(case.identity, ("", 0.0))
        if case.opened - approved_at < RECENT_S:
            case.notes.append(f"The identical call {earlier} was approved moments ago, so this may be a retry.")
        identical = self._open.setdefault(case.identity, {})
        if first := next(iter(identical.values()), None):
            case.twins, case.previewed = first.twins or first.id, first.previewed  # twins share their previews
            if not first.twins:
                self._label(first, first.id)
        identical[case.seq] = case

    def get(self, seq: int) -> Case | None:
        return self.by_id.get(f"q{seq}")

    def show(self, case: Case) -> None:
        case.shown = True
        self._run.board.put(brief(case.item()))

    def show_all(self) -> None:
        """Bring the board up to date, after a fleet has restored the cases from a checkpoint."""
        for id in self._run.board.items.keys() - self.by_id.keys():
            self._run.board.remove(id)
        for case in self.by_id.values():
            if case.shown:
                self.show(case)

    def decide(self, case: Case, approval: Approval, repeats: int = 0) -> bool:
        """Answer a hold. False if it already has an answer, or needs other reviewers.

        An approved call runs once for all its twins, except those among the next `repeats` calls like it.
        """
        if not (case.undecided and case.accepts(approval)):
            return False
        case.answer = replace(approval, scores=approval.scores or case.scores)
        twins: list[int] = []
        if approval.verdict == "approve" and case.twins:
            alike = (other.seq for other in self.by_id.values() if other.undecided and covers(case.hold, other.hold))
            apart = set(itertools.islice(alike, repeats))
            twins = [seq for seq, other in self._open[case.identity].items() if other.undecided and seq not in apart]
        if self._run.owns(case.hold.id):
            self._run.governor.post(Decided(case.answer, tuple(twins), case.expects))
        return True

    def close(self, case: Case, outcome: Approval) -> None:
        case.outcome = outcome
        self._leave_twins(case)
        if outcome.verdict == "approve" and case.hold.attempt.effect != "read":
            self._approved.pop(case.identity, None)
            self._approved[case.identity] = case.id, time.time()
            keep_newest(self._approved, VERDICTS_KEPT)
        if outcome.verdict != "approve":
            self._give_back(case)
        case.retry = None
        self._activity.ended(case, outcome)
        self._keep_verdict(case, outcome)
        if self._run.settings.presence == "live" and outcome.verdict in ("timeout", "cancelled"):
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
        if case.released_by or not case.accepts(approval):
            return False
        case.released_by, case.state = approval.by, "retry"
        self.show(case)
        self._keep_verdict(case, approval)
        self._activity.ended(case, approval, "approved late")
        if earlier := self._retries.get(case.identity):
            self._forget(earlier[0])
        self._retries[case.identity] = case, approval
        self.use_permissions()
        return True

    def dismiss(self, case: Case, denial: Approval) -> None:
        """Put a call that did not run beyond any late approval."""
        item = case.item()
        self._keep_verdict(case, denial)
        self._activity.announce("dismissed", id=case.id, tool=item.tool, summary=item.summary, by=denial.by)
        self._forget(case)

    def use_permissions(self) -> int:
        """Release the waiting calls that are now covered, and count them."""
        answered: set[tuple[str, str]] = set()  # identities whose other holds will end as twins
        return sum(self.use_permission(case, answered) for case in list(self.by_id.values()))

    def use_permission(self, case: Case, answered: set[tuple[str, str]]) -> bool:
        """Release the case if a late approval or an allowance covers it."""
        if not case.undecided or case.identity in answered:
            return False
        retry, judge = self._retries.get(case.identity), self._judges.active()
        if retry and not (case.accepts(retry[1]) and case.hold.attempt.over in ("", retry[0].hold.attempt.over)):
            retry = None  # it was approved on easier terms
        if retry and (retry[1].via != "reply" or (judge and judge.may_release(case.hold))):
            earlier, approval = retry
            self._forget(earlier)
            case.retry = retry
            case.expects, approval, repeats = earlier.expects, replace(approval, seq=case.seq), False
        elif allowed := self.allowances.use(case.hold):
            case.allowance, repeats = allowed
            approval = Approval(case.seq, "approve", case.allowance.by, via="allowance", proved=case.allowance.proved)
        else:
            return False
        if repeats:
            case.twins = ""  # each of them runs in its own right
        else:
            answered.add(case.identity)
        return self.decide(case, approval)

    def _leave_twins(self, case: Case) -> None:
        identical = self._open.get(case.identity, {})
        identical.pop(case.seq, None)
        if not identical:
            self._open.pop(case.identity, None)
        elif len(identical) == 1 and (last := next(iter(identical.values()))).undecided:
            self._label(last, "")

    def _label(self, case: Case, twins: str) -> None:
        case.twins = twins
        if case.shown:
            self.show(case)

    def _give_back(self, case: Case) -> None:
        """The call did not run, so the permission or grant that answered it can be used again."""
        if case.allowance and case.allowance.left is not None:
            case.allowance.left += 1
        if case.grant and self._run.owns(case.hold.id):
            return_grant(*case.grant)
        if case.retry:
            earlier = case.retry[0]
            self.by_id[earlier.id] = earlier
            self._unrun.append(earlier)
            self._retries[earlier.identity] = case.retry
            self.show(earlier)

    def _keep_verdict(self, case: Case, approval: Approval) -> None:
        by = f" by {approval.by}" if approval.by else ""
        self.verdicts[case.id] = f"{case.id} was already {outcome_of(approval)}{by}"
        keep_newest(self.verdicts, VERDICTS_KEPT)

    def _forget(self, case: Case) -> None:
        self.by_id.pop(case.id, None)
        self._run.board.remove(case.id)
        if case in self._unrun:
            self._unrun.remove(case)
        if case.released_by:
            self._retries.pop(case.identity, None)
