"""`wardn.Gate`: the same policy, budgets, review and ledger, around functions in this process."""

import contextlib
import copy
import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar, overload

import trio

from wardn.actors.governor import Governor
from wardn.actors.run import open_run
from wardn.actors.settings import Presence, RunSettings
from wardn.actors.tickets import Arrived, Event, Happened
from wardn.api.tickets import PythonTicket, Runner, inside_call, off_the_loop
from wardn.api.values import judged_arguments
from wardn.base.errors import WardnError
from wardn.core.calls import Call, Hints, Place
from wardn.core.records import Message
from wardn.ledger.policy_file import PRESETS

F = TypeVar("F", bound=Callable[..., Any])
AnyPath = str | os.PathLike[str]


class Gate:
    """One run. Open it with `with` or `async with`; any thread or event loop may then make calls."""

    def __init__(
        self,
        policy: AnyPath | dict[str, Any] = "careful",
        ledger: AnyPath | None = None,
        *,
        vars: Mapping[str, str] | None = None,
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
        if presence not in (None, "live", "job", "internal"):
            raise WardnError(f"presence {presence!r} is not one of live, job, internal")
        self._settings = RunSettings(
            policy=policy if isinstance(policy, str | dict) else Path(policy),
            vars=dict(vars or {}),
            ledger=Path(ledger) if ledger else None,
            resume=resume,
            run_id=run_id,
            queue=Path(queue) if queue else None,
            serial=serial,
            presence=presence or ("job" if job else "live"),
            job=job,
            task=task,
            skills=tuple(map(Path, skills)),
            sign_key=Path(sign_key) if sign_key else None,
            door="python",
            servers=(server,),
            secrets=tuple(secrets),
        )
        self._on_notice = on_notice
        self._functions: dict[str, Callable[..., Any]] = {}
        self._lock = threading.Lock()
        self._open = False
        self._opened: Future[tuple[Governor, trio.lowlevel.TrioToken]] = Future()
        self._ended: Future[None] = Future()
        self._closing = trio.Event()
        self._hurry = trio.CancelScope()

    @property
    def ledger(self) -> Path:
        """Where the run is being written."""
        return self._governor.ledger_path

    def govern_call(self, tool: str, arguments: Mapping[str, Any], run: Runner, **about: Any) -> Any:
        """Decide the call; if it may run, return `run(tool, arguments)`, and otherwise raise `Refused`.

        `run` also serves the reads of a rule's `capture`. If it is async, so is this. `about` may hold `server`,
        `agent`, `read_only` and `destructive`.
        """
        if inspect.iscoroutinefunction(run):
            return self.govern_call_async(tool, arguments, run, **about)
        return self._call_ticket(tool, arguments, run, about).run()

    async def govern_call_async(self, tool: str, arguments: Mapping[str, Any], run: Runner, **about: Any) -> Any:
        """`govern_call` that never blocks the event loop while the call is held."""
        return await self._call_ticket(tool, arguments, run, about).run_async()

    @overload
    def govern(self, function: F, /) -> F: ...

    @overload
    def govern(self, tool: str | None = None, /, **about: Any) -> Callable[[F], F]: ...

    def govern(self, target: Any = None, /, **about: Any) -> Any:
        """Decorate a function, sync or async, as the tool of its name. Its parameters are the call's arguments."""
        if not callable(target):
            return lambda function: self._governed(function, target or about.pop("tool", function.__name__), about)
        return self._governed(target, target.__name__, about)

    def hear(self, words: str, agent: str = "") -> None:
        """Pass on what the person said to the agent: it resets steers and repeats, and informs the judge."""
        self._post(Happened(Message(agent)))
        self._soon(self._governor.hear, words, agent)

    def __enter__(self) -> Self:
        if self._opened.done():
            raise WardnError("a Gate is one run and opens once; make another, with resume=True to continue its ledger")
        threading.Thread(target=self._live, name="wardn-governor", daemon=True).start()
        self._opened.result()
        self._open = True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """Cancel the holds, wait for running calls (unless an exception is passing), and seal the ledger."""
        with self._lock:
            self._open = False
        self._soon(self._closing.set if error is None else self._hurry.cancel)
        self._ended.result()

    async def __aenter__(self) -> Self:
        await off_the_loop(self.__enter__)
        return self

    async def __aexit__(self, *details: Any) -> None:
        await off_the_loop(lambda: self.__exit__(*details))

    @property
    def _governor(self) -> Governor:
        if not self._opened.done():
            raise WardnError("this Gate is not open; use it inside `with` or `async with`")
        return self._opened.result()[0]

    def _live(self) -> None:
        try:
            trio.run(self._serve)
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            (self._ended if self._opened.done() else self._opened).set_exception(error)
        else:
            self._ended.set_result(None)
        finally:
            self._open = False

    async def _serve(self) -> None:
        async with open_run(self._settings) as governor:
            self._opened.set_result((governor, trio.lowlevel.current_trio_token()))
            with self._hurry:
                await self._closing.wait()
                await governor.drain()

    def _soon(self, function: Callable[..., object], *arguments: Any) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._opened.result()[1].run_sync_soon(function, *arguments)

    def _post(self, event: Event) -> None:
        with self._lock:  # so that no call slips in behind the end of the run, to wait for ever
            if isinstance(event, Arrived) and not self._open:
                raise WardnError("this Gate is closed")
            self._soon(self._governor.post_nowait, [event])

    def _call_ticket(self, tool: str, arguments: Mapping[str, Any], run: Runner, about: dict[str, Any]) -> PythonTicket:
        own: dict[str, Any] = {}  # a copy, so that nothing changes the arguments while the call is held
        ticket = self._ticket(tool, arguments, lambda: run(tool, own), run, **about)
        own.update(copy.deepcopy(dict(arguments)))
        return ticket

    def _ticket(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        work: Callable[[], Any],
        reader: Runner,
        *,
        server: str | None = None,
        agent: str = "",
        read_only: bool | None = None,
        destructive: bool | None = None,
    ) -> PythonTicket:
        call = Call(
            server or self._settings.servers[0],
            tool,
            judged_arguments(tool, arguments),
            agent,
            Hints(read_only, destructive),
            Place((os.getcwd(),), os.path.expanduser("~")),
            hosted=inside_call.get(),  # a call made by a running call must not queue behind it
        )
        ticket = PythonTicket(call, work, reader, self._post, self._governor.mask, self._on_notice)
        if self._settings.policy in PRESETS:
            # A preset's recipes name tools that the caller never did, and a `run` may ignore the name that it is given.
            ticket.known_tools = self._functions
        return ticket

    def _governed(self, function: Callable[..., Any], tool: str, about: dict[str, Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)
        self._functions[tool] = function

        def ticket(positional: tuple[Any, ...], keywords: dict[str, Any]) -> PythonTicket:
            bound = signature.bind(*positional, **keywords)
            bound.apply_defaults()
            owner = [bound.arguments[name] for name in list(signature.parameters)[:1] if name in ("self", "cls")]
            arguments: dict[str, Any] = {}
            for name, parameter in list(signature.parameters.items())[len(owner) :]:
                value = bound.arguments[name]
                arguments |= value if parameter.kind is parameter.VAR_KEYWORD else {name: value}
            reader = functools.partial(self._read, owner)
            return self._ticket(tool, arguments, lambda: function(*positional, **keywords), reader, **about)

        async def governed_async(*positional: Any, **keywords: Any) -> Any:
            return await ticket(positional, keywords).run_async()

        def governed(*positional: Any, **keywords: Any) -> Any:
            return ticket(positional, keywords).run()

        return functools.wraps(function)(governed_async if inspect.iscoroutinefunction(function) else governed)

    def _read(self, owner: list[Any], tool: str, arguments: dict[str, Any]) -> Any:
        if tool not in self._functions:
            raise WardnError(f"unknown tool {tool}: a capture needs a function that this Gate governs")
        return self._functions[tool](*owner, **arguments)
