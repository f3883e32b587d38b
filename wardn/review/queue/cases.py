"""The review queue's memory: each hold as a case, and the permissions that release holds without asking again."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import msgspec
import trio

from wardn.core.records import Approval
from wardn.review.items import summary
from wardn.review.protocol import Item
from wardn.run.holds import Hold


class Case:
    def __init__(self, hold: Hold, timeout_s: float, job: str, note: str) -> None:
        attempt, now = hold.attempt, time.time()
        self.hold = hold
        self.item = Item(
            id=f"q{attempt.seq}",
            seq=attempt.seq,
            server=attempt.server,
            tool=attempt.tool,
            agent=attempt.agent,
            summary=summary(attempt.args),
            args=attempt.args,
            rule=attempt.matched_rule,
            reason=attempt.reason,
            effect=attempt.effect,
            cost=attempt.cost,
            undoable=hold.undoable,
            tainted=hold.tainted,
            notes=[text for text in (attempt.hold, note) if text],
            preview=hold.preview is not None,
            opened=now,
            expires=now + timeout_s,
            job=job,
        )
        self.concerns = tuple(self.item.notes)  # the guards'; the judge may add notes later
        self.scores: dict[str, float] | None = None  # the judge's, where it left the call to a person
        self.identity = (attempt.agent, hold.digest)  # what an identical retry shares
        self.waiting = trio.CancelScope(deadline=trio.current_time() + timeout_s)
        self.claim: Approval | None = None  # our answer, on its way to the governor
        self.give_back: Callable[[], None] | None = None  # returns what the claim used up, should it come too late
        self.outcome: Approval | None = None
        self.ended = trio.Event()
        self.escalation = ""
        self.released_by = ""  # who, after it had ended, let one identical retry through

    @property
    def undecided(self) -> bool:
        return self.claim is None and self.outcome is None


class Allowance(msgspec.Struct):
    id: str
    server: str
    tool: str
    agent: str
    rule: str
    by: str
    left: int | None  # None: the rest of the run


def _grounds(case: Case) -> tuple[Any, ...]:
    """An allowance covers only what its reviewer saw: another rule, a guard's concern or new taint asks again."""
    item = case.item
    return item.server, item.tool, item.agent, item.rule, item.effect, item.tainted, *case.concerns


class Permissions:
    def __init__(self) -> None:
        self.retries: dict[tuple[str, str], tuple[Case, Approval]] = {}
        self._allowances: dict[tuple[Any, ...], Allowance] = {}
        self._numbers = itertools.count(1)

    @property
    def allowances(self) -> list[Allowance]:
        return [allowance for allowance in self._allowances.values() if allowance.left != 0]

    def allow(self, case: Case, by: str, calls: int | None) -> Allowance:
        item = case.item
        allowance = Allowance(f"a{next(self._numbers)}", item.server, item.tool, item.agent, item.rule, by, calls)
        self._allowances[_grounds(case)] = allowance
        return allowance

    def revoke(self, allowance_id: str) -> Allowance | None:
        for grounds, allowance in self._allowances.items():
            if allowance.id == allowance_id:
                return self._allowances.pop(grounds)
        return None

    def use_allowance(self, case: Case) -> Approval | None:
        allowance = self._allowances.get(_grounds(case))
        if allowance is None or allowance.left == 0:
            return None

        def count(change: int = 1) -> None:
            if allowance.left is not None:
                allowance.left += change

        count(-1)
        case.give_back = count
        return Approval(case.item.seq, "approve", allowance.by, via="allowance")
