"""The texts of a tool's response that the model may read. The thin client needs this when all else has failed."""

import re

from wardn.hooks.hosts.base import Host, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NO_TEXT = re.compile(r"type|mimeType|media_type")


def each_text(host: Host, event: "dict[str, Any]", change: "Callable[[str], str]") -> "Any":
    """A copy of the response, in which each text that the model may read has been through `change`."""
    response, built_in = host.response(event), host.mcp_names(event) is None

    def skips(key: str, owner: "dict[str, Any]") -> bool:
        if owner is response and key in host.unread_keys:
            return True
        if key in ("data", "blob") and ("mimeType" in owner or "media_type" in owner):
            return True
        return bool(_NO_TEXT.fullmatch(key) or (built_in and re.fullmatch(host.bookkeeping_keys, key)))

    def copy(value: "Any") -> "Any":
        if isinstance(value, list):
            return [copy(item) for item in value]
        if isinstance(value, dict):
            return {key: item if skips(key, value) else copy(item) for key, item in value.items()}
        return change(value) if value and isinstance(value, str) else value

    unread = event.get("tool_name") in host.unread_tools and not host.failed(event, [])
    return response if unread else copy(response)


def withheld(host: Host, event: "dict[str, Any]", why: str) -> Reply:
    """The answer after a tool whose result was not screened."""
    if not host.can_replace(event):
        return host.to_person(f"wardn: the model reads a result that was not checked for secrets: {why}")
    notice = f"The tool ran, but wardn withheld its result, which it could not check for secrets: {why}"
    response: Any = [{"type": "text", "text": notice}]
    if host.mcp_names(event) is None:  # a host may ignore a replacement that has not the tool's own shape
        first = iter([notice])
        response = each_text(host, event, lambda _: next(first, "[withheld]"))
    return host.to_person(f"wardn: {why}") | host.replacement(event, response, notice, [])
