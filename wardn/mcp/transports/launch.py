"""Starting servers' processes. This needs no event loop, so they can boot while wardn itself is still loading."""

from collections.abc import Iterable

from wardn.base.errors import WardnError
from wardn.base.posix import ProcessTree
from wardn.mcp.config.spec import ServerSpec


def launch(spec: ServerSpec) -> ProcessTree:
    """Raises OSError."""
    return ProcessTree([spec.command, *spec.args], spec.environment(), spec.cwd)


def launch_early(specs: Iterable[ServerSpec], *, strict: bool = False) -> list[ProcessTree | None]:
    """A process for each server that is one. Unless `strict`, a failure is left for its connection to report."""
    started: list[ProcessTree | None] = []
    for spec in specs:
        started.append(None)
        if spec.transport == "stdio":
            try:
                started[-1] = launch(spec)
            except OSError as error:
                if strict:
                    raise WardnError(f"the server {cannot_start(error)}") from None
    return started


def cannot_start(error: OSError) -> str:
    return f"cannot be started: {error.strerror}" + (f": {error.filename}" if error.filename else "")
