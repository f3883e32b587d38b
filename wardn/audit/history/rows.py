"""Turning records and times into rows of the index. They may come in any order, and more than once."""

import posixpath
import sqlite3
from collections.abc import Iterable
from typing import Any

import msgspec

from wardn.audit.calls import outcome
from wardn.audit.history.clock import Arrivals
from wardn.audit.history.database import revision
from wardn.audit.totals import effect_of
from wardn.base.jsontext import dumps, strings
from wardn.core import wording
from wardn.core.recorded import HOLD_ENDS, RecordedCall
from wardn.core.records import Approval, Attempt, Files, Overtaken, Record, Result, Reverted
from wardn.ledger.times import Moment
from wardn.policy.paths import is_path_name


class _Row(msgspec.Struct, gc=False):
    """None leaves a column as it is."""

    run: int
    seq: int
    revision: int
    arrived: float | None = None
    earliest: float | None = None
    latest: float | None = None
    decided: float | None = None
    ended: float | None = None
    agent: str | None = None
    server: str | None = None
    tool: str | None = None
    args: bytes | None = None
    effect: str | None = None
    rule: str | None = None
    reason: str | None = None
    refusal: str | None = None
    held: bool | None = None
    verdict: str | None = None
    by: str | None = None
    via: str | None = None
    proved: bool | None = None
    comment: str | None = None
    outcome: str | None = None
    behind: int | None = None  # as `after` and `turn` in `Overtaken`
    turn: int | None = None
    undone: bool | None = None


_NAMES = _Row.__struct_fields__
_MERGE = ", ".join(f"{name} = coalesce(?{number}, {name})" for number, name in enumerate(_NAMES[2:], 3))
_VALUES = ", ".join(f"?{number}" for number in range(1, len(_NAMES) + 1))
_INSERT = f"INSERT INTO calls ({', '.join(_NAMES)}) VALUES ({_VALUES}) ON CONFLICT (run, seq) DO UPDATE SET {_MERGE}"
_UPDATE = f"UPDATE calls SET {_MERGE} WHERE run = ?1 AND seq = ?2"


class RowWriter:
    """Give it the times first, then batches of records, and then call `finish`."""

    def __init__(self, db: sqlite3.Connection, run: int, project: str, arrivals: Arrivals) -> None:
        self.arrivals = arrivals
        self._db, self._run, self._project = db, run, project
        db.execute("UPDATE revision SET number = number + 1")
        self._revision = revision(db)
        self._decided: dict[int, float] = {}
        self._ended: dict[int, float] = {}
        self._rows: dict[int, _Row] = {}
        self._paths: list[tuple[int, int, str, bool, str]] = []
        self._timed: set[int] = set()  # the calls that this pass has written with their time

    def add_moment(self, moment: Moment) -> None:
        self.arrivals.add(moment)
        self._decided.update(dict.fromkeys(moment.decided, moment.at))
        self._ended.update(dict.fromkeys(moment.ended, moment.at))

    def add(self, records: Iterable[Record], *, journaled: bool = False) -> None:
        for record in records:
            if isinstance(record, Attempt):
                self._attempt(record, journaled)
            elif isinstance(record, Result):
                self._row(record.seq).outcome = outcome(record)
            elif isinstance(record, Overtaken):
                row = self._row(record.seq)
                row.behind, row.turn = record.after, record.turn
            elif isinstance(record, Files):
                self._row(record.seq)
                self._add_paths(record.seq, record.paths, seen=True)
            elif isinstance(record, Reverted) and record.status == "undone":
                self._row(record.seq).undone = True
            elif isinstance(record, Approval):
                row = self._row(record.seq)
                row.verdict, row.by, row.via = HOLD_ENDS[record.verdict], record.reviewers, record.via
                row.proved, row.comment = record.proved, record.reason
        self._write()

    def finish(self) -> None:
        """Add the times of calls that an earlier pass put into the index."""
        arrivals = self.arrivals
        for first, last, at in zip(arrivals.firsts, arrivals.lasts, arrivals.times, strict=True):
            for seq in range(first, last + 1):
                if seq not in self._timed:
                    self._row(seq).arrived = at
        for seq in [*self._decided, *self._ended]:
            self._row(seq)
        self._write()

    def _row(self, seq: int) -> _Row:
        if (row := self._rows.get(seq)) is None:
            row = self._rows[seq] = _Row(self._run, seq, self._revision)
            row.decided, row.ended = self._decided.pop(seq, None), self._ended.pop(seq, None)
        return row

    def _attempt(self, attempt: Attempt, journaled: bool) -> None:
        row = self._row(attempt.seq)
        earliest, latest = self.arrivals.span(attempt.seq)
        if earliest == latest:
            row.arrived = earliest
            self._timed.add(attempt.seq)
        else:
            row.earliest, row.latest = earliest, latest
        row.agent, row.server, row.tool, row.args = attempt.agent, attempt.server, attempt.tool, dumps(attempt.args)
        row.effect = effect_of(attempt)
        if journaled and attempt.veto == wording.WITHDRAWN:  # only stands in for a call that waits behind a hold
            return
        row.rule, row.reason, row.refusal = attempt.matched_rule, attempt.reason, attempt.refusal
        row.held = attempt.disposition == "quarantine" and not attempt.refusal
        if not row.held:
            row.verdict = RecordedCall(attempt).decision
        if attempt.effect != "read" and attempt.effect_source != "shell" and not attempt.refusal:
            named = strings([value for name, value in attempt.args.items() if is_path_name(name)])
            self._add_paths(attempt.seq, named, seen=False)

    def _add_paths(self, seq: int, paths: Iterable[str], *, seen: bool) -> None:
        whole = (posixpath.normpath(posixpath.join(self._project, each)) for each in paths)
        self._paths += [(self._run, seq, path, seen, posixpath.basename(path)) for path in whole]

    def _write(self) -> None:
        rows, astuple = self._rows.values(), msgspec.structs.astuple
        self._execute(_INSERT, [astuple(row) for row in rows if row.args])
        self._execute(_UPDATE, [astuple(row) for row in rows if not row.args])
        self._execute(
            "INSERT INTO paths VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT (run, seq, path) DO UPDATE SET seen = seen OR ?4",
            self._paths,
        )
        self._rows, self._paths = {}, []

    def _execute(self, statement: str, rows: list[Any]) -> None:
        try:
            self._db.executemany(statement, rows)
        except UnicodeEncodeError:  # SQLite takes no lone surrogate
            self._db.executemany(statement, ([*map(storable, row)] for row in rows))


def storable(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
