"""Where structlog's lines go. A thread writes them, so that a client that never reads stderr cannot stall the gate."""

import atexit
import contextlib
import os
import queue
import threading

BACKLOG = 2000  # once this many lines wait, new ones are dropped
FLUSH_S = 0.2


class StderrWriter:
    def __init__(self) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue(BACKLOG)
        self._thread = threading.Thread(target=self._write, name="wardn-log", daemon=True)
        self._thread.start()
        atexit.register(self._flush)

    def info(self, line: str) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(line)

    warning = info

    def _write(self) -> None:
        for line in iter(self._lines.get, None):
            # Not sys.stderr: a daemon thread stuck inside its lock would abort the interpreter at exit.
            with contextlib.suppress(OSError):
                os.write(2, f"{line}\n".encode())

    def _flush(self) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put(None, timeout=FLUSH_S)
            self._thread.join(FLUSH_S)
