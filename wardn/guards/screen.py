"""The screen that arguments and results pass: one scan for secrets, planted instructions and placeholders."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from wardn.base.utf8 import to_bytes
from wardn.guards import blobs, colour, excerpts, placeholders, planted, secrets
from wardn.guards.batches import Batches
from wardn.guards.clues import AFTER, Clue, look_around, only_flags
from wardn.guards.crowding import Allowance
from wardn.guards.masking import Masking
from wardn.guards.scanner import Hit
from wardn.guards.search import EVERYTHING, PLACEHOLDER, PLANTED, SECRET, AnyClue, ClueSet
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.known import literals
from wardn.guards.secrets.names import telling_name
from wardn.guards.strings import strings_in
from wardn.guards.work import LOOK, TooMuchWork, Work

__all__ = ["PLACEHOLDER", "PLANTED", "SECRET", "Masking", "Screen"]


_PLANTED_WORK = 40_000, 40  # steps: at least, and for each 1,000 bytes
_MANY_TEXTS = 256
_BLOB, _ODD_ESCAPE = Clue(blobs.TRIGGER, only_flags), Clue(excerpts.ODD_ESCAPE, only_flags)
_BUILT_IN: tuple[tuple[int, AnyClue], ...] = (
    (SECRET, _BLOB),
    (EVERYTHING, _ODD_ESCAPE),  # anything may hide behind these two
    (EVERYTHING, Clue(colour.TRIGGER, only_flags)),
    *((PLACEHOLDER, clue) for clue in placeholders.CLUES),
    *((SECRET, clue) for clue in secrets.CLUES),
    *((SECRET, layout) for layout in secrets.LAYOUTS),
    *((PLANTED, clue) for clue in planted.CLUES),
)


class Screen:
    """Finds secrets and planted instructions. Safe to share between threads.

    `known` are literal secret values. `patterns` maps a kind to an RE2 pattern whose first group, if it has one, is
    the secret. `personal` are the kinds of personal data to mask too, and `allowed` the values that never are.
    """

    def __init__(
        self,
        known: Iterable[str] = (),
        patterns: Mapping[str, str] = MappingProxyType({}),
        personal: Sequence[str] = (),
        allowed: Sequence[str] = (),
    ) -> None:
        values = sorted({secret for secret in known if secret and secret not in allowed})
        self._clues = ClueSet([*_BUILT_IN, *((SECRET, each) for value in values for each in literals(value))])
        self._scan = self._clues.scanner.hits
        self._allowed = frozenset(map(to_bytes, allowed))
        self._patterns = self._personal = None
        if patterns:
            from wardn.guards.secrets.custom import CustomPatterns

            self._patterns = CustomPatterns(patterns)
        if personal:
            from wardn.guards.secrets.personal import PersonalData

            self._personal = PersonalData(personal)
        self._others = [each for each in (self._patterns, self._personal) if each]

    def sniff(self, raw: Any) -> int:
        """Flags for what undecoded JSON, in any buffer, may hold. What is not flagged is not there."""
        hits = self._scan(raw, 64 + len(raw) // 256)
        if hits is None:  # decoding it all is cheaper than so many excerpts
            return EVERYTHING
        flags = self._flags(memoryview(raw), hits) if hits else 0
        if self._others and not flags & SECRET and any(each.may_match(bytes(raw)) for each in self._others):
            flags |= SECRET
        return flags

    def masking(self, seq: int, known: Sequence[str] = ()) -> Masking:
        """`known` are further secret values, for this call alone."""
        masking = Masking(seq, self._clues, self._patterns, self.sniff, self._personal, self._allowed)
        if known:
            masking.learn(known)
        return masking

    def planted(self, value: Any) -> str | None:
        """Why a decoded JSON value or a text seems to hold planted instructions, in fixed words."""
        allowance, batches = Allowance(Work(*_PLANTED_WORK)), Batches(self.sniff)
        texts = dict.fromkeys(strings_in(value, lambda items: batches.flagged(items, PLANTED)))
        try:
            if len(texts) > _MANY_TEXTS:  # one scan mostly clears them all
                joined = self._clues.scan(to_bytes("\0".join(texts)), PLANTED, Allowance(Work(*_PLANTED_WORK)))
                if not joined.hits and not joined.unread:
                    return None
            return next(filter(None, (self._planted_in(to_bytes(text), allowance) for text in texts)), None)
        except TooMuchWork:
            return planted.CROWDED

    def _planted_in(self, data: bytes, allowance: Allowance) -> str | None:
        scanned = self._clues.scan(data, PLANTED, allowance)
        for at, number in scanned.hits:
            allowance.work.spend(LOOK)
            clue = self._clues.clues[number][1]
            if isinstance(clue, Clue) and (found := look_around(clue, scanned.text, at)):
                return found.label
        return planted.CROWDED if scanned.unread else None

    def _flags(self, document: memoryview, hits: list[Hit]) -> int:
        flags, clues = 0, self._clues.clues
        for at, number in hits:
            flag, clue = clues[number]
            try:
                if flags & flag != flag and _is_confirmed(clue, document, at):
                    flags |= flag
            except ValueError:
                flags |= flag
        return flags


def _is_confirmed(clue: AnyClue, document: memoryview, at: int) -> bool:
    """Whether a hit in undecoded JSON is worth decoding it. Raises ValueError where it cannot be read."""
    if clue is _BLOB:
        return blobs.may_hold_text(document, at)
    if clue is _ODD_ESCAPE:
        return excerpts.is_escaped(document, at - len("u0000"))
    if type(clue) is not Clue or clue.look is only_flags:  # these may reach beyond an excerpt
        return clue.admits(document, at)
    quote = excerpts.string_end_before(document, at)
    if quote is None:
        return clue.admits(document, at) and look_around(clue, *excerpts.excerpt(document, at)) is not None
    # The hit is on the document's own structure, as in {"password": "..."}.
    name = telling_name(excerpts.string_before(document, quote))
    if not name:
        return False
    value = excerpts.value_named(document, quote)
    return value is None or named_secret(name, value[:AFTER]) is not None
