"""A name and its value in XML or HTML, where they are separate attributes or elements."""

from wardn.guards.clues import Clue, Finding, Pattern
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.names import name_ending

_QUOTE = r"""\\*["']"""
_SPACE = r"(?:\s|\\+[nrt])*"
_NAMED_BY_ATTRIBUTE = Pattern(rf"\b(?:name|key|id)={_QUOTE}([\w.:-]+){_QUOTE}[^<>]* value=\Z")
_NAMED_BY_ELEMENT = Pattern(rf"(?:<(?:name|key)>([\w.:-]+)<\\*/\w+>|<([\w.-]+)>){_SPACE}<value>\Z")
_ATTRIBUTE = Pattern(rf"""{_QUOTE}([^"'\\<>]{{4,}})""")
_ELEMENT = Pattern(r"([^<\s\\]{4,})(?:<|\Z)")


def _value(text: bytes, at: int) -> Finding | None:
    naming, holding = (_NAMED_BY_ATTRIBUTE, _ATTRIBUTE) if text[at - 1] == ord("=") else (_NAMED_BY_ELEMENT, _ELEMENT)
    if (value := holding.match(text, at)) and (name := naming.search(text, max(at - 128, 0), at)):
        found = named_secret(name[name.lastindex or 0], value[1])
        return found and found.moved(value.start(1))
    return None


def _in_property_list(text: bytes, at: int) -> Finding | None:
    name = name_ending(text[: text.rindex(b"/", 0, at)].rstrip(b"<\\").removesuffix(b"\\u003c"))
    value = _STRING.match(text, at)
    found = value and named_secret(name, value[1])
    return found.moved(value.start(1)) if value and found else None


_STRING = Pattern(rf"{_SPACE}(?:<|\\+u003[cC])string(?:>|\\+u003[eE])([^<\s\\]{{4,}})")
_QUOTED = Pattern(r"""\\*(?:["']|u002[27])[^"' ]{4}""")
_MAY_BE_ELEMENT = Pattern(r"(?!\\n)[^< \n]{4}")
CLUES = (
    *(Clue(trigger, _value, _QUOTED) for trigger in (" value=", r" value\\u003d")),
    *(Clue(trigger, _in_property_list, _STRING) for trigger in ("/key>", r"(?i)/key\\u003e")),
    *(Clue(trigger, _value, _MAY_BE_ELEMENT) for trigger in ("<value>", r"(?i)u003cvalue\\u003e")),
)
