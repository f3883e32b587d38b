"""Searching decoded text for a set of clues, with its colour codes taken out and the work bounded."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise

from msgspec import Struct

from wardn.guards import colour
from wardn.guards.clues import AFTER, BEFORE, Choice, Clue, Finding, Layout, Literal, whole_finding
from wardn.guards.crowding import UNREAD, Allowance
from wardn.guards.scanner import Hit, Scanner, Scans
from wardn.guards.work import APART, FINDING, GATE, LOOK, Work

SECRET, PLANTED, PLACEHOLDER = 1, 2, 4
EVERYTHING = SECRET | PLANTED | PLACEHOLDER

AnyClue = Clue | Layout | Choice | Literal

_cached_scanner = lru_cache(maxsize=6)(Scanner)  # a reloaded policy builds a new screen on the same triggers


class Scanned(Struct, gc=False):
    """A text that is ready to be examined. Places are those in `text`, which has no colour codes."""

    text: bytes
    hits: list[Hit]  # in order
    unread: list[Finding]  # stretches too crowded to examine
    uncoloured: colour.Uncoloured | None  # if the original had colour codes


class ClueSet:
    """Clues, each with the flag of what it finds, behind one scanner. Threads may share it."""

    def __init__(self, clues: Iterable[tuple[int, AnyClue]], scanner: Scans | None = None) -> None:
        self.clues: Sequence[tuple[int, AnyClue]] = tuple(clues)
        self._triggers = tuple(enumerate([clue.trigger for _, clue in self.clues]))
        self._colour = {number for number, trigger in self._triggers if trigger == colour.TRIGGER}
        self.scanner: Scans = scanner or _cached_scanner(self._triggers)

    def scan(self, data: bytes, wanted: int, allowance: Allowance) -> Scanned:
        """The hits of the wanted clues that pass their gates. Raises TooMuchWork, as `findings` does."""
        allowance.work.earn(len(data))
        hits, unread, uncoloured = allowance.all_hits(self.scanner, data), list[Finding](), None
        if hits == []:
            return Scanned(data, hits, unread, None)
        if self._colour and (hits is None or not self._colour.isdisjoint(number for _, number in hits)):
            uncoloured = colour.Uncoloured(data)
            data = uncoloured.text
            hits = allowance.all_hits(self.scanner, data)
        if hits is None:
            # A crowd of other triggers must not count, so these get a scanner of their own.
            triggers = tuple(each for each in self._triggers if self._serves(each[0], wanted))
            scanner = self.scanner if len(triggers) == len(self._triggers) else _cached_scanner(triggers)
            hits, unread = allowance.hits_by_block(scanner, data, self._admits)
        else:
            hits = [hit for hit in hits if self._serves(hit[1], wanted) and self._admits(data, hit)]
        return Scanned(data, sorted(hits), unread, uncoloured)

    def findings(self, scanned: Scanned, work: Work) -> tuple[list[Finding], list[Finding]]:
        """The secrets in the order of their clues, and the placeholders in the order of the text."""
        text, unread = scanned.text, scanned.unread
        if not scanned.hits:
            return list(unread), []
        ranked: list[tuple[int, Finding]] = []
        placeholders: list[Finding] = []
        layouts: list[tuple[int, int, Layout]] = []
        furthest = Finding(0, 0, "")
        if len(scanned.hits) > 1:
            work.pass_over(_ordinary_bytes(scanned.hits))
        for at, number in scanned.hits:
            flag, clue = self.clues[number]
            if isinstance(clue, Layout):
                layouts.append((at, number, clue))
            elif isinstance(clue, Choice):
                work.spend(GATE)
                layouts += [(at, number, layout)] if (layout := clue.layout(text, at)) else []
            elif flag == PLACEHOLDER:
                work.spend(4)
                placeholders += filter(None, [clue.look(text, at)])
            elif isinstance(clue, Literal):
                work.spend(4)
                if finding := clue.look(text, at):
                    ranked.append((number, finding))
            elif not (furthest.start < at < furthest.end - AFTER or (placeholders and at <= placeholders[-1].end)):
                work.spend(LOOK)
                if finding := whole_finding(clue, text, at):
                    work.spend(FINDING)
                    ranked.append((number, finding))
                    furthest = finding if finding.end > furthest.end else furthest
        if layouts:
            ranked += _read_layouts(text, layouts, unread, work)
        return [*unread, *(finding for _, finding in sorted(ranked))], placeholders

    def _serves(self, number: int, wanted: int) -> bool:
        flag = self.clues[number][0]
        return flag != EVERYTHING and bool(flag & wanted)

    def _admits(self, data: bytes, hit: Hit) -> bool:
        return self.clues[hit[1]][1].admits(data, hit[0])


def _ordinary_bytes(hits: list[Hit]) -> int:
    """The text that pays for a look at these hits: some after each, if most of it lies in wide gaps between them."""
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(hits)]
    wide = [gap for gap in gaps if gap >= APART]
    return sum(min(gap, 2 * APART) for gap in wide) if 2 * sum(wide) > sum(gaps) else 0


def _read_layouts(
    text: bytes, layouts: list[tuple[int, int, Layout]], unread: list[Finding], work: Work
) -> Iterator[tuple[int, Finding]]:
    """Read the text between the unread stretches. A layout that runs on into one leaves all that follows unread."""
    starts = [0, *(stretch.end - AFTER - BEFORE for stretch in unread)]
    ends = [*(stretch.start + BEFORE + AFTER for stretch in unread), len(text)]
    for part, hits in groupby(layouts, key=lambda hit: max(bisect_right(starts, hit[0]) - 1, 0)):
        start = max(starts[part], 0)
        piece = text[start : ends[part]]
        read_up_to: dict[object, int] = {}  # no reader takes the same text twice
        for at, number, layout in hits:
            if (floor := read_up_to.get(layout.read, 0)) < at - start <= len(piece):
                work.spend(3)
                findings, end = layout.read(piece, at - start, floor, work)
                work.spend(FINDING * len(findings))
                read_up_to[layout.read] = end
                for finding in findings:
                    yield number, finding.moved(start)
                if part < len(unread) and end > len(piece) - BEFORE:
                    yield number, Finding(unread[part].start, len(text), UNREAD)
                    return
