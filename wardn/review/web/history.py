"""The History view's requests. They are about this machine's files, so they are answered here and by no run."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import trio

from wardn.audit.calls import Ledger
from wardn.audit.history import database
from wardn.audit.history.search import History, Query
from wardn.audit.page import listing, lookup
from wardn.audit.page.entries import DiffsOf, UndoneOf, amendment_of, details_of, shared_fields_of
from wardn.audit.page.overview import Overview
from wardn.audit.selection import Selection
from wardn.base.errors import WardnError
from wardn.ledger.runs import list_runs, run_keyed
from wardn.policy.patterns import escape_glob
from wardn.review import protocol
from wardn.review.web import undo

PREFIX = '{"type":"history.'
THREADS = 3
OVERVIEWS_KEPT = 20

Seq = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class _Request(msgspec.Struct, tag_field="type", tag=lambda name: f"history.{name.lower()}", kw_only=True):
    ref: int


class Runs(_Request):
    pass


class Find(_Request):
    since: float = -math.inf
    until: float = math.inf
    run: str = ""
    project: str = ""
    agent: str = ""
    tool: str = ""
    path: str = ""
    rule: str = ""
    text: str = ""


class Rows(_Request):
    seqs: dict[str, list[Seq]]  # by run


class Call(_Request):
    run: str
    seq: Seq


class About(_Request):
    run: str


class Preview(_Request):
    undo: undo.Undo


class Confirm(_Request):
    preview: int  # its ticket
    by: protocol.Name


class PageHistory:
    """Answers one page. Only its latest preview can be confirmed, and only once."""

    def __init__(self, diffs_of: DiffsOf, undone_of: UndoneOf) -> None:
        self._diffs_of, self._undone_of = diffs_of, undone_of
        self._threads = trio.CapacityLimiter(THREADS)
        self._overviews: dict[str, tuple[object, dict[str, Any]]] = {}
        self._previewed: dict[int, undo.Undo] = {}
        self._work: dict[type, Callable[[Any], Any]] = {
            Runs: self._runs, Find: self._find, Rows: self._rows, Call: self._call, About: self._about,
        }  # fmt: skip

    async def answer(self, text: str) -> str:
        ref = None
        try:
            ref = msgspec.json.decode(text).get("ref")
            asked = msgspec.json.decode(text, type=Runs | Find | Rows | Call | About | Preview | Confirm)
            if isinstance(asked, Preview | Confirm):
                value: Any = await self._undo(asked)
            else:
                work = self._work[type(asked)]
                value = await trio.to_thread.run_sync(work, asked, limiter=self._threads, abandon_on_cancel=True)
        except (WardnError, OSError, ValueError) as error:
            return protocol.encode(protocol.Reply(ok=False, ref=ref, message=str(error)))
        return protocol.encode({"type": "reply", "ok": True, "ref": ref, "value": value})

    async def _undo(self, asked: Preview | Confirm) -> undo.Plan:
        if isinstance(asked, Preview):
            asked.undo.agreed = None
            plan = await undo.carry_out(asked.undo)
            plan.ticket = asked.ref
            self._previewed = {asked.ref: msgspec.structs.replace(asked.undo, agreed=plan.agreed)}
            return plan
        if (previewed := self._previewed.pop(asked.preview, None)) is None:
            raise WardnError("nothing was undone, because that preview no longer stands; look again")
        return await undo.carry_out(msgspec.structs.replace(previewed, by=asked.by))

    def _runs(self, _: Runs) -> dict[str, Any]:
        with _history() as (history, problems):
            found = history.runs()
            agents = history.agents()
        runs = [
            {name: getattr(each.run, name) for name in ("key", "project", "host", "door", "started", "ended")}
            | {name: getattr(each, name) for name in ("state", "calls", "refusals", "files")}
            for each in found
        ]
        return {"runs": runs, "agents": agents, "problems": problems}

    def _find(self, asked: Find) -> dict[str, Any]:
        def given(text: str) -> tuple[str, ...]:
            return (text,) if text else ()

        query = Query(
            since=asked.since,
            until=asked.until,
            runs=given(asked.run),
            projects=given(escape_glob(asked.project)),
            agents=given(escape_glob(asked.agent)),
            tools=given(asked.tool),
            paths=given(asked.path),
            rules=given(asked.rule),
            grep=asked.text,
        )
        with _history() as (history, problems):
            return listing.found(history, query) | {"problems": problems}

    def _rows(self, asked: Rows) -> list[dict[str, Any]]:
        runs = [run for run in list_runs() if run.key in asked.seqs]
        with database.opened() as db:
            return [row for run in runs for row in listing.rows(db, run, asked.seqs[run.key], self._undone_of(run))]

    def _call(self, asked: Call) -> dict[str, Any]:
        run = run_keyed(asked.run)
        ledger = Ledger(Path(run.ledger))
        (call, later), diffs = lookup.records_of(ledger, asked.seq), self._diffs_of(ledger)
        with database.opened() as db:
            entry = next(iter(listing.rows(db, run, [asked.seq], self._undone_of(run))), {"run": run.key})
        entry |= shared_fields_of(call) | details_of(call, diffs, run.project)
        for item in later:
            entry |= amendment_of(item, diffs) or {}
        return entry

    def _about(self, asked: About) -> dict[str, Any]:
        run = run_keyed(asked.run)
        status = os.stat(run.ledger)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        known, about = self._overviews.get(run.key, (None, {}))
        if known != stamp or run.ended is None:
            ledger = Ledger(Path(run.ledger))
            overview = Overview(ledger, Selection(ledger))
            for items in ledger.item_batches(contents=False):
                overview.add(items)
            about = overview.as_json()
            self._overviews = dict([*self._overviews.items(), (run.key, (stamp, about))][-OVERVIEWS_KEPT:])
        return about


@contextlib.contextmanager
def _history() -> Iterator[tuple[History, list[str]]]:
    """Unlike a command, it prunes nothing: the rows that a search has found must still be there for the list."""
    problems: list[str] = []
    with database.opened() as db:
        yield History(db, problems.append), problems
