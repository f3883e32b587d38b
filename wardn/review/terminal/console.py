"""What keys do in `wardn review watch`. No input or output happens here.

A key decides only a call that has been on the screen, unchanged, for LOOK_S. Only the reviewer's own key puts another
call in its place. If it ends or changes in any other way, it stays with a notice until they move on or look again.
Text that is typed outside a prompt must not act as commands, so a letter that means nothing turns the letter keys off.
"""

import itertools
import math
import time
from collections.abc import Callable, Sequence

import msgspec

from wardn.review import protocol
from wardn.review.items import is_alike
from wardn.review.protocol import PENDING, Approve, ClearTaint, Deny, Item, Preview, Reply, Request, Revoke, Show
from wardn.review.terminal.mirror import Key, Mirror

LOOK_S = 0.5
NOTICE_S = 3.0
REREAD_S = 2.0
LONGEST_ANSWER = 4000

_MOVES = {"j": 1, "down": 1, "k": -1, "up": -1, "home": -(10**9), "g": -(10**9), "end": 10**9, "G": 10**9}
_DONE = {Approve: "approved", Deny: "denied", Revoke: "revoked"}
_RANKS = {"open": 0, "escalated": 1}
_PAGES = {" ": 1, "pagedown": 1, "b": -1, "pageup": -1}


class Prompt(msgspec.Struct):
    question: str
    submit: Callable[[str], None]
    answer: str = ""


class Shown(msgspec.Struct):
    """The call on the screen."""

    key: Key
    item: Item  # as last heard of; the call may have ended since
    since: float  # when it came into sight or last changed
    whole: Item | None = None
    preview: Preview | None = None
    accepted: object = None  # the version that the reviewer chose to look at
    deciding: bool = False
    next_read: float = 0.0

    @property
    def has_preview(self) -> bool:
        return self.item.preview and self.item.state == "open"

    @property
    def loaded(self) -> bool:
        return self.whole is not None or not (self.item.cut or self.has_preview)

    @property
    def version(self) -> tuple[object, ...]:
        """What the reviewer must look at again if it changes."""
        item, preview = self.item, self.preview if self.has_preview else None
        return item.state, item.notes, item.undoable, item.tainted, item.agreed, preview


