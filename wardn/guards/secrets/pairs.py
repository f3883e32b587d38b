"""Which name each value in nested data goes by. It serves structured content and the same data as text."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Literal

from msgspec import Struct

from wardn.base.utf8 import to_bytes
from wardn.guards.clues import Finding, Pattern
from wardn.guards.secrets.judging import Form, named_secret
from wardn.guards.secrets.names import COMMON_ENDING, is_harmless, is_plural, kind_of_name, telling_name
from wardn.guards.secrets.values import HEAD, is_opaque, is_stand_in, looks_generated, mixes_letters_and_digits, words
from wardn.guards.strings import Container

# How closely a name belongs to a value, which says how much the value itself must look like a secret.
Tie = Literal[
    "key",  # {"password": value}
    "label",  # {"name": "password", "value": value}, or {"password": {"value": value}}
    "item",  # {"password": [value]}
    "nearby",  # {"passwords": {"staging": value}}
    "distant",  # {"passwords": {"staging": {"db": value}}}
    "column",  # {"columns": ["user", "password"], "rows": [[user, value]]}; its word is all the names
    "declared",  # the data says that it is a secret, whatever it looks like
]


class Name(Struct, frozen=True, gc=False):
    word: bytes  # a telling name; for a declared secret, its kind
    tie: Tie


_SECRET, _PRIVATE_KEY = Name(b"secret", "declared"), Name(b"private-key", "declared")
_LOOSE = ("nearby", "distant")
_HOLD_MUCH_ELSE = (b"auth", b"authorization", b"cookie")
_VALUE_KEYS = frozenset(
    ("value", "Value", "values", "stringValue", "string_value", "ParameterValue", "OutputValue", "plaintext", "raw",
     "default", "current", "old", "new", "before", "after")
)  # fmt: skip
_LABEL_KEYS = ("name", "Name", "key", "Key", "ParameterKey", "OutputKey")
_LABEL = Pattern(rf"[\w./:-]{{0,120}}?{COMMON_ENDING}(?:_[A-Z0-9_]+)?")
_SECRET_FLAGS = ("sensitive", "secret", "isSecret", "is_secret")
_PRIVATE_PARTS = ("d", "p", "q", "dp", "dq", "qi", "k")  # of a JSON Web Key
_STORING_VERBS = frozenset(b"set create put add update store save write rotate change".split())
_PAYLOAD_OPTIONS = ("--body", "-b", "--value", "--secret-string")


def secret_under(name: Name, value: bytes, form: Form = "quoted") -> Finding | None:
    """The part of a value that its name makes a secret."""
    head = value[:HEAD]
    if name.tie == "column":
        return None
    if name.tie == "key" and is_plural(name.word) and not name.word.isupper():
        return None  # "tokens" names a list or a count
    if name.tie == "declared":
        is_literal = (
            (form != "code" or is_opaque(head))
            and value.strip(b".*")
            and not (len(set(head)) > 2 and is_stand_in(head))
        )
        return Finding(0, len(value), name.word.decode()) if is_literal else None
    if name.tie in _LOOSE and not is_opaque(head):
        return None
    if name.tie == "item" and not (is_opaque(head) or (mixes_letters_and_digits(head) and b":" not in head)):
        return None
    return named_secret(name.word, value, form)


@lru_cache(maxsize=1024)
def name_from_tool(tool: str) -> Name | None:
    """The name that a tool such as `create_secret` gives to the value among its arguments."""
    parts = words(to_bytes(tool[-128:]))
    stores = {b"secret", b"secrets", b"password"}.intersection(parts) and not _STORING_VERBS.isdisjoint(parts)
    return Name(b"password", "label") if stores else None


def names_in(container: Container, own: Name | None) -> Callable[[Any], Name | None]:
    """What gives the name of each member of a container that goes by the name `own`."""
    if own and own.tie == "declared":
        return lambda _key: own
    if own and own.tie == "column":
        return lambda index: _cell_name(container, index, own)
    if not isinstance(container, dict):
        if not own and (columns := _column_names(_header_row(container))) and not _are_pairs(container):
            return lambda index: Name(columns, "column") if index else None
        return lambda index: _item_name(container, index, own)
    return partial(_member_name, container, own)


def _member_name(mapping: dict[Any, Any], own: Name | None, key: Any) -> Name | None:
    if key in ("rows", "data", "values") and (columns := _column_names(mapping.get("columns"))):
        return Name(columns, "column")
    if key == "values" and (columns := _column_names(_header_row(mapping[key]))):
        return Name(columns, "column")
    if key in _VALUE_KEYS:
        if "keyName" in mapping and "permissions" in mapping:  # an Azure storage account's keys
            return _SECRET
        if mapping.get("Type") == "SecureString" or any(mapping.get(flag) is True for flag in _SECRET_FLAGS):
            return _SECRET
        if label := _label(mapping, key):
            return Name(label, "label")
        if own and own.tie not in _LOOSE:
            return Name(own.word, "label")
    elif key in ("data", "stringData") and (mapping.get("kind") == "Secret" or mapping.get("type") == "Opaque"):
        return _SECRET
    elif key in _PRIVATE_PARTS and "kty" in mapping:
        return _PRIVATE_KEY
    if word := _telling(key):
        return Name(word, "key")
    if own and own.tie != "distant" and isinstance(key, str) and not is_harmless(to_bytes(key[-64:])):
        if own.tie != "nearby":
            return Name(own.word, "nearby")
        if own.word.lower() not in _HOLD_MUCH_ELSE:
            return Name(own.word, "distant")
    return own if key in _VALUE_KEYS else None


def _header_row(rows: Any) -> Any:
    """The first row of a spreadsheet's range, unless it holds a value, as one that starts with a name may."""
    first = rows[0] if isinstance(rows, list) and len(rows) > 1 and isinstance(rows[0], list) else []
    return None if any(not isinstance(cell, str) or looks_generated(to_bytes(cell)) for cell in first) else first


