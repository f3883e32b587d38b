"""The five revisions of MCP, and what must change in a message that crosses from one to another."""

from typing import Any

import msgspec

from wardn.base.jsontext import loads
from wardn.base.version import __version__
from wardn.mcp.wire.messages import Json, member, objects

LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
LATEST_LEGACY = LEGACY[-1]
MODERN = "2026-07-28"

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK = "io.modelcontextprotocol/related-task"
TASKS = "io.modelcontextprotocol/tasks"
ENVELOPE = frozenset({VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL})

WARDN_INFO: Json = {"name": "wardn", "version": __version__}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
LIST_KINDS = ("tools", "prompts", "resources")  # the lists whose changes a server may announce
MAX_ROUNDS = 32  # of one call, while its server asks for input
# What a server may ask a client, and the capability that the client needs for it.
QUESTIONS = {"roots/list": "roots", "sampling/createMessage": "sampling", "elicitation/create": "elicitation"}
ANY_CLIENT: Json = {"roots": {}, "sampling": {"tools": {}, "context": {}}, "elicitation": {"form": {}, "url": {}}}
CACHEABLE = frozenset(
    {"server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"}
)
_CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


class Greeting(msgspec.Struct, frozen=True):
    """What a client says of itself: once in the handshake, or with every modern request."""

    version: str = LATEST_LEGACY
    capabilities: Json = {}
    info: Json = msgspec.field(default_factory=WARDN_INFO.copy)

    def envelope(self) -> Json:
        capabilities = self.capabilities
        if self.version != MODERN:
            capabilities = {name: value for name, value in capabilities.items() if name != "tasks"}
        return {VERSION: MODERN, CAPABILITIES: capabilities, CLIENT_INFO: self.info}

    def initialize(self) -> Json:
        version = LATEST_LEGACY if self.version == MODERN else self.version
        capabilities = {name: value for name, value in self.capabilities.items() if name != "tasks"}
        if self.version == MODERN and "roots" in capabilities:
            capabilities["roots"] = {"listChanged": True}  # we say so when we have learnt them
        return {"protocolVersion": version, "capabilities": capabilities, "clientInfo": self.info}

    def answers(self, method: str, params: Json) -> bool:
        """Whether the client has declared what this question needs."""
        declared = self.capabilities.get(QUESTIONS.get(method, ""))
        if method == "elicitation/create" and isinstance(declared, dict):
            return params.get("mode", "form") in (list(declared.keys() & {"form", "url"}) or ["form"])
        return declared is not None


def modern_result(method: str, fields: Json) -> Json:
    """The result with what the modern era demands. Nothing may be cached: policy differs by agent and over time."""
    result = {"resultType": "complete", **fields}
    if method in CACHEABLE and "resultType" not in fields:
        result |= {"ttlMs": 0, "cacheScope": "private"}
    return result


def older_result(fields: Json, version: str) -> Json:
    """A newer server's result, without the kinds of content that a client of `version` would refuse."""
    result = {name: value for name, value in fields.items() if name not in ("ttlMs", "cacheScope")}
    if "structuredContent" in result and not isinstance(_plain(result["structuredContent"]), dict):
        del result["structuredContent"]
    if version < _CONTENT_SINCE["resource_link"]:
        if "content" in result:
            result["content"] = [_older_block(block, version) for block in objects(_plain(result["content"]))]
        if "messages" in result:
            turns = objects(_plain(result["messages"]))
            result["messages"] = [turn | {"content": _older_block(member(turn, "content"), version)} for turn in turns]
    return result


def legacy_tool(definition: Json) -> Json:
    """Before the modern era, an output schema could describe only an object."""
    if member(definition, "outputSchema").get("type") == "object":
        return definition
    return {key: value for key, value in definition.items() if key != "outputSchema"}


def _older_block(block: Json, version: str) -> Json:
    kind = str(block.get("type"))
    if version >= _CONTENT_SINCE.get(kind, ""):
        return block
    if kind == "audio":
        blob = {"uri": "audio:attached", "mimeType": block.get("mimeType"), "blob": block.get("data")}
        return {"type": "resource", "resource": blob}
    return {"type": "text", "text": f"Resource {block.get('name', '')}: {block.get('uri', '')}"}


def _plain(value: Any) -> Any:
    return loads(value) if isinstance(value, msgspec.Raw) else value
