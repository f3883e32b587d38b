"""Which calls of a run have been taken back outside its ledger: from snapshots, or through an ended run's servers."""

import os
from pathlib import Path

from wardn.ledger.runs import ListedRun
from wardn.revert.progress import undone_through_servers
from wardn.revert.snapshots import attribution, upkeep
from wardn.revert.snapshots.finding import spans_of
from wardn.revert.snapshots.locating import store_here


def undone_calls(run: ListedRun) -> dict[int, dict[str, bool]]:
    """By seq, as the page has it. A call is undone `partly` while some of its changes to files still stand."""
    if not os.path.exists(run.ledger):
        return {}
    found = _from_snapshots(run) | dict.fromkeys(undone_through_servers(Path(run.ledger), run.started), False)
    return {seq: {"partly": partly} for seq, partly in found.items()}


def _from_snapshots(run: ListedRun) -> dict[int, bool]:
    if not run.project or (folder := store_here(run.project)) is None:
        return {}
    with upkeep.opened(folder) as store:
        has_undone = "EXISTS (SELECT 1 FROM changes WHERE id > opened AND id <= closed AND undone_by > 0)"
        calls = [*filter(spans_of(run), attribution.spans(store, has_undone))]
        undone, standing = set(), set()
        for each in attribution.owned(store, store.root, calls):
            if each.change.undone_by:
                undone.add(each.span.seq)
            elif attribution.matters(store, each.change):
                standing.add(each.span.seq)
        return {seq: seq in standing for seq in undone}
