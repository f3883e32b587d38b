"""What a run tells of its calls: the reviewers' feed, and rows of the hold log, written off the event loop."""

import itertools
import time
from typing import Any

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.records import Approval, Attempt, Fact, GateResult, Notice, Reload, Reverted, Secret, Taint
from wardn.review import database, hold_log
from wardn.review.hold_log import Row
from wardn.review.items import FIELD_CHARS, NOTE_CHARS, summary
from wardn.review.protocol import Entry
from wardn.review.queue.cases import Case
from wardn.run.channels import Run

GATHER_S = 0.05
LAST_WRITE_S = 1.0
BACKLOG = 50_000

OUTCOMES = {
    "approve": "approved",
    "deny": "denied",
    "timeout": "timed out",
    "cancelled": "cancelled",
    "ask": "asked by the host",
}


def outcome_of(approval: Approval) -> str:
    return f"approved as a twin of q{approval.ran_as}" if approval.verdict == "twin" else OUTCOMES[approval.verdict]


class ActivityLog:
    """A feed entry goes out at once. A row waits in `_rows`, and then in `_writing` while a thread writes its batch."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._board = run.board
        self._rows: dict[str, Row] = {}
        self._writing: dict[str, Row] = {}
        self._changed = trio.Event()
        self._numbers = itertools.count()

    def held(self, case: Case) -> None:
        self._log_case(case, "waiting")

    def ended(self, case: Case, approval: Approval, outcome: str = "") -> None:
        outcome = outcome or ("escalated" if case.escalation else outcome_of(approval))
        told = {"by": approval.by, "via": approval.via, "reason": approval.reason}
        if approval.via == "steer":
            outcome, told = "steered to ask the person", {"by": approval.by}
        attempt = case.hold.attempt
        self._log_case(case, outcome, **told)
        self.announce(outcome, id=case.escalation or case.id, tool=attempt.tool, summary=summary(attempt.args), **told)

    def left_to_host(self, attempt: Attempt) -> None:
        """A hold that never came to the queue, since the agent's host asks the person itself."""
        item_id, action, outcome = f"q{attempt.seq}", summary(attempt.args), OUTCOMES["ask"]
        self.announce(outcome, id=item_id, tool=attempt.tool, summary=action)
        fields = {"tool": attempt.tool, "agent": attempt.agent, "action": action, "rule": attempt.matched_rule}
        self._log(item_id, time=time.time(), kind="hold", id=item_id, outcome=outcome, **fields)

    def noted(self, record: Attempt | Notice | Fact, about: tuple[str, dict[str, Any]] | None) -> None:
        tool, action = (about[0][:FIELD_CHARS], summary(about[1])) if about else ("", "")
        match record:
            case Attempt():
                self._attempted(record)
            case Taint(cleared_by=""):
                why = f"by the result of call {record.source}: {record.reason}"
                self._warn("tainted", action, tool, record.agent, reason=why)
            case Taint():
                self.announce("taint cleared", summary=record.agent, by=record.cleared_by)
            case Notice(about="repeat"):
                self._warn("repeating", action, tool, record.agent, reason=f"call {record.seq} repeats earlier ones")
            case Secret(leaked=True):
                fields = {"tool": record.tool, "agent": record.agent, "action": record.after + record.placeholder}
                self._log(f"s{next(self._numbers)}", time=time.time(), kind="hold", outcome=record.advice, **fields)
            case Reverted(status="undone"):
                self.announce("undone", summary=f"call {record.seq}", by=record.by)
            case Reload():
                self.announce("policy reloaded")
            case GateResult():
                self.announce("gate passed" if record.passed else "gate failed", tool=record.skill, summary=record.gate)

    def announce(self, outcome: str, **fields: Any) -> None:
        self._board.add_to_feed(Entry(at=time.time(), outcome=outcome, **fields))

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            await trio.sleep(GATHER_S)
            self._changed = trio.Event()
            self._gather()
            await trio.to_thread.run_sync(self._write, database.BUSY_S, abandon_on_cancel=True)
            self._writing = {}

    def finish(self) -> None:
        """Write what is left, with any batch whose thread may not get to finish."""
        self._gather()
        if self._writing:
            self._write(LAST_WRITE_S)

    def _gather(self) -> None:
        self._writing, self._rows = self._writing | self._rows, {}

    def _write(self, busy_s: float) -> None:
        days = self._run.rules.policy.retention_days
        try:
            hold_log.write_log(self._board.about.policy, (days.calls, days.holds), lambda: self._writing, busy_s)
        except WardnError as error:
            log.warning(f"{error}; some rows are missing from the hold log, though not from the ledger")

    def _attempted(self, attempt: Attempt) -> None:
        if attempt.warnings:
            rules = ", ".join(attempt.warnings)
            self._warn("warned", summary(attempt.args), tool=attempt.tool, agent=attempt.agent, rule=rules)
        if attempt.refusal:
            tool, reason = attempt.tool[:FIELD_CHARS], attempt.refusal[:NOTE_CHARS]  # an unknown tool has any name
            self.announce("refused", tool=tool, summary=summary(attempt.args), reason=reason)

    def _warn(
        self, outcome: str, action: str, tool: str = "", agent: str = "", rule: str = "", reason: str = ""
    ) -> None:
        self.announce(outcome, tool=tool, summary=action, reason=reason or (rule and f"rule {rule}"))
        fields = {"tool": tool, "agent": agent, "action": action, "rule": rule, "reason": reason}
        self._log(f"w{next(self._numbers)}", time=time.time(), kind="warning", outcome=outcome, **fields)

    def _log_case(self, case: Case, outcome: str, **told: str) -> None:
        item, kind = case.item(), "escalation" if case.escalation else "hold"
        fields = {"tool": item.tool, "agent": item.agent, "action": item.summary, "rule": item.rule, **told}
        self._log(item.id, time=item.opened, kind=kind, id=case.escalation or item.id, outcome=outcome, **fields)

    def _log(self, key: str, **fields: Any) -> None:
        if len(self._rows) < BACKLOG:
            run_key = self._board.key
            self._rows[f"{run_key}:{key}"] = Row(run=self._board.about.name, run_key=run_key, **fields)
            self._changed.set()
