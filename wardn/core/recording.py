"""Building the masked records of one call."""

from typing import Any

from wardn.core import undo
from wardn.core.call_state import CallState
from wardn.core.records import Attempt, Capture, Reversal, Step
from wardn.guards.placeholders import placeholder
from wardn.guards.screen import Masking
from wardn.policy.calls import NO_HINTS, NOWHERE
from wardn.policy.rulings import Ruling
from wardn.policy.schema import DEFAULT_ABSENT, CaptureSpec


def attempt_record(entry: CallState, ruling: Ruling, refusal: str) -> Attempt:
    call, rulings = entry.call, entry.rulings
    record = Attempt(
        entry.seq, call.server, call.tool, entry.shown_args, ruling.rule_id, ruling.effect, ruling.source,
        ruling.disposition, ruling.reason, ruling.cost, refusal, NO_HINTS if call.hints == NO_HINTS else call.hints,
        call.agent, hosted=call.hosted, hold=call.hold, veto=call.veto or rulings.veto, irreversible=call.irreversible,
        scores=call.scores, masked=entry.shown_args is not call.args, evidence=rulings.evidence,
    )  # fmt: skip
    record.matching, record.disk = rulings.matching, entry.shown_disk
    record.conversation, record.over, record.groups = call.conversation, ruling.over, call.groups
    if entry.inquiry and not call.veto:
        record.seen = entry.inquiry.given or None
    if ruling.warnings:
        record.warnings = tuple(rule.id for rule in ruling.warnings)
    # Folders differ from machine to machine, so they are left out of every record that can do without them.
    # `wardn allow` needs to know where a coding agent's command would have run.
    subject = rulings.subject
    needs_place = subject and (
        subject.used_place or (call.hosted and subject.command and ruling.disposition != "allow")
    )
    if needs_place and call.place != NOWHERE:
        record.place = call.place
    if call.roots and ruling.rule and ruling.rule.inverse:
        record.roots = call.roots
    return record


def capture_record(entry: CallState, spec: CaptureSpec, masking: Masking | None) -> Capture:
    assert entry.plan is not None
    pieces: list[Any] = [entry.capture_args or {}, entry.state, entry.plan.check]
    args, state, check = masking.mask(pieces) if masking else pieces
    steps = _masked_steps(entry.plan.undo, masking)
    masked = [args, state, check, steps] != [*pieces, entry.plan.undo]
    return Capture(
        entry.seq, spec.tool, args, state, steps, check, masked, "" if spec.absent == DEFAULT_ABSENT else spec.absent
    )


def reversal_record(
    entry: CallState, plan: undo.Plan, after: undo.State | None, masking: Masking | None
) -> Reversal | None:
    """What the result, and the state read `after` the call, add to the capture's record."""
    before = entry.plan or undo.Plan(None, None)
    if plan.undo is None:
        return None
    true = Reversal(None if before.undo else plan.undo, None if before.check else plan.check)
    if after is not None:
        true.check = undo.check_for(after)
    if true == Reversal():
        return None
    if masking is None:
        return true
    shown = Reversal(_masked_steps(true.undo, masking), masking.mask(true.check))
    if after and true.check and "sha256" in true.check and masking.mask(after["value"]) is not after["value"]:
        # The hash of a short text with a secret in it would let anyone test guesses at that secret.
        shown.check = {"sha256": placeholder("hash", entry.seq, 0)}
        masking.found[shown.check["sha256"]] = true.check["sha256"]
    shown.masked = shown != true
    return shown


def _masked_steps(steps: Step | list[Step] | None, masking: Masking | None) -> Any:
    if steps is None or masking is None:
        return steps
    if isinstance(steps, list):
        return [_masked_steps(step, masking) for step in steps]
    return Step(steps.tool, masking.mask(steps.args), steps.server)
