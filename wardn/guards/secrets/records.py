"""Secrets in nested data that a text holds, where other fields stand between a name and its value."""

from typing import Any

from wardn.guards.clues import Finding, Layout, Pattern, Reading
from wardn.guards.secrets import nested
from wardn.guards.secrets.names import COMMON_ENDING, kind_of_name, name_ending
from wardn.guards.secrets.pairs import Name, names_in, secret_under
from wardn.guards.strings import Leaves
from wardn.guards.work import LOOK, Work

_QUOTES = r"""[\\"'u027]"""
_IS = r"""[\\"'u0237dD :=]+"""  # a colon or an equals sign, with quotes and escapes
# A telling name that opens a block: with a bracket, or with a colon at the end of its line.
_OPENER = rf"{COMMON_ENDING}[sS]?(?:{_QUOTES}*(?: *(?:[:=]|\\*u003[dD])>? *[{{\[]|:(?:[\r\n]|\\+[nr]))|{_QUOTES}+ \{{)"
_HOLDS_FIELDS = Pattern(
    r"(?<=[{\[])(?<!tokens = .)(?!\])"  # in code, tokens are pieces of text
    r"|(?<![{\[])(?>\s|\\+[nrt]|[0-9+]|\\+u2192|\xe2\x86\x92)*+"
    r"(?:- |(?:[\w.-]+:(?>\s|\\+[nrt])++)?[\w.-]+(?:: |:[0-9]))"
)
# A telling name that ends a value, and, in reversed text, that this is the value of a field such as `name`.
_LABEL = rf"""{COMMON_ENDING}(?:_[A-Z0-9_]+)?(?:[\\"']+[^\\"':]|[\r\n]|[\\"']*$)"""
_AFTER_LABEL = Pattern(r"""(?s)(?:[\\"']++.?|[\r\n])\Z""")
_OF_NAME_FIELD = Pattern(
    r"""(?>(?s:.)?[\\"']++|[\r\n])?+(?!yeKetavirP)[\w./:\\-]+?[\\"'u027 ]*"""
    r"""(?:: ?"\\*|:'|:[27]200u\\+| :|[\\"] (?:=|d300u\\) )(?:ema[nN]|ye[kK])"""
)
# A telling name in a list, and, in reversed text, that this list is the first in another.
_TITLE = rf"{COMMON_ENDING}{_QUOTES}+(?:\s|\\+[nrt])*[,\]]"
_IN_FIRST_ROW = Pattern(r".[^\[\]]*+\[(?>\s|[nrt]\\++)*+\[")
_IS_TRUE = Pattern(rf"{_IS}[tT]rue")
_ENDS_VALUE = Pattern(r"[\\\"'\r\n]|\Z")
_ESCAPED_MARK = Pattern(r"u00[23][27dD]")
_UP_TO_COLON = Pattern(rf"(?:{_QUOTES}* ?:)?")
_IN_BRACES = Pattern(r"""(?:["']|u002[27]|[{,] ?\w{1,16}) ?:[^:]*(?::\w+)?\Z""")
# Short numbers or words, as a model's `tokens` are.
_SHORT_ITEMS = Pattern(
    r"(?>[\s,]*+(?:[0-9]{1,9}+(?![0-9])|\\++[nrt]|(?P<quote>[\"'])(?:(?>(?!(?P=quote))[^\\]|\\u....|\\.){0,15}+"
    r"|[ A-Z]?[a-z]{15,22})(?P=quote)))*+\s*\]"
)
_LONGEST_STRING = 65536
_DEEPEST = 3  # data in a string in data, as in an annotation of a Kubernetes object


def _block(text: bytes, at: int, floor: int, work: Work, depth: int = 0) -> Reading:
    """What stands under a telling name."""
    if text[at - 1] not in b"{[":
        data, end = nested.indented(text, text.rindex(b":", 0, at), floor, work, with_siblings=False)
        return Reading(_secrets_in(text, data, None, work, depth), end)
    name = name_ending(_ESCAPED_MARK.sub(b"", text[max(at - 120, 0) : at - 1]).rstrip(b"\\\"' :=>"))
    kind = kind_of_name(name)
    if not kind or (kind == "key" and _SHORT_ITEMS.match(text, at)):
        return Reading([], at)
    data, end = nested.bracketed(text, at - 1, work)
    return Reading(_secrets_in(text, data, Name(name, "key"), work, depth), end)


