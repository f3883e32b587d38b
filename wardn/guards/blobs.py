"""MCP resources that carry text as base64, as servers do with any file that they read as bytes."""

from binascii import a2b_base64
from collections.abc import Callable
from typing import Any

from wardn.guards.clues import Pattern

TRIGGER = '"blob"'
_HEAD = Pattern(r'\s*:\s*"((?:[A-Za-z0-9+/]{4}){0,32})')
_BINARY = Pattern(r"[\x00-\x08\x0e-\x1a]")


def may_hold_text(document: memoryview, at: int) -> bool:
    """Whether the trigger that ends at `at` in undecoded JSON is the key of a blob that starts like text."""
    head = _HEAD.match(document, at)
    return head is not None and not _BINARY.search(a2b_base64(head[1]))


def masked_as_text(result: dict[str, Any], mask: Callable[[Any], Any]) -> dict[str, Any]:
    """The result, with each blob that is text and holds a secret turned into masked text.

    It is not encoded again, since nobody would then see that it holds placeholders.
    """

    def visit(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        if isinstance(inner := item.get("resource"), dict):
            return item if (new := _resource(inner, mask)) is inner else item | {"resource": new}
        return _resource(item, mask)

    for key in ("contents", "content"):
        if isinstance(items := result.get(key), list) and (visited := list(map(visit, items))) != items:
            result = result | {key: visited}
    return result


def _resource(resource: dict[str, Any], mask: Callable[[Any], Any]) -> dict[str, Any]:
    try:
        text = a2b_base64(resource["blob"]).decode()
    except (KeyError, TypeError, ValueError):
        return resource
    if _BINARY.search(text[:96].encode()) or (masked := mask(text)) is text:
        return resource
    return {key: value for key, value in resource.items() if key != "blob"} | {"text": masked}
