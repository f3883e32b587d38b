"""The session's side of `wardn.hooks.output.channel`: commands' relays ask here for their output to be masked."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import msgspec
import trio

from wardn.base import log
from wardn.base.jsontext import dumps
from wardn.hooks.event import Door, HookEvent
from wardn.hooks.link import MAX_EVENT_BYTES
from wardn.hooks.output.channel import NAME_BYTES, offers_path

SPARE = 4
KEPT = 256
_QUOTING = str.maketrans("", "", "'\"\\")


class _Question(msgspec.Struct):
    call: str = ""
    line: str = ""
    earlier: str = ""
    output: str = ""
    failed: bool = False


class OutputPipes:
    """Nothing is on disk until the session's first command. From then on, SPARE pairs of pipes wait for a relay."""

    def __init__(self, door: Door, nursery: trio.Nursery) -> None:
        self.in_use = 0
        self._door, self._nursery = door, nursery
        self._commands: deque[HookEvent] = deque(maxlen=KEPT)
        self._failed: deque[object] = deque(maxlen=KEPT)

    async def expect(self, command: HookEvent) -> None:
        """This command may be about to run."""
        self._commands.append(command)
        if len(self._commands) == 1:
            with contextlib.suppress(OSError):  # relays then mask by themselves
                await self._nursery.start(self._offer, Path(offers_path(command.session)))

    def has_failed(self, command: HookEvent) -> bool:
        return command.sent.get("tool_use_id", "") in self._failed

    async def _offer(self, path: Path, task_status: trio.TaskStatus[None]) -> None:
        path.unlink(missing_ok=True)
        with _pipe(path) as (_, offers):
            async with trio.open_nursery() as pairs:

                async def serve_pair() -> None:
                    name = os.urandom(NAME_BYTES // 2).hex()
                    with (
                        contextlib.suppress(OSError, trio.BrokenResourceError),
                        _pipe(path.with_name(f"{name}.in")) as (questions, own_writer),
                        _pipe(path.with_name(f"{name}.out")) as (own_reader, answers),
                    ):
                        os.write(offers.fileno(), name.encode())
                        first = await questions.receive_some()
                        own_writer.close()  # the relay's ends are open now, and their closing must show
                        own_reader.close()
                        pairs.start_soon(serve_pair)
                        await self._answer(bytearray(first), questions, answers)

                for _ in range(SPARE):
                    pairs.start_soon(serve_pair)
                task_status.started()

    async def _answer(
        self, line: bytearray, questions: trio.lowlevel.FdStream, answers: trio.lowlevel.FdStream
    ) -> None:
        self.in_use += 1
        try:
            command = None
            while True:
                while not line.endswith(b"\n"):
                    if not (part := await questions.receive_some(1 << 20)) or len(line) > MAX_EVENT_BYTES:
                        return
                    line += part
                asked, line = msgspec.json.decode(line, type=_Question), bytearray()
                command = command or self._find(asked)
                if asked.failed:
                    self._failed.append(command.sent.get("tool_use_id"))
                piece = msgspec.structs.replace(command, earlier=asked.earlier, output=asked.output)
                masked = (await self._door(piece))["output"] if asked.output else ""
                await answers.send_all(dumps(masked) + b"\n")
        except Exception as error:  # the relay sees its pipes close, and masks by itself
            if not isinstance(error, trio.BrokenResourceError):
                log.warning(f"a command's output could not be screened here: {type(error).__name__}")
        finally:
            self.in_use -= 1

    def _find(self, asked: _Question) -> HookEvent:
        """By the call's id if the relay has it. Otherwise by the command, which the host has quoted into its line."""
        line = asked.line.translate(_QUOTING)

        def fit(command: HookEvent) -> tuple[bool, int]:
            text = str(command.sent["tool_input"].get("command")).translate(_QUOTING)
            matched = len(text) if f"eval {text}" in line or text == line else 0
            return command.sent.get("tool_use_id") == asked.call, matched

        found = max(reversed(self._commands), key=fit)
        if any(fit(found)):
            return found
        unknown = {"tool_use_id": "unknown", "tool_input": {}}  # it must not get another call's number, or its rule
        return msgspec.structs.replace(found, sent=found.sent | unknown)


@contextlib.contextmanager
def _pipe(path: Path) -> Iterator[tuple[trio.lowlevel.FdStream, trio.lowlevel.FdStream]]:
    """A new named pipe, with both its ends open."""
    os.mkfifo(path, 0o600)
    with contextlib.ExitStack() as stack:
        stack.callback(path.unlink, missing_ok=True)
        ends = []
        for mode in (os.O_RDONLY, os.O_WRONLY):
            ends.append(trio.lowlevel.FdStream(os.open(path, mode | os.O_NONBLOCK)))
            stack.callback(ends[-1].close)
        yield ends[0], ends[1]
