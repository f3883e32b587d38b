"""Reading what a held call would change: when someone looks, and again when they approve it."""

import hmac
import os

import trio
from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.core import undo
from wardn.core.commands import Hold
from wardn.policy.schema import DEFAULT_ABSENT
from wardn.review.protocol import Item, Preview, Reply
from wardn.review.queue.messages import Previewed, Rechecked, Replied, Requested
from wardn.run.channels import Run

PREVIEW_S = 5
SETTLE_S = 1.1  # long enough for a timestamp in the answer to change
SETTLE_TRIES = 2

UNSTABLE = "It differs each time that it is read, so an approval holds whatever is there."

_KEY = os.urandom(16)


def basis_of(digest: str) -> str:
    """A digest as reviewers get it. A plain hash would let them test guesses at a masked secret."""
    return digest and hmac.digest(_KEY, digest.encode(), "sha256").hex()[:32]


async def show_with_preview(run: Run, item: Item, hold: Hold, asked: Requested, last_read: str) -> None:
    try:
        reply = await _previewed(run, item, run.true_holds.get(hold.id, hold), asked.request.by, last_read)
    except WardnError as error:
        reply = Reply(ok=False, message=str(error))
    run.share(Replied(asked.ref, reply))


async def _previewed(run: Run, item: Item, hold: Hold, by: str, last_read: str) -> Reply:
    """A target that differs from its last read is read again, to tell a real change from one that never settles."""
    from wardn.review.preview import compare

    assert hold.preview
    rules, where = run.rules, hold.preview.args
    state, digest = await _read(run, hold)
    stable = last_read in ("", digest) or not digest
    for _ in range(SETTLE_TRIES):
        if not stable:
            await trio.sleep(SETTLE_S)
            earlier, (state, digest) = digest, await _read(run, hold)
            stable = digest == earlier
    if state is not None:
        item.undoable = hold.undoable and "exists" in state
    run.share(Previewed(item.seq, by, item.undoable, digest, stable))
    if state is None or not digest:
        problem = state.get("failed", "what is there now is not text") if state else "the server gave no answer"
        return Reply(ok=True, item=item, preview=Preview("failed", problem=rules.mask(problem)))

    def diff() -> Preview:
        addressing = [name for name, value in hold.args.items() if value in where.values()]
        # Masked together, so that one secret on both sides gets one placeholder.
        args, before = rules.mask([hold.args, state.get("value")], item.seq)
        return compare(before, args, addressing)

    preview = await trio.to_thread.run_sync(diff, abandon_on_cancel=True)
    preview.basis, preview.problem = (basis_of(digest), "") if stable else ("", UNSTABLE)
    return Reply(ok=True, item=item, preview=preview)


async def recheck(run: Run, hold: Hold, asked: Requested, basis: str) -> None:
    """Pass an approval back to the queue if its target is as it was shown. Otherwise refuse it, and the hold stays."""
    id = f"q{hold.attempt.seq}"
    try:
        _, digest = await _read(run, run.true_holds.get(hold.id, hold))
        if basis_of(digest) != basis:
            what = "has changed since it was shown" if digest else "can no longer be read"
            raise WardnError(f"{id} was not approved: what it acts on {what}. Look at it again")
    except WardnError as error:
        run.share(Replied(asked.ref, Reply(ok=False, message=str(error))))
    else:
        run.share(Rechecked(asked, digest))


async def _read(run: Run, hold: Hold) -> tuple[undo.State | None, str]:
    """The target's state, or None if no answer came; and its digest, if it says what is there."""
    assert hold.preview
    answer = None
    with trio.move_on_after(PREVIEW_S):
        answer = await run.runner(hold.attempt.server).ask(replace(hold.preview))
    if answer is None:
        return None, ""
    capture = next((rule.capture for rule in run.rules.policy.rules if rule.id == hold.attempt.matched_rule), None)
    state = undo.read_state(answer, capture.absent if capture else DEFAULT_ABSENT, hold.preview.args)
    return state, run.state_digest(state) if "exists" in state else ""
