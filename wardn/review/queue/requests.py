"""What reviewers may ask of a live run."""

from typing import TYPE_CHECKING, Any

import trio

from wardn.base.errors import WardnError
from wardn.core import undo
from wardn.core.records import Approval, Taint
from wardn.policy.schema import DEFAULT_ABSENT
from wardn.review import escalations
from wardn.review.board import Board
from wardn.review.items import brief
from wardn.review.protocol import LAPSED, About, Approve, ClearTaint, Deny, Preview, Reply, Request, Revoke, Show
from wardn.review.queue.cases import Case
from wardn.run.tickets import Happened

if TYPE_CHECKING:
    from wardn.review.queue.actor import ReviewQueue

PREVIEW_S = 5


class RunBoard(Board):
    def __init__(self, key: str, about: About, queue: "ReviewQueue") -> None:
        super().__init__(key, about)
        self._queue = queue
        self._governor = queue.governor

    async def status(self) -> dict[str, Any]:
        problems = await escalations.refresh(self, self.about.job) if self.about.job else {}
        status = self._governor.status() | problems
        if disk_problem := status.pop("disk_problem"):
            status["problem"] = f"{self.about.name} refuses all calls: its ledger cannot be written ({disk_problem})"
        if self._queue.judge and (problem := self._queue.judge.problem):
            status.setdefault("problem", f"the judge of {self.about.name} is unavailable: {problem}")
        servers = self._governor.mask(dict(self._governor.server_health))
        return status | {"servers": servers, "allowances": self._queue.permissions.allowances}

    async def handle(self, request: Request) -> Reply:
        if isinstance(request, ClearTaint):
            return await self._clear_taint(request)
        if escalations.is_escalation(request.id):
            return await escalations.handle(self, request, self.about.job)
        match request:
            case Show():
                case = self._case(request.id)
                return Reply(ok=True, item=case.item, preview=await self._preview(case))
            case Revoke():
                return self._revoke(request)
            case _:
                return await self._decide(self._case(request.id), request)

    def _case(self, item_id: str) -> Case:
        if item_id not in self.items:
            raise WardnError(self._queue.verdicts.get(item_id, f"there is no hold {item_id}"))
        return self._queue.cases[item_id]

    async def _decide(self, case: Case, request: Approve | Deny) -> Reply:
        verdict = Approval(case.item.seq, "approve", request.by)
        if isinstance(request, Deny):
            verdict.verdict, verdict.reason = "deny", request.reason.strip()
        ours = self._queue.decide(case, verdict)
        await case.ended.wait()
        notes = []
        if case.item.state in LAPSED:
            self._case(request.id)
            notes.append("it had already " + ("timed out" if case.item.state == "timeout" else "been cancelled"))
            if isinstance(request, Deny):
                self._queue.dismiss(case, verdict)
            else:
                self._queue.release(case, request.by)
                notes[0] += " and did not run; one identical retry goes through"
        elif not ours or case.item.state == "retry":
            raise WardnError(self._queue.verdicts[request.id])
        if isinstance(request, Approve) and request.allow:
            calls = None if request.allow == "run" else request.allow
            allowance = self._queue.allow(case, request.by, calls)
            span = "the rest of the run" if calls is None else f"the next {calls} call{'s' * (calls > 1)}"
            notes.append(f"{allowance.id} allows {allowance.tool} under rule {allowance.rule} for {span}")
            self._queue.chronicle.tell("allowed", id=allowance.id, tool=allowance.tool, summary=span, by=request.by)
        return Reply(ok=True, message="; ".join(notes))

    def _revoke(self, request: Revoke) -> Reply:
        item = self.items.get(request.id)
        if item and item.state == "retry":
            self._queue.dismiss(self._case(item.id), Approval(item.seq, "deny", request.by, via="revoked"))
        elif allowance := self._queue.permissions.revoke(request.id):
            self._queue.chronicle.tell("revoked", id=allowance.id, tool=allowance.tool, by=request.by)
        else:
            raise WardnError(f"{request.id} is neither an allowance nor an approval that waits for its retry")
        return Reply(ok=True)

    async def _clear_taint(self, request: ClearTaint) -> Reply:
        if not self._governor.tainted(request.agent):
            raise WardnError(f"{request.agent or 'the agent'} is not tainted")
        await self._governor.post([Happened(Taint(agent=request.agent, cleared_by=request.by))])
        return Reply(ok=True)

    async def _preview(self, case: Case) -> Preview | None:
        """Read only when someone looks, so that the diff is fresh and an unwatched hold costs its server nothing."""
        from wardn.review.preview import compare

        hold, rules = case.hold, self._governor.policy.rules
        if hold.preview is None or case.outcome:
            return None
        (tool, where), args, answer = hold.preview, hold.ticket.call.args, None
        with trio.move_on_after(PREVIEW_S):
            answer = await hold.ticket.read(tool, where)
        capture = next((rule.capture for rule in rules if rule.id == case.item.rule), None)
        state = undo.read_state(answer, capture.absent if capture else DEFAULT_ABSENT, where)
        undoable = hold.undoable and "exists" in state
        if answer is not None and case.undecided and case.item.undoable != undoable:
            case.item.undoable = undoable  # as with a binary file: only the capture can show that there will be no undo
            if case.item.id in self.items:
                self.put(brief(case.item))
        if "exists" not in state:
            return Preview("failed", problem=self._governor.mask(state.get("failed", "what is there now is not text")))
        addressing = [name for name, value in args.items() if value in where.values()]
        # Masked together, so that one secret on both sides gets one placeholder.
        args, before = self._governor.mask([args, state.get("value")], case.item.seq)
        return await trio.to_thread.run_sync(compare, before, args, addressing, abandon_on_cancel=True)
