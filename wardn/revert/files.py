"""What revert knows of the official filesystem server's tools, beyond what a recipe can say.

A move has two targets, a folder holds others, and releases of that server differ on whether a move overwrites.
"""

import posixpath
import re
from collections.abc import Awaitable, Callable
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.utf8 import to_bytes
from wardn.core.records import Step
from wardn.core.undo import State
from wardn.revert.servers import Server

ASIDE = ".wardn-reverted"
MAX_ASIDES = 1000
MAX_STEM_BYTES = 255 - len(f"{ASIDE}.{MAX_ASIDES}")  # file systems take names of 255 bytes
MOVE, INFO, LIST = "move_file", "get_file_info", "list_directory"
TEXT_READS = ("read_text_file", "read_file")

_ASIDE_NAME = re.compile(re.escape(ASIDE) + r"(\.\d+)?$")

Look = Callable[[Server, Step], Awaitable[State]]


def moved(tool: str, args: dict[str, Any]) -> tuple[str, str] | None:
    """A move's source and destination."""
    source, destination = args.get("source"), args.get("destination")
    return (source, destination) if tool == MOVE and isinstance(source, str) and isinstance(destination, str) else None


def path_read(tool: str, args: dict[str, Any]) -> str | None:
    path = args.get("path")
    return path if tool in (*TEXT_READS, INFO, LIST) and isinstance(path, str) else None


async def holds_only_moved_aside(read: Step, state: State, server: Server, look: Look) -> bool:
    """Whether a folder's listing shows nothing but what a revert has moved aside, at any depth."""
    if read.tool != LIST or (folder := path_read(read.tool, read.args)) is None or not state.get("value"):
        return False
    for line in state["value"].split("\n"):
        kind, _, name = line.partition(" ")
        if _ASIDE_NAME.search(name):
            continue
        inner = Step(LIST, {"path": posixpath.join(folder, name)})
        if kind != "[DIR]" or not await holds_only_moved_aside(inner, await look(server, inner), server, look):
            return False
    return True


async def is_there(path: str, server: Server, look: Look) -> bool | None:
    """None if the server has no tool that tells."""
    tool = next((tool for tool in (INFO, *TEXT_READS) if tool in server.tools), None)
    if tool is None:
        return None
    state = await look(server, Step(tool, {"path": path}))
    if "exists" not in state:
        raise WardnError(f"cannot tell whether {path} exists: {state.get('failed')}")
    return bool(state["exists"])


async def without_overwriting(step: Step, server: Server, look: Look) -> Step:
    """The step as it may run: a move aside takes a free name, and any other move needs its destination free."""
    move = moved(step.tool, step.args)
    if move is None:
        return step
    source, destination = move
    if destination != source + ASIDE:
        if await is_there(destination, server, look):
            raise WardnError(f"drifted: {destination} exists again, and moving back would overwrite it")
        return step
    folder, name = posixpath.split(posixpath.normpath(source))  # `new/` would otherwise be moved into itself
    stem = posixpath.join(folder, to_bytes(name)[:MAX_STEM_BYTES].decode(errors="ignore") + ASIDE)
    for number in range(1, MAX_ASIDES + 1):
        name = stem if number == 1 else f"{stem}.{number}"
        if not await is_there(name, server, look):
            return Step(step.tool, step.args | {"destination": name}, step.server)
    raise WardnError(f"there is no free name like {stem}")
