"""The supervisor: one run, from loading its policy to sealing its ledger. Every door opens its run here."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.home import at_home, state_path
from wardn.base.version import __version__
from wardn.core.decider import Decider
from wardn.core.machine import Machine
from wardn.core.own_files import OwnFiles
from wardn.core.records import FORMAT, Header, Provenance, Reload
from wardn.core.screening import Screening
from wardn.ledger import runs
from wardn.ledger.names import journal_path, times_path
from wardn.ledger.opening import open_ledger
from wardn.mcp.config.pins import pins_path
from wardn.policy.identity import embedded, policy_lines
from wardn.review.queue.actor import ReviewQueue
from wardn.run.budget_clock import Windows
from wardn.run.governor import Governor
from wardn.run.holds import Desk
from wardn.run.policy_watch import PolicyWatch
from wardn.run.settings import RunSettings


@contextlib.asynccontextmanager
async def open_run(settings: RunSettings, desk: Callable[[Governor], Desk] | None = None) -> AsyncIterator[Governor]:
    """Leaving the block ends the run at once: holds are cancelled, running calls marked unknown, the ledger sealed.

    `desk` stands in for the review queue.
    """
    governor = _build(settings)
    queue = ReviewQueue(governor) if desk is None else None
    governor.desk = queue or desk(governor)  # type: ignore[misc]
    try:
        async with trio.open_nursery() as nursery:
            actors = trio.CancelScope(shield=True)  # they outlive a cancelled door, until the run has ended

            async def supervise(task_status: trio.TaskStatus[None]) -> None:
                with actors:
                    async with trio.open_nursery() as inner:
                        await inner.start(governor.run)
                        if queue:
                            await inner.start(queue.run)
                        task_status.started()

            try:
                with trio.CancelScope(shield=True):
                    await nursery.start(supervise)
                yield governor
            finally:
                actors.cancel()
                governor.stop()
    finally:
        runs.ended(governor.ledger_path)


def _build(settings: RunSettings) -> Governor:
    watch = PolicyWatch(settings.policy, settings.vars)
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
    screening = Screening(loaded.policy, settings.secrets)
    document, values = embedded(loaded.document, loaded.vars, screening.mask)
    lines = policy_lines(loaded.policy, loaded.document)
    provenance = Provenance(__version__, list(settings.servers), lines, loaded.hash)
    header = Header(FORMAT, settings.run_id, provenance, document, values)

    path = Path(os.path.abspath(at_home(settings.ledger))) if settings.ledger else runs.new_ledger_path()
    cut_bytes = settings.rotate_mb * (1 << 20) or math.inf
    writer, past = open_ledger(path, header, resume=settings.resume, key=key, cut_bytes=cut_bytes)
    if settings.ledger is None:
        log.info(f"writing the ledger to {path}", ledger=str(path))
    runs.started(writer.path, settings.door, resumed=past is not None, servers=settings.servers_file)

    machine = Machine(
        past.decider if past else Decider(loaded.policy),
        screening,
        _own_files(settings, watch.path, [path, writer.path]),
        serial=settings.serial,
        job=settings.presence == "job",
    )
    if past:
        machine.seq, machine.results.steering = past.seq, past.steering
        machine.decider.follow(loaded.policy)
        if (past.in_force.policy_hash, past.in_force.vars) != (loaded.hash, values):
            machine.reload(Reload(loaded.hash, document, values), loaded.policy, screening)
    return Governor(settings, watch, machine, writer, Windows(writer.path, resumed=past is not None))


def _own_files(settings: RunSettings, policy: Path | None, ledgers: list[Path]) -> OwnFiles:
    files = [policy, policy and pins_path(policy), settings.sign_key, *settings.own_files]
    for ledger in ledgers:
        files += [ledger, journal_path(ledger), times_path(ledger), settings.queue_file(ledger)]

    def spellings(paths: list[Path | None]) -> set[str]:
        return {resolve(path) for path in paths if path for resolve in (os.path.abspath, os.path.realpath)}

    return OwnFiles(spellings(files), spellings([state_path(), settings.sign_key]))
