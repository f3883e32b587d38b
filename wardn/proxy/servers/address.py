"""A server as everyone but its actor sees it: a mailbox, the messages that it takes, and what it offers."""

import os
from typing import Any

import msgspec

from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import Json, member
from wardn.policy.calls import Place
from wardn.run.mailbox import Mailbox


class Offer(msgspec.Struct, frozen=True):
    hello: Json = {}  # its answer in the handshake
    tools: dict[str, Json] = {}  # less those that its entry filters out
    all_tools: frozenset[str] = frozenset()
    stale: bool = False  # it has said that `tools` is out of date
    settled: bool = False  # its first start has succeeded or failed


class Server:
    def __init__(self, spec: ServerSpec) -> None:
        self.spec, self.name = spec, spec.name
        self.place = place_of(spec)
        self.mailbox = Mailbox[Any]()
        self.offer = Offer()  # replaced by its actor

    @property
    def capabilities(self) -> Json:
        return member(self.offer.hello, "capabilities")

    def offers(self, capability: str) -> bool:
        return self.capabilities.get(capability) is not None

    def publish(self, **changes: Any) -> None:
        self.offer = msgspec.structs.replace(self.offer, **changes)


def place_of(spec: ServerSpec) -> Place:
    """Where a local server may start a relative path: its own folder, and each folder that its command names."""
    if spec.transport != "stdio":
        return Place()
    home = spec.env.get("HOME") or os.path.expanduser("~")
    cwd = os.path.abspath(spec.cwd or ".")
    words = [arg.partition("=")[2] if arg.startswith("-") else arg for arg in spec.args]
    paths = [home + word[1:] if word.partition("/")[0] == "~" else word for word in words if word]
    folders = [os.path.normpath(os.path.join(cwd, path)) for path in paths]
    return Place(tuple(dict.fromkeys([cwd, *filter(os.path.isdir, folders)])), home)


# Besides the governor's `Forward`, `Read` and `Abandon`, a server's actor takes these. `modern` is the client's era.


class Open(msgspec.Struct):
    """Answered once a client with this greeting can be served, or it is clear that it cannot."""

    greeting: Greeting
    ref: int = 0


class Relist(msgspec.Struct):
    """Read the tool list again, unless it is younger than `fresh_s`."""

    modern: bool
    fresh_s: float
    ref: int = 0


class CatchUp(msgspec.Struct):
    """Answered once a stale tool list has been read again, or has had its time."""

    ref: int = 0


class ListAll(msgspec.Struct):
    """Answered with every entry of a list, or with None while the server is down."""

    modern: bool
    method: str
    key: str
    ref: int = 0


class Relay(msgspec.Struct):
    """Pass on a client's request that needs no verdict. Answered with the `Answer`."""

    id: int
    params: Json
    ref: int = 0


class CallTool(msgspec.Struct):
    """A step of a revert, which no client asked for. Answered with the tool's result."""

    tool: str
    args: Json
    ref: int = 0


class Subscribe(msgspec.Struct):
    """Each one needs its `Unsubscribe`, even if the server refuses it."""

    modern: bool
    uri: str
    ref: int = 0


class Unsubscribe(msgspec.Struct):
    modern: bool
    uri: str


class SetLogLevel(msgspec.Struct):
    level: str


class Notify(msgspec.Struct):
    """A client's notification. Only legacy servers get it."""

    method: str
    params: Json


class HangUp(msgspec.Struct):
    ref: int = 0
