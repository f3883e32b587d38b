"""The steps of a released call that need its true arguments and its server's true answers.

start -> [capture] -> forward -> [capture again] -> screen the result
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from wardn.core import undo, wording
from wardn.core.answers import LARGE_BYTES, Answer
from wardn.core.call_state import CallState, Stage
from wardn.core.commands import Command, Keep, Read, Warn
from wardn.core.events import Answered, Captured
from wardn.core.records import Capture
from wardn.core.results import Begin, ScreenedResult, screen_capture, screen_result
from wardn.core.rules import Rules

TWO_THREADS_BYTES = 256 << 10  # a smaller result is screened before a second thread would be of use


class Job(NamedTuple):
    """Screening that is too large for the event loop. The driver runs `work` elsewhere, and then calls `then`."""

    entry: CallState
    size: int
    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    then: Callable[[CallState, Any], None]  # with what `work` returned


class Running(ABC):
    """What these steps find is masked, and goes to the abstract methods, which record it.

    The machine takes both halves itself. In a fleet, only the call's own replica takes these steps.
    """

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.calls: dict[int, CallState] = {}  # by id
        self.commands: list[Command] = []
        self.jobs: list[Job] = []
        self.begin: Begin | None = None  # set by a driver that has threads

    def captured(self, event: Captured) -> None:
        entry = self.calls.get(event.id)
        if entry is None or entry.stage not in (Stage.CAPTURING, Stage.RECHECKING):
            return
        assert entry.ruling.rule and entry.ruling.rule.capture and entry.capture_args is not None
        again = entry.stage is Stage.RECHECKING
        state = undo.read_state(event.answer, entry.ruling.rule.capture.absent, entry.capture_args, to_compare=again)
        entry.undo_bytes += len(event.answer.raw) if event.answer else 0
        if again:
            self._screen_result(entry, state)
        elif entry.expects and entry.expects != self.state_digest(state):
            self.commands.append(Warn(f"call {entry.seq} ({entry.call.tool}) did not run: {wording.TARGET_CHANGED}"))
            self._give_up(entry, wording.TARGET_CHANGED, sent=False)
        else:
            self._screen_capture(entry, state)

    def answered(self, event: Answered) -> None:
        entry = self.calls.get(event.id)
        if entry is None or entry.stage is not Stage.RUNNING:
            return
        entry.answer, entry.files = event.answer, event.files
        if entry.state and "exists" in entry.state and (rule := entry.ruling.rule) and undo.needs_second_capture(rule):
            self._read(entry, Stage.RECHECKING)
        else:
            self._screen_result(entry, None)

    def _start(self, entry: CallState) -> None:
        rule = entry.ruling.rule
        if rule and (rule.capture or rule.inverse):
            entry.undo_bytes = len(entry.arrived.encoded)
        if rule is None or rule.capture is None:
            self._forward(entry)
        elif (args := undo.capture_args(rule.capture, entry.call.args)) is None:
            self._screen_capture(entry, {"unresolved": True})
        else:
            entry.capture_args = args
            self._read(entry, Stage.CAPTURING)

    def _read(self, entry: CallState, stage: str) -> None:
        assert entry.ruling.rule and entry.ruling.rule.capture and entry.capture_args is not None
        entry.stage, id, tool = stage, entry.arrived.id, entry.ruling.rule.capture.tool
        if entry.arrived.tools is None or tool in entry.arrived.tools:
            self.commands.append(Read(id, entry.seq, entry.call.server, tool, entry.capture_args))
        else:  # a recipe meant for another server; some would answer it without an error
            self.captured(Captured(id, Answer.of({"message": f"unknown tool {tool}"}, error=True)))

    def _screen_capture(self, entry: CallState, state: undo.State) -> None:
        assert entry.ruling.rule
        entry.stage, entry.state = Stage.CAPTURING, state
        entry.plan = undo.plan(entry.ruling.rule, entry.call.args, state, None)
        self._compute(entry, entry.undo_bytes, screen_capture, (self.rules.screening, entry), self._record_capture)

    def _screen_result(self, entry: CallState, after: undo.State | None) -> None:
        assert entry.answer is not None
        entry.stage = Stage.SCREENING
        size = len(entry.answer.raw)
        arguments = (self.rules, entry, entry.answer, after, self.begin if size > TWO_THREADS_BYTES else None)
        self._compute(entry, size + entry.undo_bytes, screen_result, arguments, self._conclude)

    def _compute(
        self,
        entry: CallState,
        size: int,
        work: Callable[..., Any],
        arguments: tuple[Any, ...],
        then: Callable[..., None],
    ) -> None:
        if size > LARGE_BYTES:
            self.jobs.append(Job(entry, size, work, arguments, then))
        else:
            then(entry, work(*arguments))

    def state_digest(self, state: undo.State) -> str:
        return undo.state_digest(state)

    @abstractmethod
    def cancel(self, id: int, why: str = "") -> None: ...

    @abstractmethod
    def _forward(self, entry: CallState) -> None: ...

    @abstractmethod
    def _record_capture(self, entry: CallState, screened: tuple[Capture, Keep | None]) -> None: ...

    @abstractmethod
    def _conclude(self, entry: CallState, result: ScreenedResult) -> None: ...

    @abstractmethod
    def _give_up(self, entry: CallState, why: str, sent: bool) -> None: ...
