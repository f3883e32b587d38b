"""The calls of a ledger that may have changed something, newest first in the true order of effects."""

import pickle
from collections.abc import Iterator
from typing import IO, Any, Literal

import msgspec

from wardn.audit.calls import Ledger
from wardn.base.jsontext import dumps
from wardn.core.recorded import RecordedCall
from wardn.core.records import Capture, Reload, Result, Reversal
from wardn.policy.schema import listed


class Change(msgspec.Struct):
    seq: int
    agent: str
    server: str
    tool: str
    args: dict[str, Any]
    ended: Literal["well", "error", "unknown"]
    hosted: bool
    roots: tuple[str, ...]
    capture: Capture | None
    reversal: Reversal | None
    legacy: bool
    seen_before: bool  # `/1` only: the ledger shows that its target was there just before

    @property
    def servers(self) -> set[str]:
        """Its own, and those on which its undo runs."""
        steps = (step for piece in (self.capture, self.reversal) if piece for step in listed(piece.undo))
        return {self.server, *(step.server for step in steps if step.server)}


def read_key(tool: str, args: dict[str, Any]) -> bytes:
    """Calls whose captures make the same read have the same target."""
    return dumps([tool, args], sort=True)


class Changes:
    """Reads the whole ledger, and so checks its chain, before anything is undone. The changes wait on disk."""

    def __init__(self, ledger: Ledger, spool: IO[bytes], *, live: bool = False) -> None:
        """In a `live` run, a call that has no result yet waits behind the revert's fence, and has changed nothing."""
        self.servers: set[str] = set()
        self.agents: set[str] = set()  # all that made a call, though it changed nothing
        self.last_seq = 0
        self._spool = spool
        self._places: list[tuple[int, int, int]] = []  # the write that it came after, its turn, its offset
        self._late: set[int] = set()
        self._present: dict[str, set[bytes]] = {}  # by server: the reads known to succeed at this point
        capturing = _capturing(ledger.header.policy)
        for item in ledger.items():
            if isinstance(item, RecordedCall):
                self.agents.add(item.attempt.agent)
                self.last_seq = max(self.last_seq, item.attempt.seq)
            if isinstance(item, Reload):
                capturing = _capturing(item.policy)
            elif isinstance(item, Result):
                self._late.add(item.seq)
            elif isinstance(item, RecordedCall) and item.committed:
                seen_before = ledger.legacy and self._follow_presence(item)
                queued = live and not (item.result or item.attempt.hosted)
                if item.attempt.effect != "read" and not queued and _was_sent(item, capturing):
                    self._add(item, ledger.legacy, seen_before)

    def __iter__(self) -> Iterator[Change]:
        for _, _, offset in sorted(self._places, reverse=True):
            self._spool.seek(offset)
            change: Change = pickle.load(self._spool)
            if change.seq in self._late:  # a task: it was still running when its first answer was recorded
                change.ended = "unknown"
            yield change

    def _add(self, call: RecordedCall, legacy: bool, seen_before: bool) -> None:
        attempt, result = call.attempt, call.result
        change = Change(
            attempt.seq, attempt.agent, attempt.server, attempt.tool, attempt.args, "unknown", attempt.hosted,
            attempt.roots, call.capture, result.reversal if result else None, legacy, seen_before,
        )  # fmt: skip
        if result and result.outcome == "answered":
            change.ended = "error" if result.is_error else "well"
        if not attempt.hosted:
            self.servers |= change.servers
        after, turn = (call.overtaken.after, call.overtaken.turn) if call.overtaken else (attempt.seq, 0)
        self._places.append((after, turn, self._spool.tell()))
        pickle.dump(change, self._spool)

    def _follow_presence(self, call: RecordedCall) -> bool:
        """0.3.0 took every failed read for absence. The calls just before may show that it was wrong."""
        attempt, capture = call.attempt, call.capture
        present = self._present.setdefault(attempt.server, set())
        if attempt.effect == "read":
            (present.add if call.executed else present.discard)(read_key(attempt.tool, attempt.args))
            return False
        key = read_key(capture.tool, capture.args) if capture else b""
        seen = key in present
        present.clear()
        if call.executed and capture and "expect" in (capture.check or {}):
            present.add(key)
        return seen


def _capturing(policy: dict[str, Any] | None) -> set[str]:
    return {rule["id"] for rule in (policy or {}).get("rules", ()) if rule.get("capture")}


def _was_sent(call: RecordedCall, capturing: set[str]) -> bool:
    if call.attempt.hosted:
        return True
    if call.result and call.result.outcome != "unknown":
        return call.result.outcome == "answered"
    # A capture is on disk before its call goes out, so a crash that left none came while the call was still queued.
    return call.capture is not None or call.attempt.matched_rule not in capturing
