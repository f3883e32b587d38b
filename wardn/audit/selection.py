"""Which of a run's calls a report lists, and when they came."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path

from wardn.audit.calls import Ledger, SeqSet
from wardn.audit.history.clock import Arrivals
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Files, Reload, Result, Reverted
from wardn.ledger.runs import run_of
from wardn.policy.patterns import any_glob


def arrivals_of(ledger: Ledger) -> Arrivals:
    return Arrivals.of([*ledger.earlier, ledger.path], run_of(ledger.path))


def with_host(agents: tuple[str, ...], ledger: Path) -> tuple[str, ...]:
    """An agent that has no name goes by its host's, so globs that fit the run's host also get the empty name."""
    run = run_of(ledger) if agents else None
    return (*agents, "") if run and run.host and any_glob(list(agents), run.host) else agents


class Selection:
    """Give it a ledger's items in order. A call with no time of its own is listed if it may have come `since`."""

    def __init__(
        self,
        ledger: Ledger,
        *,
        reads: bool = True,
        writes: bool = True,
        agents: tuple[str, ...] = (),
        since: float = -math.inf,
    ) -> None:
        self.reads, self.writes, self.agents, self.since = reads, writes, agents, since
        self._ledger, self._globs = ledger, list(with_host(agents, ledger.path))
        self._listed = SeqSet()
        self._last_seq = ledger.first_seq - 1

    @functools.cached_property
    def arrivals(self) -> Arrivals:
        return arrivals_of(self._ledger)

    def of(self, items: list[Item]) -> Iterator[Item]:
        everything = self.reads and not self.agents and self.since == -math.inf
        for item in items if self.writes else ():
            if type(item) is RecordedCall:
                self._last_seq = item.attempt.seq
            if everything or self._lists(item):
                yield item

    def reload_time(self, reload: Reload, after: int | None = None) -> float | None:
        """The time of the reload that follows call `after`; by default, the last call that `of` has seen."""
        return self.arrivals.reloads.get((self._last_seq if after is None else after, reload.policy_hash))

    def _lists(self, item: Item) -> bool:
        if isinstance(item, Result | Files | Reverted):
            return item.seq in self._listed
        if not isinstance(item, RecordedCall):
            return self._is_of_agent(getattr(item, "agent", None)) and self._is_recent(self._last_seq + 1)
        attempt = item.attempt
        listed = (self.reads or attempt.effect != "read") and self._is_of_agent(attempt.agent)
        if listed := listed and self._is_recent(attempt.seq):
            self._listed.add(attempt.seq)
        return listed

    def _is_of_agent(self, agent: str | None) -> bool:
        return not self.agents or agent is None or any_glob(self._globs, agent)

    def _is_recent(self, seq: int) -> bool:
        return self.since == -math.inf or self.arrivals.span(seq)[1] >= self.since
