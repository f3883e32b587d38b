"""JSON as real programs write it.

msgspec does the work. It refuses lone surrogates, `NaN` and broken UTF-8, all of which servers send, so the
standard library takes over for those texts alone.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

import msgspec

MAX_DEPTH = 128

Text = bytes | bytearray | memoryview | msgspec.Raw

_CONTAINERS = {dict, list, tuple}
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def loads(text: Text) -> Any:
    """Decode one value; `NaN` and the infinities become None. Raises ValueError, also for runaway nesting."""
    try:
        try:
            return _decode(text)
        except ValueError:
            return json.loads(str(text, "utf-8", "replace"), parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def dumps(value: Any, *, sort: bool = False) -> bytes:
    """Encode compactly, on one line. Structs and `msgspec.Raw` are welcome."""
    try:
        return _encode_sorted(value) if sort else _encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, builtin_types=(msgspec.Raw,))
        return json.dumps(plain, separators=(",", ":"), sort_keys=sort, default=loads).encode()


def too_deep(value: Any) -> bool:
    """Whether lists and objects nest more than MAX_DEPTH levels in plain JSON data."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (containers := [item for item in level if type(item) in _CONTAINERS]):
            return False
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return True


def strings(value: Any) -> Iterator[str]:
    """Every string value, at any depth."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack.extend(item.values())
        elif isinstance(item, list):
            stack.extend(item)


def _finite(digits: str) -> float | None:
    number = float(digits)
    return number if math.isfinite(number) else None
