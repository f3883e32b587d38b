"""What each call of a run changed, as diffs for the page: from the project's snapshots, or from the call's capture."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from wardn.audit.calls import Ledger
from wardn.audit.naming import telling_values
from wardn.audit.v1.masking import DEFAULTS
from wardn.core.recorded import RecordedCall
from wardn.core.screening import Screening
from wardn.ledger.runs import run_of
from wardn.revert.snapshots import attribution, patch, upkeep
from wardn.revert.snapshots.attribution import Span
from wardn.revert.snapshots.finding import store_of_run
from wardn.review.preview import compare
from wardn.run.env_files import project_secrets

MOST_FILES = 100  # of one call
MOST_LINES = 5000  # of one file


def mask_of(ledger: Ledger) -> Callable[[Any], Any]:
    """The run's own patterns and its project's secrets, even where its policy turned masking off."""
    policy, run = DEFAULTS if ledger.legacy else ledger.policy(ledger.header), run_of(ledger.path)
    policy = msgspec.structs.replace(policy, secrets=msgspec.structs.replace(policy.secrets, enabled=True))
    return Screening(policy, project_secrets(run.project) if run and run.project else ()).mask


class RunDiffs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def of_files(self, seq: int) -> list[dict[str, Any]]:
        if self._store is None:
            return []
        folder, of_run = self._store
        with upkeep.opened(folder) as store:
            calls = [*filter(of_run, attribution.spans(store, "seq = ?", seq))]
            changes = itertools.islice(patch.file_changes(store, calls, self._mask), MOST_FILES)
            return [_from_patch(path, lines) for _, path, lines in changes]

    def of_capture(self, call: RecordedCall) -> list[dict[str, Any]]:
        assert call.capture
        state, args, where = call.capture.state, call.attempt.args, call.capture.args
        if "exists" not in state or not isinstance(before := state.get("value", ""), str):
            return []
        if self._ledger.legacy:
            before, where = self._mask([before, where])
        preview = compare(before if state["exists"] else None, args, where)
        if preview.kind == "current" or not preview.lines:
            return []
        return [_capped(" ".join(telling_values(where)), preview.lines)]

    @functools.cached_property
    def _store(self) -> tuple[Path, Callable[[Span], bool]] | None:
        return store_of_run(self._ledger.path)

    @functools.cached_property
    def _mask(self) -> Callable[[Any], Any]:
        return mask_of(self._ledger)


def _from_patch(path: str, lines: list[str]) -> dict[str, Any]:
    start = next((number for number, line in enumerate(lines) if line.startswith("@@")), None)
    if start is None:
        return {
            "path": path,
            "lines": [],
            "note": "; ".join(line for line in lines if not line.startswith("diff --git")),
        }
    return _capped(path, lines[start:])


def _capped(path: str, lines: list[str]) -> dict[str, Any]:
    more = len(lines) - MOST_LINES
    return {"path": path, "lines": lines[:MOST_LINES], "note": f"{more:,} more lines are not shown" * (more > 0)}