def _rows(text: bytes, at: int, _floor: int, work: Work) -> Reading:
    """A list of rows, the first of which may be their header."""
    data, end = nested.bracketed(text, max(text.rfind(b"[", 0, text.rfind(b"[", 0, at)), 0), work)
    return Reading(_secrets_in(text, data, None, work, 0), end)


def _labelled(text: bytes, at: int, floor: int, work: Work, depth: int = 0) -> Reading:
    work.spend(6)
    if closing := _AFTER_LABEL.search(text, max(at - 32, 0), at):
        at = closing.start()
    near = text[max(at - 2048, 0) : at + 2048]
    is_worth_reading = near.count(b"alue") > near.count(b"alueFrom") or b"default" in near
    return _record(text, at, floor, work, depth) if is_worth_reading else Reading([], floor)


def _record(text: bytes, at: int, floor: int, work: Work, depth: int = 0) -> Reading:
    """The mapping that holds a label or a marker."""
    colon = _UP_TO_COLON.match(text, at)
    in_braces = colon and _IN_BRACES.search(text, max(at - 100, 0), colon.end())
    brace = nested.open_brace(text, at, floor, work) if in_braces else None
    if brace is None:
        data, end = nested.indented(text, at, floor, work, with_siblings=True)
    else:
        data, end = nested.bracketed(text, brace, work)
    return Reading(_secrets_in(text, data, None, work, depth), end)


def _secrets_in(text: bytes, data: Any, name: Name | None, work: Work, depth: int) -> list[Finding]:
    found: list[Finding] = []
    work.spend(6)
    for leaf, own, _, _, _ in Leaves(data, (nested.Placed,), names_in, name).all:
        if isinstance(leaf, nested.Placed):  # a key is not
            work.spend(LOOK if own else 2)
            value = text[leaf.start : leaf.end]
            # A value straight after its name is left to `assignments`, which knows more ways of writing one.
            if own and own.tie != "key" and (secret := secret_under(own, value, leaf.form)):
                found.append(secret.moved(leaf.start))
            elif b":" in value:
                found += (each.moved(leaf.start) for each in _in_string(value, work, depth + 1))
    return found


def _in_string(text: bytes, work: Work, depth: int) -> list[Finding]:
    """A reader has passed over the triggers in a string, so they are looked for again."""
    if depth >= _DEEPEST or not 20 < len(text) < _LONGEST_STRING:
        return []
    found: list[Finding] = []
    work.spend(6 + len(text) // 8)
    for trigger, layout in _TRIGGERED:
        done = 0
        for at in (match.end() for match in trigger.finditer(text)):
            if at > done and layout.admits(text, at):
                findings, end = layout.read(text, at, done, work, depth)  # type: ignore[call-arg]
                found, done = found + findings, max(end, at)
    return found


OPENS_BLOCK = Layout(_OPENER, _block, _HOLDS_FIELDS)
HEADS_ROWS = Layout(_TITLE, _rows, lead=_IN_FIRST_ROW)
LAYOUTS = (
    Layout(_LABEL, _labelled, lead=_OF_NAME_FIELD),
    # Other fields that say something of the rest of their mapping. `pairs` has their meaning.
    Layout("sensitive", _record, _IS_TRUE),
    Layout(r"[sS]ecret[\\\"':]", _record, Pattern(rf"(?:{_IS})?[tT]rue")),
    Layout("Secret", _record, Pattern(r"(?![\w(])"), lead=Pattern(rf"terceS{_IS}dnik")),
    Layout("Opaque", _record, _ENDS_VALUE, lead=Pattern(rf"euqapO{_IS}epyt")),
    Layout("columns", _record, Pattern(rf"{_QUOTES}+\s*:\s*\[[^\[\]]{{0,4000}}?{COMMON_ENDING}")),
    Layout(
        r"values[\\\"']",
        _record,
        Pattern(rf"{_QUOTES}*\s*:(?>\s|\\+[nrt])*+\[(?>\s|\\+[nrt])*+\[[^\[\]]{{0,4000}}?{COMMON_ENDING}"),
    ),
    Layout("SecureString", _record, _ENDS_VALUE),
    Layout("keyName", _record, Pattern(rf"{_QUOTES}+:")),
    Layout("kty", _record, _ENDS_VALUE),
)
_TRIGGERED = [(Pattern(layout.trigger), layout) for layout in (OPENS_BLOCK, *LAYOUTS)]
