"""Show and decide escalations and grants. They outlast their runs, so each local reviewer reads them from the store."""

from collections.abc import Iterable
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.review import store
from wardn.review.board import Board
from wardn.review.protocol import About, Approve, ClearTaint, Deny, QueueRequest, Reply, Revoke, Show, Snapshot

KEY = "jobs"


def is_escalation(item_id: str) -> bool:
    return item_id.startswith("e")


def runs_among(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """Leaves out the snapshot of the escalations, which comes from the store and not from a run."""
    return [shot for shot in snapshots if shot.run != KEY]


class Escalations(Board):
    def __init__(self) -> None:
        super().__init__(KEY, About(name="jobs"))

    async def status(self) -> dict[str, Any]:
        return await refresh(self, None)

    async def handle(self, request: QueueRequest) -> Reply:
        if isinstance(request, ClearTaint):
            raise WardnError("only a live run has taint to clear")
        return await handle(self, request, None)


async def refresh(board: Board, job: str | None) -> dict[str, Any]:
    """Make the board show what the store holds. Returns what to add to its status."""
    try:
        async with board.refreshing:
            open_items = {item.id: item for item in await trio.to_thread.run_sync(store.open_items, job)}
            for number, entry in await trio.to_thread.run_sync(store.decisions, job, board.last_decision):
                board.last_decision = number
                board.add_to_feed(entry)
    except WardnError as error:
        return {"problem": str(error)}
    for item_id in [item_id for item_id in board.items if is_escalation(item_id) and item_id not in open_items]:
        board.remove(item_id)
    for item in open_items.values():
        if board.items.get(item.id) != item:
            board.put(item)
    return {}


async def handle(board: Board, request: Approve | Deny | Revoke | Show, job: str | None) -> Reply:
    """Carry out a request about an escalation. With a `job`, it must be one of that job's."""
    item = await trio.to_thread.run_sync(store.full_item, request.id)
    if job not in (None, item.job):
        raise WardnError(f"{item.id} belongs to another job")
    reason = message = ""
    match request:
        case Show():
            return Reply(ok=True, item=item)
        case Approve(allow=None):
            old, new, message = "escalated", "granted", f"job {item.job} may make this exact call once"
        case Approve():
            raise WardnError(f"{item.id} is an escalation, whose approval is good for one call only")
        case Deny():
            from wardn.guards.screen import Screen

            old, new, reason = "escalated", "denied", Screen().masking(0).mask(request.reason.strip())
        case Revoke():
            old, new = "granted", "revoked"
    await trio.to_thread.run_sync(store.change_state, item.id, old, new, request.by, reason, request.proved)
    await refresh(board, job)
    return Reply(ok=True, message=message)
