"""A job's held call, with nobody there: it runs on a grant or a card, or is refused and leaves an escalation."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.commands import Hold
from wardn.core.records import Approval
from wardn.review import store
from wardn.review.items import full_name
from wardn.review.protocol import Item
from wardn.review.queue.messages import Finding
from wardn.review.targets import is_cleared, short_list, targets_of
from wardn.run.channels import Run

if TYPE_CHECKING:
    from wardn.judge.reviewer import RunJudge


async def settle(run: Run, judge: "RunJudge | None", hold: Hold, item: Item, notify: Callable[[Item], None]) -> Finding:
    finding = Finding(item.seq)
    try:
        # Once the store has changed, no checkpoint may keep the finding from the queue.
        if grant := await trio.to_thread.run_sync(store.take_grant, item.job, hold.digest):
            escalation, by, proved = grant
            approval = Approval(item.seq, "approve", by, via="grant", proved=proved)
            return Finding(item.seq, approval, grant=(escalation, by), replica=run.replica)
        if is_cleared(run.rules.policy, item.job, item.server, item.tool):
            finding = await _consult_cards(run, judge, hold)
        if finding.approval:
            await close_escalation(item.job, hold.digest)
            return finding
        item = replace(item, state="escalated", expires=None, preview=False, notes=item.notes + finding.notes)
        left = await trio.to_thread.run_sync(store.escalate, item.job, hold.digest, run.board.about.policy, item)
    except WardnError as error:
        log.warning(str(error))
        reason = "nobody is here to approve it, and no escalation could be saved"
    else:
        finding.escalation = item.id = left.id
        if left.new:
            log.info(f"{full_name(item)} was escalated: wardn review approve {left.id} --by NAME", id=left.id)
            notify(item)
        waits = f"escalation {left.id} waits for a person; once approved, job {item.job} may make this exact call"
        reason = "; ".join(filter(None, [*finding.notes, left.last_denial, waits]))
    return replace(finding, approval=Approval(item.seq, "deny", "", reason, "escalation"))


async def _consult_cards(run: Run, judge: "RunJudge | None", hold: Hold) -> Finding:
    finding = await judge.consult(hold) if judge else Finding(hold.attempt.seq, notes=["there is no judge"])
    if not (finding.approval or finding.scores):  # with scores, its note names the targets
        why = finding.notes[0] if finding.notes else "only a person can release this call"
        finding.notes = [f"{why}; not cleared: {short_list(targets_of(run.rules.book.subject(hold.attempt)))}"]
    return finding


async def close_escalation(job: str, digest: str) -> None:
    """The judge has let this call run, so an escalation from an earlier try needs no answer any more."""
    try:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(store.clear, job, digest)
    except WardnError as error:
        log.warning(str(error))


def return_grant(escalation: str, reviewer: str) -> None:
    """The event loop may be ending, so this is no task. A file is quick enough for the loop, but a database is not."""

    def move() -> None:
        try:
            store.change_state(escalation, "used", "granted", reviewer)
        except WardnError as error:
            log.warning(str(error))

    if store.shared:
        threading.Thread(target=move, daemon=False).start()
    else:
        move()
