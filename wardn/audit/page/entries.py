"""A call as the page shows it: its row's title, and its whole entry. A field that is empty is left out."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from wardn.audit.calls import Ledger, outcome
from wardn.audit.naming import shortened, telling_values
from wardn.audit.report.forms import undo_tools
from wardn.audit.totals import effect_of
from wardn.base.jsontext import dumps
from wardn.core.answers import is_text
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Files, Result, Reverted
from wardn.guards.patches import patch_targets
from wardn.ledger.runs import ListedRun

TITLE_WIDTH = 240
VALUE_WIDTH = 60

Entry = dict[str, Any]


class Diffs(Protocol):
    """Each diff is a `path`, with `lines` or a `note` on why there are none."""

    def of_files(self, seq: int) -> list[Entry]: ...

    def of_capture(self, call: RecordedCall) -> list[Entry]: ...


DiffsOf = Callable[[Ledger], Diffs]
UndoneOf = Callable[
    [ListedRun], Mapping[int, Entry]
]  # the `undone` of each call that was taken back outside the ledger


def title_of(args: dict[str, Any], project: str = "") -> str:
    """What tells this call from others like it: its command, its files, or else each argument's start."""
    patch = next((text for text in args.values() if isinstance(text, str) and text.startswith("*** Begin Patch")), "")
    if names := patch_targets(patch) if patch else telling_values(args):
        inside = [name.removeprefix(f"{project}/") for name in names] if project else names
        text = (", " if patch else " → ").join(inside)
    else:
        text = "  ".join(f"{name}: {shortened(_flat(value), VALUE_WIDTH)}" for name, value in args.items())
    return shortened(text.strip(), TITLE_WIDTH).replace("\n", " ⏎ ")


def shared_fields_of(call: RecordedCall) -> Entry:
    """What many calls of a run have in common."""
    attempt, approval = call.attempt, call.approval
    traits = {
        "agent": attempt.agent, "server": attempt.server, "tool": attempt.tool, "effect": effect_of(attempt),
        "rule": attempt.matched_rule, "reason": attempt.reason, "refusal": attempt.refusal, "verdict": call.decision,
        "cost": attempt.cost, "warnings": attempt.warnings, "outcome": call.result and outcome(call.result),
        "undo": attempt.effect != "read" and tuple(undo_tools(call)),
    }  # fmt: skip
    if approval:
        traits |= {"by": approval.reviewers, "via": approval.via, "comment": approval.reason, "ranAs": approval.ran_as}
    traits = {name: value for name, value in traits.items() if value}
    return traits | {"proved": approval.proved} if approval and approval.proved is not None else traits


def details_of(call: RecordedCall, diffs: Diffs, project: str) -> Entry:
    entry = {"seq": call.attempt.seq, "title": title_of(call.attempt.args, project), "args": call.attempt.args}
    if call.overtaken:
        entry |= {"behind": call.overtaken.after, "turn": call.overtaken.turn}
    if call.capture and call.executed:
        entry["captured"] = diffs.of_capture(call)
    return entry | _result(call.result) if call.result else entry


def amendment_of(item: Item, diffs: Diffs) -> Entry | None:
    """What a later record adds to the entry of call `seq`."""
    if isinstance(item, Result):
        return {"seq": item.seq, "outcome": outcome(item)} | _result(item)
    if isinstance(item, Files):
        paths = {kind: getattr(item, kind) for kind in ("created", "changed", "deleted", "during", "more", "uncovered")}
        return {
            "seq": item.seq,
            "files": len(item.paths) + item.more,
            "paths": paths,
            "diffs": diffs.of_files(item.seq),
        }
    if isinstance(item, Reverted) and item.status == "undone":
        return {"seq": item.seq, "undone": {"by": item.by, "proved": item.proved}}
    return None


def _result(result: Result) -> Entry:
    entry: Entry = {}
    content, structured = result.content, result.structured
    if _is_digest(content):
        text, entry["resultBytes"] = content["head"], content["bytes"]
    else:
        text = "\n".join(map(_block, content)) if isinstance(content, list) else _flat(content)
    if _is_digest(structured):
        text, entry["resultBytes"] = text or structured["head"], entry.get("resultBytes", structured["bytes"])
    elif structured is not None and not (text and all(leaf in text for leaf in _leaves(structured))):
        entry["structured"] = structured
    return entry | {"result": text} if text else entry


def _is_digest(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"head", "bytes", "sha256"}


def _block(block: Any) -> str:
    if is_text(block):
        return str(block["text"])
    if isinstance(block, dict) and is_text(inner := block.get("resource") or block.get("content")):
        return str(inner["text"])  # type: ignore[index]
    if isinstance(block, dict) and isinstance(data := block.get("data") or block.get("blob"), str):
        return f"[{block.get('mimeType') or 'binary data'}, {len(data) * 3 // 4:,} bytes]"
    return dumps(block).decode()


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value if isinstance(value, str) else dumps(value).decode()


def _flat(value: Any) -> str:
    return ", ".join(_leaves(value))
