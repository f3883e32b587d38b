"""Comparing two runs. Memory holds two numbers for each call, and the calls that differ; the rest waits on disk."""

import hashlib
import tempfile
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import IO, Literal

import msgspec

from wardn.audit.alignment import unmatched
from wardn.audit.calls import Ledger, RecordedCall
from wardn.audit.comparable import Criteria, Row, Rows, Variables
from wardn.audit.masking import DEFAULTS, masked_batches
from wardn.audit.totals import Totals, alike
from wardn.base.jsontext import dumps, loads
from wardn.core.policy import Policy
from wardn.core.records import Reload

Change = Literal["added", "dropped", "changed", "moved"]


class Sighting(msgspec.Struct, gc=False):
    seq: int
    call: Row


class Difference(msgspec.Struct, gc=False):
    change: Change
    a: Sighting | None
    b: Sighting | None


class Side:
    """One of the two runs."""

    def __init__(self, ledger: Ledger, spool: IO[bytes]) -> None:
        self.ledger = ledger
        self.totals = Totals()
        self.policies = [ledger.header.provenance.policy_hash]  # in the order in which the run used them
        self.prints = array("q")  # Python's hash of each row: 64 bits of SipHash
        self._seqs = array("q")
        self._spool = spool

    def read(self, rows: Rows, criteria: Criteria, secrets_from: Policy) -> None:
        for items in masked_batches(self.ledger, secrets_from, results=criteria.results):
            calls: list[RecordedCall] = []
            for item in items:
                if type(item) is RecordedCall:
                    if not criteria.writes_only or item.attempt.effect != "read":
                        calls.append(item)
                elif isinstance(item, Reload):
                    self._add(calls, rows)
                    calls = []
                    rows.variables.learn(item.vars)
                    self.policies += {item.policy_hash} - {self.policies[-1]}
            self._add(calls, rows)

    def sightings(self, places: list[int]) -> Iterator[Sighting]:
        wanted = set(places)
        self._spool.seek(0)
        for place, line in zip(range(max(places, default=-1) + 1), self._spool, strict=False):
            if place in wanted:
                yield Sighting(self._seqs[place], msgspec.convert(loads(line), Row))

    def _add(self, calls: list[RecordedCall], rows: Rows) -> None:
        for call, times in alike(calls):
            self.totals.add(call, times)
        lines = rows.lines(calls)
        self.prints.extend(map(hash, lines))
        self._seqs.extend([call.attempt.seq for call in calls])
        self._spool.write(b"\n".join([*lines, b""]))


class Comparison(msgspec.Struct):
    a: Side
    b: Side
    criteria: Criteria
    differences: list[Difference]

    @property
    def policy_drift(self) -> bool:
        return self.a.policies != self.b.policies

    @property
    def drift(self) -> bool:
        return self.policy_drift or bool(self.differences)


def compare(first: Ledger, second: Ledger, criteria: Criteria) -> Comparison:
    with tempfile.TemporaryFile() as spool_a, tempfile.TemporaryFile() as spool_b:
        a, b = Side(first, spool_a), Side(second, spool_b)
        for side, other in ((a, second), (b, first)):
            rows = Rows(side.ledger, other, criteria, Variables(first.header.vars, second.header.vars))
            masks_alike = side.ledger.legacy and not other.legacy
            side.read(rows, criteria, other.policy(other.header) if masks_alike else DEFAULTS)
        places_a, places_b = unmatched(a.prints, b.prints, in_order=criteria.order)
        return Comparison(a, b, criteria, _explain(list(a.sightings(places_a)), list(b.sightings(places_b))))


def _explain(only_a: list[Sighting], only_b: list[Sighting]) -> list[Difference]:
    differences: list[Difference] = []
    only_a, only_b = _pair(only_a, only_b, lambda row: row, "moved", differences)
    only_a, only_b = _pair(
        only_a, only_b, lambda row: [row.server, row.tool, row.agent, row.args], "changed", differences
    )
    differences += [Difference("dropped", sighting, None) for sighting in only_a]
    differences += [Difference("added", None, sighting) for sighting in only_b]
    return sorted(differences, key=lambda found: (next(side.seq for side in (found.b, found.a) if side), bool(found.b)))


def _pair(
    only_a: list[Sighting],
    only_b: list[Sighting],
    trait: Callable[[Row], object],
    change: Change,
    into: list[Difference],
) -> tuple[list[Sighting], list[Sighting]]:
    """Pair off the calls that share a trait, first with first. Returns the rest."""

    def key(sighting: Sighting) -> bytes:
        return hashlib.sha256(dumps(trait(sighting.call), sort=True)).digest()

    waiting: defaultdict[bytes, deque[Sighting]] = defaultdict(deque)
    for sighting in only_a:
        waiting[key(sighting)].append(sighting)
    rest_b = []
    for sighting in only_b:
        if partners := waiting.get(key(sighting)):
            into.append(Difference(change, partners.popleft(), sighting))
        else:
            rest_b.append(sighting)
    return [sighting for partners in waiting.values() for sighting in partners], rest_b
