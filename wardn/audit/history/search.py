"""Asking the index: the calls that fit a query, and each run's totals. Every function blocks."""

import collections
import contextlib
import functools
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from wardn.audit.history import database, retention
from wardn.audit.history.database import CHANGED, ONCE, REFUSED, TIME
from wardn.audit.history.index import RunIndex
from wardn.audit.history.rows import storable
from wardn.base.errors import WardnError
from wardn.base.jsontext import loads, strings
from wardn.base.project import typed_paths
from wardn.core.recorded import HOLD_ENDS
from wardn.ledger.runs import ListedRun, State, list_runs, runs_in
from wardn.policy.patterns import any_glob, compile_regex, escape_glob, is_glob, names_tool

POLL_S = 0.2
FOLLOWED = 100_000  # how many calls `follow` remembers having listed

VERDICTS = {word: f"verdict = '{word}'" for word in ("allowed", "refused", *HOLD_ENDS.values())}
VERDICTS |= {"waiting": "verdict IS NULL", "held": "held", "stopped": REFUSED}
# The words of policies and of the ledger.
_SYNONYMS = {
    **HOLD_ENDS,
    "allow": "allowed",
    "deny": "stopped",
    "refuse": "refused",
    "hold": "held",
    "quarantine": "held",
}


class Query(msgspec.Struct, kw_only=True):
    """A call must fit every field that is given, and any one value of each."""

    since: float = -math.inf
    until: float = math.inf
    agents: tuple[str, ...] = ()  # globs; a coding agent that has no name goes by its host's
    tools: tuple[str, ...] = ()  # globs on `tool` or `server/tool`
    verdicts: tuple[str, ...] = ()  # see VERDICTS
    projects: tuple[str, ...] = ()  # a folder in the project, or its name
    runs: tuple[str, ...] = ()  # keys
    paths: tuple[str, ...] = ()  # globs on a file that the call changed, or on a folder above it
    rules: tuple[str, ...] = ()
    grep: str = ""  # text or an RE2 pattern, in any case


class LoggedCall(msgspec.Struct, gc=False):
    time: float  # its arrival; unless `timed`, the earliest that it can be, such as its run's start
    timed: bool
    decided: float | None
    ended: float | None
    run: str
    project: str
    seq: int
    agent: str
    server: str
    tool: str
    args: dict[str, Any]
    effect: str
    rule: str
    reason: str
    refusal: str
    verdict: str
    by: str
    proved: bool | None  # as in the approval
    via: str
    comment: str  # the reviewer's reason
    outcome: str  # "" without a result
    paths: list[str]  # the files that it changed


class RunSummary(msgspec.Struct):
    run: ListedRun
    state: State
    calls: int
    refusals: int
    files: int
    partner: str = ""  # for a coding agent's proxy run, the key of its hook run


_DECIDED = "CASE WHEN verdict NOT NULL THEN coalesce(decided, CASE WHEN NOT held THEN arrived END) END"
_PATHS = f"FROM paths WHERE (paths.run, paths.seq) = (calls.run, calls.seq) AND {CHANGED}"
# A `+` keeps SQLite from choosing the index on that column.
_MAY_BE_IN_SPAN = f"coalesce(arrived, latest) >= :since AND +{TIME} <= :until"
_SELECT = f"""
SELECT {TIME}, arrived NOT NULL, {_DECIDED}, ended, run, '', seq, agent, server, tool, args, effect, coalesce(rule, ''),
    coalesce(reason, ''), coalesce(refusal, ''), coalesce(verdict, 'waiting'), coalesce(by, ''), proved,
    coalesce(via, ''), coalesce(comment, ''), coalesce(outcome, ''),
    (SELECT json_group_array(path) {_PATHS} AND {ONCE})
FROM calls"""


