"""Placeholders, `[masked:<kind>:<seq>.<n>]`: what stands where a secret was."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from wardn.guards.clues import Clue, Finding, Pattern, literal, only_flags
from wardn.guards.strings import rewrite_strings, strings_in

PERSONAL_KINDS = ("email", "iban", "card", "ssn", "phone")
OPENING = "[masked:"
PATTERN = r"\[masked:([A-Za-z0-9_.-]{1,64}):[0-9]{1,20}\.[0-9]{1,20}\]"
_PLACEHOLDER, _IN_BYTES = re.compile(PATTERN), Pattern(PATTERN)

# What a shell, a regular expression or a string may put around a mark of punctuation.
_NOISE = r"""[\\"'\[\]]{0,8}"""


def _escaped(mark: str, name: str) -> str:
    """A mark of punctuation as it is, or as an escape of a URL, a string or HTML."""
    code = ord(mark)
    spellings = rf"\{mark}|(?i:%(?:25)?{code:x}|(?:x|u00){code:x}|&#x{code:x};|&{name};)|&#0?{code};|0{code:o}"
    return f"{_NOISE}(?:{spellings}){_NOISE}"


_COLON = _escaped(":", "colon")
_ESCAPED = re.compile(rf"masked{_COLON}(?:[\w.-]|\\+[_.-]){{1,64}}?{_COLON}[0-9]{{1,20}}{_escaped('.', 'period')}[0-9]")
_IN_BASE64 = ("W21hc2tlZD", "ttYXNrZWQ6", "bbWFza2VkO")  # the opening, at each of the three alignments
_PIECE = 16384  # a regular expression holds the GIL, so it is given little at a time


def _at_opening(text: bytes, at: int) -> Finding | None:
    match = _IN_BYTES.match(text, at - len(OPENING))
    return match and Finding(*match.span(), "text")


CLUES = (
    Clue(literal(OPENING.encode()), _at_opening),
    *(Clue(trigger, only_flags) for trigger in (r"""masked[:%&'\[\\]""", *_IN_BASE64)),
)


def placeholder(kind: str, seq: int, number: int) -> str:
    return f"{OPENING}{_spelled(kind)}:{seq}.{number}]"


@lru_cache(maxsize=256)
def _spelled(kind: str) -> str:
    """A policy names its own kinds, and whatever it calls them must be recognised again."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", kind)[:64] or "secret"


def holds_placeholder(value: Any) -> bool:
    return any(OPENING in text and _PLACEHOLDER.search(text) for text in strings_in(value))


def carries_placeholder(value: Any) -> bool:
    """Whether a call with these arguments could write a placeholder, however it is escaped or quoted."""
    return any(
        any(opening in text for opening in _IN_BASE64)
        or any(_ESCAPED.search(text, start, start + _PIECE + 512) for start in range(0, len(text), _PIECE))
        for text in strings_in(value)
    )


def as_number(placeholder: str) -> str:
    """The key under which `found` keeps what a placeholder stands for, if that was a JSON number."""
    return f'"{placeholder}"'


def is_for_number(key: str) -> bool:
    return key.startswith('"')


def restore(value: Any, found: Mapping[str, str]) -> Any:
    """Put back the true text of each placeholder in `found`. Others stay as they are."""
    if not found:
        return value

    def restored(text: str, _name: str) -> Any:
        if OPENING not in text:
            return text
        if number := found.get(as_number(text)):
            return json.loads(number)
        return _PLACEHOLDER.sub(lambda match: found.get(match[0], match[0]), text)

    return rewrite_strings(value, restored)


def without_numbers(text: str) -> str:
    """Turn `[masked:kind:3.1]` into `[masked:kind]`, so that runs compare whatever their numbering."""
    return _PLACEHOLDER.sub(r"[masked:\1]", text)
