"""Messages for the operator, on stderr; stdout belongs to the protocol.

A thread formats and writes them, because a client that never reads our stderr must not stall the gate. Past BACKLOG
lines, new ones are dropped. structlog is loaded only for JSON logs, since importing it would slow every start.
"""

import atexit
import contextlib
import os
import queue
import threading
from datetime import UTC, datetime
from functools import cache
from typing import Any

from wardn.base.terminal import printable

BACKLOG = 2000
FLUSH_S = 0.2

_json_logger: Any = None
_entries: queue.Queue[tuple[str, str, dict[str, Any], datetime] | None] = queue.Queue(BACKLOG)


def info(message: str, **fields: Any) -> None:
    """Log a whole sentence. `fields` repeat its facts for machines, and show only in JSON logs."""
    _log("info", message, fields)


def warning(message: str, **fields: Any) -> None:
    _log("warning", message, fields)


def use_json() -> None:
    """From now on, write one JSON object per line."""
    global _json_logger
    from structlog import ReturnLogger, processors, wrap_logger

    _json_logger = wrap_logger(ReturnLogger(), [processors.add_log_level, processors.JSONRenderer()]).bind()


def _log(level: str, message: str, fields: dict[str, Any]) -> None:
    _start_writer()
    with contextlib.suppress(queue.Full):
        _entries.put_nowait((level, message, fields, datetime.now(UTC)))


@cache
def _start_writer() -> None:
    writer = threading.Thread(target=_write, name="wardn-log", daemon=True)
    writer.start()
    atexit.register(_flush, writer)


def _write() -> None:
    for level, message, fields, when in iter(_entries.get, None):
        if _json_logger:
            line = getattr(_json_logger, level)(message, timestamp=f"{when:%Y-%m-%dT%H:%M:%S.%fZ}", **fields)
        else:
            line = f"wardn: {'warning: ' if level == 'warning' else ''}{printable(message)}"
        # Not sys.stderr: a daemon thread stuck inside its lock would abort the interpreter at exit.
        with contextlib.suppress(OSError):
            os.write(2, f"{line}\n".encode())


def _flush(writer: threading.Thread) -> None:
    with contextlib.suppress(queue.Full):
        _entries.put(None, timeout=FLUSH_S)
        writer.join(FLUSH_S)
