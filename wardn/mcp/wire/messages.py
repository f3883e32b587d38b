"""JSON-RPC texts: building them, and reading a server's without touching their payloads."""

import re
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import MAX_DEPTH, dumps, loads, too_deep

MAX_MESSAGE_BYTES = 64 << 20

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_SUCH_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
NO_SUCH_RESOURCE = -32002
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

Json = dict[str, Any]
Fields = dict[str, msgspec.Raw]
RequestId = int | str
OBJECT_OR_NONE = (dict, type(None))

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_ALWAYS_MEASURED_BYTES = 1 << 16
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[ !#-\[\]-~]*")\s*'
_LABEL = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_ID_FIRST = re.compile(rb"\A\s*\{(?:%b,)*\s*%b," % (_LABEL, _ID))
_ID_LAST = re.compile(rb"%b(?:,%b)*\}\s*\Z" % (_ID, _LABEL))
_NEWLINE, _RETURN = b"\n\r"  # as numbers, which are found five times as fast
ENDS = 512


class RpcError(WardnError):
    """A JSON-RPC error, ours or a peer's."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.body: Json = {"code": code, "message": message} | ({} if data is None else {"data": data})

    @classmethod
    def of(cls, body: Json) -> "RpcError":
        code = body.get("code")
        return cls(code if isinstance(code, int) else INTERNAL_ERROR, str(body.get("message", "")), body.get("data"))


class Overlong(bytes):
    """The two ends of a message that was too large to keep."""


class ServerMessage(msgspec.Struct, gc=False):
    id: RequestId | None = None
    method: str | None = None
    params: Json | None = None
    result: Fields | None = None
    error: Fields | None = None


_decode_message = msgspec.json.Decoder(ServerMessage).decode


def request(id: RequestId, method: str, params: Json) -> bytes:
    return dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def notification(method: str, params: Json | None = None) -> bytes:
    return dumps({"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {}))


def response(id: RequestId | None, body: Json, *, error: bool = False) -> bytes:
    return dumps({"jsonrpc": "2.0", "id": id, "error" if error else "result": body})


def tool_error(text: str) -> Json:
    """A tool's failure as a result, which clients show to the model."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


def parse(text: bytes) -> Any:
    """A whole message or batch. Raises RpcError if it is no JSON, or past a limit."""
    if type(text) is Overlong or len(text) > MAX_MESSAGE_BYTES:
        raise RpcError(INVALID_REQUEST, f"it is larger than {MAX_MESSAGE_BYTES >> 20} MB")
    try:
        value = loads(text)
    except ValueError as error:
        if "too deeply" in str(error):
            raise RpcError(INVALID_REQUEST, _TOO_DEEP) from None
        raise RpcError(PARSE_ERROR, f"it is not valid JSON ({error})") from None
    if len(text) > 2 * MAX_DEPTH and too_deep(value):
        raise RpcError(INVALID_REQUEST, _TOO_DEEP)
    return value


def parse_from_server(text: bytes) -> list[tuple[ServerMessage, bytes]]:
    """The messages in a text, each with a one-line text that holds it. Raises RpcError like `parse`."""
    try:
        if _is_plain(text):
            message = _decode_message(text)
            if not (message.params and too_deep(message.params)):
                return [(message, text)]
    except (ValueError, RecursionError):
        pass
    value = parse(text)
    return [_rebuilt(item) for item in (value if isinstance(value, list) else [value])]


def salvage_id(text: bytes) -> RequestId | None:
    """The id of an unreadable message, if it stands at either end, so that its sender need not wait for ever."""
    found = _ID_FIRST.search(text[:ENDS]) or _ID_LAST.search(text[-ENDS:])
    try:
        return loads(found[1]) if found else None
    except ValueError:
        return None


def decoded(fields: Fields) -> Json:
    return {name: loads(raw) for name, raw in fields.items()}


def member(parent: Json | None, key: str) -> Json:
    """An object inside another; empty if a peer left it out or sent something else."""
    value = parent.get(key) if parent else None
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _is_plain(text: bytes) -> bool:
    """Whether the payloads can be passed on as they are. Raises ValueError for broken UTF-8."""
    if len(text) > MAX_MESSAGE_BYTES or type(text) is Overlong or _NEWLINE in text or _RETURN in text:
        return False
    if not text.isascii():
        text.decode()
    # Measuring a large payload would cost more than relaying it; there the decoder's own limit applies.
    return not 2 * MAX_DEPTH < len(text) < _ALWAYS_MEASURED_BYTES or text.count(b"[") + text.count(b"{") <= MAX_DEPTH


def _rebuilt(item: Any) -> tuple[ServerMessage, bytes]:
    if not isinstance(item, dict):
        raise RpcError(INVALID_REQUEST, "it is no JSON-RPC message")
    id, method = item.get("id"), item.get("method")
    message = ServerMessage(id if isinstance(id, int | str) else None, method if isinstance(method, str) else None)
    message.params = member(item, "params")
    for key in ("result", "error"):
        if isinstance(body := item.get(key), dict):
            setattr(message, key, {name: msgspec.Raw(dumps(value)) for name, value in body.items()})
    return message, dumps([message.result, message.error])
