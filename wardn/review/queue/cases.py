"""All that the review queue knows of one hold."""

import time

import trio

from wardn.base.errors import WardnError
from wardn.core.commands import Hold
from wardn.core.records import Approval, Reviewer
from wardn.core.reviewers import counts_for, falls_short, lacking, person
from wardn.policy.schema import UNTRUSTED_MARK
from wardn.review.items import summary
from wardn.review.protocol import Approve, Item, State
from wardn.review.queue.allowances import Allowance
from wardn.review.queue.messages import Requested


class Case:
    """A hold in the review queue.

    It is undecided at first. Then it has the `answer` that the queue has sent to the governor, and then the governor's
    `outcome`. The two may differ, since a cancellation can reach the governor first.

    Reviewers see its `state`. That is "open" until the outcome. A case that ended without running stays a while as
    "timeout" or "cancelled", and becomes "retry" if it is approved late: then one identical call may run.
    """

    def __init__(self, hold: Hold, timeout_s: float, job: str) -> None:
        self.hold, self.job = hold, job
        self.seq = hold.attempt.seq
        self.id = f"q{self.seq}"
        self.identity = (hold.attempt.agent, hold.digest)  # what an identical retry shares
        self.opened = time.time()
        self.expires = self.opened + timeout_s
        self.state: State = "open"
        self.shown = False  # to reviewers, which it is not while the judge has it
        self.undoable = hold.undoable
        self.notes = list(filter(None, [hold.grounds, *hold.concerns]))
        self.notes += [f"`{name}` is sent with the true value of its placeholder" for name in hold.attempt.unmasked]
        self.scores: dict[str, float] | None = None  # the judge's, where it left the call to a person
        self.answer: Approval | None = None
        self.outcome: Approval | None = None
        self.twins = ""  # the label of its set, once an identical hold has been open beside it
        self.shared_with: list[str] = []  # the twins that get its result
        self.previewed: dict[str, str] = {}  # by reviewer: a digest of the target's state in their last preview
        self.last_read = ""  # the digest of the newest such state
        self.expects = ""  # the digest of the state that its approval holds for
        self.agreed: tuple[Reviewer, ...] = ()
        self.escalation = ""  # the id of the one that a job left for this call
        self.released_by = ""  # who, after it had ended, let one identical retry through
        # What the answer used up, which goes back should it come too late.
        self.allowance: Allowance | None = None
        self.retry: tuple[Case, Approval] | None = None
        self.grant: tuple[str, str] | None = None
        self.tasks: list[trio.CancelScope] = []  # those that look for its answer
        self.requests: list[tuple[Requested, bool]] = []  # that wait for the outcome; True if it gave the answer

    @property
    def undecided(self) -> bool:
        return self.answer is None and self.outcome is None

    @property
    def needs(self) -> list[str]:
        return lacking(self.hold.reviewers, self.agreed, self.hold.attempt.agent)

    def agree(self, request: Approve) -> None:
        """Count a reviewer's yes, where the rule says whose it needs. Raises WardnError if this one does not count."""
        reviewer, needs = Reviewer(request.by, request.groups), f"{self.id} needs {', and '.join(self.needs)}"
        if not request.proved:
            raise WardnError(f"{needs}; only a name that a reviewer's token proves to `wardn serve` counts")
        if any(person(other.name) == person(reviewer.name) for other in self.agreed):
            raise WardnError(f"{reviewer.name} has already agreed; {needs}")
        if not any(counts_for(reviewer, need, self.hold.attempt.agent) for need in self.hold.reviewers):
            raise WardnError(f"{needs}, and {reviewer.name} is not one")
        self.agreed += (reviewer,)

    def accepts(self, approval: Approval) -> bool:
        return not falls_short(self.hold.reviewers, approval, self.hold.attempt.agent)

    def item(self) -> Item:
        """The case as reviewers are sent it."""
        attempt = self.hold.attempt
        return Item(
            id=self.id,
            state=self.state,
            seq=self.seq,
            server=attempt.server,
            tool=attempt.tool,
            agent=attempt.agent,
            summary=summary(attempt.args),
            args=attempt.args,
            rule=attempt.matched_rule,
            reason=attempt.reason,
            effect=attempt.effect,
            cost=attempt.cost,
            undoable=self.undoable,
            tainted=self.hold.tainted,
            marks=[mark for mark in self.hold.marks if mark != UNTRUSTED_MARK],
            over=attempt.over,
            agreed=[reviewer.name for reviewer in self.agreed],
            needs=self.needs,
            notes=list(self.notes),
            preview=self.hold.preview is not None,
            opened=self.opened,
            expires=self.expires if self.state == "open" else None,
            job=self.job,
            by=self.released_by,
            twins=self.twins if self.state == "open" else "",
        )
