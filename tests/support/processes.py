"""A pytest plugin that adds to the report of a failed test the log and the exit code of each process behind it."""

import os
import shlex
from collections import deque
from pathlib import Path

import pytest

SHOWN_BYTES = 8000

_watched = deque(maxlen=20)  # scripts start processes with these helpers too, and never empty it


def watch(process, log):
    """`log` is the file that takes its stderr. It may be closed or removed afterwards."""
    _watched.append((process, open(os.dup(log.fileno()), "rb")))  # noqa: SIM115
    return process


def _end_of(file):
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), SHOWN_BYTES, max(0, size - SHOWN_BYTES)).decode(errors="replace")


def pytest_runtest_logfinish():
    """What still runs belongs to a fixture that later tests share."""
    for process, log in list(_watched):
        if process.poll() is not None:
            _watched.remove((process, log))
            log.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for process, log in _watched:
            state = "still runs" if process.poll() is None else f"exited with {process.returncode}"
            command = shlex.join(str(word) for word in process.args if "\n" not in str(word))
            report.sections.append((f"process {process.pid} {state}", f"$ {command}\n{_end_of(log)}"))
        if home := (item.funcargs or {}).get("wardn_home"):  # a hook's governor is no child of ours
            for path in Path(home).glob("sockets/*.log"):
                report.sections.append((f"governor {path.stem}", path.read_text(errors="replace")[-SHOWN_BYTES:]))
    return report
