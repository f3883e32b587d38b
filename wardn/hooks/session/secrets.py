"""The secrets that a result's own record cannot show: those masked while a command runs, and those that got through."""

import re
from collections.abc import Iterator
from typing import Any

from wardn.base.bounded import keep_newest
from wardn.base.jsontext import strings
from wardn.core.records import Secret
from wardn.guards.placeholders import PATTERN
from wardn.guards.screen import Masking
from wardn.hooks.event import HookEvent
from wardn.hooks.output.pieces import mask_piece
from wardn.hooks.session.pending_results import call_key
from wardn.run.channels import Run

KEPT = 256  # commands; a background one may print long after its result
MOST = 100  # records for one piece or result
_LEAD_CHARS = 60


class CommandOutput:
    """Keeps one masking for each recent command, so that a secret has the same placeholder in all that it prints."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._calls: dict[str, tuple[int, bool]] = {}  # each one's seq, and whether its rule reveals secrets
        self._maskings: dict[int, Masking] = {}

    def started(self, event: HookEvent, agent: str, seq: int, reveal: bool) -> None:
        self._calls[call_key(event, agent)] = seq, reveal
        for kept in (self._calls, self._maskings):
            keep_newest(kept, KEPT)

    async def mask(self, event: HookEvent, agent: str, after: int) -> tuple[str, list[Secret]]:
        """The event's piece of output, masked, and a record of each secret that is new in it, numbered past `after`."""
        rules, off_loop = self._run.rules, self._run.workers.screen
        seq, reveal = self._calls.get(call_key(event, agent), (0, False))
        if reveal or not rules.policy.secrets.enabled:
            return event.output, []
        if seq not in self._maskings:
            self._maskings[seq] = rules.screening.screen.masking(seq)
            await off_loop(len(str(args := event.sent["tool_input"])), self._maskings[seq].mask, args)
        masking = self._maskings[seq]
        masking.count_from(after)
        masking.learn(event.known)
        known = set(masking.found)
        masked = await off_loop(len(event.output), mask_piece, masking, event.earlier, event.output)
        new = ((name, lead) for name, lead in _placeholders(masked) if name in masking.found and name not in known)
        return masked, _records(new, event, seq, agent, leaked=False)


def leaks(event: HookEvent, seq: int, agent: str, raw: Any, masked: Any) -> list[Secret]:
    """A record of each secret that masking found in `raw`, which the model reads all the same."""
    came_masked = {name for name, _ in _placeholders(raw)}
    new = ((name, lead) for name, lead in _placeholders(masked) if name not in came_masked)
    return _records(new, event, seq, agent, leaked=True)


def _records(found: Iterator[tuple[str, str]], event: HookEvent, seq: int, agent: str, leaked: bool) -> list[Secret]:
    tool = str(event.sent.get("tool_name", ""))
    first = dict(reversed(list(found)))
    return [Secret(seq, name, tool, first[name], leaked, agent) for name in sorted(first)[:MOST]]


def _placeholders(value: Any) -> Iterator[tuple[str, str]]:
    """Each with what precedes it on its line, which mostly names it. Text that only spelled one is no secret."""
    for text in strings(value):
        for match in re.finditer(PATTERN, text):
            if match[1] != "text":
                yield match[0], text[max(0, match.start() - _LEAD_CHARS) : match.start()].rpartition("\n")[2]
