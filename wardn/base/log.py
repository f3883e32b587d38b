"""Messages for the operator, through structlog to stderr. Stdout belongs to the protocol.

Importing structlog takes longer than a whole hook, so it is loaded by `start`, or else by the first message.
"""

import contextlib
import sys
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from wardn.base.stderr_writer import StderrWriter
from wardn.base.terminal import printable

if TYPE_CHECKING:
    from structlog import BoundLogger

_as_json = False
_stderr = cache(StderrWriter)


def info(message: str, **fields: Any) -> None:
    """Log a whole sentence. `fields` repeat its facts for machines, and show only in JSON logs."""
    with contextlib.suppress(OSError):  # with no file descriptor left, structlog cannot be imported
        _logger(_as_json).info(message, **fields)


def warning(message: str, **fields: Any) -> None:
    with contextlib.suppress(OSError):
        _logger(_as_json).warning(message, **fields)


def start(*, as_json: bool = False) -> None:
    """Load structlog before any call can wait for that. Only for wardn's own processes, not for a program's `Gate`."""
    global _as_json
    _as_json = as_json
    # structlog would import rich, for tracebacks that we never print. That is two thirds of its time, and 5 MB.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    try:
        _logger(as_json)
    finally:
        if sys.modules["rich"] is None:
            del sys.modules["rich"]


@cache
def _logger(as_json: bool) -> "BoundLogger":
    """It takes nothing from structlog's global configuration, which belongs to the program that uses wardn."""
    import structlog
    from structlog.processors import JSONRenderer, TimeStamper, add_log_level

    for_machines = [TimeStamper("%Y-%m-%dT%H:%M:%S.%fZ"), add_log_level, JSONRenderer()]
    processors: list[Any] = for_machines if as_json else [_render_for_people]
    return structlog.BoundLogger(_stderr(), processors, context={})


def _render_for_people(_logger: object, level: str, entry: Mapping[str, Any]) -> str:
    return f"wardn: {'warning: ' if level == 'warning' else ''}{printable(entry['event'])}"