def _are_pairs(rows: Any) -> bool:
    """Whether the first row may as well be a name and its value, as the next one is."""
    match rows:
        case [[first, _], [str(second), _], *_]:
            return bool(_telling(first)) and not is_opaque(to_bytes(second[:200]))
    return False


def _column_names(columns: Any) -> bytes:
    if not isinstance(columns, list):
        return b""
    titles = (each.get("name") if isinstance(each, dict) else each for each in columns)
    titles = (title.replace(" ", "_") if isinstance(title, str) else title for title in titles)
    names = [_telling(title) if _is_label(title) else b"" for title in titles]
    return b",".join(names) if any(names) else b""


def _cell_name(row: Container, index: Any, columns: Name) -> Name | None:
    if isinstance(row, dict):
        return _member_name(row, None, index)
    if isinstance(row[index], list | tuple | dict):
        return columns
    names = columns.word.split(b",")
    return Name(names[index], "label") if index < len(names) and names[index] else _item_name(row, index, None)


def _is_label(text: Any) -> bool:
    return isinstance(text, str) and _LABEL.fullmatch(to_bytes(text)) is not None


def _label(mapping: dict[Any, Any], key: str) -> bytes:
    """The telling name that another field gives to the value at `key`."""
    for label in map(mapping.get, _LABEL_KEYS):
        if (word := _telling(label)) and _is_label(label):
            return word
    if key not in ("value", "Value"):
        return b""
    place = list(mapping).index(key)
    word = _telling(list(mapping.values())[place - 1]) if place else b""
    return b"" if is_plural(word) else word


def _item_name(items: list[Any] | tuple[Any, ...], index: int, own: Name | None) -> Name | None:
    previous = items[index - 1] if index else None
    if isinstance(previous, str):
        if previous in _PAYLOAD_OPTIONS and any(word in ("secret", "secretsmanager") for word in items[:3]):
            return _SECRET
        if (len(items) == 2 or previous.startswith("--")) and (word := _telling(previous)) and not is_plural(word):
            if previous.startswith("--"):
                return Name(word, "label")
            if len(items) == 2:  # a pair, as in a list of headers
                return Name(word, "item" if kind_of_name(word) in ("authorization", "cookie") else "nearby")
    if own and own.tie == "nearby" and own.word.lower() not in _HOLD_MUCH_ELSE:
        return Name(own.word, "distant")
    return Name(own.word, "item") if own and own.tie in ("key", "label") else None


def _telling(text: Any) -> bytes:
    return _telling_ending(text[-64:]) if isinstance(text, str) else b""


@lru_cache(maxsize=1024)
def _telling_ending(text: str) -> bytes:
    return telling_name(to_bytes(text))