class History:
    """The index, opened. `warn` hears of each run whose calls could not all be read."""

    def __init__(self, db: sqlite3.Connection, warn: Callable[[str], object]) -> None:
        self._db, self._warn = db, warn
        self._warned: set[str] = set()
        self._revision = 0  # that of the index after the last refresh

    def calls(self, query: Query, *, newest_first: bool = False) -> Iterator[LoggedCall]:
        """A call with no time of its own fits if its run's times allow that."""
        runs = self._refresh(query)
        where, values = self._conditions(query, runs)
        order = ", ".join(f"{column} {'DESC' if newest_first else ''}" for column in (TIME, "run", "seq"))
        untimed = f"INDEXED BY calls_untimed WHERE +{TIME} < :since AND arrived IS NULL AND latest >= :since"
        inside = f"WHERE {TIME} BETWEEN :since AND :until"
        for span in (inside, untimed) if newest_first else (untimed, inside):
            yield from self._select(f"{span} AND +{_in(runs)} AND {where} ORDER BY {order}", values, runs)

    def follow(self, query: Query) -> Iterator[LoggedCall | None]:
        """`calls`, and then each call as it comes, and again once its wait has ended. None: nothing more for now."""
        listed: collections.OrderedDict[tuple[str, int], str] = collections.OrderedDict()
        found = self.calls(query)
        while True:
            for call in found:
                if listed.get((call.run, call.seq)) != call.verdict:
                    yield call
                listed[call.run, call.seq] = call.verdict
                if len(listed) > FOLLOWED:
                    listed.popitem(last=False)
            revision = self._revision
            yield None
            if time.time() > query.until + 1:
                return
            time.sleep(POLL_S)
            runs = self._refresh(query)
            where, values = self._conditions(query, runs)
            span = f"revision > {revision} AND +{_in(runs)} AND {_MAY_BE_IN_SPAN}"
            found = self._select(
                f"INDEXED BY calls_by_revision WHERE {span} AND {where} ORDER BY {TIME}, run, seq", values, runs
            )

    def select(self, query: Query, columns: str, rest: str) -> tuple[dict[int, ListedRun], list[Any]]:
        """These columns of the calls that fit, and the runs by their numbers in the column `run`."""
        runs = self._refresh(query)
        where, values = self._conditions(query, runs)
        span = f"{'' if query.runs else '+'}{_in(runs)} AND {_MAY_BE_IN_SPAN}"
        return runs, self._db.execute(f"SELECT {columns} FROM calls WHERE {span} AND {where} {rest}", values).fetchall()

    def runs_with(self, query: Query, *, reads: bool) -> list[ListedRun]:
        """The runs that have such a call, latest first. Without `reads`, only a write that was let through counts."""
        writes = "" if reads else f"AND effect != 'read' AND NOT {REFUSED}"
        runs, rows = self.select(query, "run", f"{writes} GROUP BY run")
        return sorted((runs[id] for (id,) in rows), key=lambda run: -run.resumed)

    def agents(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT agent FROM calls WHERE agent > '' ORDER BY 1")]

    def runs(self, count: int | None = None) -> list[RunSummary]:
        """Newest first, except that a coding agent's proxy run follows its hook run."""
        every = list_runs()[::-1]
        hooks: collections.defaultdict[str, list[ListedRun]] = collections.defaultdict(list)
        for run in every:
            if run.is_hooked and run.project:
                hooks[run.project].append(run)
        partners = {run.key: _partner(run, hooks[run.project]) for run in every if run.door == "proxy"}
        every.sort(key=lambda run: (-(partners.get(run.key) or run).started, run.door == "proxy"))
        found = []
        for run in every[:count]:
            index, partner = RunIndex(self._db, run), partners.get(run.key)
            self._tell(index.refresh())
            found.append(RunSummary(run, run.state(), *index.totals(), partner.key if partner else ""))
        return found

    def _refresh(self, query: Query) -> dict[int, ListedRun]:
        """The runs that may have such calls, by their ids in the index."""
        every = list_runs()
        for key in set(query.runs) - {run.key for run in every}:
            if not any(run.key.startswith(key) for run in every):
                self._tell(f"no run has the key {key}; see `wardn runs`")
        if query.projects:
            keys = set()
            for name in query.projects:
                keys |= (theirs := {run.key for run in _of_project(name, every)})
                self._tell("" if theirs else f"no run is on record for the project {name}; see `wardn runs`")
            every = [run for run in every if run.key in keys]
        found = {}
        for run in every:
            overlaps = run.started <= query.until and (run.ended or math.inf) >= query.since
            if overlaps and run.key.startswith(query.runs or ""):
                index = RunIndex(self._db, run)
                self._tell(index.refresh(query.since))
                self._tell(self._missing_start(index, query.since))
                found[index.id] = run
        if gone := [run.key for run in found.values() if not os.path.exists(run.ledger) and run.state() != "running"]:
            self._tell(f"{len(gone)} run(s) are left out because their ledgers are gone; the newest is {gone[-1]}")
        self._revision = database.revision(self._db)
        return found

    def _missing_start(self, index: RunIndex, since: float) -> str:
        first = next((part.first for part in index.parts()), 1)
        found = self._db.execute(f"SELECT {TIME} FROM calls WHERE run = ? AND seq = ?", (index.id, first)).fetchone()
        if first == 1 or (found and found[0] < since):
            return ""
        return f"the calls of run {index.run.key} before seq {first} are left out: a part is not beside its ledger"

    def _tell(self, problem: str) -> None:
        if problem and problem not in self._warned:
            self._warned.add(problem)
            self._warn(problem)

    def _conditions(self, query: Query, runs: dict[int, ListedRun]) -> tuple[str, dict[str, Any]]:
        tests, values = ["1"], dict[str, Any](since=query.since, until=query.until)
        if len(query.agents) == 1 and not is_glob(query.agents[0]):
            tests.append("agent = :agent")
            values["agent"] = storable(query.agents[0])
        elif query.agents:
            tests.append(self._function("is_agent", "agent", lambda name: any_glob(list(query.agents), name)))
        if hosted := [id for id, run in runs.items() if run.host and any_glob(list(query.agents), run.host)]:
            tests[-1] = f"({tests[-1]} OR agent = '' AND {_in(hosted)})"
        if query.rules:
            tests.append(self._function("is_rule", "rule", query.rules.__contains__))
        if query.tools:
            tests.append(self._function("is_tool", "server, tool", functools.partial(names_tool, list(query.tools))))
        if query.verdicts:
            tests.append(f"({' OR '.join(map(_verdict_test, query.verdicts))})")
        if query.paths:
            globs = [glob for given in query.paths for glob in _path_globs(given)]
            is_path = self._function("is_path", "path", lambda path: any_glob(globs, path))
            tests.append(f"EXISTS (SELECT 1 {_PATHS} AND {is_path})")
        if query.grep:
            columns = "args, server || '/' || tool, agent, rule, reason, refusal, by, comment"
            tests.append(self._function("has_text", columns, _finder(query.grep)))
        return " AND ".join(tests), values

    def _function(self, name: str, columns: str, test: Callable[..., object]) -> str:
        self._db.create_function(name, -1, lambda *values: bool(test(*values)))
        return f"{name}({columns})"

    def _select(self, rest: str, values: dict[str, Any], runs: dict[int, ListedRun]) -> Iterator[LoggedCall]:
        for row in self._db.execute(f"{_SELECT} {rest}", values) if runs else ():
            call, run = LoggedCall(*row), runs[row[4]]
            call.run, call.project = run.key, run.project
            call.args, call.paths = loads(row[10]), loads(row[-1].encode())
            call.timed, call.proved = bool(call.timed), None if call.proved is None else bool(call.proved)
            yield call


@contextlib.contextmanager
def open_history(warn: Callable[[str], object]) -> Iterator[History]:
    """What a query brought back from past its retention is dropped again at the end."""
    try:
        with database.opened() as db:
            yield History(db, warn)
    finally:
        retention.prune()


def _in(runs: Iterable[int]) -> str:
    return f"run IN ({', '.join(map(str, runs))})"


def _partner(proxy: ListedRun, hooks: list[ListedRun]) -> ListedRun | None:
    """The hook run of the same agent and project whose time overlaps, and which started nearest to it."""
    fitting = [
        hook
        for hook in hooks
        if proxy.host in ("", hook.host) and hook.started <= (proxy.ended or math.inf)
        and proxy.started <= (hook.ended or math.inf)
    ]  # fmt: skip
    return min(fitting, key=lambda hook: abs(hook.started - proxy.started), default=None)


def _of_project(name: str, runs: list[ListedRun]) -> list[ListedRun]:
    folder = os.path.expanduser(name)
    named = [run for run in runs if run.project and any_glob([folder, f"*/{folder}"], run.project)]
    return named or (runs_in(os.path.realpath(folder), runs) if os.path.isdir(folder) else [])


def _verdict_test(word: str) -> str:
    if (test := VERDICTS.get(_SYNONYMS.get(word, word.replace("-", " ")))) is None:
        raise WardnError(f"--verdict {word}: give one of {', '.join(VERDICTS)}")
    return test


def _path_globs(given: str) -> list[str]:
    """From the current folder, or as the end of a path; and as a glob, or to the letter."""
    globs = []
    for glob in {each for path in typed_paths(given) for each in (path, escape_glob(path))}:
        globs += [os.path.normpath(os.path.join(start, glob)) for start in (escape_glob(os.getcwd()), "*")]
    return [each + inside for each in globs for inside in ("", "/*") if each not in (".", "*") or "*" in given]


def _finder(wanted: str) -> Callable[..., bool]:
    try:
        matches = compile_regex(f"(?i){wanted}")
    except ValueError:
        matches = None
    folded = wanted.casefold()

    def in_any(*texts: str | None) -> bool:
        return any(folded in text.casefold() or (matches and matches(text)) for text in texts if text)

    in_labels = functools.lru_cache(4096)(in_any)  # most calls share theirs with many others
    return lambda args, *labels: in_labels(*labels) or in_any(args.decode(), *strings(loads(args)))
