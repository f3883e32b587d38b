"""The screen of `wardn review watch`, as styled lines that fit a given size."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace
from rich.cells import chop_cells
from rich.text import Text

from wardn.audit.naming import shortened
from wardn.base.terminal import clipped, printable
from wardn.review import escalations, lines
from wardn.review.items import cautions, full_name
from wardn.review.protocol import PENDING, Item, Preview, Snapshot
from wardn.review.terminal.console import Console
from wardn.review.terminal.mirror import Key

BAR = 8
URGENT_S = 30
ROOMY = 32  # lines
WIDE = 100  # columns

_EFFECTS = {"read": "green", "write": "blue", "destructive": "red"}
_DIFF = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_STATES = {"timeout": "timed out", "retry": "one retry"}
_KEYS = {  # that act on the selected call, by its state
    "open": ["a approve", "d deny", "r reason", "n allow more"],
    "escalated": ["a grant once", "d deny", "r reason"],
    "retry": ["d revoke"],
    "granted": ["d revoke"],
}
_LAPSED_KEYS = ["a approve a retry", "d dismiss"]

Line = tuple[str, str]  # printable text and its style


class Renderer:
    """From the top: the title, the runs, the list of calls, the selected call, the activity and the keys."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._mirror = console.mirror
        self._wrapped: tuple[object, list[Line]] = (None, [])

    def draw(self, width: int, height: int) -> list[Text]:
        runs = escalations.runs_among(self._mirror.runs.values())
        selected = self._console.selected
        runs.sort(key=lambda snapshot: (selected is None or snapshot.run != selected[0], snapshot.about.started))
        problems = [Text(printable(problem), "red") for problem in self._mirror.problems.values() if problem]
        about = problems + [line for snapshot in runs for line in _run_lines(snapshot, width)]
        cramped = selected is not None and height < ROOMY  # then the call itself gets the room
        about = about[: 2 if cramped else height // 5]
        top = [self._title(len(runs)), *about, *self._list(width, max(height // 6, 2))]
        feed = [] if cramped else self._mirror.feed[-max(height // (10 if selected else 3), 1) :]
        bottom = [_rule("activity", width)] if feed else []
        bottom += [Text(" " + lines.feed_line(entry), "dim") for entry in feed]
        bottom += self._footer(width)
        room = max(height - len(top) - len(bottom), 0)
        middle = self._detail(width, room)[:room]
        return [*top, *middle, *[Text()] * (room - len(middle)), *bottom][-height:]

    def _title(self, runs: int) -> Text:
        waiting = self._mirror.waiting
        by = next((snapshot.reviewer for snapshot in self._mirror.runs.values() if snapshot.reviewer), self._console.by)
        count = (f"  {waiting} waiting", "bold yellow" if waiting else "green")
        return Text.assemble((" wardn review ", "bold reverse"), count, (printable(f"  {runs} live  as {by}"), "dim"))

    def _list(self, width: int, room: int) -> list[Text]:
        keys = self._console.listed()
        if not keys:
            return []
        place = keys.index(self._console.selected) if self._console.selected in self._mirror.items else 0
        start = max(min(place - room // 2, len(keys) - room), 0)
        title = "calls" if len(keys) <= room else f"calls {start + 1}-{start + room} of {len(keys)}"
        return [_rule(title, width), *(self._row(key, width) for key in keys[start : start + room])]

    def _row(self, key: Key, width: int) -> Text:
        item, chosen = self._mirror.items[key], key == self._console.selected
        left = self._mirror.seconds_left(key[0], item)
        clock = _STATES.get(item.state, item.state) if left is None else lines.duration(left)
        origin = clipped(" ".join(filter(None, [item.job or self._mirror.runs[key[0]].about.name, item.agent])), 20)
        row = Text.assemble(
            f"{'▶' if chosen else ' '} {clipped(item.id, 9):5} ",
            (f"{clipped(item.tool, 24):16} ", "bold"),
            (f"{clipped(item.effect, 11):11} ", _EFFECTS.get(item.effect, "yellow")),
        )
        end = Text.assemble(
            (f"  {origin}" if width >= WIDE else "", "dim"),
            (f" {clock:>9} ", "bold red" if left is not None and left < URGENT_S else ""),
        )
        row.append("twin " if item.twins else "", "yellow")
        row.append(shortened(printable(item.summary), max(width - row.cell_len - end.cell_len, 8)))
        row.truncate(max(width - end.cell_len, 1), overflow="ellipsis", pad=True)
        row.append(end)
        if chosen:
            row.stylize("reverse", 0, 7)
        elif item.state not in PENDING:
            row.stylize("dim")
        return row

    def _detail(self, width: int, room: int) -> list[Text]:
        console = self._console
        shown = console.shown
        if shown is None:
            live = self._mirror.runs.keys() - {escalations.KEY}
            advice = "A call that needs you appears here at once." if live else "No run is live."
            words = "A run is out of reach, and may have calls that wait." if self._mirror.unreachable else ""
            return [_rule("", width), Text(), Text(f" {words or f'Nothing is waiting. {advice}'}", "dim")]
        notice = [Text(f" {printable(console.notice)}", "bold yellow")] if console.notice else []
        if shown.key not in self._mirror.items:
            return [_rule("", width), Text(), *notice]
        item, whole, preview = shown.item, shown.whole or shown.item, shown.preview if shown.has_preview else None
        if self._wrapped[0] != (made_from := (item, whole, preview, width)):
            self._wrapped = made_from, list(_wrap(_describe(item, whole, preview), max(width - 2, 8)))
        body, size = self._wrapped[1], max(room - 1 - len(notice), 1)
        pages = math.ceil(len(body) / size)
        console.page = min(console.page, pages - 1)
        paging = f"  page {console.page + 1} of {pages}, space for more" if pages > 1 else ""
        title = _rule(f"{clipped(f'{item.id} {full_name(item)}', 60)}{paging}", width, "bold")
        return [title, *notice, *(Text(" " + text, style) for text, style in body[console.page * size :][:size])]

    def _footer(self, width: int) -> list[Text]:
        console = self._console
        if prompt := console.prompt:
            typed = printable(prompt.answer)[-max(width - 4, 1) :]
            asked = Text.assemble((f" {printable(prompt.question)}", "bold"), ("  Esc cancels", "dim"))
            return [_rule("", width), asked, Text.assemble(" > ", typed, (" ", "reverse"))]
        item = self._mirror.items.get(console.selected or ("", ""))
        keys = list(_KEYS.get(item.state, _LAPSED_KEYS)) if item else []
        if self._mirror.items:
            keys.append("j/k move")
        for field, key in (("tainted", "c untaint"), ("allowances", "u revoke")):
            if any(snapshot.status.get(field) for snapshot in self._mirror.runs.values()):
                keys.append(key)
        hints = Text()
        keys.append("q quit")
        roomy = len("  ".join(keys)) < width - 1
        for hint in keys:
            key, _, meaning = hint.partition(" ")
            hints.append(f" {key}", "bold cyan").append(f" {meaning}{' ' if roomy else ''}")
        text, ok = console.message
        return [_rule(printable(text), width, "green" if ok else "bold red"), hints]


def _run_lines(snapshot: Snapshot, width: int) -> Iterator[Text]:
    status = snapshot.status
    parts = [Text(printable(snapshot.about.name), "bold")]
    parts += [Text(printable(f"{agent or 'agent'} tainted"), "bold red") for agent in status["tainted"]]
    for name, health in status["servers"].items():
        ok = health == lines.HEALTHY
        parts.append(Text.assemble(("● ", "green" if ok else "red"), clipped(name if ok else f"{name} {health}", 40)))
    parts += map(_budget_bar, status["budgets"])
    for allowance in status["allowances"]:
        left = "for the run" if allowance["left"] is None else f"{allowance['left']} more"
        parts.append(Text(printable(f"{allowance['tool']} allowed {left}"), "cyan"))
    line = Text(" ").append(parts[0])
    for part in parts[1:]:
        if line.cell_len + part.cell_len + 2 > width:
            yield line
            line = Text(" ")
        line.append("  ").append(part)
    yield line


def _budget_bar(budget: dict[str, Any]) -> Text:
    used, reserved, most = (float(budget[part]) for part in ("used", "reserved", "max"))
    share = min(used / most, 1) if most else 1
    colour = "yellow" if share >= 0.8 else "blue"
    full = round(share * BAR)
    bar = ("━" * full, "red" if share >= 1 else colour), ("─" * (BAR - full), "dim")
    held = (f" +{reserved:.12g} held" if reserved else "", "dim")
    return Text.assemble(lines.budget_name(budget), " ", *bar, f" {used:.12g}/{most:.12g}", held)


def _describe(item: Item, whole: Item, preview: Preview | None) -> Iterator[Line]:
    yield from ((f"{name:7}{value}", "") for name, value in lines.facts(item))
    for caution in cautions(replace(whole, twins=item.twins)):
        yield from ((f"! {printable(line)}", "bold yellow") for line in caution.split("\n"))
    if whole.cut:
        yield "Arguments are cut short; loading the rest…", "yellow"
    values = {printable(name): lines.value_lines(value) for name, value in whole.args.items()}
    yield "", ""
    yield from ((f"{name}: {value[0]}", "") for name, value in values.items() if len(value) == 1)
    if preview:
        yield f"{lines.PREVIEW_TITLES[preview.kind]}:", "bold"
        yield from ((f"  {line}", _DIFF.get(line[:1], "")) for line in lines.diff_lines(preview))
    for name, value in values.items():
        if len(value) > 1:
            yield f"{name}:", "bold"
            yield from ((f"│ {line}", "") for line in value)


def _wrap(described: Iterable[Line], width: int) -> Iterator[Line]:
    for text, style in described:
        yield from zip(chop_cells(text, width) or [""], itertools.repeat(style))


def _rule(title: str, width: int, style: str = "") -> Text:
    rule = Text.assemble(("──", "dim"), (f" {title} " if title else "", style))
    return rule.append("─" * max(width - rule.cell_len, 0), "dim")
