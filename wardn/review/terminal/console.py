"""What keys do in `wardn review watch`. No input or output happens here.

One key decides, so the selection never moves to another call behind the reviewer's back: after a call was settled
elsewhere, nothing is selected until they move on.
"""

import itertools
import time
from collections.abc import Callable, Sequence

import msgspec

from wardn.review.mirror import Key, Mirror
from wardn.review.protocol import (
    PENDING,
    Approve,
    ClearTaint,
    Deny,
    Item,
    Preview,
    Reply,
    Request,
    Revoke,
    Show,
    Update,
)

SECOND_LOOK_S = 1.0
LONGEST_ANSWER = 4000

_MOVES = {"j": 1, "down": 1, "k": -1, "up": -1, "home": -(10**9), "g": -(10**9), "end": 10**9, "G": 10**9}
_RANKS = {"open": 0, "escalated": 1}
_PAGES = {" ": 1, "pagedown": 1, "b": -1, "pageup": -1}


class Prompt(msgspec.Struct):
    question: str
    submit: Callable[[str], None]
    answer: str = ""


class Console:
    def __init__(self, by: str) -> None:
        self.by = by
        self.mirror = Mirror()
        self.outgoing: list[Request] = []
        self.selected: Key | None = None
        self.whole: tuple[Item, Preview | None] | None = None
        self.page = 0
        self.prompt: Prompt | None = None
        self.message = ("", True)  # the last outcome, and whether it went well
        self.finished = False
        self._deciding: set[Key] = set()
        self._awaited: dict[int | str | None, Callable[[Reply], None]] = {}
        self._refs = itertools.count(1)
        self._paused_until = 0.0

    def listed(self) -> list[Key]:
        """Holds, then escalations, then the rest; each group oldest first."""
        items = self.mirror.items
        return sorted(items, key=lambda key: (_RANKS.get(items[key].state, 2), items[key].opened))

    def hear(self, update: Update) -> None:
        if isinstance(update, Reply):
            self._awaited.pop(update.ref, lambda _: None)(update)
            return
        known = self.selected in self.mirror.items
        self.mirror.apply(update)
        if known and self.selected not in self.mirror.items and self.selected not in self._deciding:
            self._paused_until = time.monotonic() + SECOND_LOOK_S

    def settle(self) -> None:
        """Bring the selection up to date, before drawing."""
        waiting = [key for key in self.listed() if self.mirror.items[key].state in PENDING]
        if self.prompt is None and not waiting and self.selected not in self.mirror.items:
            self._select(None)
        if self.prompt is None and waiting and self.selected is None:
            self._select(waiting[0])

    def press(self, key: str) -> None:
        if self.prompt:
            self._type(self.prompt, key)
            return
        self.message = ("", True)
        if key in _MOVES:
            self._move(_MOVES[key])
        elif key in _PAGES:
            self.page = max(self.page + _PAGES[key], 0)
        elif key == "q":
            self.finished = True
        elif key == "c":
            tainted = [
                (run, agent) for run, shot in self.mirror.runs.items() for agent in shot.status.get("tainted", ())
            ]
            choices = [
                (f"{agent or 'the agent'} of {self._name(run)}", ClearTaint(agent, run=run)) for run, agent in tainted
            ]
            self._offer("Clear the taint of", choices, "No agent is tainted.", "taint cleared")
        elif key == "u":
            runs = self.mirror.runs.items()
            allowed = [(run, entry) for run, shot in runs for entry in shot.status.get("allowances", ())]
            revokes = [(f"{one['tool']} in {self._name(run)}", Revoke(one["id"], run=run)) for run, one in allowed]
            self._offer("Revoke the allowance for", revokes, "No tool has an allowance.", "allowance revoked")
        elif self.selected in self.mirror.items:
            assert self.selected
            self._act(key, self.selected)

    def _act(self, key: str, call: Key) -> None:
        item = self.mirror.items[call]
        approved = item.state in ("retry", "granted")
        if key == "d":
            self._decide(call, Revoke(item.id) if approved else Deny(item.id))
        elif key == "a" and not approved:
            self._decide(call, Approve(item.id))
        elif key == "r" and item.state in PENDING:
            self.prompt = Prompt(f"Deny {item.id}; reason:", lambda text: self._decide(call, Deny(item.id, text)))
        elif key == "n" and item.state == "open":
            question = f"Approve {item.id}, and allow how many more {item.tool} calls? (a number, or all)"
            self.prompt = Prompt(question, lambda text: self._allow(call, text.strip()))

    def _allow(self, call: Key, answer: str) -> None:
        if answer == "all" or (answer.isdecimal() and int(answer) > 0):
            self._decide(call, Approve(call[1], "run" if answer == "all" else int(answer)))
        else:
            self.message = ("Nothing was approved: answer with a number, or all.", False)

    def _decide(self, call: Key, request: Approve | Deny | Revoke) -> None:
        if call in self._deciding:
            return
        if time.monotonic() < self._paused_until:
            self.message = ("The call on show has just changed. Look, then decide again.", False)
            return
        opened = self.mirror.items[call].opened if call in self.mirror.items else 0

        def answered(reply: Reply) -> None:
            self._deciding.remove(call)
            self._report(reply, f"{call[1]} {_DONE[type(request)]}")
            if reply.ok and self.selected == call:
                items = self.mirror.items
                waiting = [key for key in self.listed() if key != call and items[key].state in PENDING]
                self._select(next((key for key in waiting if items[key].opened >= opened), None))

        self._deciding.add(call)
        request.run = call[0]
        self._send(request, answered)

    def _offer(self, question: str, choices: Sequence[tuple[str, Request]], otherwise: str, done: str) -> None:
        """Ask about each choice in turn, until one gets a yes."""
        if not choices:
            self.message = (otherwise, True)
            return
        name, request = choices[0]

        def answered(text: str) -> None:
            if text.strip().lower() in ("y", "yes"):
                self._send(request, lambda reply: self._report(reply, done))
            else:
                self._offer(question, choices[1:], "", done)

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
        self._paused_until = 0
        if keys := self.listed():
            place = keys.index(self.selected) + by if self.selected in self.mirror.items else 0
            self._select(keys[min(max(place, 0), len(keys) - 1)])

    def _select(self, call: Key | None) -> None:
        if call == self.selected:
            return
        self.selected, self.whole, self.page = call, None, 0
        if call and (self.mirror.items[call].cut or self.mirror.items[call].preview):

            def shown(reply: Reply) -> None:
                if self.selected == call and reply.item:
                    self.whole = reply.item, reply.preview

            self._send(Show(call[1], run=call[0]), shown)

    def _send(self, request: Request, then: Callable[[Reply], None]) -> None:
        request.ref, request.by = next(self._refs), self.by
        self._awaited[request.ref] = then
        self.outgoing.append(request)

    def _report(self, reply: Reply, done: str) -> None:
        self.message = (": ".join(filter(None, [done, reply.message])) if reply.ok else reply.message, reply.ok)

    def _name(self, run: str) -> str:
        return self.mirror.runs[run].about.name


_DONE = {Approve: "approved", Deny: "denied", Revoke: "revoked"}
