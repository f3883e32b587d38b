"""What becomes of a server's answers: masked records, undos and marks.

The functions touch nothing but their own call, so for large texts they run on a worker thread.
"""

import re
from collections.abc import Callable
from functools import partial

import msgspec

from wardn.base.jsontext import dumps
from wardn.core import recording, undo, wording
from wardn.core.answers import Answer
from wardn.core.call_state import CallState
from wardn.core.commands import Given, Keep
from wardn.core.records import Capture, Result, Reversal, Taint
from wardn.core.rules import Rules
from wardn.core.screening import Screening
from wardn.core.seen import remembered
from wardn.core.sets import Addition
from wardn.core.unmasking import given_in
from wardn.guards.placeholders import holds_placeholder
from wardn.guards.screen import PLACEHOLDER, PLANTED, SECRET, Masking
from wardn.policy.rulings import Condition
from wardn.policy.schema import UNTRUSTED_MARK

Begin = Callable[[Callable[[], Result]], Callable[[], Result]]  # starts work elsewhere; returns how to await it

_UNREAD = re.compile(rb"\[masked:unread:[0-9]")


class ScreenedResult(msgspec.Struct, gc=False):
    record: Result
    shown: Answer  # what the agent gets
    planted: str | None  # why the result seems to address the model
    score: float | None  # the judge's, if it thinks so
    keep: Keep | None
    shows_placeholders: bool
    additions: list[Addition] | None = None
    given: Given | None = None


def screen_capture(screening: Screening, entry: CallState) -> tuple[Capture, Keep | None]:
    assert entry.ruling.rule and entry.ruling.rule.capture
    record = recording.capture_record(entry, entry.ruling.rule.capture, _undo_masking(screening, entry))
    return record, _secrets_in(entry, record)


def screen_result(
    rules: Rules, entry: CallState, answer: Answer, after: undo.State | None, begin: Begin | None = None
) -> ScreenedResult:
    """`after` is what the capture found when it was repeated.

    Most answers need no masking, so with `begin` the record of the unmasked one is made while it is scanned.
    """
    masked, planted, keep, rule = answer, None, None, entry.ruling.rule
    screening, additions = rules.screening, None
    try:
        if entry.call.hosted:  # its result comes apart from the call, and may repeat a secret of the arguments
            entry.masking = screening.arguments(entry.call, dumps(entry.call.args), entry.seq).masking
        begun = begin(partial(answer.record, entry.seq)) if begin else None
        flags = screening.sniff(answer.raw) & screening.wanted
        if entry.masking and entry.masking.may_repeat(answer.raw):
            flags |= SECRET
        if flags & (SECRET | PLANTED):
            masked, planted = screening.answer(answer, flags, _masking(screening, entry))
        record = begun() if begun and masked is answer else masked.record(entry.seq)
        if rule and rule.inverse and not entry.call.hosted:
            plan = undo.plan(rule, entry.call.args, entry.state, answer)
            record.reversal = recording.reversal_record(entry, plan, after, _undo_masking(screening, entry))
            keep = _secrets_in(entry, record.reversal)
        if entry.ruling.remembers and not answer.failed:
            additions = remembered(entry.ruling, entry.call, answer, rules.hasher)
    except ValueError as error:
        return screen_result(rules, entry, Answer.failure(f"wardn: {error}"), after)
    shown = answer if entry.ruling.reveal else masked
    came_masked = entry.call.hosted and flags & PLACEHOLDER and holds_placeholder(answer.get("content"))
    shows_placeholders = bool(shown is not answer or came_masked) and "content" in shown.fields
    if shows_placeholders and flags & (SECRET | PLACEHOLDER) and _UNREAD.search(dumps(shown.fields)):
        shown = shown.with_notice(wording.UNREAD)
    given = None
    if shown is not answer and rules.book.unmasks and entry.masking and not entry.call.hosted:
        given = given_in(shown, entry.masking, entry.seq, entry.call, rules.policy.secrets.personal)
    return ScreenedResult(record, shown, planted, answer.planted, keep, shows_placeholders, additions, given)


def screen_late_result(
    rules: Rules, entry: CallState, answer: Answer, marks: list[str], answers: dict[str, bool]
) -> ScreenedResult:
    """A hosted call's ruling was not kept, so it is matched again. `answers` are those of its `seen` tests."""

    def past(condition: Condition) -> bool:
        if condition.kind == "mark":
            return condition.name in marks
        return answers.get(condition.name, rules.book.rule_named(condition.name).disposition != "allow")

    entry.rulings = rules.book.rule(entry.call)
    entry.ruling = entry.rulings.given(past) or entry.rulings.clean
    return screen_result(rules, entry, answer, None)


def taints_of(entry: CallState, result: ScreenedResult, borne: list[str]) -> tuple[list[Taint], str]:
    """The marks to record after a result, and why it is untrusted, if it is."""
    call, ruling = entry.call, entry.ruling
    reasons = {mark: wording.TAINTS_RULE.format(rule=ruling.rule_id, mark=mark) for mark in ruling.taints}
    # A rule has marked the agent already, unless a reviewer cleared that while the call ran.
    new = [mark for mark in reasons if mark not in borne]
    if planted := result.planted or (result.score is not None and wording.JUDGED):
        reasons[UNTRUSTED_MARK] = planted
        new = list(dict.fromkeys([UNTRUSTED_MARK, *new]))
    taints = [Taint(entry.seq, reasons[mark], call.agent, conversation=call.conversation) for mark in new]
    for mark, taint in zip(new, taints, strict=True):
        if mark != UNTRUSTED_MARK:
            taint.mark = mark
        elif result.score is not None:
            taint.scores = {"planted": result.score}
    return taints, reasons.get(UNTRUSTED_MARK, "")


def _masking(screening: Screening, entry: CallState) -> Masking:
    if entry.masking is None:
        entry.masking = screening.screen.masking(entry.seq)
    return entry.masking


def _undo_masking(screening: Screening, entry: CallState) -> Masking | None:
    return _masking(screening, entry) if screening.wanted & SECRET else None


def _secrets_in(entry: CallState, piece: Capture | Reversal | None) -> Keep | None:
    if not (piece and piece.masked and entry.masking):
        return None
    text = dumps(piece)
    secrets = {name: secret for name, secret in entry.masking.found.items() if name.encode() in text}
    return Keep(entry.arrived.id, entry.seq, piece, secrets)
