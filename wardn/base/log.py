"""Messages for the operator, on stderr; stdout belongs to the protocol.

A thread does the writing, because a client that never reads our stderr must not stall the gate. Past
BACKLOG lines, new ones are dropped.
"""

import atexit
import contextlib
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from wardn.base.terminal import printable

BACKLOG = 2000
LAST_WORDS_S = 0.2

_lines: queue.Queue[str | None] = queue.Queue(BACKLOG)
_writer: threading.Thread | None = None


def info(message: str, **fields: Any) -> None:
    """Log a whole sentence. `fields` repeat its facts for machines, and show only in JSON logs."""
    _emit(_render("info", message, fields))


def warning(message: str, **fields: Any) -> None:
    _emit(_render("warning", message, fields))


def use_json() -> None:
    """From now on, write one JSON object per line."""
    global _render
    from structlog.processors import JSONRenderer, TimeStamper

    stamp, as_json = TimeStamper(fmt="iso"), JSONRenderer()

    def render(level: str, message: str, fields: dict[str, Any]) -> str:
        return str(as_json(None, level, stamp(None, level, {"level": level, "event": message, **fields})))

    _render = render


def _plain(level: str, message: str, _fields: dict[str, Any]) -> str:
    return f"wardn: {'warning: ' if level == 'warning' else ''}{printable(message)}"


_render: Callable[[str, str, dict[str, Any]], str] = _plain


def _emit(line: str) -> None:
    global _writer
    if _writer is None:
        _writer = threading.Thread(target=_write_lines, name="wardn-log", daemon=True)
        _writer.start()
        atexit.register(_finish, _writer)
    with contextlib.suppress(queue.Full):
        _lines.put_nowait(line)


def _write_lines() -> None:
    # Not sys.stderr: a daemon thread stuck inside its lock would abort the interpreter at exit.
    while (line := _lines.get()) is not None:
        with contextlib.suppress(OSError):
            os.write(2, f"{line}\n".encode())


def _finish(writer: threading.Thread) -> None:
    with contextlib.suppress(queue.Full):
        _lines.put(None, timeout=LAST_WORDS_S)
        writer.join(LAST_WORDS_S)
