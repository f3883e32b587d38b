"""Reading what a held call would change, only when someone looks, so that the diff is fresh."""

import trio
from msgspec.structs import replace

from wardn.core import undo
from wardn.core.commands import Hold
from wardn.policy.schema import DEFAULT_ABSENT
from wardn.review.protocol import Item, Preview, Reply
from wardn.review.queue.messages import Previewed
from wardn.run.channels import Run

PREVIEW_S = 5


async def show_with_preview(run: Run, item: Item, hold: Hold | None) -> Reply:
    """The reply to `show`. `hold` is None once it has ended."""
    if hold is None or hold.preview is None:
        return Reply(ok=True, item=item)
    from wardn.review.preview import compare

    rules, where, answer = run.rules, hold.preview.args, None
    with trio.move_on_after(PREVIEW_S):
        answer = await run.runner(item.server).ask(replace(hold.preview))
    capture = next((rule.capture for rule in rules.policy.rules if rule.id == item.rule), None)
    state = undo.read_state(answer, capture.absent if capture else DEFAULT_ABSENT, where)
    if answer is not None:
        item.undoable = hold.undoable and "exists" in state
        run.review.post(Previewed(item.seq, item.undoable))
    if "exists" not in state:
        problem = rules.mask(state.get("failed", "what is there now is not text"))
        return Reply(ok=True, item=item, preview=Preview("failed", problem=problem))

    def diff() -> Preview:
        addressing = [name for name, value in hold.args.items() if value in where.values()]
        # Masked together, so that one secret on both sides gets one placeholder.
        args, before = rules.mask([hold.args, state.get("value")], item.seq)
        return compare(before, args, addressing)

    return Reply(ok=True, item=item, preview=await trio.to_thread.run_sync(diff, abandon_on_cancel=True))
