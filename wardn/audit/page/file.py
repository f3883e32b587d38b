"""The History view of one run, as one file that loads nothing else. The calls go in as data, batch by batch."""

import base64
import codecs
import hashlib
import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wardn.audit.calls import Ledger
from wardn.audit.page import VIEW
from wardn.audit.page.entries import Diffs, Entry, UndoneOf, amendment_of, details_of, shared_fields_of
from wardn.audit.page.overview import Overview
from wardn.audit.selection import Selection
from wardn.audit.v1.masking import masked_batches
from wardn.base.errors import WardnError
from wardn.base.files import private_opener, replacing
from wardn.base.home import state_path
from wardn.base.jsontext import dumps
from wardn.base.terminal import printable
from wardn.core.recorded import Item, RecordedCall
from wardn.ledger.names import check_not_reserved

_IMPORT = re.compile(r'^import .*"\./(.+)";\n', re.MULTILINE)


def write_page(ledger: Ledger, path: Path, selection: Selection, diffs: Diffs, undone_of: UndoneOf) -> int:
    """Returns the number of attempts. The file appears only once the whole ledger has proved sound."""
    _check_replaceable(path)
    overview = Overview(ledger, selection)
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft, open(draft, "w", encoding="utf-8", opener=private_opener) as file:
            file.writelines(_pieces(ledger, overview, selection, diffs, undone_of))
    except OSError as error:
        raise WardnError(f"cannot write {path}: {error.strerror}") from None
    return overview.summary.totals.attempts


def _check_replaceable(path: Path) -> None:
    """Only a page is ever written over, so that a slip costs no ledger, journal, policy or other file."""
    check_not_reserved(path, "--html")
    suffix = path.resolve().suffix.lower()
    if path.exists() and not path.is_file():
        raise WardnError(f"--html {path} is not a file; name another file")
    head = b""
    if path.exists():
        with path.open("rb") as file:
            head = file.read(200).removeprefix(codecs.BOM_UTF8).lstrip().lower()
    is_page = head.startswith((b"<!doctype html", b"<html")) or (suffix in (".html", ".htm") and head[:1] not in b"{/")
    if head and not is_page:
        what = "a ledger" if b'"wardn-ledger/' in head else "not a page, and would be lost"
        raise WardnError(f"--html {path} is {what}; name another file")
    in_state = path.resolve().is_relative_to(state_path().resolve()) and suffix not in (".html", ".htm")
    if in_state or suffix in (".json", ".jsonl"):
        raise WardnError(f"--html {path} may be taken for a ledger or for settings; name another file")


def _pieces(
    ledger: Ledger, overview: Overview, selection: Selection, diffs: Diffs, undone_of: UndoneOf
) -> Iterator[str]:
    script = "".join(_modules("embedded.js", set()))
    parts = {
        "title": html.escape(printable(ledger.header.run_id)),
        "hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "style": _read("base.css") + _read("history.css"),
        "history": _read("history.html"),
        "script": script,
    }
    head, tail = (
        re.sub(r"{{(\w+)}}", lambda slot: parts[slot[1]], half) for half in _read("report.html").split("{{data}}")
    )
    yield head
    project = overview.run.project if overview.run else ""
    for items in masked_batches(ledger, results=True):
        overview.add(items)
        yield _block(_batch(items, selection, diffs, project))
    if undone := undone_of(overview.run) if overview.run else {}:
        yield _block({"kinds": [], "calls": [], "later": [{"seq": seq, "undone": how} for seq, how in undone.items()]})
    yield _block(overview.as_json()) + tail


def _batch(items: list[Item], selection: Selection, diffs: Diffs, project: str) -> dict[str, Any]:
    """What many calls share is written once, as a kind."""
    kinds: dict[tuple[Any, ...], int] = {}
    calls: list[Entry] = []
    later: list[Entry] = []
    for item in selection.of(items):
        if type(item) is RecordedCall:
            calls.append(entry := details_of(item, diffs, project))
            entry["kind"] = kinds.setdefault(tuple(shared_fields_of(item).items()), len(kinds))
            if (time := selection.arrivals.time_of(item.attempt.seq)) is not None:
                entry["time"] = time
        elif amendment := amendment_of(item, diffs):
            later.append(amendment)
    return {"kinds": [*map(dict, kinds)], "calls": calls, "later": later}


def _block(data: dict[str, Any]) -> str:
    text = dumps(data).decode().replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>\n'


def _modules(name: str, seen: set[str]) -> Iterator[str]:
    """A module after those that it imports, without the import lines. They then share one scope."""
    if name not in seen:
        seen.add(name)
        text = _read(name)
        for imported in _IMPORT.findall(text):
            yield from _modules(imported, seen)
        yield _IMPORT.sub("", text)


def _read(name: str) -> str:
    return (VIEW / name).read_text("utf-8")
