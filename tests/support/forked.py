"""Processes that are forked from one which has imported wardn already. Imports are most of the time of a start."""

import atexit
import contextlib
import functools
import gc
import importlib
import itertools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

_IMPORTED = (
    "cli.app cli.serve cli.review cli.export cli.log cli.runs cli.revert cli.token serve.service serve.replica"
    " fleet.joining fleet.export fleet.history fleet.revert review.client"
)
_turns = itertools.cycle([0, 1])  # two parents, so that replicas differ in the order of their sets, as real ones do


@functools.cache
def _parent(_number):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    atexit.register(lambda: (ours.close(), process.wait()))
    return ours


class Forked:
    """As much of `Popen` as the tests use, for `python -c CODE ...` and `python -m wardn ...`."""

    def __init__(self, command, *, stdout, stderr, cwd=None, env=os.environ):
        _, flag, code, *words = command
        code = code if flag == "-c" else f"from {code}.__main__ import main; main()"
        self.args, self.returncode = command, None
        self._news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        order = json.dumps([code, words, str(cwd or Path.cwd()), dict(env)]).encode()
        with theirs:
            socket.send_fds(_parent(next(_turns)), [order], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        self.pid = int(self._news.recv(20))

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._news], [], [], timeout)[0]:
            with self._news:
                self.returncode = int(self._news.recv(20))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(command, *, capture_output, text, timeout, **options):
    """As `subprocess.run`, which always captures text."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = Forked(command, stdout=stdout, stderr=stderr, **options)
        try:
            process.wait(timeout)
        finally:
            process.kill()
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, stdout.read(), stderr.read())


def _fork_on_request():
    """It returns only in a new process, with the code to run. Each has a parent of its own, which reports its end."""
    for name in ("structlog", *(f"wardn.{each}" for each in _IMPORTED.split())):
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    orders = socket.socket(fileno=os.dup(0))
    while True:
        order, files, *_ = socket.recv_fds(orders, 1 << 20, 3)
        if not order:
            os._exit(0)
        if not os.fork():
            break
        for file in files:
            os.close(file)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        os.write(files[0], b"%d" % pid)
        with contextlib.suppress(OSError):
            os.write(files[0], b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), *files[1:]]):
        os.dup2(file, number)
    for file in (orders.detach(), *files):
        os.close(file)
    code, sys.argv[1:], cwd, env = json.loads(order)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    return code


if __name__ == "__main__":
    exec(_fork_on_request(), {})
