"""The stage between the doors and the governor: it screens each call, and has the judge look at calls and results."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import trio

from wardn.core import wording
from wardn.core.answers import LARGE_BYTES
from wardn.core.commands import Given
from wardn.core.events import Answered, Arrived, Cancelled, Expired, Happened, Heard, Progressed, Reported
from wardn.core.rules import Screened
from wardn.core.unmasking import Unmasker
from wardn.disk import look, look_at_git
from wardn.disk.git import MAY_REPLACE
from wardn.disk.links import Links
from wardn.judge.loading import JudgeLoader
from wardn.policy.calls import Call
from wardn.run.channels import Run
from wardn.run.messages import Drain, Flush, Stop

_FOR_THE_INTAKE = frozenset({Heard, Given})


class _Delayed(msgspec.Struct, eq=False):
    """An event that cannot go on yet, followed by what its door has said of the same call since."""

    events: list[Any]
    line: str | int
    judging: trio.CancelScope = msgspec.field(default_factory=trio.CancelScope)
    ready: bool = False


class _Checked(msgspec.Struct):
    """Posted to the intake by its own task, with the event as the governor is to get it."""

    delayed: _Delayed
    event: Any


class Intake:
    """Most events pass straight through. One that needs the judge or a worker thread is delayed in a line.

    An agent's calls and facts share a line, so they keep their order and delay no other agent. A result has a line of
    its own. A cancel follows its call, and `Flush` and `Drain` follow all calls that came before them.
    """

    _nursery: trio.Nursery
    _links: Links  # of the batch

    def __init__(self, run: Run, judges: JudgeLoader) -> None:
        self._run = run
        self._judges = judges
        self._unmasker = Unmasker()
        self._pass_on = run.governor.post
        self._lines: dict[str | int, deque[_Delayed]] = {}  # by agent, or by a result's id
        self._by_id: dict[int, _Delayed] = {}
        self._barriers: deque[tuple[Flush | Drain, set[_Delayed]]] = deque()  # each with the calls before it

    async def run(self) -> None:
        run = self._run
        async with trio.open_nursery() as self._nursery:
            while True:
                batch, self._links = await run.intake.receive(), Links()
                for event in batch:
                    if self._lines or run.rules.has_judge or type(event) in _FOR_THE_INTAKE:
                        self._take(event)
                    elif isinstance(event, Arrived):
                        self._arrive(event)
                    else:
                        self._pass_on(event)
                    if isinstance(event, Stop):
                        self._nursery.cancel_scope.cancel()
                        return
                await run.governor.room()

    def _arrive(self, event: Arrived) -> None:
        if (rules := self._run.rules).book.unmasks:
            if self._run.recall_given and self._unmasker.unknown(event, rules):
                self._delay(event, event.call.agent, self._recall_and_check)
                return
            self._unmasker.unmask(event, rules)
        agent, judge = event.call.agent, self._judges.active()
        if self._is_slow(event) or agent in self._lines or (judge and judge.must_check(event.call)):
            self._delay(event, agent, self._check_call)
        else:
            self._pass_on(self._screen(event, self._links))

    def _screen(self, event: Arrived, links: Links | None = None) -> Screened:
        self._look(event, links)
        return self._run.rules.screen(event)

    def _look(self, event: Arrived, links: Links | None = None) -> None:
        call, rules = event.call, self._run.rules
        shell_argument = rules.book.shell_argument(call.tool)
        # Only a server on this machine has a home folder. A hook has looked already, on the agent's machine.
        if call.place.home and not (call.hosted or call.veto):
            call.disk, call.veto = look(call, shell_argument, links)
        if shell_argument and not call.veto and self._runs_git_here(event):
            call.veto = look_at_git(rules.book.subject(call), rules.own_files.files)

    def _must_weigh(self, call: Call) -> bool:
        return self._run.rules.weighs and bool(call.place.home) and not (call.hosted or call.hints.read_only_hint)

    def _runs_git_here(self, event: Arrived) -> bool:
        call = event.call
        if not call.place.home or (call.hosted and self._run.settings.door == "serve"):
            return False
        return bool(MAY_REPLACE.search(event.encoded))

    def _is_slow(self, event: Arrived) -> bool:
        """Whether it is large, has scripts, needs the snapshots or git, or has a pattern that may match many files."""
        call, encoded, rules = event.call, event.encoded, self._run.rules
        if len(encoded) > LARGE_BYTES or call.disk or self._must_weigh(call):
            return True
        if rules.book.shell_argument(call.tool) is None:
            return False
        return self._runs_git_here(event) or (b"*" in encoded and not call.hosted)

    def _take(self, event: Any) -> None:
        match event:
            case Arrived():
                self._arrive(event)
            case Answered() | Reported() if self._judges.active():
                self._pass_on(Progressed(event.id, answered=True))
                self._delay(event, event.id, self._check_result)
            case Cancelled() | Expired() if event.id in self._by_id:
                delayed = self._by_id[event.id]
                delayed.events.append(event)
                if isinstance(event, Cancelled):
                    delayed.judging.cancel()
            case Given():
                self._unmasker.keep(event)
            case Heard() if event.words and event.vouched and self._run.rules.book.hears:
                self._delay(event, event.agent, self._hash_words)
            case Heard(agent=str(agent)) | Happened(fact=object(agent=str(agent))) if agent in self._lines:
                self._lines[agent].append(_Delayed([event], agent, ready=True))
            case Flush() | Drain():
                calls = {line[-1] for key, line in self._lines.items() if isinstance(key, str)}
                self._barriers.append((event, calls))
                self._pass_barriers()
            case _Checked():
                event.delayed.events[0], event.delayed.ready = event.event, True
                self._move_on(event.delayed.line)
            case Stop():
                for key, line in list(self._lines.items()):
                    for delayed in line:
                        delayed.ready = True
                    self._move_on(key)
                self._pass_on(event)
            case _:
                self._pass_on(event)

    def _delay(self, event: Any, line: str | int, check: Callable[[Any, trio.CancelScope], Awaitable[Any]]) -> None:
        async def check_and_post() -> None:
            self._run.intake.post(_Checked(delayed, await check(event, delayed.judging)))

        delayed = _Delayed([event], line)
        if not isinstance(event, Heard):
            self._by_id[event.id] = delayed
        self._lines.setdefault(line, deque()).append(delayed)
        self._nursery.start_soon(check_and_post)

    async def _recall_and_check(self, event: Arrived, judging: trio.CancelScope) -> Screened:
        """Its placeholders may be from results that came through another replica."""
        run = self._run
        assert run.recall_given
        with judging:
            for given in await run.recall_given(self._unmasker.unknown(event, run.rules)):
                self._unmasker.keep(given)
        self._unmasker.unmask(event, run.rules)
        return await self._check_call(event, judging)

    async def _check_call(self, event: Arrived, judging: trio.CancelScope) -> Screened:
        if judge := self._judges.active():
            with judging:
                await judge.check_call(event.call, len(event.encoded))
        if not self._is_slow(event):
            return self._screen(event)
        run, size = self._run, len(event.encoded)
        if not (run.add_losses and self._must_weigh(event.call)):
            return await run.workers.screen(size, self._screen, event)
        await run.workers.screen(size, self._look, event)
        await run.add_losses(event.call)
        return await run.workers.screen(size, run.rules.screen, event)

    async def _hash_words(self, event: Heard, _: trio.CancelScope) -> Heard:
        words, hashed = event.words, self._run.rules.hasher.words
        large = len(words) > LARGE_BYTES
        event.said = await self._run.workers.screen(len(words), hashed, words) if large else hashed(words)
        return event

    async def _check_result(self, event: Answered | Reported, judging: trio.CancelScope) -> Answered | Reported:
        if judge := self._judges.active():
            with judging:
                await judge.check_result(event)
        return event

    def _move_on(self, key: str | int) -> None:
        line = self._lines[key]
        while line and line[0].ready:
            delayed = line.popleft()
            first, *later = delayed.events
            if isinstance(first, Arrived):  # the run is stopping
                first = self._screen(first)
            if isinstance(first, Screened):
                del self._by_id[first.arrived.id]
                first.veto = wording.WITHDRAWN if delayed.judging.cancel_called else ""
            elif isinstance(first, Answered | Reported):
                del self._by_id[first.id]
            for event in (first, *later):
                self._pass_on(event)
            for _, calls in self._barriers:
                calls.discard(delayed)
        if not line:
            del self._lines[key]
        self._pass_barriers()

    def _pass_barriers(self) -> None:
        while self._barriers and not self._barriers[0][1]:
            self._pass_on(self._barriers.popleft()[0])
