"""Asking servers what they offer."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.base.terminal import waiting
from wardn.mcp.client import Client, open_server
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.wire.messages import member
from wardn.policy.calls import READ_METHODS, READ_ONLY, Hints

T = TypeVar("T")


class Offered(msgspec.Struct):
    hints: Hints
    arguments: frozenset[str] = frozenset()  # those that its schema names
    description: str = ""


Catalog = dict[str, dict[str, Offered]]  # by server, then by the server's own name for the tool


def survey(specs: Sequence[ServerSpec]) -> Catalog:
    """Raises WardnError, naming each server that does not answer."""
    catalog, failures = ask_each(specs, _offers)
    if failures:
        raise WardnError("\n".join(failures))
    return catalog


def ask_each(specs: Sequence[ServerSpec], question: Callable[[Client], Awaitable[T]]) -> tuple[dict[str, T], list[str]]:
    """The answers by server, in the order of `specs`; and why the other servers gave none."""
    answers: dict[str, T] = {}
    failures: list[str] = []

    async def ask(spec: ServerSpec) -> None:
        try:
            async with open_server(spec, surveying=True) as server:
                answers[spec.name] = await question(server)
        except WardnError as error:
            failures.append(str(error))

    async def ask_all() -> None:
        async with trio.open_nursery() as nursery:
            for spec in specs:
                nursery.start_soon(ask, spec)

    with waiting("asking the servers for their tools"):
        trio.run(ask_all)
    return {spec.name: answers[spec.name] for spec in specs if spec.name in answers}, sorted(failures)


async def _offers(server: Client) -> dict[str, Offered]:
    tools = {tool["name"]: _offered(tool) for tool in await server.list_tools() if tool["name"]}
    return tools | {name: Offered(READ_ONLY) for kind, name in READ_METHODS.items() if server.link.offers(kind)}


def _offered(tool: dict[str, Any]) -> Offered:
    hints = Hints.of(member(tool, "annotations"))
    return Offered(
        hints, frozenset(member(member(tool, "inputSchema"), "properties")), str(tool.get("description", ""))
    )
