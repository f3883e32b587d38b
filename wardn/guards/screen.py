"""The screen that arguments and results pass: one scan for secrets, planted instructions and placeholders."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any

import msgspec

from wardn.guards import blobs, excerpts, placeholders, planted, secrets
from wardn.guards.clues import AFTER, Clue, Finding, Pattern, literal, look_around, to_bytes, whole_finding
from wardn.guards.masking import Masking
from wardn.guards.scanner import Hit, Scanner
from wardn.guards.secrets.assignments import name_ending
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.names import kind_of_name
from wardn.guards.secrets.settings import known_clues
from wardn.guards.strings import strings_in

__all__ = ["PLACEHOLDER", "PLANTED", "SECRET", "Masking", "Screen"]

SECRET, PLANTED, PLACEHOLDER = 1, 2, 4
_EVERYTHING = SECRET | PLANTED | PLACEHOLDER

_PLACEHOLDER = Pattern(placeholders.PATTERN)
_BATCH = 16  # the items of a longer list are scanned in batches, and visited only where a scan finds something


def _placeholder(text: bytes, at: int) -> Finding | None:
    match = _PLACEHOLDER.match(text, at - len(placeholders.OPENING))
    return match and Finding(*match.span(), "text")


_BLOB = Clue(blobs.TRIGGER, lambda text, at: None)
_BUILT_IN = (
    (SECRET, _BLOB),
    (_EVERYTHING, Clue(excerpts.ODD_ESCAPE, lambda text, at: None)),  # anything may hide behind one
    (PLACEHOLDER, Clue(literal(placeholders.OPENING.encode()), _placeholder)),
    *((SECRET, clue) for clue in secrets.CLUES),
    *((PLANTED, clue) for clue in planted.CLUES),
)
_scanner = lru_cache(maxsize=2)(Scanner)  # a reloaded policy builds a new screen on the same triggers


class Screen:
    """Finds secrets and planted instructions. Safe to share between threads.

    `known` are literal secret values. `patterns` maps a kind to an RE2 pattern whose first group, if it has one, is
    the secret.
    """

    def __init__(self, known: Iterable[str] = (), patterns: Mapping[str, str] = MappingProxyType({})) -> None:
        values = sorted({secret for secret in known if secret})
        self._clues = (*_BUILT_IN, *((SECRET, clue) for secret in values for clue in known_clues(secret)))
        self._scan = _scanner(tuple(clue.trigger for _, clue in self._clues)).hits
        self._patterns = None
        if patterns:
            from wardn.guards.secrets.custom import CustomPatterns

            self._patterns = CustomPatterns(patterns)

    def sniff(self, raw: Any) -> int:
        """Flags for what undecoded JSON, in any buffer, may hold. What is not flagged is not there."""
        hits = self._scan(raw)
        flags = self._flags(memoryview(raw), hits) if hits else 0
        if self._patterns and not flags & SECRET and self._patterns.may_match(bytes(raw)):
            flags |= SECRET
        return flags

    def masking(self, seq: int) -> Masking:
        return Masking(seq, self._find, partial(self._flagged_items, SECRET | PLACEHOLDER))

    def planted(self, value: Any) -> str | None:
        """Why a decoded JSON value or a text seems to hold planted instructions, in fixed words."""
        for text in strings_in(value, partial(self._flagged_items, PLANTED)):
            data = to_bytes(text)
            for at, index in sorted(self._scan(data)):
                flag, clue = self._clues[index]
                if flag == PLANTED and clue.admits(data, at) and (found := look_around(clue, data, at)):
                    return found.label
        return None

    def _flags(self, document: memoryview, hits: list[Hit]) -> int:
        flags = 0
        is_dense = len(hits) > 64 + len(document) // 256  # then decoding it all is cheaper than so many excerpts
        for at, index in hits:
            flag, clue = self._clues[index]
            if flags & flag == flag:
                continue
            try:
                if is_dense:
                    confirmed = True
                elif flag == _EVERYTHING:
                    confirmed = excerpts.is_escaped(document, at - len("u0000"))
                elif clue is _BLOB:
                    confirmed = blobs.may_hold_text(document, at)
                elif index >= len(_BUILT_IN):
                    confirmed = True  # a known value can be longer than an excerpt, and its trigger says enough
                else:
                    confirmed = _is_confirmed(clue, document, at)
            except ValueError:
                confirmed = True
            if confirmed:
                flags |= flag
        return flags

    def _flagged_items(self, wanted: int, items: Sequence[Any], positions: range | None = None) -> Iterator[int]:
        """The positions in a list that may hold what is wanted. Encoding and scanning beat a walk in Python."""
        positions = positions or range(len(items))
        if len(positions) <= _BATCH:
            yield from positions
            return
        size = max(_BATCH, len(positions) // _BATCH)
        for batch in (positions[start : start + size] for start in range(0, len(positions), size)):
            try:  # with the item before, which may name the first
                flags = self.sniff(msgspec.json.encode(items[max(batch.start - 1, 0) : batch.stop]))
            except (ValueError, TypeError, RecursionError):
                flags = _EVERYTHING
            if flags & wanted:
                yield from self._flagged_items(wanted, items, batch)

    def _find(self, data: bytes, name: str) -> tuple[list[Finding], list[Finding]]:
        hits = self._scan(data)
        found, marks = self._examine(data, hits) if hits else ([], [])
        if name and named_secret(ending := name_ending(to_bytes(name)), data[:AFTER]):
            found += filter(None, [named_secret(ending, data)])
        if self._patterns:
            found[:0] = self._patterns.findings(data)
        return found, marks

    def _examine(self, data: bytes, hits: list[Hit]) -> tuple[list[Finding], list[Finding]]:
        ranked: list[tuple[int, Finding]] = []
        marks: list[Finding] = []
        furthest = Finding(0, 0, "")
        for at, index in sorted(hits):
            flag, clue = self._clues[index]
            if flag == PLACEHOLDER:
                marks += filter(None, [clue.look(data, at)])
            elif flag == SECRET and clue.admits(data, at):
                if index >= len(_BUILT_IN):
                    finding = clue.look(data, at)
                elif furthest.start < at < furthest.end - AFTER or (marks and at <= marks[-1].end):
                    continue
                else:
                    finding = whole_finding(clue, data, at)
                if finding:
                    ranked.append((index, finding))
                    furthest = finding if finding.end > furthest.end else furthest
        return [finding for _, finding in sorted(ranked)], marks


def _is_confirmed(clue: Clue, document: memoryview, at: int) -> bool:
    quote = excerpts.string_end_before(document, at)
    if quote is None:
        return clue.admits(document, at) and look_around(clue, *excerpts.excerpt(document, at)) is not None
    # The hit is on the document's own structure, as in {"password": "..."}.
    whole_name = excerpts.string_before(document, quote)
    name = name_ending(whole_name)
    return bool(kind_of_name(name) and named_secret(name, excerpts.value_named(document, whole_name, quote)[:AFTER]))
