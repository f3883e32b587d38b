"""`wardn pin`: accept the servers' tools as they are now."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wardn.base.errors import CANNOT, DRIFT, WardnError
from wardn.base.terminal import printable
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags, named_by_policy

if TYPE_CHECKING:
    from wardn.mcp.client import Client


def pin(
    *command: Command,
    policy: Annotated[Path, Parameter(help="The policy file. Its pins go beside it, in NAME.pins.json.")],
    servers: ServerFlags = NO_SERVERS,
    check: Annotated[bool, Parameter(help="Write nothing, and exit 4 if a tool differs from its pin.")] = False,
) -> int:
    """Record each tool's definition. Calls to a tool that later differs, or is new, are held.

    Example: `wardn pin --policy policy.json --servers servers.json`
    """
    from wardn.mcp.config.pins import PinsFile, difference, pins_path, read_pins, write_pins
    from wardn.policy.authoring.survey import ask_each

    if not policy.is_file():
        raise WardnError(f"pins go beside a policy file, and {policy} is none; `wardn init` writes one")
    path = pins_path(policy)
    specs = servers.load(command, named_by_policy(policy))
    pins = read_pins(path) or PinsFile("wardn-pins/1", {})
    found, failures = ask_each(specs, _definitions)
    changes = []
    for server, (tools, instructions) in found.items():
        changes += _changes(server, pins.servers.get(server), tools)
        if (old := pins.instructions.get(server, instructions)) != instructions:
            lines = difference({"instructions": old}, {"instructions": instructions}).split("\n")
            changes += [f"{server}: its instructions have changed", *(f"  {line}" for line in lines)]
        pins.servers[server], pins.instructions[server] = tools, instructions
    for line in changes:
        print(printable(line))
    for failure in failures:
        print("wardn: " + "\n".join(map(printable, failure.split("\n"))), file=sys.stderr)
    if check:
        print(f"The tools {'differ from' if changes else 'match'} {path}.")
    elif found:
        write_pins(path, pins)
        print(f"Pinned {sum(len(tools) for tools, _ in found.values())} tools in {path}.")
    if failures:
        return CANNOT
    return DRIFT if check and changes else 0


async def _definitions(server: "Client") -> tuple[dict[str, dict[str, Any]], str]:
    """Its tools by name, and its instructions."""
    from wardn.core.server_secrets import as_pinned, prose_as_pinned, prose_without_given_secrets, without_given_secrets
    from wardn.mcp.config.pins import instructions_of, pinned_part

    tools = {
        tool["name"]: pinned_part(as_pinned(tool))
        for tool in without_given_secrets(await server.list_tools(), server.spec)
    }
    return tools, prose_as_pinned(prose_without_given_secrets(instructions_of(server.link.hello), server.spec))


def _changes(server: str, old: "dict[str, dict[str, object]] | None", new: "dict[str, dict[str, object]]") -> list[str]:
    from wardn.mcp.config.pins import difference

    if old is None:
        return [f"{server}: new, with {len(new)} tools"]
    lines = [f"{server}: {name} is gone" for name in old if name not in new]
    for name, definition in new.items():
        if old.get(name) != definition:
            lines.append(f"{server}: {name} {'has changed' if name in old else 'is new'}")
            lines += [f"  {line}" for line in difference(old.get(name), definition).split("\n")]
    return lines
