"""`wardn.Gate`: the same policy, budgets, review and ledger, around functions in this process."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

import trio

from wardn.api.functions import Function, Tool, is_async, name_of
from wardn.api.run_thread import RunThread
from wardn.api.tickets import PythonTicket, Runner, off_the_loop
from wardn.api.values import judged_arguments
from wardn.base.errors import WardnError, first_error
from wardn.core.events import Heard
from wardn.policy.calls import Call, Hints, Place
from wardn.policy.loading import PRESETS
from wardn.run.settings import Presence, RunSettings, default_presence
from wardn.run.supervisor import open_run

F = TypeVar("F", bound=Function)
AnyPath = str | os.PathLike[str]


class About(TypedDict, total=False):
    """Who makes a call, and what its tool claims of itself."""

    server: str
    agent: str
    conversation: str
    read_only: bool
    destructive: bool


class Gate:
    """One run. Open it with `with` or `async with`; any thread or event loop may then make calls."""

    def __init__(
        self,
        policy: AnyPath | dict[str, Any] = "careful",
        ledger: AnyPath | None = None,
        *,
        vars: Mapping[str, AnyPath] | None = None,
        server: str = "server",
        run_id: str = "run",
        resume: bool = False,
        serial: bool = False,
        queue: AnyPath | None = None,
        presence: Presence | None = None,
        job: str = "",
        task: str = "",
        skills: Iterable[AnyPath] = (),
        secrets: Iterable[str] = (),
        sign_key: AnyPath | None = None,
        on_notice: Callable[[str], object] = lambda _notice: None,
    ) -> None:
        if not all(isinstance(name, str) for name in (server, run_id, job, task)):
            raise WardnError("server, run_id, job and task are strings")
        if presence not in (None, "live", "job", "internal"):
            raise WardnError(f"presence {presence!r} is not one of live, job, internal")
        self._settings = RunSettings(
            policy=policy if isinstance(policy, str | dict) else Path(policy),
            vars={name: str(value) for name, value in (vars or {}).items()},
            ledger=Path(ledger) if ledger else None,
            resume=resume,
            run_id=run_id,
            queue=Path(queue) if queue else None,
            serial=serial,
            presence=presence or default_presence(job),
            job=job,
            task=task,
            skills=tuple(map(Path, [skills] if isinstance(skills, str | os.PathLike) else skills)),
            sign_key=Path(sign_key) if sign_key else None,
            door="python",
            project_folders=(os.getcwd(),),
            servers=(server,),
            secrets=(secrets,) if isinstance(secrets, str) else tuple(secrets),
        )
        self._on_notice = on_notice
        self._tools: dict[str, dict[str, Tool]] = {}  # by server
        self._opened: Future[RunThread] = Future()
        self._ended: Future[None] = Future()
        self._closing = trio.Event()
        self._abort = trio.CancelScope()

    @property
    def ledger(self) -> Path:
        """Where the run is being written."""
        return self._thread.run.ledger_path

    def govern_call(self, tool: str, arguments: Mapping[str, Any], run: Runner, **about: Unpack[About]) -> Any:
        """Decide the call; if it may run, return `run(tool, arguments)`, and otherwise raise `Refused`.

        `run` also serves the reads of a rule's `capture`. If it is async, so is this.
        """
        ticket = self._call_ticket(tool, arguments, run, about)
        return ticket.run_async() if is_async(run) else ticket.run()

    async def govern_call_async(
        self, tool: str, arguments: Mapping[str, Any], run: Runner, **about: Unpack[About]
    ) -> Any:
        """`govern_call` that never blocks the event loop while the call is held."""
        return await self._call_ticket(tool, arguments, run, about).run_async()

    @overload
    def govern(self, function: F, /, *, omit: Iterable[str] = (), **about: Unpack[About]) -> F: ...

    @overload
    def govern(
        self, tool: str | None = None, /, *, omit: Iterable[str] = (), **about: Unpack[About]
    ) -> Callable[[F], F]: ...

    def govern(self, target: Any = None, /, *, omit: Iterable[str] = (), **about: Unpack[About]) -> Any:
        """Decorate a function as the tool of its name. Its parameters, but for `omit`, are the call's arguments."""
        omitted = (omit,) if isinstance(omit, str) else tuple(omit)
        if callable(target):
            return self._governed(Tool(target, omitted), name_of(target), about)
        return lambda function: self._governed(Tool(function, omitted), target or name_of(function), about)

    def hear(self, words: str, agent: str = "", *, question: str = "", conversation: str = "") -> None:
        """Pass on what the person told the agent: it resets steers and repeats, fills `said`, and informs the judge.

        `question` is what the agent last said to them. A "yes" then releases only a call that it asked about.
        """
        if not all(isinstance(text, str) for text in (words, agent, question, conversation)):
            raise WardnError("hear takes the person's words, the agent, its question and the conversation as strings")
        exchanges = ((question, words),) if question else ()
        self._thread.soon(self._thread.run.post, Heard(agent, words, exchanges, conversation))

    def __enter__(self) -> Self:
        if self._opened.done():
            raise WardnError("a Gate is one run and opens once; make another, with resume=True to continue its ledger")
        threading.Thread(target=self._run_thread, name="wardn-governor", daemon=True).start()
        self._opened.result()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """Cancel the holds, wait for running calls (unless an exception is passing), and seal the ledger."""
        if not self._thread.forked:
            self._thread.open = False
            self._thread.soon(self._closing.set if error is None else self._abort.cancel)
            self._ended.result()

    async def __aenter__(self) -> Self:
        await off_the_loop(self.__enter__)
        return self

    async def __aexit__(self, *details: Any) -> None:
        await off_the_loop(lambda: self.__exit__(*details))

    @property
    def _thread(self) -> RunThread:
        if not self._opened.done():
            raise WardnError("this Gate is not open; use it inside `with` or `async with`")
        return self._opened.result()

    def _run_thread(self) -> None:
        try:
            trio.run(self._serve)
        except BaseException as error:
            (self._ended if self._opened.done() else self._opened).set_exception(first_error(error))
        else:
            self._ended.set_result(None)
        if self._opened.exception() is None:
            self._thread.open = False

    async def _serve(self) -> None:
        async with open_run(self._settings) as run:
            self._opened.set_result(RunThread(run))
            with self._abort:
                await self._closing.wait()
                await run.drain()

    def _call_ticket(self, tool: str, arguments: Mapping[str, Any], run: Runner, about: About) -> PythonTicket:
        _check(tool, about)
        own: dict[str, Any] = {}  # a copy, so that nothing changes the arguments while the call is held
        ticket: PythonTicket = self._ticket(tool, arguments, lambda: run(tool, own | ticket.unmasked), run, about)
        own.update(copy.deepcopy(dict(arguments)))
        if self._settings.policy in PRESETS:
            # A preset's recipes name tools that the caller never did, and a `run` may ignore the name that it is given.
            ticket.known_tools = frozenset()
        return ticket

    def _ticket(
        self, tool: str, arguments: Mapping[str, Any], work: Callable[[], Any], reader: Runner, about: About
    ) -> PythonTicket:
        call = Call(
            self._server(about),
            tool,
            judged_arguments(tool, arguments),
            about.get("agent") or "",
            Hints(about.get("read_only"), about.get("destructive")),
            Place((os.getcwd(),), os.path.expanduser("~")),
            conversation=about.get("conversation") or "",
        )
        return PythonTicket(call, work, reader, self._thread, self._on_notice)

    def _server(self, about: About) -> str:
        return about.get("server") or self._settings.servers[0]

    def _governed(self, tool: Tool, name: str, about: About) -> Function:
        _check(name, about)
        siblings = self._tools.setdefault(self._server(about), {})
        siblings[name] = tool

        def ticket(positional: tuple[Any, ...], keywords: dict[str, Any]) -> PythonTicket:
            arguments, rest = tool.bind(positional, keywords)

            def work() -> Any:
                # The function gets the caller's own objects, which other code may have changed meanwhile.
                if made.held and judged_arguments(name, arguments) != made.call.args:
                    raise WardnError(f"the arguments of {name} changed while it was held, so it did not run")
                return tool.work(positional, keywords, made.unmasked)

            def read(other: str, where: dict[str, Any]) -> Any:
                if other not in siblings:
                    raise WardnError(f"unknown tool {other}: a capture needs a function that this Gate governs")
                if is_async(siblings[other].function) and not is_async(tool.function):
                    raise WardnError(f"{other} is async, so it cannot capture for {name}, which is not")
                return siblings[other].read(where, rest)

            made = self._ticket(name, arguments, work, read, about)
            if self._settings.policy in PRESETS:
                made.known_tools = frozenset(siblings)
            return made

        return tool.wrapper(ticket)


def _check(tool: object, about: Mapping[str, object]) -> None:
    if not isinstance(tool, str):
        raise WardnError(f"a tool's name is a string, not {type(tool).__name__}")
    for key, value in about.items():
        if (kind := About.__annotations__.get(key)) is None:
            raise WardnError(f"unknown keyword {key!r}; there are {', '.join(About.__annotations__)}")
        if value is not None and not isinstance(value, kind):
            raise WardnError(f"{key} must be a {kind.__name__}, not {type(value).__name__}")
