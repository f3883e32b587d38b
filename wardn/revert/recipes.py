"""One call's recorded undo with its secrets put back, and the comparisons that say whether it may run."""

from typing import Any

import msgspec

from wardn.base.jsontext import dumps, loads, strings
from wardn.base.utf8 import to_bytes
from wardn.core.records import Capture, Reversal, Step
from wardn.core.undo import State, fingerprint, is_lossy
from wardn.guards.placeholders import restore
from wardn.ledger.vault import UndoSecrets
from wardn.policy.schema import DEFAULT_ABSENT, listed
from wardn.revert.changes import Change

OTHER_KEYS = "..."  # set to true in an expected object: there may be more, as other keys or further items of lists

Check = dict[str, Any]


class Recipe(msgspec.Struct):
    steps: list[Step] = []
    check: Check | None = None
    read: Step | None = None  # the capture's read, if it was made
    absent: str = DEFAULT_ABSENT
    before: State = {}
    secrets: dict[str, str] = {}

    def is_as_before(self, now: State) -> bool:
        return "exists" in self.before and self.before == now

    def fails_as_before(self, now: State) -> bool:
        return "failed" in self.before and bool(self.before["failed"] == now.get("failed", now.get("value")))

    def writes_back(self, step: Step) -> bool:
        return "value" in self.before and self.before["value"] in strings(step.args)

    def is_idle(self, change: Change) -> bool:
        """Whether the ledger itself shows that the call changed nothing, as a dry run or a repeat does."""
        if change.ended == "unknown" or self.check is None or not holds(self.check, self.before):
            return False
        # A capture may miss what its call changes, so a call that succeeded is idle only if its undo is, too.
        return change.ended == "error" or all(self._restates(step, change) for step in self.steps)

    def _restates(self, step: Step, change: Change) -> bool:
        return (
            self.writes_back(step)
            or step == Step(change.tool, change.args)
            or (bool(step.args) and all(value == [] for value in step.args.values()))
        )


def recipe_of(change: Change, vault: UndoSecrets) -> Recipe:
    """Raises WardnError if masked parts of it cannot be restored."""
    recipe = Recipe()
    pieces: list[Capture | Reversal | None] = [change.capture, change.reversal]
    for piece in filter(None, pieces):
        secrets = vault.recall(change.seq, piece)
        recipe.secrets = recipe.secrets | secrets
        if piece.undo is not None:
            recipe.steps = [Step(step.tool, restore(step.args, secrets), step.server) for step in listed(piece.undo)]
        if piece.check is not None:
            recipe.check = restore(piece.check, secrets)
        if isinstance(piece, Capture):
            recipe.before, recipe.absent = restore(piece.state, secrets), piece.absent or DEFAULT_ABSENT
            recipe.read = None if "unresolved" in piece.state else Step(piece.tool, restore(piece.args, secrets))
    if recipe.before.get("exists") and not _is_whole(recipe.before.get("value")):  # 0.3.0 recorded such undos
        recipe.before, recipe.steps = {"lossy": True}, []
    return recipe


def holds(check: Check, state: State) -> bool:
    if check.get("expect_absent"):
        return state.get("exists") is False
    if not state.get("exists"):
        return False
    if "sha256" in check:
        return bool(fingerprint(state["value"]) == check["sha256"])
    if "expect" not in check:
        return False
    expected = check["expect"]
    if isinstance(expected, str):
        return bool(state["value"] == expected)
    try:
        found = loads(to_bytes(state["value"]))
    except ValueError:
        return False
    if isinstance(expected, dict) and expected.get(OTHER_KEYS) is True:
        return _contains(found, {key: value for key, value in expected.items() if key != OTHER_KEYS})
    return bool(found == expected)


def _contains(found: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(_contains(found.get(key), value) for key, value in expected.items())
    if isinstance(expected, list):
        if not isinstance(found, list):
            return False
        whole = {dumps(item, sort=True) for item in found}
        partial = (item for item in expected if dumps(item, sort=True) not in whole)
        return all(any(_contains(each, item) for each in found) for item in partial)
    return bool(found == expected)


def _is_whole(value: Any) -> bool:
    return isinstance(value, str) and not is_lossy(value)
