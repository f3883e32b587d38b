"""Runs a command's shell, and passes its output on masked: `relay SESSION CALL LC_CTYPE SHELL ARGUMENT...`.

It ends when the shell ends, and as the shell ends. If a process in the background still holds the output, a copy of
the relay stays behind for it. This starts with every command, so it imports as little as the thin client.
"""

import contextlib
import os
import re
import select
import signal
import sys
import time

from wardn.hooks.output.channel import Channel

GATHER_S = 0.05  # output waits this long for more, so that a secret of several lines is seen whole
PIECE_BYTES = 1 << 20
EARLIER_BYTES = 8 << 10  # more than the longest private key
_WORD_BACKWARDS = re.compile(rb"[^\s\w]*+\w\S*+|")
# Loosely, a table's header: a line without numbers, one of whose cells may name a secret. The masker has the last word.
_WITHOUT_NUMBERS = re.compile(rb"(?m)^(?>[^0-9\n]++|(?<=[a-z])[0-9]{1,3}+\b){1,64}+\n")
_NAMES_A_COLUMN = re.compile(rb"(?i)(?:pass\w{0,6}|pwd|secret|token|credential|key)[\"`]?(?:[,;\t<)\r\n]| ?[ |\xe2])")
_PROMPT_ENDS = b">:?])"
_WITHHELD = b"[wardn withheld output that it could not check for secrets]\n"


class Earlier:
    """What a piece of output is read after: the latest output, under the header of a table that may still go on."""

    def __init__(self) -> None:
        self._header = self._output = b""

    def before(self, piece: bytes) -> bytes:
        older, latest = self._output[:-EARLIER_BYTES], self._output[-EARLIER_BYTES:]
        if older:
            rest, line_break, rows = latest.partition(b"\n")
            _, gap, paragraph = (older + rest + line_break).rpartition(b"\n\n")
            lines = (line for line in reversed(_WITHOUT_NUMBERS.findall(paragraph)) if len(line) <= EARLIER_BYTES)
            self._header = next(filter(_NAMES_A_COLUMN.search, lines), b"" if gap else self._header)
            latest = rows if self._header and line_break else latest
        self._output = latest + piece
        return self._header + latest


class Masker:
    """Has the session's governor mask and record. Without one, it masks with the built-in detectors alone."""

    def __init__(self, session: str, call: str, line: str) -> None:
        self._session, self._about = session, {"call": call, "line": line}
        self._channel: Channel | None = None
        self._alone = False
        self._earlier = Earlier()
        self._masking = None

    def mask(self, data: bytes) -> bytes:
        earlier, piece = self._earlier.before(data).decode(errors="replace"), data.decode(errors="replace")
        try:
            if (masked := self.tell(earlier=earlier, output=piece)) is None:
                masked = self._mask_alone(earlier, piece)
        except Exception:
            return _WITHHELD
        return data if masked == piece else masked.encode(errors="replace")

    def tell(self, **news: object) -> str | None:
        if not self._alone:
            try:
                self._channel = self._channel or Channel(self._session)
                about, self._about = self._about, {}
                return self._channel.ask(**about, **news)
            except (OSError, ValueError):
                self._alone = True
        return None

    def _mask_alone(self, earlier: str, piece: str) -> str:
        from wardn.guards.screen import Screen
        from wardn.hooks.output.pieces import mask_piece
        from wardn.run.env_files import project_secrets

        self._masking = masking = self._masking or Screen(project_secrets(".")).masking(0)  # type: ignore[assignment]
        return mask_piece(masking, earlier, piece)


class Output:
    """What the command has printed and the host has not been given yet."""

    def __init__(self, source: int, masker: Masker) -> None:
        self.source, self.ended = source, False
        self._masker = masker
        self._held = b""
        self._due: float | None = None

    def relay(self, until_readable: list[int]) -> None:
        while not self.ended or until_readable:
            wait_s = None if self._due is None else max(0, self._due - time.monotonic())
            ready = select.select(([] if self.ended else [self.source]) + until_readable, [], [], wait_s)[0]
            if self.source in ready:
                self._read()
            if self.ended or len(self._held) >= PIECE_BYTES or (self._due and time.monotonic() >= self._due):
                self._pass_on(len(self._held) if self.ended else _whole_words(self._held))
            if set(ready) & set(until_readable):
                return

    def drain(self) -> None:
        """Pass on all that the shell printed before it ended, which a pipe's capacity bounds."""
        limit = len(self._held) + PIECE_BYTES
        while not self.ended and len(self._held) < limit and select.select([self.source], [], [], 0)[0]:
            self._read()
        self._pass_on(len(self._held))

    def _read(self) -> None:
        try:
            data = os.read(self.source, PIECE_BYTES)
        except OSError:  # how a terminal ends
            data = b""
        self._held += data
        self.ended = not data
        self._due = self._due or time.monotonic() + GATHER_S

    def _pass_on(self, count: int) -> None:
        ready, self._held, self._due = self._held[:count], self._held[count:], None
        unsent = memoryview(self._masker.mask(ready) if ready else b"")
        while unsent:
            select.select([], [1], [])
            with contextlib.suppress(BlockingIOError):
                unsent = unsent[os.write(1, unsent) :]


def _whole_words(data: bytes) -> int:
    """How much can go: a last word waits for its end, since half a secret may look harmless. A prompt does not."""
    if data[-1:] in _PROMPT_ENDS:
        return len(data)
    word = _WORD_BACKWARDS.match(data[: -EARLIER_BYTES - 1 : -1])
    return len(data) - (word.end() if word and word.end() < EARLIER_BYTES else 0)


def _open_output() -> tuple[int, int]:
    """A terminal if the host gave one, since programs buffer and prompt differently there."""
    if os.isatty(1):
        import termios

        with contextlib.suppress(OSError, termios.error):
            ours, theirs = os.openpty()
            modes = termios.tcgetattr(1)
            modes[1] &= ~termios.OPOST  # the host's terminal does that
            termios.tcsetattr(theirs, termios.TCSANOW, modes)
            termios.tcsetwinsize(theirs, termios.tcgetwinsize(1))
            return ours, theirs
    return os.pipe()


def main(session: str, call: str, lc_ctype: str, *command: str) -> None:
    env = {name: value for name, value in os.environ.items() if name != "LC_CTYPE" or lc_ctype}  # Python may set it
    source, sink = _open_output()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for each in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT):  # a terminal signals the shell itself
        signal.signal(each, lambda *_: None)
    redirects = [(os.POSIX_SPAWN_DUP2, sink, fd) for fd in (1, 2)]
    shell = os.posix_spawnp(
        command[0], command, env, file_actions=redirects, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
    )
    os.close(sink)
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda number, _: os.kill(shell, number))
    output = Output(source, masker := Masker(session, call, command[-1]))
    with contextlib.suppress(BrokenPipeError):
        while not (ended := os.waitpid(shell, os.WNOHANG))[0]:
            output.relay([woken])
            os.read(woken, 64)
        for each in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, signal.SIG_IGN)
        output.drain()
        if (code := os.waitstatus_to_exitcode(ended[1])) and call != "-":
            masker.tell(failed=True)
        if not output.ended and os.fork() == 0:
            output.relay([])
        elif code < 0:
            with contextlib.suppress(OSError):  # SIGKILL has no handler
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
        os._exit(code)
    os._exit(128 + signal.SIGPIPE)


if __name__ == "__main__":
    main(*sys.argv[1:])
