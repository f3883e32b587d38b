"""Between Python values and the JSON that policies and ledgers speak of."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import MAX_DEPTH, dumps, too_deep
from wardn.core.answers import Answer


def judged_arguments(tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(arguments), allow_nan=False, default=_plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise WardnError(f"the arguments of {tool} cannot be judged, as they are not JSON: {error}") from None
    if too_deep(plain):
        raise WardnError(f"the arguments of {tool} are nested more than {MAX_DEPTH} levels deep")
    return plain


def as_answer(value: Any) -> Answer:
    if isinstance(value, str | bytes):
        return _text(value)
    plain = _recordable(value)
    return Answer.of(
        plain if _is_tool_result(value) and isinstance(plain, dict) else {"content": [], "structuredContent": plain}
    )


def as_capture(value: Any) -> Answer:
    """A capture is text. None might mean "absent" or "empty", so the rule's `absent` pattern must say."""
    if value is None:
        return _text("returned None", isError=True)
    if isinstance(value, str | bytes) or _is_tool_result(value):
        return as_answer(value)
    try:
        return _text(dumps(json.loads(json.dumps(value, default=_plain))))
    except (TypeError, ValueError, RecursionError):  # a stand-in such as `<Row>` must never be written back
        return _text(f"returned a {type(value).__name__} that has no JSON form", isError=True)


def as_failure(error: BaseException) -> Answer:
    return _text(f"{type(error).__name__}: {error}", isError=True)


def mask_failure(error: BaseException, mask: Callable[[Any], Any]) -> None:
    """Mask the parts that an exception's text is usually made of."""
    error.args = tuple(mask(list(error.args)))
    for name in ("strerror", "filename", "filename2", "cmd", "message", "msg"):
        if isinstance(part := getattr(error, name, None), str | list):
            with contextlib.suppress(AttributeError):
                setattr(error, name, mask(part))


def screened(value: Any, given: Answer, returned: Answer) -> tuple[Any, list[str]]:
    """What the caller gets, and the notices for its agent. A value that held no secret is the very same object."""
    if returned is given:
        return value, []
    content, count = returned.get("content"), len(given.get("content"))
    notices = [block["text"] for block in content[count:]]
    if _is_tool_result(value) and given.get("structuredContent") != f"<{type(value).__name__}>":
        return returned.decoded(), notices
    if isinstance(value, str | bytes):
        text = content[0]["text"]
        if text == given.text():
            return value, notices
        return text if isinstance(value, str) else text.encode(), notices
    same = returned.fields["structuredContent"] == given.fields["structuredContent"]
    return value if same else returned.get("structuredContent"), notices


def _is_tool_result(value: Any) -> bool:
    content = value.get("content") if isinstance(value, dict) else None
    return isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content)


def _text(text: str | bytes, **fields: Any) -> Answer:
    text = text if isinstance(text, str) else text.decode(errors="replace")
    return Answer.of({"content": [{"type": "text", "text": text}], **fields})


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | bytearray | os.PathLike):
        return os.fsdecode(value if isinstance(value, os.PathLike) else bytes(value))
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) == value:
        return float(value)  # so that limits and costs apply to it
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # a set's own order differs from run to run
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    return msgspec.to_builtins(value, enc_hook=_plain_or_fail)


def _plain_or_fail(value: Any) -> Any:
    if isinstance(value, os.PathLike) or hasattr(value, "model_dump"):
        return _plain(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _recordable(value: Any) -> Any:
    """An object without a JSON form is recorded by its type alone: a `repr` may hold an address."""

    def plain(item: Any) -> Any:
        try:
            return _plain(item)
        except TypeError:
            return f"<{type(item).__name__}>"

    try:
        recorded = json.loads(json.dumps(value, default=plain))
        if not too_deep([[recorded]]):  # a result's own fields add to the depth
            return recorded
    except (TypeError, ValueError, RecursionError):
        pass
    return f"<{type(value).__name__}>"
