"""A run told call by call, as text or as JSON. Both are written while the ledger is read."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from wardn.audit.calls import Ledger, outcome
from wardn.audit.history.clock import stamp
from wardn.audit.naming import call_name, json_text, reviewer_name, shown_args
from wardn.audit.report.summary import Summary, budget_name
from wardn.audit.selection import Selection
from wardn.audit.v1.masking import masked_batches
from wardn.base.terminal import clipped, printable
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Approval, Files, GateResult, Message, Reload, Result, Reverted, Secret, Taint, Turn
from wardn.policy.schema import listed

ARGS_WIDTH = 1000
TEXT_WIDTH = 500
NAMED_FILES = 50  # of each kind of change in one call; JSON has them all


def as_text(ledger: Ledger, selection: Selection) -> Iterator[str]:
    """Pieces of text, each ending in a newline."""
    header, summary = ledger.header, Summary(ledger)
    about = header.provenance
    yield f"wardn ledger report — run_id {header.run_id!r}\n"
    yield printable(f"  wardn {about.wardn_version}, server(s): {', '.join(about.servers) or '-'}") + "\n"
    yield printable(f"  policy hash: {about.policy_hash}") + "\n\n"
    for items in masked_batches(ledger):
        summary.add(items)
        listed = selection.of(items)
        yield "".join(
            [_call_text(item) if type(item) is RecordedCall else _between_calls(item, selection) for item in listed]
        )
    yield ("\n" if selection.writes else "") + "".join(f"  {printable(line)}\n" for line in _totals(summary))
    yield "".join(f"  {printable(advice)}\n" for advice in summary.leaks)
    yield "".join(f"  note: the ledger is {note}\n" for note in ledger.caveats())


def as_json(ledger: Ledger, selection: Selection) -> Iterator[str]:
    header, summary = ledger.header, Summary(ledger)
    about = {"format": header.format, "run_id": header.run_id, **msgspec.structs.asdict(header.provenance)}
    yield json_text(about)[:-1] + ',"items":['
    comma = ""
    for items in masked_batches(ledger):
        summary.add(items)
        if entries := [entry for item in selection.of(items) if (entry := _entry(item, selection))]:
            yield comma + json_text(entries)[1:-1]
            comma = ","
    yield "]," + json_text(summary.as_json())[1:] + "\n"


def reviewed(approval: Approval) -> str:
    by = approval.by and f"by {reviewer_name(approval.reviewers, approval.proved)}"
    how = ", ".join(filter(None, [by, approval.via and f"via {approval.via}"]))
    return approval.verdict + (f" ({how})" if how else "") + (f": {approval.reason}" if approval.reason else "")


def undo_tools(call: RecordedCall) -> list[str]:
    """The tools that revert would call."""
    later = call.result and call.result.reversal and call.result.reversal.undo
    return [step.tool for step in listed(later or (call.capture and call.capture.undo))]


def event(item: Item, selection: Selection, after: int | None = None) -> str:
    """What happened between calls; "" if it is of no interest to a reader."""
    who = f"agent {item.agent}" if isinstance(item, Taint | Message) and item.agent else "the agent"
    match item:
        case Taint(cleared_by=""):
            state = f"has the mark {item.mark}, brought" if item.mark else "is tainted"
            source = f" by seq {item.source}" if item.source else ""
            return f"{who} {state}{source}: {item.reason}"
        case Taint():
            return f"{item.cleared_by} cleared the taint of {who}"
        case Reload():
            at = selection.reload_time(item, after)
            return f"the policy was reloaded: {item.policy_hash}" + (f" at {stamp(at, 'seconds')}" if at else "")
        case Turn():
            return f"the {item.window_s:.12g} s budget window turned"
        case Message():
            return f"the person spoke to {who}"
        case GateResult():
            return f"gate {item.gate} of skill {item.skill} {'passed' if item.passed else 'failed'}"
        case Reverted():
            did = {"undone": "undid", "nothing": "found nothing to undo in", "remains": "could not undo"}[item.status]
            return f"{reviewer_name(item.by, item.proved)} {did} seq {item.seq}" + (f": {item.why}" if item.why else "")
        case Secret():
            return item.advice
        case Files():
            return f"files of seq {item.seq}: {'; '.join(_file_lines(item))}"
        case Result():
            return f"result of seq {item.seq}: {outcome(item)}"
    return ""


def _call_text(call: RecordedCall) -> str:
    attempt = call.attempt
    name, ruling = _ruling(
        attempt.server, attempt.tool, attempt.agent, attempt.matched_rule, attempt.effect, attempt.effect_source,
        attempt.disposition, attempt.reason, attempt.cost, attempt.warnings, attempt.refusal,
    )  # fmt: skip
    text = f"seq {attempt.seq}  {name}  {shown_args(attempt.args, ARGS_WIDTH)}\n{ruling}"
    if attempt.refusal:
        return text
    if attempt.disposition == "quarantine":
        text += f"    verdict: {clipped(reviewed(call.approval), TEXT_WIDTH) if call.approval else 'none yet'}\n"
        if not call.committed:
            return text
    if call.overtaken:
        text += f"    took effect after seq {call.overtaken.after}\n"
    if call.capture or (call.result and call.result.reversal):
        tools = clipped(", ".join(undo_tools(call)), TEXT_WIDTH)
        undo = f"undo recorded: {tools}" if tools else "undo not recorded — irreversible"
        text += f"    {'captured pre-state; ' if call.capture else ''}{undo}\n"
    return f"{text}    {'left to the host' if attempt.hosted else 'result: ' + outcome(call.result)}\n"


@functools.lru_cache(maxsize=1024)
def _ruling(
    server: str, tool: str, agent: str, rule: str, effect: str, source: str, disposition: str, reason: str, cost: float,
    warnings: tuple[str, ...], refusal: str,
) -> tuple[str, str]:  # fmt: skip
    lines = [f"rule {rule}  effect {effect} ({source})  -> {disposition}"]
    details = {"reason": reason, "declared cost": cost, "warned by": ", ".join(warnings), "REFUSED": refusal}
    lines += [f"{name}: {value}" for name, value in details.items() if value]
    return call_name(server, tool, agent), "".join(f"    {printable(line)}\n" for line in lines)


def _file_lines(files: Files) -> Iterator[str]:
    during = set(files.during)  # changed while the call ran, but not named by it
    for verb, paths in (("created", files.created), ("changed", files.changed), ("deleted", files.deleted)):
        for label, is_during in ((verb, False), (f"{verb} during it", True)):
            if names := [path for path in paths if (path in during) == is_during]:
                more = len(names) - NAMED_FILES
                yield f"{label}: {', '.join(names[:NAMED_FILES])}" + (f" and {more} more" if more > 0 else "")
    if files.more:
        yield f"and {files.more} more paths"
    if files.uncovered:
        yield f"not covered: {files.uncovered}"


def _between_calls(item: Item, selection: Selection) -> str:
    if isinstance(item, Files):
        lines = "".join(f"    {printable(line)}\n" for line in _file_lines(item))
        return f"-- files of seq {item.seq}\n{lines}"
    return f"-- {clipped(text, TEXT_WIDTH)}\n" if (text := event(item, selection)) else ""


def _entry(item: Item, selection: Selection) -> dict[str, Any] | None:
    if isinstance(item, Result):
        return {"kind": "result", "seq": item.seq, "result": outcome(item)}
    if isinstance(item, Files):
        return {"kind": "files", **msgspec.structs.asdict(item)}
    if not isinstance(item, RecordedCall):
        return {"kind": "event", "text": text} if (text := event(item, selection)) else None
    attempt = item.attempt
    time = selection.arrivals.time_of(attempt.seq)
    fields = ("seq", "server", "tool", "agent", "args", "matched_rule", "effect", "disposition", "reason", "cost")
    return {"kind": "call", **{name: getattr(attempt, name) for name in (*fields, "refusal", "warnings")}} | {
        "time": None if time is None else stamp(time),
        "decision": item.decision,
        "reviewer": item.approval and item.approval.reviewers,
        "proved": item.approval and item.approval.proved,
        "review": item.approval and reviewed(item.approval),
        "undo": undo_tools(item),
        "result": outcome(item.result) if item.committed else None,
    }


def _totals(summary: Summary) -> Iterator[str]:
    totals, rules = summary.totals, summary.rules()
    yield f"attempts: {totals.attempts}"
    for name, count in sorted(totals.rules.items()):
        asked = f", asked {count.asked}" if count.asked else ""
        yield f"{name}: attempts {count.attempts}, committed {count.committed}, refused {count.refused}{asked}"
    for effect in sorted(totals.effects | totals.asked):
        asked = f", asked {totals.asked[effect]}" if effect in totals.asked else ""
        yield f"effect {effect}: committed {totals.effects[effect]}{asked}"
    if totals.asked:
        yield "asked: the host put these calls to the person and reported no result, so they may have been declined"
    if totals.spend:
        yield f"declared spend: {totals.spend}"
    if totals.decisions:
        yield "decisions: " + ", ".join(f"{count} {name}" for name, count in totals.decisions.most_common())
    for row in summary.budgets():
        if row["max"] is not None:
            window = f" in the last {row['window']} window" if row["window"] else ""
            yield f"budget {budget_name(row)}: used {row['used']} of {row['max']}{window}"
    yield from (
        f"bound of {row['id']}: used {row['used']} of {row['bound']}" for row in rules if row["bound"] is not None
    )
    yield from (f"warnings from {row['id']}: {row['warnings']}" for row in rules if row["warnings"])
    if idle := [row["id"] for row in rules if not row["fired"]]:
        yield f"rules that never fired: {', '.join(idle)}"
