"""One governed Python call. The governor lives on its own thread; the function runs where its caller is."""

import contextlib
import contextvars
import copy
import inspect
import queue
import sys
from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple

import sniffio
import trio

from wardn.api import values
from wardn.api.run_thread import RunThread
from wardn.base import trace
from wardn.base.jsontext import loads
from wardn.core.answers import Answer
from wardn.core.commands import Forward
from wardn.core.events import Answered, Cancelled
from wardn.policy.calls import Call
from wardn.run.ticket import Ticket

Runner = Callable[[str, dict[str, Any]], Any]

_enclosing: contextvars.ContextVar[tuple["PythonTicket", ...]] = contextvars.ContextVar("enclosing", default=())

_WAIT = None  # a step that wants the governor's next message; any other is a function to call
_Steps = Generator[Callable[[], Any] | None, Any, Any]


class Refused(Exception):
    """The gate did not let the call run. The text names the rule and the reason, and is meant for the agent."""

    def __init__(self, text: str, seq: int = 0) -> None:
        super().__init__(text)
        self.seq = seq


class _Read:
    """A capture's read, which the run's thread waits for while the caller's thread makes it."""

    def __init__(self, tool: str, args: dict[str, Any]) -> None:
        self.tool, self.args = tool, args
        self.done = trio.Event()
        self.token = trio.lowlevel.current_trio_token()
        self.answer: Answer | None = None

    def settle(self, answer: Answer) -> None:
        self.answer = answer
        with contextlib.suppress(trio.RunFinishedError):
            self.token.run_sync_soon(self.done.set)


class _Outcome(NamedTuple):
    """What a function returned or raised, and that as the governor is told it."""

    value: Any
    failure: Exception | None
    given: Answer


