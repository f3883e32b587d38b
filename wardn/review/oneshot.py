"""For commands that run once: fetch every run's snapshot, or send one request to the run that it concerns."""

from collections.abc import Callable

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.review import escalations, live
from wardn.review.client import Hub, Scope, open_hub
from wardn.review.protocol import ClearTaint, Reply, Request, Revert, Snapshot


async def look(scope: Scope) -> list[Snapshot]:
    async with open_hub(scope) as hub:
        return await _gather(hub, scope)


async def request(scope: Scope, asked: Request) -> Reply:
    async with open_hub(scope) as hub:
        snapshots = await _gather(hub, scope)
        asked.run = _concerned(scope, snapshots, asked)
        return await hub.ask(asked)


async def _gather(hub: Hub, scope: Scope) -> list[Snapshot]:
    if scope.queue and not scope.runs() and not live.is_queue_file(scope.queue):
        raise WardnError(f"{scope.queue} is not a queue file")
    snapshots, problems = await hub.gather()
    if problems and (scope.connect or scope.queue or scope.run):
        raise WardnError(problems[0])
    for problem in problems + [shot.status["problem"] for shot in snapshots if "problem" in shot.status]:
        log.warning(problem)
    if scope.queue and not scope.runs() and scope.queue.exists():
        log.warning(f"{scope.queue} names no live run of this user with this state folder (WARDN_HOME)")
    if scope.run and not scope.connect and not scope.runs():
        raise WardnError(f"no live run is called {scope.run}; `wardn status` lists them")
    return snapshots


def _concerned(scope: Scope, snapshots: list[Snapshot], asked: Request) -> str:
    runs = escalations.runs_among(snapshots)
    has: Callable[[Snapshot], bool]
    if isinstance(asked, Revert):
        what, has = "that ledger", lambda shot: True
    elif isinstance(asked, ClearTaint):
        what, has = f"a tainted agent {asked.agent}".strip(), lambda shot: asked.agent in shot.status["tainted"]
    elif escalations.is_escalation(asked.id) and not scope.connect:
        return escalations.KEY
    else:
        what, has = asked.id, lambda shot: asked.id in _ids(shot)
    found = runs if len(runs) == 1 else [shot for shot in runs if has(shot)]
    if not found:
        raise WardnError(f"no live run has {what}" + ("; it may have been decided" if runs else ""))
    if len(found) > 1:
        places = {shot.run: f"ledger {shot.about.ledger}" if shot.about.ledger else "a replica" for shot in found}
        choices = "".join(f"\n  --run {shot.shown_key}  ({shot.about.name}, {places[shot.run]})" for shot in found)
        raise WardnError(f"{len(found)} live runs have {what}; choose one with --queue, or with{choices}")
    return found[0].run


def _ids(shot: Snapshot) -> list[str]:
    return [item.id for item in shot.items] + [allowance["id"] for allowance in shot.status["allowances"]]
