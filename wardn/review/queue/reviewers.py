"""The reviewers' way into a live run: a websocket on loopback, whose requests become messages to the actors."""

import math
import os
import time
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.core.events import Happened
from wardn.core.records import Taint
from wardn.review import escalations, live, loopback
from wardn.review.board import Board
from wardn.review.protocol import PATH, About, ClearTaint, QueueRequest, Reply
from wardn.review.queue.messages import Requested
from wardn.run.channels import Run
from wardn.run.messages import Inspect

REPLICA_S = 30  # more than a preview takes


class RunBoard(Board):
    def __init__(self, run: Run) -> None:
        settings, ledger = run.settings, run.ledger_path.resolve()
        about = About(
            name=settings.run_id if settings.run_id != "run" or run.replica else settings.job or ledger.stem,
            key=run.key,
            door=settings.door,
            ledger="" if run.replica else str(ledger),
            policy=str(run.policy_path or (settings.policy if isinstance(settings.policy, str) else "")),
            presence=settings.presence,
            job=settings.job if settings.presence == "job" else "",
            pid=os.getpid(),
            started=time.time(),
        )
        super().__init__(os.urandom(4).hex(), about)
        self._run = run

    async def status(self) -> dict[str, Any]:
        run, name = self._run, self.about.name
        problems = await escalations.refresh(self, self.about.job) if self.about.job else {}
        try:
            status: dict[str, Any] = await run.status() | await run.review.ask(Inspect()) | problems
        except WardnError:  # the run is ending, and this conversation with it
            await trio.sleep_forever()
        if disk_problem := status.pop("disk_problem"):
            status["problem"] = f"{name} refuses all calls: its ledger cannot be written ({disk_problem})"
        if judge_problem := status.pop("judge"):
            status.setdefault("problem", f"the judge of {name} is unavailable: {judge_problem}")
        return status | {"servers": run.rules.mask(dict(run.server_health))}

    async def handle(self, request: QueueRequest) -> Reply:
        run = self._run
        await run.review.room()
        if isinstance(request, ClearTaint):
            if request.agent not in (tainted := (await run.status())["tainted"]):
                others = "; `wardn status` names those that are" if tainted else ""
                raise WardnError(f"{request.agent or 'the agent without a name'} is not tainted{others}")
            run.governor.post(Happened(Taint(agent=request.agent, cleared_by=request.by)))
            return Reply(ok=True)
        if escalations.is_escalation(request.id):
            return await escalations.handle(self, request, self.about.job)
        with trio.move_on_after(REPLICA_S if run.replica else math.inf):
            reply: Reply = await run.review.ask(Requested(request), run.share)
            return reply
        raise WardnError(f"the replica that holds {request.id} gave no answer; look at it again")


async def open_to_reviewers(run: Run, task_status: trio.TaskStatus[None]) -> None:
    """Listen, and announce the run in the state folder, until cancelled."""
    board, token = run.board, os.urandom(32).hex()

    async def serve_reviewer(stream: trio.SocketStream) -> None:
        from wardn.review import handshake

        await handshake.serve_reviewer(board, token, stream)

    listener = loopback.listen()
    with listener.socket:
        url = f"ws://{loopback.HOST}:{loopback.port_of(listener)}{PATH}"
        about, ledger = board.about, str(run.ledger_path.resolve())
        queue = run.settings.queue_file(ledger).resolve()
        with live.announced(live.LiveRun(board.key, url, token, about.name, ledger, str(queue), about.key)):
            task_status.started()
            await loopback.serve(listener, serve_reviewer)
