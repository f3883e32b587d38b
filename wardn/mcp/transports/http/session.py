"""A legacy session over Streamable HTTP, and what it takes to make it again when the server has forgotten it."""

import re

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import Json, RpcError, member

_ABOUT_SESSION = re.compile(rb"(?i)session|initiali[sz]")
_OWN_ID = "wardn-renewal"
PING: Json = {"jsonrpc": "2.0", "id": _OWN_ID, "method": "ping"}


class Refused(Exception):
    """An HTTP error, or a JSON-RPC error that may mean that the server has forgotten the session."""

    def __init__(self, status: int, body: bytes, *, busy: bool = False) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.busy = busy  # it came with `Retry-After`
        try:
            reply = messages.parse(body)
        except RpcError:
            reply = None
        self.reply: Json = reply if isinstance(reply, dict) else {}
        self.error = member(self.reply, "error")

    def did_not_run(self, ping: "Refused") -> bool:
        """Whether the request did not run, given that a ping was refused too. A 5xx may come after it did."""
        same_error = self.reply.get("error") == ping.reply.get("error")
        return 400 <= self.status < 500 or (self.status == ping.status == 200 and same_error)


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
        hello, *standing = (message | {"id": _OWN_ID} for message in (self._hello, *self._standing.values()))
        return [hello, initialized, *standing]

    def changes(self) -> list[bytes]:
        """A server that forgot us has probably restarted, perhaps with other tools."""
        kinds = [kind for kind in eras.LIST_KINDS if kind in self.capabilities]
        return [messages.notification(f"notifications/{kind}/list_changed") for kind in kinds]


def check_reply(text: bytes) -> None:
    """Raises Refused for an error that speaks of the session. Some servers send theirs with HTTP 200."""
    if len(text) < 2048 and b'"error"' in text and _ABOUT_SESSION.search(text):
        refused = Refused(200, text)
        if refused.reply.get("error"):
            raise refused
