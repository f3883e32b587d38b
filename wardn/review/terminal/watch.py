"""`wardn review watch`: a full screen on a terminal, and a stream of lines anywhere else."""

import codecs
import os
import re
import sys
from collections.abc import AsyncIterator, Iterator

import trio

from wardn.base import log, posix
from wardn.review import lines
from wardn.review.client import Hub, Scope, open_hub
from wardn.review.protocol import PENDING, Changed, Fed, Gone, Snapshot
from wardn.review.terminal.console import Console
from wardn.review.terminal.mirror import Mirror

FRAME_S = 0.03
TICK_S = 0.25

# Ask the terminal to mark pasted text, and to report when it gains or loses the focus.
_REPORTS_ON, _REPORTS_OFF = "\x1b[?2004h\x1b[?1004h", "\x1b[?2004l\x1b[?1004l"
_KEY = re.compile(r"\x1b\[[0-9;]*[@-~]|\x1bO.|.", re.DOTALL)
_NAMES = {"\r": "enter", "\n": "enter", "\x1b": "escape", "\x7f": "backspace", "\b": "backspace"}
_SEQUENCES = {"A": "up", "B": "down", "H": "home", "F": "end", "1~": "home", "4~": "end", "5~": "pageup"}
_SEQUENCES |= {"6~": "pagedown", "200~": "paste", "201~": "pasted", "I": "focus", "O": "blur"}


async def watch(scope: Scope, by: str) -> None:
    scope.runs()  # a bad address is an error before the screen is taken
    async with open_hub(scope) as hub:
        hub.follow()
        if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            await _Screen(hub, Console(by)).run()
        else:
            await _print_changes(hub)


async def _print_changes(hub: Hub) -> None:
    mirror = Mirror()
    async for update in hub:
        news = [update.item] if isinstance(update, Changed) else []
        if isinstance(update, Snapshot):
            news = update.items
        news = [item for item in news if item.state in PENDING and mirror.items.get((update.run, item.id)) != item]
        if isinstance(update, Gone) and update.problem not in ("", mirror.problems.get(update.run)):
            log.warning(update.problem)
        is_news = isinstance(update, Fed) and update.entry not in mirror.feed
        mirror.apply(update)
        for item in news:
            shot = mirror.runs[update.run]
            print(lines.listed(item, "" if item.job else f"{shot.shown_key} {shot.about.name}"))
        if isinstance(update, Fed) and is_news:
            print(lines.feed_line(update.entry))
        sys.stdout.flush()


class _Screen:
    """Gives keys and updates to the `Console`, sends its requests, and draws it again when anything has changed."""

    def __init__(self, hub: Hub, console: Console) -> None:
        self._hub = hub
        self._console = console
        self._changed = trio.Event()

    async def run(self) -> None:
        import rich.console

        from wardn.review.terminal.render import Renderer

        terminal, renderer, shown = rich.console.Console(), Renderer(self._console), None
        waiting = 0
        with (
            posix.keys_at_once(0),
            terminal.screen() as screen,
            trio.open_signal_receiver(*posix.STOP_SIGNALS) as stops,
        ):
            print(_REPORTS_ON, end="", flush=True)
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._listen)
                    nursery.start_soon(self._read_keys)
                    nursery.start_soon(self._stop_on, stops)
                    while not self._console.finished:
                        self._changed = trio.Event()
                        self._console.settle()
                        if (rows := renderer.draw(*terminal.size)) != shown:
                            shown = [row.copy() for row in rows]
                            for row in rows:
                                row.no_wrap, row.overflow = True, "ellipsis"
                            screen.update(*rows)
                        before, waiting = waiting, self._console.mirror.waiting
                        if waiting and not before:
                            terminal.bell()
                        while self._console.outgoing:
                            nursery.start_soon(self._hub.send, self._console.outgoing.pop(0))
                        await trio.sleep(FRAME_S)
                        with trio.move_on_after(TICK_S):
                            await self._changed.wait()
                    nursery.cancel_scope.cancel()
            finally:
                print(_REPORTS_OFF, end="", flush=True)

    async def _listen(self) -> None:
        async for update in self._hub:
            self._console.hear(update)
            self._changed.set()

    async def _stop_on(self, signals: AsyncIterator[int]) -> None:
        await anext(signals)
        self._console.finished = True
        self._changed.set()

    async def _read_keys(self) -> None:
        decode, pasting = codecs.getincrementaldecoder("utf-8")("replace").decode, False
        while not self._console.finished:
            await trio.lowlevel.wait_readable(0)
            data = os.read(0, 1 << 16)
            self._console.finished = not data
            for key in _keys(decode(data)):
                if key in ("paste", "pasted"):
                    pasting = key == "paste"
                elif not pasting:
                    self._console.press(key)
                elif self._console.prompt:  # pasted text is never taken for commands
                    self._console.press(key if len(key) == 1 else " ")
            self._changed.set()


def _keys(text: str) -> Iterator[str]:
    for key in _KEY.findall(text):
        yield _NAMES.get(key, key) if len(key) == 1 else _SEQUENCES.get(key[2:], "other")
