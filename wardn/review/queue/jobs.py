"""A job's held call, with nobody there: it runs on a grant or a card, or is refused and leaves an escalation."""

import functools
import math
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.records import Approval
from wardn.review import store
from wardn.review.items import brief, full_name
from wardn.review.queue.cases import Case
from wardn.review.targets import is_cleared, naming, targets_of

if TYPE_CHECKING:
    from wardn.review.queue.actor import ReviewQueue


async def settle(queue: "ReviewQueue", case: Case) -> None:
    item = case.item
    case.waiting.deadline = math.inf  # each step has its own limit, and a timeout would leave no escalation
    try:
        # Once the store has changed, a cancellation must not keep us from acting on it.
        if grant := await trio.to_thread.run_sync(store.take_grant, item.job, case.hold.digest):
            case.give_back = functools.partial(_return_grant, *grant)
            if not queue.decide(case, Approval(item.seq, "approve", grant[1], via="grant")):
                case.give_back()
            return
        if verdict := await _consult_cards(queue, case):
            queue.decide(case, verdict)
            return
        reason = await _escalate(queue, case)
    except WardnError as error:
        log.warning(str(error))
        reason = "nobody is here to approve it, and no escalation could be saved"
    queue.decide(case, Approval(item.seq, "deny", "", reason, "escalation"))


async def _consult_cards(queue: "ReviewQueue", case: Case) -> Approval | None:
    item, policy = case.item, queue.governor.policy
    if not is_cleared(policy, item.job, item.server, item.tool):
        return None
    if (verdict := await queue.consult_judge(case)) or case.scores:  # with scores, its note names the targets
        return verdict
    if len(item.notes) == len(case.concerns):
        active = policy.judge and policy.judge.enabled
        item.notes.append("only a person can release this call" if active else "there is no judge")
    item.notes[-1] += f"; not cleared: {naming(targets_of(queue.governor.book.subject(case.hold.attempt)))}"
    return None


async def _escalate(queue: "ReviewQueue", case: Case) -> str:
    """Returns what the agent is told."""
    item = replace(case.item, state="escalated", expires=None, preview=False)
    left = await trio.to_thread.run_sync(store.escalate, item.job, case.hold.digest, queue.board.about.policy, item)
    case.escalation = item.id = left.id
    if left.new:
        log.info(f"{full_name(item)} was escalated: wardn review approve {left.id} --by NAME", id=left.id)
        queue.notify(brief(item))
    waits = f"escalation {left.id} waits for a person; once approved, job {item.job} may make this exact call"
    return "; ".join(filter(None, [*item.notes[len(case.concerns) :], left.last_denial, waits]))


def _return_grant(escalation: str, reviewer: str) -> None:
    """Rare and brief enough to do on the event loop, which may be ending."""
    try:
        store.move(escalation, "used", "granted", reviewer)
    except WardnError as error:
        log.warning(str(error))
