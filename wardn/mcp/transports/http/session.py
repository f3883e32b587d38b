"""A legacy session over Streamable HTTP, and what it takes to make it again when the server has forgotten it."""

import re

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import Json, member

# The specification's answer is 404. Servers built from the TypeScript SDK's examples say 400 and these words.
_FORGOTTEN = re.compile(rb"(?i)(no valid|invalid|unknown) (or missing )?session|session( id)? (not found|expired)")
_RENEWAL_ID = "wardn-renewal"


class RemoteSession:
    def __init__(self) -> None:
        self.id = ""
        self.version = ""
        self.capabilities: Json = {}
        self.generation = 0  # counts renewals
        self._hello: Json = {}
        self._standing: dict[str, Json] = {}  # requests whose effect lasts as long as the session

    def headers(self) -> dict[str, str]:
        both = {"mcp-session-id": self.id, "mcp-protocol-version": self.version}
        return {name: value for name, value in both.items() if value}

    def sending(self, message: Json) -> None:
        method, uri = message.get("method"), str(member(message, "params").get("uri"))
        if method == "initialize":
            self._hello = message
        elif method == "logging/setLevel":
            self._standing[""] = message
        elif method == "resources/subscribe":
            self._standing[uri] = message
        elif method == "resources/unsubscribe":
            self._standing.pop(uri, None)

    def began(self, result: Json) -> None:
        version = result.get("protocolVersion")
        self.version = version if version in eras.LEGACY else eras.LATEST_LEGACY
        self.capabilities = member(result, "capabilities")

    def renewal(self) -> list[Json]:
        """The messages that bring a new session to where the old one was."""
        initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        hello, *standing = (message | {"id": _RENEWAL_ID} for message in (self._hello, *self._standing.values()))
        return [hello, initialized, *standing]

    def changes(self) -> list[bytes]:
        """A server that forgot us has probably restarted, perhaps with other tools."""
        kinds = [kind for kind in eras.LIST_KINDS if kind in self.capabilities]
        return [messages.notification(f"notifications/{kind}/list_changed") for kind in kinds]


def is_forgotten(status: int, body: bytes) -> bool:
    """Whether the server turned a request away, unrun, because it does not know the session."""
    return status == 404 or (status == 400 and bool(_FORGOTTEN.search(body[:500])))
