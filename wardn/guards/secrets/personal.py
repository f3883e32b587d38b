"""Personal data, which a policy may ask to have masked: mail addresses, and phone, card, account and social numbers."""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

import re2

from wardn.guards.clues import STARTS_WORD, Finding
from wardn.guards.placeholders import PERSONAL_KINDS

# A text may hold JSON in its turn, whose encoder has escaped the letters that are not ASCII.
_LETTER = r"(?:[\pL\pN\pM]|\\u(?:00[c-fC-F]|0[1-9a-fA-F][0-9a-fA-F]|[3-9][0-9a-fA-F]{2})[0-9a-fA-F])"
_GAP = r"[ .\x{a0}-]"
_PATTERNS = {
    "email": rf"(?:{_LETTER}|_)(?:{_LETTER}|[._%+'-])*(?:@|%40|\\u0040)(?:(?:{_LETTER}|-)+\.)+(?:xn--[\w-]+|\pL\pL+)",
    "iban": r"[A-Za-z]{2}\d\d(?:[ \x{a0}]?[A-Za-z0-9]{4}){2,7}(?:[ \x{a0}]?[A-Za-z0-9]{1,3})?",
    "card": r"\d(?:[ \x{a0}-]?\d){12,}",
    "ssn": r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}",
    "phone": rf"\+[1-9](?:{_GAP}?(?:\(\d{{1,4}}\)|\d)){{7,14}}"
    rf"|(?:1{_GAP})?(?:\([2-9]\d\d\){_GAP}?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}"
    r"|(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ /])\d{2,8}(?: \d{2,4}){0,3}",
}
_GROUP = re.compile(rb"[A-Za-z0-9]+")
_ESCAPE = re.compile(rb"\\(?:[nrtbf]|u[0-9a-fA-F]{4})")
_CARD_PREFIX = re.compile(rb"4|5[0-8]|2[2-7]|3[04-8]|6")
_JOINED_BEFORE, _JOINED_AFTER = re.compile(rb"(?<=[0-9][.-])"), re.compile(rb"[A-Za-z0-9]|[.-][0-9]")
_MOST_GROUPS = 9

_Span = tuple[int, int]


class PersonalData:
    def __init__(self, kinds: Iterable[str]) -> None:
        self._patterns = {kind: re2.compile(_PATTERNS[kind].encode()) for kind in PERSONAL_KINDS if kind in kinds}

    def may_match(self, document: bytes) -> bool:
        return b"\\" in document or any(pattern.search(document) for pattern in self._patterns.values())

    def findings(self, text: bytes) -> Iterator[Finding]:
        for kind, pattern in self._patterns.items():
            for match in pattern.finditer(text):
                for start, end in _CONFIRM[kind](text, *match.span()):
                    yield Finding(start, end, kind)


def plain(kind: str, text: str) -> str:
    """A value without the escapes of the JSON or the URL in which it stood."""
    if kind != "email":
        return text
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
    return text if "@" in text else unquote(text)


def _email(text: bytes, start: int, end: int) -> Iterator[_Span]:
    escape = _ESCAPE.match(text, start - 1) if start else None
    yield escape.end() if escape else start, end


def _stands_alone(text: bytes, start: int, end: int) -> bool:
    """It is no part of a word, a decimal or a longer number."""
    return bool(STARTS_WORD.match(text, start)) and not (
        _JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end)
    )


def _checked(is_valid: Callable[[bytes], bool]) -> Callable[[bytes, int, int], Iterator[_Span]]:
    """Other groups of digits may stand beside a number, so each run of groups is tried, the longest first."""

    def confirm(text: bytes, start: int, end: int) -> Iterator[_Span]:
        groups, first = list(_GROUP.finditer(text, start, end)), 0
        while first < len(groups):
            run = groups[first : first + _MOST_GROUPS] if len(groups[first][0]) >= 4 else []
            while run and not (
                is_valid(b"".join(group[0] for group in run)) and _stands_alone(text, run[0].start(), run[-1].end())
            ):
                run.pop()
            if run:
                yield run[0].start(), run[-1].end()
            first += len(run) or 1

    return confirm


def _is_card(digits: bytes) -> bool:
    # A time in milliseconds has 13 digits too, and begins with 1.
    if not (13 <= len(digits) <= 19 and _CARD_PREFIX.match(digits)):
        return False
    values = [digit - ord("0") for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * value, 10)) for value in values[1::2])) % 10 == 0


def _is_iban(text: bytes) -> bool:
    if not (15 <= len(text) <= 34 and text[:2].isalpha() and text[2:4].isdigit()):
        return False
    return int("".join(str(int(sign, 36)) for sign in (text[4:] + text[:4]).decode())) % 97 == 1


def _ssn(text: bytes, start: int, end: int) -> Iterator[_Span]:
    area, group, serial = map(int, _GROUP.findall(text, start, end))
    if 0 < area < 900 and area != 666 and group and serial and _stands_alone(text, start, end):
        yield start, end


def _phone(text: bytes, start: int, end: int) -> Iterator[_Span]:
    digits = sum(map(len, _GROUP.findall(text, start, end)))
    if (text[start] == ord("+") or 10 <= digits <= 12) and _stands_alone(text, start, end):
        yield start, end


_CONFIRM = {"email": _email, "iban": _checked(_is_iban), "card": _checked(_is_card), "ssn": _ssn, "phone": _phone}
