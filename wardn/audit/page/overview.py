"""What the page says of a whole run: its budgets, its rules, what happened between calls, and what is missing."""

import math
from collections import Counter
from typing import Any

import msgspec

from wardn.audit.calls import Ledger, outcome
from wardn.audit.history.clock import stamp
from wardn.audit.report.forms import event
from wardn.audit.report.summary import Summary, budget_name
from wardn.audit.selection import Selection
from wardn.audit.totals import effect_of
from wardn.base.terminal import clipped
from wardn.core.budgets import Claim
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Files, Result
from wardn.ledger.runs import run_of

MAX_EVENTS = 1000
MAX_SHORTAGES = 1000
EVENT_WIDTH = 2000


class _Shortage(msgspec.Struct):
    """A time when a limit had no room left."""

    limit: str  # in the words of its refusal
    agent: str | None  # None: the limit is on all of them together
    used_up_by: int = 0  # the last call that it had room for
    refused: int = 0


class Overview:
    """Give it all of a ledger's items, in order."""

    def __init__(self, ledger: Ledger, selection: Selection) -> None:
        self._ledger, self._selection = ledger, selection
        self.run = run_of(ledger.path)
        self.summary = Summary(ledger, watcher=self._charged)
        self._ends: Counter[tuple[str, ...]] = Counter()  # by rule, disposition, verdict, effect and outcome
        self._unreported: dict[int, tuple[str, ...]] = {}
        self._latest: dict[tuple[str, str | None], _Shortage] = {}
        self._shortages: dict[int, _Shortage] = {}
        self._events: list[tuple[int, str]] = []
        self._event_count = self._seq = 0

    def add(self, items: list[Item]) -> None:
        self.summary.add(items)
        for item in items:
            if type(item) is RecordedCall:
                attempt, self._seq = item.attempt, item.attempt.seq
                key = attempt.matched_rule, attempt.disposition, item.decision, effect_of(attempt)
                self._ends[*key, outcome(item.result) if item.result else ""] += 1
                if item.result is None and item.committed:
                    self._unreported[attempt.seq] = key
            elif isinstance(item, Result):
                if earlier := self._unreported.pop(item.seq, None):
                    self._ends[*earlier, ""] -= 1
                    self._ends[*earlier, outcome(item)] += 1
            elif not isinstance(item, Files) and (text := event(item, self._selection, self._seq)):
                self._event_count += 1
                if self._event_count <= MAX_EVENTS:
                    self._events.append((self._seq, clipped(text, EVENT_WIDTH)))

    def as_json(self) -> dict[str, Any]:
        ledger, run, about = self._ledger, self.run, self._ledger.header.provenance
        names = "rule", "disposition", "verdict", "effect", "outcome"
        shortages = [*self._shortages.values()]
        return {
            "name": ledger.header.run_id,
            "ledger": ledger.path.name,
            "version": about.wardn_version,
            "policy": about.policy_hash,
            "chain": "no hash chain" if ledger.legacy else "hash chain intact" + (", sealed" if ledger.seal else ""),
            "run": run and {"key": run.key, "project": run.project, "host": run.host, "started": run.started},
            "notes": self._notes(),
            "ends": [dict(zip(names, key, strict=True), count=count) for key, count in self._ends.items() if count],
            "spend": self.summary.totals.spend,
            "rules": self.summary.rules(),
            "budgets": _charts(self.summary, shortages),
            "shortages": shortages,
            "events": self._events,
            "moreEvents": self._event_count - len(self._events),
        }

    def _notes(self) -> list[str]:
        selection, left_out = self._selection, []
        if not selection.writes:
            left_out.append("all calls")
        elif not selection.reads:
            left_out.append("reads")
        if selection.agents:
            left_out.append(f"the calls of agents other than {' and '.join(selection.agents)}")
        if selection.since > -math.inf:
            left_out.append(f"the calls before {stamp(selection.since, 'seconds')}")
        notes = [f"Please {advice}" for advice in self.summary.leaks]
        if left_out:
            notes.append(f"This page is partial: it leaves out {', and '.join(left_out)}. Rules and budgets count all.")
        notes += [
            f"wardn crashed or was killed, and took up this run again at {stamp(at, 'seconds')}."
            for at in (self.run.recovered[-3:] if self.run else ())
        ]
        return notes + [f"The ledger is {note}." for note in self._ledger.caveats()]

    def _charged(self, call: RecordedCall, claim: Claim | None) -> None:
        attempt = call.attempt
        if claim is None:
            if " exceeded" in attempt.refusal and attempt.refusal.startswith(("budget", "rule ")):
                key = _limit_key(attempt.refusal, attempt.agent)
                self._keep(shortage := self._latest.setdefault(key, _Shortage(*key)))
                shortage.refused += 1
            return
        for meter, room, refusal in claim.limits:
            key = _limit_key(refusal, attempt.agent)
            self._latest[key] = shortage = _Shortage(*key, attempt.seq)
            if meter.used - room >= next(amount for each, amount in claim.amounts if each is meter):
                self._keep(shortage)

    def _keep(self, shortage: _Shortage) -> None:
        if len(self._shortages) < MAX_SHORTAGES:
            self._shortages[id(shortage)] = shortage


def _limit_key(refusal: str, agent: str) -> tuple[str, str | None]:
    return refusal, agent if ": per_agent " in refusal else None


def _charts(summary: Summary, shortages: list[_Shortage]) -> list[dict[str, Any]]:
    """Each budget with its use over the run, as (seq, used). Those that ran out come first, then other limits."""
    final, charts = summary.budgets(), []
    series: dict[str, list[tuple[int, float]]] = {}
    for seq, rows in [*summary.samples, (summary.totals.attempts, final)]:
        for row in rows:
            series.setdefault(budget_name(row), [(0, 0)]).append((seq, row["used"]))
    for row in final:
        owner = "budget" if row["name"] == "run" else f"budget {row['name']}"
        refusal = f"{owner}: {'per_agent ' if row['agent'] is not None else ''}{row['limit']}="
        times = sum(each.limit.startswith(refusal) and each.agent == row["agent"] for each in shortages)
        points = series[budget_name(row)]
        if row["max"] is not None or any(used for _, used in points):
            charts.append(row | {"name": budget_name(row), "points": points, "ranOut": times})
    return sorted(charts, key=lambda chart: (not chart["ranOut"], chart["max"] is None))
