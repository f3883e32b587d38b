"""What the governor tells the review queue."""

from typing import Any, Protocol

import msgspec

from wardn.core import undo
from wardn.core.commands import Ask
from wardn.core.records import Approval, Attempt, Fact, Notice
from wardn.core.screening import call_digest
from wardn.policy.schema import listed
from wardn.run.tickets import Ticket


class Hold(msgspec.Struct):
    ticket: Ticket
    attempt: Attempt  # masked
    digest: str  # of the true call: equal for an identical retry
    undoable: bool
    tainted: bool
    person: bool  # only a person may release it
    preview: tuple[str, dict[str, Any]] | None  # the read that shows what the call would change

    @classmethod
    def of(cls, ask: Ask, tainted: bool) -> "Hold":
        call, ruling = ask.entry.call, ask.entry.ruling
        rule = None if call.hosted else ruling.rule
        args = undo.capture_args(rule.capture, call.args) if rule and rule.capture else None
        tools = [step.tool for step in [rule.capture, *listed(rule.inverse)] if step] if rule else []
        if any(map(ask.entry.handle.lacks, tools)):
            rule = None
        return cls(
            ask.entry.handle,
            ask.attempt,
            call_digest(call).hex(),
            undoable=bool(rule and rule.inverse and (args is not None or not rule.capture)),
            tainted=tainted,
            person=any(rule.person for rule, _ in ruling.costs),
            preview=(rule.capture.tool, args) if rule and rule.capture and args is not None else None,
        )


class Desk(Protocol):
    """None of these may block. The answer to a hold is posted to the governor as `Decided`."""

    def opened(self, hold: Hold) -> None: ...

    def closed(self, approval: Approval) -> None: ...

    def noted(self, record: Attempt | Notice | Fact) -> None: ...
