"""What each call of a run changed, as diffs: from the project's snapshots, or from the call's capture."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wardn.audit.calls import Ledger
from wardn.audit.naming import telling_values
from wardn.base.errors import WardnError
from wardn.core.recorded import RecordedCall
from wardn.revert.masks import Mask, run_mask
from wardn.revert.snapshots import attribution, patch, upkeep
from wardn.revert.snapshots.attribution import Span
from wardn.revert.snapshots.finding import store_of_run
from wardn.review.preview import compare

MOST_FILES = 100  # of one call
MOST_LINES = 5000  # of one file


class RunDiffs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._mask: Mask | None = None

    def of_files(self, seq: int) -> list[dict[str, Any]]:
        if self._store is None:
            return []
        folder, of_run = self._store
        with upkeep.opened(folder) as store:
            self._mask = self._mask or run_mask(self._ledger, store)
            calls = [*filter(of_run, attribution.spans(store, "seq = ?", seq))]
            changes = itertools.islice(patch.file_changes(store, calls, self._mask), MOST_FILES)
            return [_from_patch(path, lines) for _, path, lines in changes]

    def of_capture(self, call: RecordedCall) -> list[dict[str, Any]]:
        assert call.capture
        state, args, where = call.capture.state, call.attempt.args, call.capture.args
        if "exists" not in state or not isinstance(before := state.get("value", ""), str):
            return []
        if self._ledger.legacy:
            before, where = self._legacy_mask([before, where])
        preview = compare(before if state["exists"] else None, args, where)
        if preview.kind == "current" or not preview.lines:
            return []
        return [_capped(" ".join(telling_values(where)), preview.lines)]

    @functools.cached_property
    def _store(self) -> tuple[Path, Callable[[Span], bool]] | None:
        return store_of_run(self._ledger.path)

    @functools.cached_property
    def _legacy_mask(self) -> Mask:
        return run_mask(self._ledger)


def patch_of(ledger: Ledger, since: float) -> list[str]:
    """A run's changes as one diff. It comes all at once, so that a pager does not keep the store from a session."""
    if ledger.legacy or (found := store_of_run(ledger.path)) is None:
        raise WardnError("no snapshots of this run are here; they stay on the agent's machine, for its keep_days")
    folder, of_run = found
    with upkeep.opened(folder) as store:
        calls = [span for span in attribution.spans(store) if of_run(span) and span.started >= since]
        return list(patch.patch(store, calls, run_mask(ledger, store)))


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
    return {"path": path, "lines": lines[:MOST_LINES], "note": f"{more:,} more lines are not shown" if more > 0 else ""}
