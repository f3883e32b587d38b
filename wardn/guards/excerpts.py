"""Decoding a little of a JSON document around one place in it."""

from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import NamedTuple

from wardn.guards.clues import AFTER, BEFORE, Pattern, to_bytes

# Escapes of printable characters that no common encoder writes, and of white space that has a short escape.
# Triggers do not allow for them. Those left out are " & ' + < = > and the backtick.
ODD_ESCAPE = r"\\u00(?:0[9aAdD]|2[0134589aAc-fC-F]|3[0-9abABfF]|[457][0-9a-fA-F]|6[1-9a-fA-F])"

_WIDEST = 6  # \u0022 is six bytes for one
_NAME_THEN_VALUE = Pattern(r'\s*(?::|,\s*"[vV]alue"\s*:)\s*')


class Excerpt(NamedTuple):
    text: bytes  # part of one string, decoded: all that a look may see, and perhaps more
    at: int  # the place asked for, in `text`


def excerpt(document: memoryview, at: int) -> Excerpt:
    """The string around `at`. Raises ValueError where the document cannot be read from there."""
    left = _string_before(document, at)
    return Excerpt(left + _string_from(document, at), len(left))


def member(document: memoryview, at: int) -> tuple[bytes, bytes] | None:
    """If the separator ending at `at` lies outside any string: the name before it, and the head of its string value."""
    start = max(at - 64, 0)
    before = bytes(document[start:at])
    for quote in (before.rfind(b'"'), before.rfind(b'",')):
        if quote >= 0 and (gap := _NAME_THEN_VALUE.match(document, start + quote + 1)) and gap.end() >= at:
            if document[gap.end() : gap.end() + 1] == b'"':
                return _string_before(document, start + quote), _string_from(document, gap.end() + 1)
    return None


def is_escaped(document: memoryview, at: int) -> bool:
    """Whether an odd number of backslashes stands before `at`. Raises ValueError if there are too many to count."""
    before = bytes(document[max(at - 64, 0) : at])
    count = len(before) - len(before.rstrip(b"\\"))
    if count == 64:
        raise ValueError("a long run of backslashes")
    return count % 2 == 1


def _string_before(document: memoryview, end: int) -> bytes:
    start = max(end - _WIDEST * (BEFORE + 4), 0)
    if start and document[start - 1] == 0x5C:
        start -= is_escaped(document, start)
    piece = bytes(document[start:end])
    opening = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__").rfind(b'"')
    return _decoded(piece[opening + 1 :])


def _string_from(document: memoryview, start: int) -> bytes:
    # The padding completes an escape that was cut short.
    piece = bytes(document[start : start + _WIDEST * (AFTER + 4)])
    return _decoded(piece + (b"b000" if piece.endswith(b"\\") else b"0000"))


def _decoded(piece: bytes) -> bytes:
    return to_bytes(scanstring(piece.decode("utf-8", "replace") + '"', 0, False)[0])
