"""Changing one value in a JSON text while its comments and layout stay. The text must be valid."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

Keys = Sequence[str | int]

_SPACE = " \t\r\n"  # all that JSON allows; any other belongs to a comment
_TOKEN = re.compile(r'//[^\r\n]*|/\*.*?\*/|(?P<token>"(?>[^"\\]|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"/]+)', re.DOTALL)


class _Member(NamedTuple):
    key: str | int
    start: int  # of its key
    value: int
    end: int
    comma: int | None


def value_text(text: str, keys: Keys) -> str:
    """The text of a value, with the comments inside it and without its indentation."""
    member = _locate(text, keys)
    return text[member.value : member.end].replace("\n" + _indent(text, member.start), "\n")


def put(text: str, keys: Keys, value: str) -> str:
    """Set a member of an existing object or list to the JSON text `value`. A new one goes last."""
    opening = _locate(text, keys[:-1]).value
    members, closing = _members(text, opening)
    if old := next((member for member in reversed(members) if member.key == keys[-1]), None):
        return text[: old.value] + value.replace("\n", "\n" + _indent(text, old.start)) + text[old.end :]
    if not members:  # lenient readers take `{,}` for empty
        inside = _TOKEN.sub(lambda found: "" if found["token"] else found[0], text[opening + 1 : closing])
        text, closing = text[: opening + 1] + inside + text[closing:], opening + 1 + len(inside)
    outer = _indent(text, opening)
    own_lines = members and "\n" in text[opening : members[0].start]
    inner = _indent(text, members[0].start) if own_lines else outer + indent_unit(text)
    name = f"{json.dumps(keys[-1], ensure_ascii=False)}: " if isinstance(keys[-1], str) else ""
    head = text[: max(found.end() for found in _TOKEN.finditer(text, opening, closing))]
    gap = text[len(head) : closing]
    new = f"\n{name}{value}".replace("\n", "\n" + inner)
    if members and members[-1].comma is None:
        head = head[: members[-1].end] + "," + head[members[-1].end :]
    elif members:
        new += ","
    return head + new + (gap if "\n" in gap else "\n" + outer) + text[closing:]


def remove(text: str, keys: Keys) -> str:
    opening = _locate(text, keys[:-1]).value
    members, _ = _members(text, opening)
    at = max(index for index, member in enumerate(members) if member.key == keys[-1])
    member = members[at]
    head, tail = text[: member.start], text[member.end :]
    if member.comma is not None:
        tail = text[member.end : member.comma] + text[member.comma + 1 :]
    elif at and (comma := members[at - 1].comma):
        head = head[:comma] + head[comma + 1 :]
    if head.rstrip(" \t").endswith("\n") and tail.lstrip(" \t").startswith("\n"):
        head, tail = head.rstrip(" \t"), tail.lstrip(" \t")[1:]
    if len(head.rstrip(_SPACE)) == opening + 1 and tail.lstrip(_SPACE).startswith(("}", "]")):
        return head.rstrip(_SPACE) + tail.lstrip(_SPACE)
    return head + tail


def indent_unit(text: str) -> str:
    """One level of this text's indentation."""
    found = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return found[1] if found else "  "


def _locate(text: str, keys: Keys) -> _Member:
    start = next(found.start() for found in _TOKEN.finditer(text) if found["token"])
    member = _Member("", start, start, len(text), None)
    for key in keys:  # of duplicate keys the last one counts, as in every client
        member = next(each for each in reversed(_members(text, member.value)[0]) if each.key == key)
    return member


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object or list that opens here, and where it closes."""
    members: list[_Member] = []
    own: list[re.Match[str]] = []  # the current member's tokens, less those nested in its value
    depth = 0
    for found in _TOKEN.finditer(text, opening + 1):
        token = found["token"]
        if token is None:
            continue
        if depth == 0 and token in (",", "}", "]"):
            if own:
                key, value = (json.loads(own[0][0]), own[2]) if text[opening] == "{" else (len(members), own[0])
                comma = found.start() if token == "," else None
                members.append(_Member(key, own[0].start(), value.start(), own[-1].end(), comma))
            if token != ",":
                return members, found.start()
            own = []
            continue
        depth -= token in ("}", "]")
        if depth == 0:
            own.append(found)
        depth += token in ("{", "[")
    raise ValueError("an object or list is not closed")


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]
