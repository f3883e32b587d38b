"""Starting servers' processes. This needs no event loop, so they can boot while wardn itself is still loading."""

import contextlib
from collections.abc import Iterable

from wardn.base.posix import ProcessTree
from wardn.mcp.servers_file import ServerSpec


def launch(spec: ServerSpec) -> ProcessTree:
    """Raises OSError."""
    return ProcessTree([spec.command, *spec.args], spec.environment(), spec.cwd)


def launch_early(specs: Iterable[ServerSpec]) -> list[ProcessTree | None]:
    """A process for each server that is one. A failure is left for the first connection to meet and report."""
    started: list[ProcessTree | None] = []
    for spec in specs:
        started.append(None)
        if spec.transport == "stdio":
            with contextlib.suppress(OSError):
                started[-1] = launch(spec)
    return started
