"""What the governor needs of the place where a run's events get their order, and its records are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import trio

from wardn.core.commands import DRAFT, Write
from wardn.core.events import Happened
from wardn.core.machine import Machine
from wardn.core.records import Attempt, Fact, GateResult, Notice, Reload, Result, Taint
from wardn.core.running import Running
from wardn.core.screening import Screening
from wardn.policy.loading import LoadedPolicy
from wardn.policy.schema import Policy
from wardn.run.channels import Run
from wardn.run.messages import Noted

_NOTED = Notice | Fact


class Store(ABC):
    """A file (`FileStore`), or a fleet's database. Either gives the machine its events, and sends no command before
    the records that go with it are kept. Only the governor's task calls it.
    """

    handlers: dict[type, Callable[[Any], object]]  # by kind of event
    _nursery: trio.Nursery

    def __init__(self, run: Run, machine: Machine, running: Running) -> None:
        self.run = run
        self.machine = machine
        self.running = running  # has this process's calls with their true values, and the rules that screen them
        self._publish_taint()

    @property
    @abstractmethod
    def problem(self) -> str:
        """Why nothing can be recorded, so that all calls are refused."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """After `Stop`: whether something is still to be recorded."""

    def begin(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    def advance(self) -> None:  # noqa: B027
        """The governor calls this after each event."""

    async def catch_up(self) -> None:  # noqa: B027
        """Before a batch's first call, and before a hold ends."""

    async def tick(self) -> None:  # noqa: B027
        """About once a second."""

    @abstractmethod
    def reload(self, loaded: LoadedPolicy, record: Reload, policy: Policy, screening: Screening) -> None:
        """The policy's files were edited. Raises WardnError if the run cannot take this policy."""

    @abstractmethod
    async def carry_out(self) -> None:
        """Record what a batch of events has left, and send its commands."""

    @abstractmethod
    async def close(self, in_order: bool) -> None: ...

    def _masked(self, event: Happened) -> Happened:
        if isinstance(fact := event.fact, GateResult):
            fact.gate, fact.output = self.run.rules.mask([fact.gate, fact.output])
        return event

    def _tell_reviewers(self, writes: list[Write]) -> None:
        """Of an ordinary allowed call, only the judge needs to hear."""
        judged = self.run.rules.has_judge
        if judged:
            self._publish_taint()
        for _, index, record in writes:
            if record is None or isinstance(record, Result):
                continue
            if isinstance(record, Attempt):
                if index != DRAFT and (judged or record.refusal or record.warnings or record.disposition != "allow"):
                    self.run.review.post(Noted(record))
            elif isinstance(record, _NOTED):
                seq = record.source if isinstance(record, Taint) else record.seq if isinstance(record, Notice) else 0
                self.run.review.post(Noted(record, self.machine.noticed.get(seq)))
        self.machine.noticed.clear()

    def _publish_taint(self) -> None:
        self.run.tainted = frozenset(self.machine.decider.marks.by_agent())
