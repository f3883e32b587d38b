"""Decoding a little of a JSON document around one place in it."""

from json.decoder import scanstring  # type: ignore[attr-defined]

from wardn.base.utf8 import to_bytes
from wardn.guards.clues import AFTER, BEFORE, Pattern

# Escapes of printable characters that no common encoder writes, and of white space that has a short escape.
# Triggers do not allow for them. Those left out are " & ' + < = > and the backtick.
ODD_ESCAPE = r"\\u00(?:0[9aAdD]|2[0134589aAc-fC-F]|3[0-9abABfF]|[457][0-9a-fA-F]|6[1-9a-fA-F])"

_BACKSLASH, _QUOTE = b'\\"'
_ESCAPE_WIDTHS = (2, 6)  # the most bytes that a byte of text takes up: six only where there are \u escapes
_NAME_THEN_VALUE = Pattern(r'\s*(?::|,(?:\s*"[vV]alue"\s*:)?)\s*(?:(?P<nested>[{\[])|(?P<number>-?[0-9][0-9.]*)|")')


def excerpt(document: memoryview, at: int) -> tuple[bytes, int]:
    """As much of the string around `at` as a look may see, decoded, and where `at` falls in it.

    Like the functions below, raises ValueError where the document cannot be read from there.
    """
    left = string_before(document, at)
    return left + _string_from(document, at), len(left)


def string_end_before(document: memoryview, at: int) -> int | None:
    """If a colon or comma of the document's own ends at `at` and follows a string: the place of its closing quote."""
    if document[at - 1] not in b":," or document[at - 2] not in b'" \t\r\n':
        return None
    if document[at - 2] == _QUOTE:
        return None if is_escaped(document, at - 2) else at - 2
    start = max(at - 65, 0)
    before = bytes(document[start : at - 1]).rstrip()
    if not before:
        raise ValueError("a long run of white space")
    quote = start + len(before) - 1
    return quote if before.endswith(b'"') and not is_escaped(document, quote) else None


def value_named(document: memoryview, quote: int) -> bytes | None:
    """The head of the value after the name that ends at `quote`: empty if there is none, and None if it is nested."""
    gap = _NAME_THEN_VALUE.match(document, quote + 1)
    if not gap:
        return b""
    return None if gap["nested"] else gap["number"] or _string_from(document, gap.end())


def is_escaped(document: memoryview, at: int) -> bool:
    """Whether an odd number of backslashes stands before `at`. Raises ValueError if there are too many to count."""
    if at >= 2 and document[at - 2] != _BACKSLASH:
        return document[at - 1] == _BACKSLASH
    before = bytes(document[max(at - 64, 0) : at])
    count = len(before) - len(before.rstrip(b"\\"))
    if count == 64:
        raise ValueError("a long run of backslashes")
    return count % 2 == 1


def string_before(document: memoryview, end: int) -> bytes:
    for width in _ESCAPE_WIDTHS:
        start = max(end - width * (BEFORE + 4), 0)
        if start and document[start - 1] == _BACKSLASH:
            start -= is_escaped(document, start)
        piece = document[start:end].tobytes()
        if b"\\u" not in piece:
            break
    if b'"' in piece:
        piece = piece[piece.replace(b"\\\\", b"__").replace(b'\\"', b"__").rfind(b'"') + 1 :]
    return _decoded(piece)


def _string_from(document: memoryview, start: int) -> bytes:
    for width in _ESCAPE_WIDTHS:
        piece = document[start : start + width * (AFTER + 4)].tobytes()
        if b"\\u" not in piece:
            break
    return _decoded(piece + b"b000")  # completes any escape that was cut short, beyond what a look sees


def _decoded(piece: bytes) -> bytes:
    return to_bytes(scanstring(piece.decode("utf-8", "replace") + '"', 0, False)[0])
