"""`wardn review watch`, on a real pseudo-terminal."""

import contextlib
import os
import pty
import re
import subprocess
import termios
import threading
import time

from tests.review.stage import eventually, reviewer
from tests.support.command import WARDN
from wardn.review.terminal.console import LOOK_S


class Terminal:
    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        self.output = b""
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
        command = [*WARDN, "review", "watch", "--by", "ana"]
        self.process = subprocess.Popen(command, stdin=self.device, stdout=self.device, env=environment)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.keyboard, 1 << 16):
                self.output += data

    def shows(self, text):
        def screen():
            return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self.output.decode(errors="replace").rpartition("\x1b[H")[2])

        eventually(lambda: text in screen())

    def read(self, text):
        self.shows(text)
        time.sleep(LOOK_S)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())


def test_a_session_in_a_terminal(start):
    run = start({"budget": {"max_writes": 10}})
    run.files["a"] = "one\ntwo\n"
    write = run.held("put", {"path": "a", "content": "one\n\x1b]0;[red]x\n"})
    drop, taken, more = run.held(), run.held(), run.held()
    terminal = Terminal()
    try:
        terminal.shows("+\\x1b]0;[red]x")
        terminal.read("0/10 +4 held")
        terminal.type("\x1b[200~dad\x1b[201~a")
        terminal.read("q2 kv/drop")
        terminal.type("ra bad idée\r")
        terminal.shows("q3 kv/drop")
        assert write.result() == "ran" and "a bad idée" in drop.result()

        reviewer(run).ask("deny", taken.qid)
        terminal.shows("q3 no longer waits")
        terminal.type("d\x1b[B")
        terminal.read("q4 kv/drop")
        terminal.type("n1\r")
        assert more.result() == run.call("drop").result() == "ran"
        terminal.shows("Nothing is waiting")
        terminal.type("q")
        assert terminal.process.wait(20) == 0
        assert termios.tcgetattr(terminal.device)[3] & termios.ECHO and b"\x1b]0;" not in terminal.output
    finally:
        terminal.process.kill()
