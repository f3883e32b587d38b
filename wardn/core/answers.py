"""A server's answer, and what a ledger keeps of it."""

import hashlib
from typing import Any

import msgspec

from wardn.base.jsontext import MAX_DEPTH, dumps, loads, too_deep
from wardn.base.utf8 import to_bytes
from wardn.core.records import Digest, Result

LARGE_BYTES = 16 << 10
HEAD_CHARS = 1024

_CONTENT_FIELDS = ("content", "contents", "messages")  # of a tool, a resource and a prompt
_TRUE = msgspec.Raw(b"true")


class Answer(msgspec.Struct, gc=False):
    """A server's final answer, parsed only one level deep so that large ones are never copied needlessly."""

    fields: dict[str, msgspec.Raw]  # the members of the JSON-RPC `result`, or of its `error`
    raw: bytes  # any JSON text that contains all of `fields`, such as the line they came on
    error: bool = False  # whether `fields` are those of an `error`
    planted: float | None = None  # the judge's score, if it found planted instructions

    @classmethod
    def of(cls, result: dict[str, Any], *, error: bool = False) -> "Answer":
        fields = {name: msgspec.Raw(dumps(value)) for name, value in result.items()}
        return cls(fields, dumps(fields), error)

    @classmethod
    def failure(cls, text: str) -> "Answer":
        return cls.of({"content": [{"type": "text", "text": text}], "isError": True})

    @property
    def failed(self) -> bool:
        return self.error or self.fields.get("isError") == _TRUE

    def get(self, name: str) -> Any:
        """One field, decoded. Raises ValueError if it is nested too deeply."""
        raw = self.fields.get(name)
        return None if raw is None else _decoded(raw)

    def decoded(self) -> dict[str, Any]:
        return {name: self.get(name) for name in self.fields}

    def text(self) -> str:
        """An error's message, or the text parts of a result, joined."""
        return str(self.get("message")) if self.error else text_of(self.get("content"))

    def with_notice(self, notice: str) -> "Answer":
        block = {"type": "text", "text": notice}
        value: Any
        if self.error:
            name, value = "message", f"{self.get('message')}\n{notice}"
        else:
            name = next((name for name in _CONTENT_FIELDS if name in self.fields), "content")
            item = {
                "contents": {"uri": "wardn://notice", "text": notice},
                "messages": {"role": "user", "content": block},
            }
            items = self.get(name) or []
            value = [*(items if isinstance(items, list) else [items]), item.get(name, block)]
        return Answer({**self.fields, name: msgspec.Raw(dumps(value))}, self.raw, self.error)

    def record(self, seq: int) -> Result:
        if self.error:
            return Result(seq, True, stored([{"type": "text", "text": f"downstream error: {self.text()}"}]))
        fields = self.fields
        for name in _CONTENT_FIELDS:
            if (raw := fields.get(name)) is not None:
                content = _decoded(raw) if len(raw) <= LARGE_BYTES else stored(_decoded(raw), len(raw))
                break
        else:
            content = []
        result = Result(seq, "isError" in fields and self.failed, content)
        if (raw := fields.get("structuredContent")) is not None:
            result.structured = _decoded(raw) if len(raw) <= LARGE_BYTES else _digest(memoryview(raw))
        return result


def _decoded(raw: msgspec.Raw) -> Any:
    value = loads(raw)
    if len(raw) > 2 * MAX_DEPTH and too_deep(value):
        raise ValueError(f"the result is nested more than {MAX_DEPTH} levels deep")
    return value


def text_of(content: Any) -> str:
    return "".join(part["text"] for part in content if is_text(part)) if isinstance(content, list) else ""


def is_text(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def stored(content: Any, size: int | None = None) -> Any:
    """Content as a ledger keeps it: whole, or a Digest of its text (of its JSON, if it is not all text)."""
    if (len(dumps(content)) if size is None else size) <= LARGE_BYTES:
        return content
    all_text = isinstance(content, list) and all(map(is_text, content))
    return _digest(memoryview(to_bytes(text_of(content)) if all_text else dumps(content)))


def text_kept(content: Any) -> str:
    """The text of content that was read from a ledger: all of it, or a Digest's head."""
    return str(content.get("head", "")) if isinstance(content, dict) else text_of(content)


def _digest(data: memoryview) -> Digest:
    head = str(data[: 4 * HEAD_CHARS], "utf-8", "ignore")[:HEAD_CHARS]
    return Digest(head, len(data), hashlib.sha256(data).hexdigest())
