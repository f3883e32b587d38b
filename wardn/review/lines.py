"""Holds, runs and decisions as lines of plain text. Nothing here can act on a terminal."""

import json
import time
from typing import Any

from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped, printable
from wardn.review.items import as_text, cautions, full_name
from wardn.review.protocol import Entry, Item, Preview

HEALTHY = "up"
PREVIEW_TITLES = {
    "change": "What would change",
    "new": "Nothing is there yet",
    "current": "What is there now",
    "failed": "No preview",
}


def listed(item: Item, run: str = "") -> str:
    """The line of `wardn review list`. What follows the reason is in brackets."""
    reason = f"  — {item.reason}" if item.reason else ""
    line = f"{item.id}  {item.tool}  {dumps(item.args).decode()}  rule={item.rule}{reason}"
    marks = [
        state(item),
        item.agent and f"agent {item.agent}",
        *cautions(item),
        item.cut and f"cut short: see `wardn review show {item.id}`",
        run and f"run {run}",
    ]
    return printable(line + "".join(f"  [{mark}]" for mark in marks if mark))


def state(item: Item) -> str:
    return {
        "open": "",
        "timeout": "timed out",
        "cancelled": "cancelled",
        "retry": f"approved late by {item.by}, waits for a retry",
        "escalated": f"job {item.job}" + (f", tried {item.times} times" if item.times > 1 else ""),
        "granted": f"granted by {item.by} to job {item.job}, not used yet",
    }[item.state]


def facts(item: Item) -> list[tuple[str, str]]:
    pairs = [
        ("state", state(item)),
        ("rule", item.rule + (f" — {item.reason}" if item.reason else "")),
        ("effect", item.effect + (", can be undone" if item.undoable else "")),
        ("agent", item.agent),
        ("cost", f"{item.cost:g}" if item.cost else ""),
    ]
    return [(name, printable(value)) for name, value in pairs if value]


def value_lines(value: Any) -> list[str]:
    """Text of several lines as those lines; anything else as JSON."""
    if isinstance(value, str) and "\n" in value:
        return [printable(line.replace("\t", "    ")) for line in value.split("\n")]
    if len(compact := json.dumps(value, ensure_ascii=False)) <= 60:
        return [printable(compact)]
    return [printable(line) for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n")]


def diff_lines(preview: Preview) -> list[str]:
    found = [preview.problem, *preview.lines] if preview.problem else preview.lines
    if not found and preview.kind == "change":
        return ["(no change)"]
    return [printable(line.replace("\t", "    ")) for line in found]


def shown(item: Item, preview: Preview | None) -> list[str]:
    """All of `wardn review show`."""
    lines = [printable(f"{item.id}  {full_name(item)}")]
    lines += [f"{name + ':':8}{value}" for name, value in facts(item)]
    lines += [f"! {printable(line)}" for caution in cautions(item) for line in caution.split("\n")]
    for name, value in item.args.items():
        lines += ["", f"{printable(name)}:", *(f"  {line}" for line in value_lines(value))]
    if preview:
        lines += ["", f"{PREVIEW_TITLES[preview.kind]}:", *(f"  {line}" for line in diff_lines(preview))]
    return lines


def question(run: str, item: Item) -> str:
    """The hold as a yes-or-no question, for the client's own prompt."""
    lines = [f"Allow {full_name(item)}?", f"Held by rule {item.rule}{': ' if item.reason else ''}{item.reason}"]
    lines += [f"{name}: {as_text(value)}" for name, value in item.args.items()]
    if item.cut:
        lines.append(f"Long arguments are cut here. See them whole: wardn review show {item.id} --run {run}")
    return "\n".join(clipped(line, 4000) for line in [*lines, *cautions(item)])


def allowance(entry: dict[str, Any]) -> str:
    span = "for the rest of the run" if entry["left"] is None else f"for {entry['left']} more call(s)"
    span += f", each costing up to {entry['cost']:g}" if entry.get("cost") else ""
    agent = f" to {entry['agent']}" if entry["agent"] else ""
    return printable(f"{entry['id']}  {entry['tool']}  allowed{agent} by {entry['by']} {span}  rule={entry['rule']}")


def budget_name(budget: dict[str, Any]) -> str:
    name = "" if budget["name"] == "run" else budget["name"]
    window = budget["window"] and f"per {budget['window']}"
    return printable(" ".join(filter(None, [budget["agent"], name, budget["limit"].removeprefix("max_"), window])))


def credit(by: str, via: str, reason: str) -> str:
    """Who decided, how and why, to follow an outcome."""
    how = f" ({via})" if via and via != "escalation" else ""
    return (f" by {by}" if by else "") + how + (f": {reason}" if reason and via != "escalation" else "")


def feed_line(entry: Entry) -> str:
    what = " ".join(filter(None, (entry.id, entry.tool, entry.summary)))
    outcome = entry.outcome + credit(entry.by, entry.via, entry.reason)
    return printable(f"{time.strftime('%H:%M:%S', time.localtime(entry.at))}  {outcome}  {what}".rstrip())


def duration(seconds: float) -> str:
    whole = max(int(seconds), 0)
    if whole < 3600:
        return f"{whole // 60}:{whole % 60:02}"
    return f"{whole // 3600} h" if whole < 172800 else f"{whole // 86400} d"
