"""A comparison as text, as JSON, and as Markdown for a pull request."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import asdict

from wardn.audit.diff.comparable import Row
from wardn.audit.diff.compare import Change, Comparison, Difference, NumberedRow, Side
from wardn.audit.naming import call_name, json_text, shown_args
from wardn.audit.totals import RuleCount
from wardn.base.terminal import clipped, printable

MATCH = "ledgers match: same policy, same attempts, same decisions"
MARKDOWN_CHARS = 25_000  # for the calls, and again for the totals; GitHub takes 65,536 in one comment

_MARKS: dict[Change, str] = {"added": "+", "dropped": "-", "changed": "!", "moved": ">"}


def as_text(found: Comparison, show_attempts: int) -> Iterator[str]:
    yield "wardn ledger diff"
    if found.policy_drift:
        yield f"  {_policy_drift(found)}"
    yield from (f"  note: {note}" for note in _notes(found))
    yield f"  attempts: {found.a.totals.attempts} -> {found.b.totals.attempts}"
    yield from (f"  {'~' if changed else ' '} {printable(name)}: {text}" for name, text, changed in _totals(found))
    for difference in found.differences():
        yield from (f"  {line}" for line in _describe(difference))
    if not found.drift:
        yield f"  {MATCH}"
        return
    counts = found.counts
    only_a, only_b = counts["dropped"] + counts["changed"], counts["added"] + counts["changed"]
    moved = f"; moved: {counts['moved']}" if counts["moved"] else ""
    yield f"  attempts only in A: {only_a}; only in B: {only_b}{moved}"
    for side in "AB":
        unequal = (each.a if side == "A" else each.b for each in found.differences() if each.change != "moved")
        for row in itertools.islice(filter(None, unequal), show_attempts):
            yield f"    only in {side}: {json_text(row.call, sort=True)}"


def as_json(found: Comparison) -> Iterator[str]:
    """Pieces of one line."""

    def side(run: Side) -> dict[str, Any]:
        totals = run.totals
        about = {"ledger": str(run.ledger.path), "run_id": run.ledger.header.run_id, "policies": run.policies}
        return about | {
            "attempts": totals.attempts,
            "rules": totals.rules,
            "effects": totals.effects,
            "asked": totals.asked,
            "spend": totals.spend,
        }

    def call(row: NumberedRow | None) -> dict[str, Any] | None:
        return {"seq": row.seq, **asdict(row.call)} if row else None

    verdict = {"match": not found.drift, "policy_drift": found.policy_drift}
    about = verdict | {"a": side(found.a), "b": side(found.b), "notes": list(_notes(found))}
    yield json_text(about)[:-1] + ',"differences":['
    for count, each in enumerate(found.differences()):
        yield ("," if count else "") + json_text({"change": each.change, "a": call(each.a), "b": call(each.b)})
    yield "]}\n"


def as_markdown(found: Comparison) -> Iterator[str]:
    headline = [f"{found.counts[change]} {change}" for change in _MARKS if found.counts[change]]
    if found.policy_drift:
        headline.append("the policy changed")
    yield f"### wardn: drift ({', '.join(headline)})" if found.drift else f"### wardn: {MATCH}"
    yield ""
    yield f"A is {_plain(str(found.a.ledger.path))}, with {found.a.totals.attempts} attempt(s)."
    yield f"B is {_plain(str(found.b.ledger.path))}, with {found.b.totals.attempts}."
    if found.drift:
        # An agent wrote these lines, so they stay in a code block. None can close it, as each starts with a mark.
        policy = [clipped(f"! {_policy_drift(found)}", 1000)] if found.policy_drift else []
        lines = ("\n".join(_describe(difference)) for difference in found.differences())
        yield from ("", "```diff", *policy, *_fitting(lines, found.counts.total(), "  … and {} more"), "```")
    if rows := [f"| {_plain(name)} | {text} |" for name, text, changed in _totals(found) if changed]:
        yield from ("", "| total | A -> B |", "|---|---|", *_fitting(rows, len(rows), "| … and {} more | |"))
    for note in _notes(found):
        yield from ("", f"Note: {_plain(note)}")


def _fitting(lines: Iterable[str], total: int, more: str) -> Iterator[str]:
    room = MARKDOWN_CHARS
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            yield more.format(total - count)
            return
        yield line


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&#@$!]", r"\\\g<0>", clipped(text, 300))


def _policy_drift(found: Comparison) -> str:
    return printable(f"POLICY DRIFT: {' then '.join(found.a.policies)} vs {' then '.join(found.b.policies)}")


def _notes(found: Comparison) -> Iterator[str]:
    first, second = found.a.ledger.header.run_id, found.b.ledger.header.run_id
    if first != second:
        yield f"run_id differs: {first!r} vs {second!r}"
    if found.criteria.writes_only:
        yield "reads are left out"
    if found.criteria.ignored_args:
        yield printable(f"ignored arguments: {', '.join(found.criteria.ignored_args)}")
    if found.a.ledger.legacy != found.b.ledger.legacy:
        yield "one ledger is wardn-ledger/1, so shell effects, and resources and prompts that passed, are left out"
    for name, side in (("A", found.a), ("B", found.b)):
        yield from (f"{name} is {note}" for note in side.ledger.caveats())


def _totals(found: Comparison) -> Iterator[tuple[str, str, bool]]:
    """Each total's name, its values in the two runs, and whether they differ."""
    a, b = found.a.totals, found.b.totals
    for rule in sorted(a.rules | b.rules):
        before, after = (asdict(totals.rules.get(rule, RuleCount())) for totals in (a, b))
        shown = [name for name in before if name != "asked" or before[name] or after[name]]
        yield rule, ", ".join(f"{name} {before[name]} -> {after[name]}" for name in shown), before != after
    for effect in sorted(a.effects | b.effects):
        was, now = a.effects[effect], b.effects[effect]
        yield f"effect {effect}", f"committed {was} -> {now}", was != now
    if a.spend or b.spend:
        yield "declared spend", f"{a.spend} -> {b.spend}", a.spend != b.spend


def _describe(difference: Difference) -> Iterator[str]:
    a, b = difference.a, difference.b
    row = difference.latest.call
    where = ", ".join(f"{name} seq {side.seq}" for name, side in (("A", a), ("B", b)) if side)
    call = f"{call_name(row.server, row.tool, row.agent)}  {shown_args(row.args, 300)}"
    line = f"{_MARKS[difference.change]} {difference.change} ({where})  {call}"
    if not (a and b):
        yield f"{line}  -> {_verdict(row)}"
        return
    yield line
    for (name, was), now in zip(asdict(a.call).items(), asdict(b.call).values(), strict=True):
        if name != "args" and was != now:
            yield f"      {name}: {_value(was)} -> {_value(now)}"


def _verdict(row: Row) -> str:
    if row.refusal:
        return clipped(f"refused ({row.refusal})", 300)
    return clipped(f"{row.disposition}{f', {row.verdict}' if row.verdict else ''} (rule {row.matched_rule})", 300)


def _value(value: Any) -> str:
    return (
        "(none)"
        if value in (None, "", ())
        else clipped(", ".join(value) if isinstance(value, tuple) else str(value), 300)
    )
