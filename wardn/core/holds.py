"""Describing a held call for the review queue."""

from wardn.core import undo
from wardn.core.call_state import CallState
from wardn.core.commands import Hold, Read
from wardn.core.records import Attempt
from wardn.core.screening import Screening
from wardn.policy.schema import UNTRUSTED_MARK


def hold_of(entry: CallState, attempt: Attempt, screening: Screening, marks: list[str]) -> Hold:
    arrived, call, ruling = entry.arrived, entry.call, entry.ruling
    rule = None if call.hosted else ruling.rule
    if rule and arrived.tools is not None and not undo.tools_needed(rule) <= arrived.tools:
        rule = None  # a recipe that was written for another server
    preview = None
    if rule and rule.capture and (args := undo.capture_args(rule.capture, call.args)) is not None:
        preview = Read(arrived.id, entry.seq, call.server, rule.capture.tool, args)
    return Hold(
        arrived.id,
        attempt,
        entry.digest.hex(),
        concerns=tuple(filter(None, [attempt.hold, screening.mask(arrived.note)])),
        undoable=bool(rule and rule.inverse and (preview or not rule.capture)) or entry.grounds.undoable,
        tainted=UNTRUSTED_MARK in marks,
        person=bool(ruling.over or ruling.reviewers) or any(rule.person for rule, _ in ruling.costs),
        host_asks=arrived.host_asks and not ruling.reviewers,
        preview=preview,
        args=call.args,
        marks=tuple(marks),
        reviewers=ruling.reviewers,
        grounds=entry.grounds.text,
    )
