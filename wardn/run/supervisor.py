"""The supervisor: one run, from loading its policy to sealing its ledger. Every door opens its run here."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import trio

from wardn.audit.history import retention
from wardn.base import trace
from wardn.judge.loading import JudgeLoader
from wardn.ledger import runs
from wardn.review.queue.actor import ReviewQueue
from wardn.run.channels import Run
from wardn.run.file_store import open_file_store
from wardn.run.governor import Governor
from wardn.run.intake import Intake
from wardn.run.messages import Stop
from wardn.run.opening import Opening
from wardn.run.replies import deliver_replies
from wardn.run.settings import RunSettings
from wardn.run.store import Store
from wardn.run.workers import Workers

PRUNE_EVERY_S = 3600.0
RETENTION_POLL_S = 5.0

OpenStore = Callable[[Opening], Awaitable[Store]]


@contextlib.asynccontextmanager
async def open_run(
    settings: RunSettings,
    workers: Workers | None = None,
    review: Callable[[Run], Awaitable[None]] | None = None,
    open_store: OpenStore = open_file_store,
) -> AsyncIterator[Run]:
    """Leaving the block ends the run at once: holds are cancelled, running calls marked unknown, the ledger sealed.

    Simulations pass their own `workers`, and a `review` that reads the review queue's mailbox in its place.
    """
    opening = Opening(settings, workers or Workers())
    store = await open_store(opening)
    run = store.run
    if trace.is_wanted():
        from wardn.run.tracing import Tracing

        run.tracing = Tracing(run.key or settings.run_id)
    governor = Governor(store, opening.watch, opening.known)

    async def supervise(task_status: trio.TaskStatus[None]) -> None:
        # Shielded: the actors outlive a cancelled door, until `Stop` has passed through them all.
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as background:
                background.start_soon(_keep_state_bounded, run, run.key)
                judges = JudgeLoader(run, background)
                async with trio.open_nursery() as actors:
                    actors.start_soon(Intake(run, judges).run)
                    actors.start_soon(governor.run)
                    actors.start_soon(deliver_replies, run)
                    if review:
                        actors.start_soon(review, run)
                    else:
                        await actors.start(ReviewQueue(run, judges).run)
                    task_status.started()
                background.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            try:
                with trio.CancelScope(shield=True):
                    await nursery.start(supervise)
                yield run
            finally:
                run.stopping = True
                run.intake.post(Stop())
    finally:
        run.intake.close()
        if run.tracing:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(run.tracing.close)


async def _keep_state_bounded(run: Run, key: str) -> None:
    """Prune the state folder at the start, every hour, and when a reload has changed `retention_days`."""
    days, due, fresh_s = run.rules.policy.retention_days.calls, trio.current_time(), PRUNE_EVERY_S
    while True:
        if days != (days := run.rules.policy.retention_days.calls) and key:
            await run.workers.disk(runs.retention_changed, key, days)
            due, fresh_s = trio.current_time(), 0
        if trio.current_time() >= due:
            with trio.CancelScope(shield=True):  # so that a short run prunes too
                await run.workers.aside(retention.prune, fresh_s)
            due = trio.current_time() + PRUNE_EVERY_S
        await trio.sleep(RETENTION_POLL_S)
