"""Personal data, which a policy may ask to have masked: mail addresses, and phone, card, account and social numbers."""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import re2

from wardn.guards.clues import STARTS_WORD, Finding, Pattern
from wardn.guards.placeholders import PERSONAL_KINDS

# A text may hold JSON in its turn, whose encoder has escaped the letters that are not ASCII.
_LETTER = r"(?:[\pL\pN\pM]|\\u(?:00[c-fC-F]|0[1-9a-fA-F][0-9a-fA-F]|[3-9][0-9a-fA-F]{2})[0-9a-fA-F])"
_GAP = r"[ .\x{a0}-]"
_PATTERNS = {
    "email": rf"(?:{_LETTER}|_)(?:{_LETTER}|[._%+'-])*(?:@|%40|\\u0040)(?:(?:{_LETTER}|-)+\.)+(?:xn--[\w-]+|\pL\pL+)",
    "iban": r"[A-Za-z]{2}\d\d(?:[ \x{a0}]?[A-Za-z0-9]{4}){2}",
    "card": r"[2-6]\d{3}(?:[ \x{a0}-]?\d){9}",
    "ssn": r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}",
    "phone": rf"\+[1-9](?:{_GAP}?(?:\(\d{{1,4}}\)|\d)){{7,14}}"
    rf"|(?:1{_GAP})?(?:\([2-9]\d\d\){_GAP}?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}"
    r"|(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ /])\d{2,8}(?: \d{2,4}){0,3}",
}
_GROUP = re.compile(rb"[A-Za-z0-9]+")
_ESCAPE = re.compile(rb"\\(?:[nrtbf]|u[0-9a-fA-F]{4})")
_JOINED_BEFORE, _JOINED_AFTER = re.compile(rb"(?<=[0-9][.-])"), re.compile(rb"[A-Za-z0-9]|[.-][0-9]")
_STEP, _LONGEST = 2048, 64  # bytes: what is tried after a hit, and what a number may take beyond that

# The countries of ISO 13616, and those that use its form, by the length of their numbers.
_COUNTRIES = {
    15: "NO", 16: "BE", 18: "AX DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
    22: "BG BH CR DE GB GE GG IE IM JE ME RS VA", 23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG", 25: "AO CV GW LY MZ PT ST", 26: "DZ IR IS TR",
    27: "BI BL CF CG CM DJ FR GA GF GP GQ GR IT KM MC MF MG MQ MR NC PF PM RE SM TD TF WF YT",
    28: "AL AZ BF BJ BY CI CY DO GT HN HU LB MA ML NE NI PL SN SV TG", 29: "BR EG PS QA UA", 30: "JO KW MU YE",
    31: "MT SC", 32: "LC", 33: "RU",
}  # fmt: skip
_SPACE = r"(?> |\xc2\xa0)?+"
_IBANS = "|".join(
    rf"(?i:{countries.replace(' ', '|')})\d\d(?:{_SPACE}[A-Za-z0-9]{{4}}){{{length // 4 - 1}}}"
    + (rf"{_SPACE}[A-Za-z0-9]{{{length % 4}}}" if length % 4 > 0 else "")
    for length, countries in _COUNTRIES.items()
)
_ALONE = rf"(?:{STARTS_WORD.source})(?<![0-9][.-])(?=({{}})(?!{_JOINED_AFTER.pattern.decode()}))"
_IBAN = Pattern(r"(?=[A-Za-z]{2}\d\d)" + _ALONE.replace("{}", _IBANS))
# A time in milliseconds has 13 digits too, and begins with 1.
_CARD = Pattern(
    r"(?=(?:[46]\d|5[0-8]|2[2-7]|3[04-8])\d\d)" + _ALONE.replace("{}", r"\d{4}(?:[ -]?+(?>\xc2\xa0)?+\d){9,15}")
)
_DIGITS, _GAPS = b"0123456789", b" -\xc2\xa0"
_VALUES, _DOUBLED = bytes.maketrans(_DIGITS, bytes(range(10))), bytes.maketrans(_DIGITS, b"\0\2\4\6\10\1\3\5\7\11")
_AS_DECIMAL = bytes.maketrans(
    (string.digits + string.ascii_letters).encode(),
    bytes.fromhex("".join(str(int(sign, 36)).rjust(2, "f") for sign in string.digits + string.ascii_letters)),
)

_Span = tuple[int, int]


class PersonalData:
    def __init__(self, kinds: Iterable[str]) -> None:
        self._patterns = {kind: re2.compile(_PATTERNS[kind].encode()) for kind in PERSONAL_KINDS if kind in kinds}
        self._any = re2.compile("|".join(_PATTERNS[kind] for kind in self._patterns).encode())

    def may_match(self, document: bytes) -> bool:
        return b"\\" in document or self._any.search(document) is not None

    def findings(self, text: bytes) -> Iterator[Finding]:
        for kind, pattern in self._patterns.items() if self._any.search(text) else ():
            if kind in _CHECKED:
                spans = _checked(pattern, *_CHECKED[kind], text)
            else:
                spans = (span for match in pattern.finditer(text) for span in _CONFIRM[kind](text, *match.span()))
            yield from (Finding(start, end, kind) for start, end in spans)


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


def _checked(hint: Any, candidates: Pattern, length: Callable[[bytes], int], text: bytes) -> Iterator[_Span]:
    """Other groups may stand beside a number, so each is tried as a start. `hint` skips to where one may be."""
    done = 0
    while done < len(text) and (hit := hint.search(text, done)):
        stop = hit.start() + _STEP
        for match in candidates.finditer(text, hit.start(), stop + _LONGEST):
            if done <= (start := match.start()) < stop and (found := length(match[1])):
                yield start, (done := start + found)
        done = max(done, stop)


def _card_length(groups: bytes) -> int:
    """That of the longest run of groups, from the first on, with a right Luhn checksum; or 0."""
    while len(digits := groups.translate(None, _GAPS)) >= 13:
        if (sum(digits[::-2].translate(_VALUES)) + sum(digits[-2::-2].translate(_DOUBLED))) % 10 == 0:
            return len(groups)
        groups = groups.rstrip(_DIGITS)
        groups = b"" if groups.endswith(b"-") else groups.rstrip(_GAPS)  # a dash would join it to the rest
    return 0


def _iban_length(groups: bytes) -> int:
    signs = groups.translate(None, _GAPS)
    signs = signs[4:] + signs[:4]
    # As hexadecimal bytes, a letter is its two digits, and a digit stands after an `f`.
    return len(groups) if int(signs.translate(_AS_DECIMAL).hex().replace("f", "")) % 97 == 1 else 0


def _ssn(text: bytes, start: int, end: int) -> Iterator[_Span]:
    area, group, serial = map(int, _GROUP.findall(text, start, end))
    if 0 < area < 900 and area != 666 and group and serial and _stands_alone(text, start, end):
        yield start, end


def _phone(text: bytes, start: int, end: int) -> Iterator[_Span]:
    digits = sum(map(len, _GROUP.findall(text, start, end)))
    if (text[start] == ord("+") or 10 <= digits <= 12) and _stands_alone(text, start, end):
        yield start, end


_CONFIRM = {"email": _email, "ssn": _ssn, "phone": _phone}
_CHECKED = {"iban": (_IBAN, _iban_length), "card": (_CARD, _card_length)}
