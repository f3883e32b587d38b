"""Turning msgspec's complaint about a policy into an error that names the place and says what to write there."""

import typing
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from wardn.base.errors import WardnError
from wardn.policy.suggestions import did_you_mean, nearest

_LOOSENING_KEYS = frozenset(
    {"reveal", "unmask", "allow", "over", "lifts", "remembers", "clearances", "enabled"}
    | {"extends", "taint_scope", "exclude", "judge", "question_tools", "elicit"}
)


def fail_at(place: str, problem: str) -> NoReturn:
    raise WardnError(f"{place.lstrip('.') or 'top level'}: {problem}")


def raise_shape_error(value: Any, kind: Any, place: str, error: Exception) -> NoReturn:
    """Descend to the innermost value that does not convert; msgspec's own path leaves out the keys of maps."""
    for child, child_kind, child_place in _children(value, kind, place):
        try:
            msgspec.convert(child, child_kind)
        except (msgspec.ValidationError, UnicodeError) as inner:
            raise_shape_error(child, child_kind, child_place, inner)
    choices = [
        choice for option in _options(kind) if typing.get_origin(option) is typing.Literal for choice in option.__args__
    ]
    if choices:
        fail_at(place, f"{value!r} is not one of {', '.join(choices)}")
    if place.endswith(".window"):
        fail_at(place, f"{value!r} is not a number above 0 followed by s, m, h or d")
    if "A-Za-z0-9_-" in str(error):
        fail_at(place, "a name is made of letters, digits, _ and -")
    if place.endswith(".reason") and isinstance(value, str):
        fail_at(place, "must not be blank")
    problem = str(error).replace("Object missing required field", "missing the key")
    fail_at(place, problem[0].lower() + problem[1:])


def _options(kind: Any) -> Iterator[Any]:
    origin = typing.get_origin(kind)
    if origin is typing.Annotated:
        yield from _options(kind.__origin__)
    elif origin in (typing.Union, type(int | str)):
        for option in kind.__args__:
            yield from _options(option)
    else:
        yield kind


def _children(value: Any, kind: Any, place: str) -> Iterator[tuple[Any, Any, str]]:
    for option in _options(kind):
        origin = typing.get_origin(option)
        if origin is list and isinstance(value, list):
            for index, item in enumerate(value):
                name = f" ({item['id']})" if isinstance(item, dict) and isinstance(item.get("id"), str) else ""
                yield item, option.__args__[0], f"{place}[{index}]{name}"
        elif origin is dict and isinstance(value, dict):
            yield from ((item, option.__args__[1], f"{place}.{key}") for key, item in value.items())
        elif origin is None and isinstance(value, dict) and hasattr(option, "__struct_fields__"):
            kinds = {field.encode_name: field.type for field in msgspec.structs.fields(option)}
            for key, item in value.items():
                if key not in kinds:
                    fail_at(place, f"unknown key {key!r}{_key_advice(key, list(kinds))}")
                yield item, kinds[key], f"{place}.{key}"


def _key_advice(key: str, keys: list[str]) -> str:
    """People take such advice without a second look, so a key that lets more through is never offered."""
    if nearest(key, keys, cutoff=0.5) in ("", *_LOOSENING_KEYS):
        return "; see docs/policy.md for the keys"
    return did_you_mean(key, keys)
