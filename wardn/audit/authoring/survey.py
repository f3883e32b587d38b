"""Asking servers what they offer."""

from collections.abc import Sequence
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.core.calls import READ_ONLY, Hints
from wardn.mcp.client import open_server
from wardn.mcp.messages import member
from wardn.mcp.spec import ServerSpec

READS = {"resources": "resources/read", "prompts": "prompts/get"}  # governed as tools of these names


class Offered(msgspec.Struct):
    hints: Hints
    arguments: frozenset[str] = frozenset()  # those that its schema names


Catalog = dict[str, dict[str, Offered]]  # by server, then by the server's own name for the tool


def survey(specs: Sequence[ServerSpec]) -> Catalog:
    """Raises WardnError, naming each server that does not answer."""
    catalog: Catalog = {spec.name: {} for spec in specs}
    failures: list[str] = []

    async def ask(spec: ServerSpec) -> None:
        try:
            async with open_server(spec, surveying=True) as server:
                tools = {tool["name"]: _offered(tool) for tool in await server.list_tools() if tool["name"]}
                reads = {name: Offered(READ_ONLY) for kind, name in READS.items() if server.link.offers(kind)}
                catalog[spec.name] = tools | reads
        except WardnError as error:
            failures.append(str(error))

    async def ask_all() -> None:
        async with trio.open_nursery() as nursery:
            for spec in specs:
                nursery.start_soon(ask, spec)

    trio.run(ask_all)
    if failures:
        raise WardnError("\n".join(sorted(failures)))
    return catalog


def _offered(tool: dict[str, Any]) -> Offered:
    claims = [member(tool, "annotations").get(name) for name in ("readOnlyHint", "destructiveHint")]
    hints = Hints(*(claim if isinstance(claim, bool) else None for claim in claims))
    return Offered(hints, frozenset(member(member(tool, "inputSchema"), "properties")))