class PythonTicket(Ticket):
    """The run's thread puts each of the governor's commands into `_commands`, and the caller acts on them in `_steps`.

    That generator yields `_WAIT` for the next command, or a function to call: a capture's read, or the tool itself.
    `run` drives it by blocking, and `run_async` on the caller's event loop.
    """

    _outcome: _Outcome
    _trace: dict[str, str]

    def __init__(
        self, call: Call, work: Callable[[], Any], reader: Runner, thread: RunThread, on_notice: Callable[[str], object]
    ) -> None:
        self.call = call
        self._work, self._reader, self._thread, self._on_notice = work, reader, thread, on_notice
        self.held = False
        self.unmasked: dict[str, Any] = {}  # the true values with which the function must be called
        self._ended = False
        # A call made by a running call must not queue behind it. A task that outlives the call that began it may.
        call.hosted = any(not ticket._ended for ticket in _enclosing.get())
        self._commands: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._wake: Callable[[], object] | None = None
        self.known_tools: frozenset[str] | None = None  # if set, captures may use no others

    # On the run's thread.

    def trace_context(self) -> dict[str, str]:
        return self._trace

    def forward(self, command: Forward) -> None:
        if command.unmasked:
            self.unmasked = {name: value for name, value in loads(command.args).items() if name in command.unmasked}
        self._deliver(command)

    def finish(self, answer: Answer) -> None:
        self._deliver(answer)

    def finish_as_twin(self, ran: Ticket, answer: Answer) -> None:
        assert isinstance(ran, PythonTicket)
        self._outcome = ran._outcome
        self._deliver(answer)

    def refuse(self, text: str) -> None:
        self._deliver(Refused(text, self.seq))

    def hold(self) -> None:
        self.held = True

    async def read(self, tool: str, args: dict[str, Any]) -> Answer | None:
        read = _Read(tool, copy.deepcopy(args))
        self._deliver(read)
        await read.done.wait()
        return read.answer

    def _deliver(self, message: object) -> None:
        self._commands.put(message)
        if wake := self._wake:
            with contextlib.suppress(RuntimeError):  # the caller's loop has closed
                wake()

    # On the caller's thread.

    def run(self) -> Any:
        """Block until done. If a function turns out to be async, return a coroutine that does the rest."""
        self.call.hosted |= self._thread.would_deadlock()
        steps = self._steps()
        try:
            step = next(steps)
            while True:
                try:
                    outcome = self._commands.get() if step is _WAIT else step()
                except BaseException as error:
                    step = steps.throw(error)
                    continue
                if inspect.isawaitable(outcome):
                    return self._drive(steps, _returning(outcome), self._thread.awaiting())
                step = steps.send(outcome)
        except StopIteration as end:
            return end.value

    async def run_async(self) -> Any:
        steps = self._steps()
        return await self._drive(steps, next(steps), self._thread.awaiting())

    async def _drive(self, steps: _Steps, step: Callable[[], Any] | None, done: Callable[[], None]) -> Any:
        try:
            while True:
                try:
                    outcome = await self._next_message() if step is _WAIT else step()
                    if inspect.isawaitable(outcome):
                        with self._inside():
                            outcome = await outcome
                except BaseException as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(outcome)
        except StopIteration as end:
            return end.value
        finally:
            done()

    async def _next_message(self) -> Any:
        while self._commands.empty():
            woken, self._wake = _wakeable_event()
            if self._commands.empty():
                await woken.wait()
        return self._commands.get()

    def _steps(self) -> _Steps:
        """The whole call, written once for blocking and async callers alike."""
        thread, run = self._thread, self._thread.run
        thread.check_open()
        if run.tracing:
            self._trace = _current_trace()
        thread.send(run.submit, self, self.call, False, "", self.known_tools)
        try:
            if isinstance(verdict := (yield from self._await_governor()), Refused):
                raise verdict
            returned = verdict if isinstance(verdict, Answer) else (yield from self._run_function())
        except BaseException:
            thread.soon(lambda: run.post(Cancelled(self.id)))  # it may have no id yet
            raise
        finally:
            self._ended = True
        value, failure, given = self._outcome
        if isinstance(returned, Refused):  # it outlasted its timeout or the run, and is on record as unknown
            returned = Answer.of(run.rules.mask(given.decoded(), self.seq))
        value, notices = values.screened(value if failure is None else given.text(), given, returned)
        for notice in notices:
            self._on_notice(notice)
        if failure is None:
            return value
        if value != given.text():
            values.mask_failure(failure, lambda part: run.rules.mask(part, self.seq))
        raise failure

    def _run_function(self) -> _Steps:
        """Returns the governor's reply to its outcome."""
        thread, run = self._thread, self._thread.run
        value = failure = None
        try:
            value = yield self._inside()(self._work)
        except Exception as error:
            failure = error
        given = values.as_answer(value) if failure is None else values.as_failure(failure)
        self._outcome = _Outcome(value, failure, given)
        if self.call.hosted:
            thread.send(run.report, self, self.call, given)
        else:
            thread.soon(run.post, Answered(self.id, self.seq, self.call, given))
        return (yield from self._await_governor())

    def _await_governor(self) -> _Steps:
        while isinstance(message := (yield _WAIT), _Read):
            try:
                found = yield self._inside()(lambda: self._reader(message.tool, message.args))
                message.settle(values.as_capture(found))
            except Exception as error:
                message.settle(values.as_failure(error))
        return message

    @contextlib.contextmanager
    def _inside(self) -> Generator[None]:
        token = _enclosing.set((*(ticket for ticket in _enclosing.get() if not ticket._ended), self))
        try:
            yield
        finally:
            _enclosing.reset(token)


def _current_trace() -> dict[str, str]:
    """A program that has not loaded OpenTelemetry has no current span."""
    found: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(found)
    return found or trace.inherited()


def _returning(pending: Awaitable[Any]) -> Callable[[], Any]:
    return lambda: pending


def _wakeable_event() -> tuple[Any, Callable[[], object]]:
    """An event on the caller's own loop, and a way to set it from another thread."""
    if sniffio.current_async_library() == "trio":
        event, token = trio.Event(), trio.lowlevel.current_trio_token()
        return event, lambda: token.run_sync_soon(event.set)
    import asyncio

    other, loop = asyncio.Event(), asyncio.get_running_loop()
    return other, lambda: loop.call_soon_threadsafe(other.set)


async def off_the_loop(function: Callable[[], object]) -> None:
    """Run a blocking function to its end without stalling the caller's loop, even if the caller is cancelled."""
    if sniffio.current_async_library() == "trio":
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(function)
    else:
        import asyncio

        await asyncio.shield(asyncio.to_thread(function))
