"""The headers in which a modern request repeats parts of its body, for routers that do not read bodies."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import Json, member

HEADER_MISMATCH = -32020
TRACE = ("traceparent", "tracestate", "baggage")

_MARK = "x-mcp-header"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_DATA_KEYWORDS = ("default", "const", "enum", "examples")
_NAMING_KEYWORDS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def envelope_version(message: Json) -> Any:
    """The revision that a modern message names. None for a legacy one."""
    return member(member(message, "params"), "_meta").get(eras.VERSION)


def trace_context(message: Json) -> dict[str, str]:
    """The trace context in a message, as headers, for the proxies and libraries that look only there."""
    meta = member(member(message, "params"), "_meta")
    return {
        name: text
        for name in TRACE
        if isinstance(text := meta.get(name), str) and 0 < len(text) < 2048 and wrap(text) == text
    }


def mirrored(message: Json, schema: Json) -> dict[str, str | None]:
    """Each header's plain value, or None where it must be absent. `schema` is the called tool's, or {}."""
    method, params = str(message.get("method")), member(message, "params")
    headers: dict[str, str | None] = {"mcp-method": method}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
        headers["mcp-name"] = name
    for path, marked in _marked(schema):
        if path and _is_valid(marked):
            value: Any = params.get("arguments")
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            headers[f"mcp-param-{marked[_MARK].lower()}"] = _as_text(value)
    return headers


def misplaced_mark(schema: Json) -> str:
    """What is wrong with a tool's `x-mcp-header` marks, for which an HTTP client must leave it out. Or ""."""
    seen: set[str] = set()
    for path, marked in _marked(schema):
        if not path or not _is_valid(marked) or marked[_MARK].lower() in seen:
            return f"its {_MARK} on {'.'.join(path or ['a schema'])} is not allowed"
        seen.add(marked[_MARK].lower())
    return ""


def wrap(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not _WRAPPED.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def agrees(header: str | None, value: str | None) -> bool:
    """Whether a header as it came says `value`."""
    if header is None or value is None:
        return header is value
    if not (wrapped := _WRAPPED.fullmatch(header)):
        return header == value or (value.lstrip("-").isdecimal() and header == f"{value}.0")
    try:
        return base64.b64decode(wrapped[1], validate=True).decode() == value
    except ValueError:
        return False


def _as_text(value: Any) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, str | int | float) else None


def _is_valid(marked: Json) -> bool:
    name = marked[_MARK]
    return (
        isinstance(name, str)
        and bool(_TOKEN.fullmatch(name))
        and marked.get("type") in ("string", "integer", "boolean")
    )


def _marked(root: Json) -> Iterator[tuple[tuple[str, ...] | None, Json]]:
    """Each schema with a mark, and its argument's path: None unless only `properties` lead to it."""
    stack: list[tuple[tuple[str, ...] | None, Any]] = [((), root)]
    while stack:
        path, schema = stack.pop()
        if isinstance(schema, list):
            stack += [(None, item) for item in schema]
        elif isinstance(schema, dict):
            for keyword, inner in schema.items():
                if keyword == _MARK:
                    yield path, schema
                elif keyword in _NAMING_KEYWORDS and isinstance(inner, dict):
                    direct = path if keyword == "properties" else None
                    stack += [(None if direct is None else (*direct, name), item) for name, item in inner.items()]
                elif keyword not in _DATA_KEYWORDS and not isinstance(inner, str):
                    stack.append((None, inner))
