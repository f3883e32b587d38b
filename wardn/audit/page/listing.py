"""The page's lists, from the index of all runs. Every function blocks."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from wardn.audit.history.database import CHANGED, TIME
from wardn.audit.history.search import History, Query
from wardn.audit.page.entries import Entry, title_of
from wardn.base.jsontext import loads
from wardn.ledger.runs import ListedRun

MOST_FOUND = 250_000

_KIND = ("verdict", "outcome", "effect", "agent", "by", "proved")
_ROW = (*_KIND, "seq", "server", "tool", "via", "refusal", "behind", "decided", "ended", "undone")
# A write that waited is listed where it took effect, so that the last write to a file is the one that stands.
_EFFECT_TIME = f"CASE WHEN behind THEN coalesce(decided, {TIME}) ELSE {TIME} END"
_EFFECT_ORDER = ("coalesce(behind, seq)", "coalesce(turn, 0)")


def found(history: History, query: Query) -> dict[str, Any]:
    """The newest calls that fit, oldest first, as parallel lists. What many calls share is given once, as a kind."""
    order = _EFFECT_ORDER if len(query.runs) == 1 else (_EFFECT_TIME, "run", *_EFFECT_ORDER)
    columns = f"seq, {_EFFECT_TIME}, run, {', '.join(_KIND)}"
    runs, rows = history.select(query, columns, f"ORDER BY {' DESC, '.join(order)} DESC LIMIT {MOST_FOUND}")
    rows.reverse()
    numbers: dict[tuple[Any, ...], int] = {}
    kind = [numbers.setdefault(row[2:], len(numbers)) for row in rows]
    kinds = [_named(_KIND, values) | {"run": runs[id].key, "host": runs[id].host} for id, *values in numbers]
    seqs, times = [row[0] for row in rows], [row[1] for row in rows]
    return {"seqs": seqs, "times": times, "kind": kind, "kinds": kinds, "cut": len(rows) == MOST_FOUND}


def rows(db: sqlite3.Connection, run: ListedRun, seqs: list[int], undone: Mapping[int, Entry]) -> list[Entry]:
    files = f"(SELECT count(*) FROM paths WHERE (paths.run, paths.seq) = (calls.run, calls.seq) AND seen AND {CHANGED})"
    selected = db.execute(
        f"SELECT args, {TIME}, arrived IS NULL, {files}, {', '.join(_ROW)} FROM calls "
        f"WHERE run = (SELECT id FROM runs WHERE key = ?) AND seq IN ({', '.join(map(str, seqs))})",
        (run.key,),
    )
    listed: list[Entry] = [
        _named(("time", "untimed", "files", *_ROW), values)
        | {"run": run.key, "host": run.host, "project": run.project, "title": title_of(loads(args), run.project)}
        for args, *values in selected
    ]
    return [row | {"undone": undone[row["seq"]]} if row["seq"] in undone else row for row in listed]


def _named(names: tuple[str, ...], values: list[Any]) -> Entry:
    entry = {name: value for name, value in zip(names, values, strict=True) if value is not None}
    return {"verdict": "waiting"} | entry | ({"proved": bool(entry["proved"])} if "proved" in entry else {})
