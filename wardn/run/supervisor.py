"""The supervisor: one run, from loading its policy to sealing its ledger. Every door opens its run here."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import trio

from wardn.audit.history import retention
from wardn.base import log, trace
from wardn.base.errors import WardnError
from wardn.base.home import at_home, state_path
from wardn.base.version import __version__
from wardn.core.decider import Decider
from wardn.core.machine import Machine
from wardn.core.own_files import OwnFiles
from wardn.core.records import FORMAT, Header, Provenance, Reload
from wardn.core.rules import Rules
from wardn.core.screening import Screening
from wardn.core.sets import Hasher
from wardn.judge.loading import JudgeLoader
from wardn.ledger import runs
from wardn.ledger.names import journal_path, part_path, times_path
from wardn.ledger.opening import open_ledger
from wardn.ledger.set_store import SetStore
from wardn.mcp.config.pins import pins_path
from wardn.policy.identity import embedded, policy_lines, with_recorded_reasons
from wardn.review.queue.actor import ReviewQueue
from wardn.run.budget_clock import Windows
from wardn.run.channels import Run
from wardn.run.disk import Disk
from wardn.run.governor import Governor
from wardn.run.intake import Intake
from wardn.run.known_secrets import KnownSecrets
from wardn.run.messages import Stop
from wardn.run.policy_watch import PolicyWatch
from wardn.run.replies import deliver_replies
from wardn.run.settings import RunSettings
from wardn.run.workers import Workers

PRUNE_EVERY_S = 3600.0
RETENTION_POLL_S = 5.0


@contextlib.asynccontextmanager
async def open_run(
    settings: RunSettings, workers: Workers | None = None, review: Callable[[Run], Awaitable[None]] | None = None
) -> AsyncIterator[Run]:
    """Leaving the block ends the run at once: holds are cancelled, running calls marked unknown, the ledger sealed.

    Simulations pass their own `workers`, and a `review` that reads the review queue's mailbox in its place.
    """
    run, governor, disk = _build(settings, workers or Workers())

    async def supervise(task_status: trio.TaskStatus[None]) -> None:
        # Shielded: the actors outlive a cancelled door, until `Stop` has passed through them all.
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as background:
                background.start_soon(_keep_state_bounded, run, disk.run_key)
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
        runs.ended(disk.run_key, disk.writer.path)


async def _keep_state_bounded(run: Run, key: str) -> None:
    """Prune the state folder at the start, every hour, and when a reload has changed `retention_days`."""
    days, due = run.rules.policy.retention_days.calls, trio.current_time()
    while True:
        if days != (days := run.rules.policy.retention_days.calls):
            await run.workers.disk(runs.retention_changed, key, days)
            due = trio.current_time()
        if trio.current_time() >= due:
            with trio.CancelScope(shield=True):  # so that a short run prunes too
                await run.workers.aside(retention.prune)
            due = trio.current_time() + PRUNE_EVERY_S
        await trio.sleep(RETENTION_POLL_S)


def _build(settings: RunSettings, workers: Workers) -> tuple[Run, Governor, Disk]:
    watch = PolicyWatch(settings)
    loaded = watch.current
    for name in settings.vars.keys() - loaded.vars.keys():
        log.warning(f"--var {name} is not among the policy's `vars`, so it does nothing")
    if settings.presence == "job" and not settings.job:
        raise WardnError("--presence job needs --job NAME, which its grants are tied to")
    if settings.skills:
        from wardn.judge.skills import read_skill_file

        for skill in settings.skills:
            read_skill_file(skill)
    key = None
    if settings.sign_key:
        from wardn.ledger.signing import load_private_key

        key = load_private_key(settings.sign_key)
    known = KnownSecrets(settings)
    screening = Screening(loaded.policy, known.values)
    document, values = embedded(loaded.document, loaded.vars, screening.mask)
    loaded.policy = with_recorded_reasons(loaded.policy, loaded.document, values)
    lines = policy_lines(loaded.policy, loaded.document)
    provenance = Provenance(__version__, list(settings.servers), lines, loaded.hash)
    header = Header(FORMAT, settings.run_id, provenance, document, values)

    path = Path(os.path.abspath(at_home(settings.ledger))) if settings.ledger else runs.new_ledger_path()
    cut_bytes = settings.rotate_mb * (1 << 20) or math.inf
    writer, past = open_ledger(path, header, resume=settings.resume, key=key, cut_bytes=cut_bytes)
    if settings.ledger is None:
        log.info(f"writing the ledger to {path}", ledger=str(path))
    resumed, keep_days = past is not None, loaded.policy.retention_days.calls
    run_key = runs.started(
        writer.path, settings.door, resumed=resumed, servers=settings.servers_file, keep_days=keep_days
    )

    decider = past.decider if past else Decider(loaded.policy)
    edited = past is not None and (past.in_force.policy_hash, past.in_force.vars) != (loaded.hash, values)
    if not edited:
        decider.follow(loaded.policy)  # the ledger's copy may be masked
    own_files = _own_files(settings, watch.path, [path, writer.path])
    store = SetStore(writer.path, resumed=past is not None)
    rules = Rules(decider.book, screening, own_files, Hasher(store.key), job=settings.presence == "job").guarding(
        watch.guarded
    )
    machine = Machine(
        decider,
        rules,
        store.sets,
        serial=settings.serial,
        live=settings.presence == "live",
        in_project=settings.project is not None,
    )
    if past:
        machine.seq, machine.steering = past.seq, past.steering
    if edited:
        machine.reload(Reload(loaded.hash, document, values), loaded.policy, screening)
    run = Run(settings, writer.path, watch.path, machine.rules, workers)
    if trace.is_wanted():
        from wardn.run.tracing import Tracing

        run.tracing = Tracing(run_key)
    run.env_files = known.env_files.paths
    disk = Disk(writer, store, workers, run_key)
    return run, Governor(run, machine, disk, watch, known, Windows(writer.path, resumed=resumed)), disk


def _own_files(settings: RunSettings, policy: Path | None, ledgers: list[Path]) -> OwnFiles:
    files = [policy and pins_path(policy), settings.sign_key, *settings.own_files]
    for ledger in ledgers:
        files += [ledger, journal_path(ledger), times_path(ledger), settings.queue_file(ledger)]
        files += [part_path(ledger, 1), times_path(part_path(ledger, 1))]  # the guard reads every part's number as 1

    def spellings(paths: list[Path | None]) -> set[str]:
        return {resolve(path) for path in paths if path for resolve in (os.path.abspath, os.path.realpath)}

    return OwnFiles(spellings(files), spellings([state_path(), settings.sign_key]))
