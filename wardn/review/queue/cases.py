"""The review queue's memory: each hold as a case, and the permissions that release holds without asking again."""

import time
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.core.commands import Hold
from wardn.core.records import Approval, Reviewer
from wardn.core.reviewers import counts_for, falls_short, lacking
from wardn.policy.schema import UNTRUSTED_MARK
from wardn.review.items import summary
from wardn.review.protocol import Approve, Item, State
from wardn.review.queue.messages import Requested


class Case:
    """A hold in the review queue. It is undecided at first, then has our `claim`, and then the governor's `outcome`.

    The two may differ, since a cancellation can reach the governor first. A case that ended without running stays a
    while longer, because a late approval can still release an identical retry.
    """

    def __init__(self, hold: Hold, timeout_s: float, job: str) -> None:
        self.hold, self.job = hold, job
        self.seq = hold.attempt.seq
        self.id = f"q{self.seq}"
        self.identity = (hold.attempt.agent, hold.digest)  # what an identical retry shares
        self.opened = time.time()
        self.expires = self.opened + timeout_s
        self.state: State = "open"
        self.shown = False
        self.undoable = hold.undoable
        self.notes = list(filter(None, [hold.grounds, *hold.concerns]))
        self.notes += [f"`{name}` is sent with the true value of its placeholder" for name in hold.attempt.unmasked]
        self.scores: dict[str, float] | None = None  # the judge's, where it left the call to a person
        self.claim: Approval | None = None
        self.outcome: Approval | None = None
        self.twins = ""  # the label of its set, once an identical hold has been open beside it
        self.shared_with: list[str] = []  # the twins that get its result
        self.diffed: dict[str, str] = {}  # the digest of the state that each reviewer was last shown, by name
        self.last_read = ""  # the digest of the newest such state
        self.expects = ""  # the one that its approval holds for
        self.agreed: tuple[Reviewer, ...] = ()
        self.escalation = ""
        self.released_by = ""  # who, after it had ended, let one identical retry through
        # What the claim used up, which goes back should it come too late.
        self.allowance: Allowance | None = None
        self.retry: tuple[Case, Approval] | None = None
        self.grant: tuple[str, str] | None = None
        self.tasks: list[trio.CancelScope] = []  # those that look for its answer
        self.requests: list[tuple[Requested, bool]] = []  # that wait for the outcome; True for the claim's own

    @property
    def undecided(self) -> bool:
        return self.claim is None and self.outcome is None

    @property
    def needs(self) -> list[str]:
        return lacking(self.hold.reviewers, self.agreed, self.hold.attempt.agent)

    def agree(self, request: Approve) -> None:
        """Count a reviewer's yes, where the rule says whose it needs. Raises WardnError if this one does not count."""
        reviewer, needs = Reviewer(request.by, request.groups), f"{self.id} needs {', and '.join(self.needs)}"
        if not request.proved:
            raise WardnError(f"{needs}; only a name that a reviewer's token proves to `wardn serve` counts")
        if any(other.name == reviewer.name for other in self.agreed):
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


class Allowance(msgspec.Struct):
    id: str
    server: str
    tool: str
    agent: str
    rule: str
    by: str
    left: int | None  # None: the rest of the run
    cost: float  # the most that one call may cost
    proved: bool = False  # `by` is a token's name


def _grounds(hold: Hold) -> tuple[Any, ...]:
    call = hold.attempt
    doubts = hold.undoable, hold.marks, hold.person, hold.reviewers, call.over, hold.concerns
    return call.server, call.tool, call.agent, call.matched_rule, call.effect, doubts


def covers(seen: Hold, other: Hold) -> bool:
    """An allowance covers only what its reviewer saw: another rule, a concern, taint or a higher cost asks again."""
    return _grounds(other) == _grounds(seen) and other.attempt.cost <= seen.attempt.cost


class Allowances:
    def __init__(self) -> None:
        self._all: list[tuple[Hold, Allowance]] = []  # each with the hold that its reviewer saw, cheapest first
        self._made = 0

    def in_force(self) -> list[Allowance]:
        return [msgspec.structs.replace(allowance) for _, allowance in self._all if allowance.left != 0]

    def add(self, hold: Hold, by: str, calls: int | None, proved: bool) -> Allowance:
        """It replaces an allowance for the same calls."""
        self._made += 1
        call, id = hold.attempt, f"a{self._made}"
        allowance = Allowance(id, call.server, call.tool, call.agent, call.matched_rule, by, calls, call.cost, proved)
        kept = [
            (seen, one) for seen, one in self._all if one.left != 0 and not (covers(seen, hold) and covers(hold, seen))
        ]
        self._all = sorted([*kept, (hold, allowance)], key=lambda pair: pair[1].cost)
        return allowance

    def revoke(self, allowance_id: str) -> Allowance | None:
        found = next((allowance for _, allowance in self._all if allowance.id == allowance_id), None)
        self._all = [pair for pair in self._all if pair[1] is not found]
        return found

    def use(self, case: Case) -> tuple[Approval, bool] | None:
        """Also says whether the reviewer asked for a number of repeats of this very call, so that its twins run too."""
        found = next((pair for pair in self._all if pair[1].left != 0 and covers(pair[0], case.hold)), None)
        if found is None:
            return None
        seen, allowance = found
        if allowance.left is not None:
            allowance.left -= 1
            case.allowance = allowance
        repeats = allowance.left is not None and seen.digest == case.hold.digest
        return Approval(case.seq, "approve", allowance.by, via="allowance", proved=allowance.proved), repeats
