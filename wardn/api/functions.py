"""A Python function as a tool: its name, its arguments, and a wrapper that takes its calls through the gate."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from wardn.api.tickets import PythonTicket
from wardn.base.errors import WardnError

Function = Callable[..., Any]


def name_of(function: Function) -> str:
    return str(getattr(_inner(function), "__name__", type(_inner(function)).__name__))


def is_async(function: Function) -> bool:
    return _is(inspect.iscoroutinefunction, function) or _is(inspect.isasyncgenfunction, function)


def _inner(function: Function) -> Function:
    return _inner(function.func) if isinstance(function, functools.partial) else function


def _is(test: Callable[[Any], bool], function: Function) -> bool:
    return test(function) or test(type(_inner(function)).__call__)


class Tool:
    """A function that a program has given to the gate, and how to turn its parameters into a call's arguments."""

    def __init__(self, function: Function, omit: tuple[str, ...] = ()) -> None:
        self.function = function
        self._signature = inspect.signature(function)
        self._omit = omit
        self._finish: Callable[[Any], Any] | None = None
        if _is(inspect.isgeneratorfunction, function) or _is(inspect.isasyncgenfunction, function):
            self._finish = _collected if is_async(function) else list
        names = list(self._signature.parameters)
        self._owner = [name for name in names[:1] if name in ("self", "cls")]
        for name in omit:
            if name not in names:
                raise WardnError(f"omit: {name_of(function)} has no parameter {name!r}")

    def bind(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """One call's arguments by name: those that the policy judges, and the rest, such as `self`."""
        bound = self._signature.bind(*positional, **keywords)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        rest = {name: arguments.pop(name) for name in {*self._owner, *self._omit}}
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD and name in arguments:
                further = arguments.pop(name)
                for twice in further.keys() & arguments.keys():
                    raise WardnError(f"{name_of(self.function)} got two arguments named {twice!r}")
                arguments |= further
        return arguments, rest

    def read(self, arguments: dict[str, Any], rest: dict[str, Any]) -> Any:
        """Call it for another tool's capture, with as much of the `rest` of that call as it takes."""
        return self.function(**{name: rest[name] for name in rest if name in self._signature.parameters}, **arguments)

    def work(self, positional: tuple[Any, ...], keywords: dict[str, Any], unmasked: dict[str, Any]) -> Any:
        """A generator runs to its end here, since only what happens inside the call is fenced and screened."""
        if unmasked:
            bound = self._signature.bind(*positional, **keywords)
            named = {name: value for name, value in unmasked.items() if name in bound.arguments}
            bound.arguments.update(named)
            positional, keywords = bound.args, bound.kwargs | {k: v for k, v in unmasked.items() if k not in named}
        result = self.function(*positional, **keywords)
        return self._finish(result) if self._finish else result

    def wrapper(self, ticket: Callable[[tuple[Any, ...], dict[str, Any]], PythonTicket]) -> Function:
        """A function of the same kind (plain, async or generator) that makes a ticket for each call and runs it."""

        def plain(*positional: Any, **keywords: Any) -> Any:
            return ticket(positional, keywords).run()

        async def coroutine(*positional: Any, **keywords: Any) -> Any:
            return await ticket(positional, keywords).run_async()

        def generator(*positional: Any, **keywords: Any) -> Iterator[Any]:
            yield from plain(*positional, **keywords)

        async def async_generator(*positional: Any, **keywords: Any) -> AsyncIterator[Any]:
            for item in await coroutine(*positional, **keywords):
                yield item

        kinds: dict[Callable[[Any], bool], Function] = {
            inspect.iscoroutinefunction: coroutine,
            inspect.isgeneratorfunction: generator,
            inspect.isasyncgenfunction: async_generator,
        }
        return functools.wraps(self.function)(next((kinds[test] for test in kinds if _is(test, self.function)), plain))


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]