class Console:
    """`hear` takes the runs' updates, and `press` the keys. The requests that they cause wait in `outgoing`.

    A key goes to the `prompt` if one is open, and otherwise acts on the call that is `shown`.
    """

    def __init__(self, by: str) -> None:
        self.by = by
        self.mirror = Mirror()
        self.outgoing: list[Request] = []
        self.shown: Shown | None = None
        self.page = 0
        self.prompt: Prompt | None = None
        self.message = ("", True)  # the last outcome, and whether it went well
        self.finished = False
        self._focused = True
        self._letters_off = False
        self._awaited: dict[int | str | None, tuple[str, Callable[[Reply], None]]] = {}
        self._refs = itertools.count(1)

    @property
    def selected(self) -> Key | None:
        return self.shown.key if self.shown else None

    @property
    def notice(self) -> str:
        """What to tell the reviewer, if the call on the screen has ended or changed."""
        shown = self.shown
        if shown is None or shown.deciding:
            return ""
        if shown.key[0] not in self.mirror.runs:
            return f"The run of {shown.item.id} is out of reach or has ended. Press j for the next call."
        if shown.key not in self.mirror.items:
            return f"{shown.item.id} no longer waits. Press j for the next call."
        return "" if shown.version == shown.accepted else f"{shown.item.id} has changed. Press Enter to look again."

    def listed(self) -> list[Key]:
        """Holds, then escalations, then the rest; each group oldest first."""
        items = self.mirror.items
        return sorted(items, key=lambda key: (_RANKS.get(items[key].state, 2), items[key].opened))

    def hear(self, update: protocol.Update) -> None:
        if isinstance(update, Reply):
            if awaited := self._awaited.pop(update.ref, None):
                awaited[1](update)
            return
        before = self.selected and self.mirror.items.get(self.selected)
        self.mirror.apply(update)
        if shown := self.shown:
            item, version = self.mirror.items.get(shown.key), shown.version
            shown.item = item or shown.item
            if shown.version != version or (item is None) != (before is None):
                self._restart_look_timer()
        if isinstance(update, protocol.Gone):
            for ref in [ref for ref, (run, _) in self._awaited.items() if run == update.run]:
                self.hear(Reply(ok=False, ref=ref, message="the run ended or went out of reach before it answered"))

    def settle(self) -> None:
        """Bring what is shown up to date, before drawing."""
        shown, now = self.shown, time.monotonic()
        if shown is None:
            self._show(None if self.prompt else self._next_waiting())
        elif shown.key in self.mirror.items:
            if now >= shown.next_read and (shown.has_preview or not shown.loaded):
                self._read(shown)
        elif self._focused and not self.prompt and now - shown.since > NOTICE_S and not self._next_waiting():
            self._show(None)

    def press(self, key: str) -> None:
        if key in ("focus", "blur"):
            self._focused = key == "focus"
            self._restart_look_timer()
            return
        if self.prompt:
            self._type(self.prompt, key)
            return
        self.message = ("", True)
        if key in ("escape", "up", "down"):
            self._letters_off = False
        if self._letters_off:
            self._turn_letters_off()
        elif key in _MOVES:
            self._move(_MOVES[key])
        elif key in _PAGES:
            self.page = max(self.page + _PAGES[key], 0)
        elif key == "q":
            self.finished = True
        elif key == "enter" and self.shown:
            self._show(self.shown.key)
        elif key == "c":
            tainted = [
                (run, agent) for run, shot in self.mirror.runs.items() for agent in shot.status.get("tainted", ())
            ]
            choices = [
                (f"{agent or 'the agent'} of {self._name(run)}", ClearTaint(agent, run=run)) for run, agent in tainted
            ]
            self._ask_which("Clear the taint of", choices, "No agent is tainted.", "taint cleared")
        elif key == "u":
            runs = self.mirror.runs.items()
            allowed = [(run, entry) for run, shot in runs for entry in shot.status.get("allowances", ())]
            revokes = [(f"{one['tool']} in {self._name(run)}", Revoke(one["id"], run=run)) for run, one in allowed]
            self._ask_which("Revoke the allowance for", revokes, "No tool has an allowance.", "allowance revoked")
        elif len(key) == 1 and not (self.shown and self._act(key, self.shown)):
            self._turn_letters_off()

    def _turn_letters_off(self) -> None:
        self._letters_off = True
        self.message = ("Keys are off, because you seem to be typing. Press Esc to turn them on.", False)

    def _act(self, key: str, shown: Shown) -> bool:
        """Returns whether the key means anything for this call."""
        item = shown.item
        approved = item.state in ("retry", "granted")
        if key == "d":
            self._decide(shown, Revoke(item.id) if approved else Deny(item.id))
        elif key == "a" and not approved:
            self._decide(shown, Approve(item.id))
        elif key == "r" and not approved and not shown.deciding:
            self.prompt = Prompt(f"Deny {item.id}; reason:", lambda text: self._decide(shown, Deny(item.id, text)))
        elif key == "n" and item.state == "open" and not shown.deciding:
            alike = [run for (run, _), other in self.mirror.items.items() if is_alike(other, item)].count(shown.key[0])
            waiting = f", starting with {alike} that wait" if alike else ""
            question = f"Approve {item.id} and how many more {item.tool} calls{waiting}? (a number, or all)"
            self.prompt = Prompt(question, lambda text: self._allow(shown, text.strip()))
        else:
            return False
        return True

    def _allow(self, shown: Shown, answer: str) -> None:
        if answer == "all" or (answer.isdecimal() and int(answer) > 0):
            self._decide(shown, Approve(shown.item.id, "run" if answer == "all" else int(answer)))
        else:
            self.message = ("Nothing was approved: answer with a number, or all.", False)

    def _why_not_yet(self, shown: Shown, request: Request) -> str:
        if self.notice:
            return self.notice
        if shown.deciding or time.monotonic() - shown.since < LOOK_S:
            return "This call has only just come up."
        return "The call is still loading." if isinstance(request, Approve) and not shown.loaded else ""

    def _decide(self, shown: Shown, request: Approve | Deny | Revoke) -> None:
        if obstacle := self._why_not_yet(shown, request):
            self.message = (f"Nothing was decided. {obstacle}", False)
            self._restart_look_timer()  # so that a run of presses never gets through
            return

        def answered(reply: Reply) -> None:
            shown.deciding, shown.next_read = False, 0
            self._report(reply, f"{shown.item.id} {_DONE[type(request)]}")
            if reply.ok and self.shown is shown:
                self._show(self._next_waiting())

        if isinstance(request, Approve) and shown.preview and shown.has_preview:
            request.basis = shown.preview.basis
        shown.deciding, request.run = True, shown.key[0]
        self._send(request, answered)

    def _ask_which(self, question: str, choices: Sequence[tuple[str, Request]], otherwise: str, done: str) -> None:
        """Ask about each choice in turn, until one gets a yes."""
        if not choices:
            self.message = (otherwise, True)
            return
        name, request = choices[0]

        def answered(text: str) -> None:
            if text.strip().lower() in ("y", "yes"):
                self._send(request, lambda reply: self._report(reply, done))
            else:
                self._ask_which(question, choices[1:], "", done)

        self.prompt = Prompt(f"{question} {name}? (y/n)", answered)

    def _type(self, prompt: Prompt, key: str) -> None:
        if key in ("enter", "escape"):
            self.prompt = None
            if key == "enter":
                prompt.submit(prompt.answer)
        elif key == "backspace":
            prompt.answer = prompt.answer[:-1]
        elif len(key) == 1 and len(prompt.answer) < LONGEST_ANSWER:
            prompt.answer += key

    def _move(self, by: int) -> None:
        keys = self.listed()
        if self.selected in self.mirror.items and not (by == 1 and self.notice and self._next_waiting()):
            self._show(keys[min(max(keys.index(self.selected) + by, 0), len(keys) - 1)])
        else:
            self._show(self._next_waiting() or next(iter(keys), None))

    def _next_waiting(self) -> Key | None:
        items, opened = self.mirror.items, self.shown.item.opened if self.shown else 0
        waiting = [key for key in self.listed() if key != self.selected and items[key].state in PENDING]
        return next((key for key in waiting if items[key].opened >= opened), waiting[0] if waiting else None)

    def _show(self, key: Key | None) -> None:
        """Show another call, or accept this one as it is now."""
        if key != self.selected:
            self.shown, self.page = Shown(key, self.mirror.items[key], 0) if key else None, 0
        if self.shown and self.shown.accepted != self.shown.version:
            self.shown.accepted = self.shown.version
            self._restart_look_timer()

    def _restart_look_timer(self) -> None:
        if self.shown:
            self.shown.since = time.monotonic()

    def _read(self, shown: Shown) -> None:
        """Fetch what a list leaves out: long arguments, and the diff against what is there now."""
        began, state, shown.next_read = time.monotonic(), shown.item.state, math.inf

        def answered(reply: Reply) -> None:
            now, first = time.monotonic(), shown.whole is None
            shown.next_read = now + max(REREAD_S, 10 * (now - began))
            if reply.item and (first or reply.preview != shown.preview):
                shown.whole, shown.preview, shown.since = reply.item, reply.preview, now
                if first and shown.item.state == state:
                    shown.accepted = shown.version

        self._send(Show(shown.item.id, run=shown.key[0]), answered)

    def _send(self, request: Request, then: Callable[[Reply], None]) -> None:
        request.ref, request.by = next(self._refs), self.by
        self._awaited[request.ref] = request.run, then
        self.outgoing.append(request)

    def _report(self, reply: Reply, done: str) -> None:
        done = "agreed" if reply.waits else done
        self.message = (": ".join(filter(None, [done, reply.message])) if reply.ok else reply.message, reply.ok)

    def _name(self, run: str) -> str:
        return self.mirror.runs[run].about.name
