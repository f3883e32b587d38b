"""Comparing two runs. Memory holds a hash of each call, and a few numbers for each that differs. Rows wait on disk."""

import contextlib
import heapq
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import IO, Literal

import msgspec

from wardn.audit.calls import Ledger
from wardn.audit.diff.alignment import marked, numbers, pairs, unmatched
from wardn.audit.diff.comparable import Criteria, Row, Rows, Variables
from wardn.audit.totals import Totals
from wardn.audit.v1.masking import masked_batches
from wardn.base.jsontext import dumps, loads
from wardn.core.recorded import RecordedCall, alike
from wardn.core.records import Reload

Change = Literal["added", "dropped", "changed", "moved"]


class NumberedRow(msgspec.Struct, gc=False):
    seq: int
    call: Row


class Difference(msgspec.Struct, gc=False):
    change: Change
    a: NumberedRow | None
    b: NumberedRow | None

    @property
    def latest(self) -> NumberedRow:
        row = self.b or self.a
        assert row
        return row


class Side:
    """One of the two runs."""

    def __init__(self, ledger: Ledger, spool: IO[bytes]) -> None:
        self.ledger = ledger
        self.totals = Totals()
        self.policies = [ledger.header.provenance.policy_hash]  # in the order in which the run used them
        self.hashes = numbers()  # Python's hash of each row: 64 bits of SipHash
        self._spool = spool  # a line for each row, after its seq
        self._offsets = numbers()

    def read(self, rows: Rows, criteria: Criteria) -> None:
        for items in masked_batches(self.ledger, rows.policy, results=criteria.results):
            calls: list[RecordedCall] = []
            for item in items:
                if type(item) is RecordedCall:
                    calls.append(item)
                elif isinstance(item, Reload):
                    self._add(calls, rows)
                    calls = []
                    rows.variables.learn(item.vars)
                    self.policies += {item.policy_hash} - {self.policies[-1]}
            self._add(calls, rows)

    def keep(self, wanted: bytes) -> None:
        """Forget every call but those with a mark in `wanted`."""
        self.hashes = numbers(itertools.compress(self.hashes, wanted))
        self._spool.seek(0)
        offsets = itertools.accumulate(map(len, self._spool), initial=0)
        self._offsets = numbers(itertools.compress(offsets, wanted.rstrip(b"\0")))

    def row_at(self, place: int) -> NumberedRow:
        """One of the calls that were kept."""
        self._spool.seek(self._offsets[place])
        seq, _, row = self._spool.readline().partition(b" ")
        return NumberedRow(int(seq), msgspec.convert(loads(row), Row))

    def identity(self, place: int) -> int:
        """A hash of what was asked, whatever became of it."""
        row = self.row_at(place).call
        return hash(dumps([row.server, row.tool, row.agent, row.args], sort=True))

    def _add(self, calls: list[RecordedCall], rows: Rows) -> None:
        calls = rows.compared(calls)
        for call, times in alike(calls):
            self.totals.add(call, times)
        lines = rows.lines(calls)
        self.hashes.extend(map(hash, lines))
        numbered = zip(calls, lines, strict=True)
        self._spool.write(b"".join([b"%d %b\n" % (call.attempt.seq, line) for call, line in numbered]))


class Comparison:
    """Pairs the calls of two runs: equal ones first, then moved, then changed. The rest were dropped or added."""

    def __init__(self, a: Side, b: Side, criteria: Criteria) -> None:
        self.a, self.b, self.criteria = a, b, criteria
        self.policy_drift = a.policies != b.policies
        for side, wanted in zip((a, b), unmatched(a.hashes, b.hashes, in_order=criteria.order), strict=True):
            side.keep(wanted)
        self._dropped, self._added = bytearray(b"\1") * len(a.hashes), bytearray(b"\1") * len(b.hashes)
        self._partners = numbers([0]) * len(b.hashes)  # the places in A of B's moved and changed calls
        self.counts: Counter[Change] = Counter()
        self.counts["moved"] = self._join(pairs(a.hashes, b.hashes))
        xs, ys = marked(self._dropped), marked(self._added)
        if xs and ys:
            same_calls = pairs(numbers(map(a.identity, xs)), numbers(map(b.identity, ys)))
            self.counts["changed"] = self._join((xs[x], ys[y]) for x, y in same_calls)
        self.counts["dropped"], self.counts["added"] = self._dropped.count(1), self._added.count(1)
        self.drift = self.policy_drift or bool(self.counts.total())

    def differences(self) -> Iterator[Difference]:
        """In the order of their seq: B's, or A's for a call that B lacks."""
        dropped = (Difference("dropped", self.a.row_at(x), None) for x in marked(self._dropped))
        others = map(self._difference, range(len(self._added)))
        return heapq.merge(dropped, others, key=lambda found: found.latest.seq)

    def _difference(self, y: int) -> Difference:
        if self._added[y]:
            return Difference("added", None, self.b.row_at(y))
        x = self._partners[y]
        change: Change = "moved" if self.a.hashes[x] == self.b.hashes[y] else "changed"
        return Difference(change, self.a.row_at(x), self.b.row_at(y))

    def _join(self, found: Iterator[tuple[int, int]]) -> int:
        count = 0
        for x, y in found:
            self._dropped[x] = self._added[y] = 0
            self._partners[y] = x
            count += 1
        return count


@contextlib.contextmanager
def compare(first: Ledger, second: Ledger, criteria: Criteria) -> Iterator[Comparison]:
    with tempfile.TemporaryFile() as spool_a, tempfile.TemporaryFile() as spool_b:
        a, b = Side(first, spool_a), Side(second, spool_b)
        for side, other in ((a, second), (b, first)):
            side.read(Rows(side.ledger, other, criteria, Variables(first.header.vars, second.header.vars)), criteria)
        yield Comparison(a, b, criteria)
