"""A client's roots. A server may start a relative path from any of them, so they are learnt before judging."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from urllib.parse import unquote, urlsplit

import trio

from wardn.mcp.client import ROOTS_SETTLE_S
from wardn.mcp.wire.messages import Json, RpcError, objects
from wardn.policy.calls import Place
from wardn.policy.matching import needs_bases
from wardn.policy.schema import Policy
from wardn.proxy.servers.address import Server

ANSWER_S = 3.0
QUESTION = {"method": "roots/list"}


class Roots:
    def __init__(self) -> None:
        self.uris: tuple[str, ...] = ()
        self.due = False  # the client is to be asked before its next call
        self.given_at = -math.inf  # when a server last had them; infinite while one waits for them
        self.just_asked = False
        self._considered: Policy | None = None
        self._answer: Json | None = None
        self._folders: dict[str, None] = {}  # of earlier roots too, since a server may keep those
        self._known: trio.Event | None = None
        self._places: dict[Server, Place] = {}

    def place(self, server: Server) -> Place:
        if not self._folders:
            return server.place
        if server not in self._places:
            bases = tuple(dict.fromkeys([*server.place.bases, *self._folders]))
            self._places[server] = Place(bases, server.place.home)
        return self._places[server]

    def learn(self, answer: Json) -> None:
        self.uris = tuple(root["uri"] for root in objects(answer.get("roots")) if isinstance(root.get("uri"), str))
        self._folders |= dict.fromkeys(filter(None, map(_folder, self.uris)))
        self._answer, self._places = answer, {}
        if self._known is not None:
            self._known.set()

    def consider(self, policy: Policy) -> None:
        """Asking a modern client costs a round trip within a call, so it is done once, and only if a rule needs it."""
        if policy is not self._considered and self._answer is None:
            self._considered = policy
            self.due = self.due or any(needs_bases(rule.match) for rule in policy.rules)

    async def fetch(self, ask: Callable[[Json], Awaitable[Json]], tell_servers: Callable[[str, Json], None]) -> None:
        """Ask the client, on the way to its call."""
        self.due = False
        with trio.move_on_after(ANSWER_S), contextlib.suppress(RpcError):
            await ask({"roots": QUESTION})
        if self._known is not None:  # the legacy server that asked has been waiting, or has given up
            self.just_asked = True
            tell_servers("notifications/roots/list_changed", {})
            await trio.sleep(ROOTS_SETTLE_S)
            self.just_asked = False
        else:
            await trio.sleep_until(min(self.given_at, trio.current_time()) + ROOTS_SETTLE_S)

    async def when_known(self) -> Json:
        """For a legacy server that asks outside any call, when a modern client can be asked only within one."""
        if self._answer is None:
            self.due = True
            if self._known is None:
                self._known = trio.Event()
            await self._known.wait()
        return self._answer or {}


def _folder(uri: str) -> str:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return ""
    path = unquote(parts.path)
    return path.rstrip("/") or "/" if parts.scheme in ("file", "") and path.startswith("/") else ""
