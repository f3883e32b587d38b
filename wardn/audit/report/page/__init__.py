"""The report as one self-contained page. Calls go in as data, batch by batch, and the page draws only what shows."""

import base64
import codecs
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from wardn.audit.calls import Ledger, outcome
from wardn.audit.naming import shown_args
from wardn.audit.report.forms import event, reviewed, undo_tools
from wardn.audit.report.summary import Summary, budget_name
from wardn.audit.selection import Selection
from wardn.audit.totals import effect_of
from wardn.audit.v1.masking import masked_batches
from wardn.base.errors import WardnError
from wardn.base.files import private_opener, replacing
from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped, printable
from wardn.core.answers import text_kept
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Result
from wardn.policy.paths import is_path_name

ARGS_WIDTH = 2000
RESULT_WIDTH = 200
MAX_CHARTS = 12

_FOLDER = Path(__file__).parent
_SCRIPTS = ("run.js", "table.js", "timeline.js", "main.js")
_TRAITS = ("server", "tool", "agent", "rule", "effect", "source", "decision", "reason", "refusal", "review", "outcome")


def write_page(ledger: Ledger, path: Path, selection: Selection) -> int:
    """Returns the number of attempts. The file appears only once the whole ledger has proved sound."""
    _check_replaceable(path)
    summary = Summary(ledger, sampled=True)
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft, open(draft, "w", encoding="utf-8", opener=private_opener) as file:
            file.writelines(_pieces(ledger, summary, selection))
    except OSError as error:
        raise WardnError(f"cannot write {path}: {error.strerror}") from None
    return summary.totals.attempts


def _check_replaceable(path: Path) -> None:
    """Only a page is ever written over, so that a slip costs no ledger, journal, policy or other file."""
    suffix = path.resolve().suffix.lower()
    if path.exists() and not path.is_file():
        raise WardnError(f"--html {path} is not a file; name another file")
    head = b""
    if path.exists():
        with path.open("rb") as file:
            head = file.read(200).removeprefix(codecs.BOM_UTF8).lstrip().lower()
    is_page = head.startswith((b"<!doctype html", b"<html")) or (suffix in (".html", ".htm") and head[:1] not in b"{/")
    if (head and not is_page) or suffix in (".journal", ".times"):
        what = "a ledger" if b'"wardn-ledger/' in head else "not a page, and would be lost"
        raise WardnError(f"--html {path} is {what}; name another file")


def _pieces(ledger: Ledger, summary: Summary, selection: Selection) -> Iterator[str]:
    def data() -> Iterator[str]:
        for items in masked_batches(ledger, results=True):
            summary.add(items)
            yield dumps(_batch(items, selection)).decode().replace("<", "\\u003c")

    script = "\n".join((_FOLDER / name).read_text("utf-8") for name in _SCRIPTS)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True)
    templates.filters |= {"text": printable, "number": _number, "budget_name": budget_name}
    return templates.get_template("report.html").generate(
        ledger=ledger,
        summary=summary,
        data=data(),
        charts=lambda: _charts(summary),
        max_charts=MAX_CHARTS,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _batch(items: list[Item], selection: Selection) -> dict[str, Any]:
    """Calls as [seq, kind, args, result, cost]. What many calls share is written once, as a kind."""
    kinds: dict[tuple[str, ...], int] = {}
    calls: list[tuple[Any, ...]] = []
    late, events = [], []
    for item in selection.of(items):
        if type(item) is RecordedCall:
            attempt = item.attempt
            traits = (
                attempt.server, attempt.tool, attempt.agent, attempt.matched_rule, effect_of(attempt),
                attempt.effect_source, item.decision, attempt.reason, attempt.refusal,
                reviewed(item.approval) if item.approval else "", outcome(item.result) if item.committed else "",
                ", ".join(attempt.warnings), ", ".join(undo_tools(item)) if attempt.effect != "read" else "",
            )  # fmt: skip
            kind = kinds.setdefault(traits, len(kinds))
            calls.append((attempt.seq, kind, _paths_first(attempt.args), _head(item.result), attempt.cost))
        elif isinstance(item, Result):
            late.append((item.seq, outcome(item), _head(item)))
        elif text := event(item, selection):
            events.append((len(calls), clipped(text, ARGS_WIDTH)))
    names = (*_TRAITS, "warnings", "undo")
    shown = [{name: clipped(text, ARGS_WIDTH) for name, text in zip(names, traits, strict=True)} for traits in kinds]
    return {"kinds": shown, "calls": calls, "late": late, "events": events}


def _paths_first(args: dict[str, Any]) -> str:
    """A row has room only for the start of the arguments, and a path says most."""
    if len(args) > 1:
        args = {name: value for name, value in args.items() if is_path_name(name)} | args
    return shown_args(args, ARGS_WIDTH, sort=False)


def _head(result: Result | None) -> str:
    return clipped(text_kept(result.content), RESULT_WIDTH) if result else ""


def _charts(summary: Summary) -> list[dict[str, Any]]:
    """Each budget, limits first, with its use over the run as points in a box of 100 by 100."""
    attempts, final = summary.totals.attempts, summary.budgets()
    series: dict[str, list[tuple[int, float]]] = {}
    for seq, rows in [*summary.samples, (attempts, final)]:
        for row in rows:
            series.setdefault(budget_name(row), [(0, 0)]).append((seq, row["used"]))
    charts = []
    for row in sorted(final, key=lambda row: row["max"] is None):
        points = series[budget_name(row)]
        peak = max(used for _, used in points)
        if row["max"] is None and row["limit"] == "max_spend" and not peak:
            continue
        # A limit far above the use would flatten the line; the bar beside it still shows the share.
        near = row["max"] is not None and row["max"] <= 5 * peak
        top = max(peak, row["max"] if near else 0) or 1
        steps = (f"H{100 * seq / max(attempts, 1):.2f}V{100 - 100 * used / top:.2f}" for seq, used in points)
        line = 100 - 100 * row["max"] / top if near else None
        charts.append(row | {"path": "M0,100" + "".join(steps), "top": top, "line": line})
    return charts


def _number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.12g}"
