"""Allowances: a reviewer's approval of further calls like the one that they saw."""

import msgspec

from wardn.core.commands import Hold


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


def _reasons_held(hold: Hold) -> tuple[object, ...]:
    call = hold.attempt
    doubts = hold.undoable, hold.marks, hold.person, hold.reviewers, call.over, hold.concerns
    return call.server, call.tool, call.agent, call.matched_rule, call.effect, doubts


def covers(seen: Hold, other: Hold) -> bool:
    """An allowance covers only what its reviewer saw: another rule, a concern, taint or a higher cost asks again."""
    return _reasons_held(other) == _reasons_held(seen) and other.attempt.cost <= seen.attempt.cost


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

    def use(self, hold: Hold) -> tuple[Allowance, bool] | None:
        """Use up one call of the cheapest allowance that covers the hold.

        Also says whether its reviewer asked for a number of repeats of this very call, so that its twins run too.
        """
        for seen, allowance in self._all:
            if allowance.left != 0 and covers(seen, hold):
                if allowance.left is not None:
                    allowance.left -= 1
                return allowance, allowance.left is not None and seen.digest == hold.digest
        return None
