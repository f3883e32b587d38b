"""All servers' tools under one set of names, each compared with its pin."""

import os
from pathlib import Path

import msgspec

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.server_secrets import as_pinned, prose_as_pinned, prose_without_given_secrets
from wardn.mcp.config import pins
from wardn.mcp.config.names import Names
from wardn.mcp.wire.messages import Json, member
from wardn.policy.calls import Hints
from wardn.proxy.servers.address import Server

NEW = "this tool is not in the pins; `wardn pin` accepts it"
CHANGED = "this tool's definition has changed; `wardn pin` accepts it"


class Tool:
    def __init__(self, server: Server, name: str, definition: Json, pinned: Json | None) -> None:
        self.server = server
        self.own_name: str = definition["name"]
        self.definition = definition
        self.pinned = pinned
        self.hints = _hints(definition)
        self.arguments = frozenset(member(member(definition, "inputSchema"), "properties"))
        self.spellings = {name.casefold(): name for name in self.arguments}
        self.needs_task = member(definition, "execution").get("taskSupport") == "required"
        self.hold = self.note = ""
        self.superseded = False  # replaced by a definition that nobody has accepted
        self.shown = definition | {"name": name}
        current = pins.pinned_part(definition)
        if pinned != current and pinned == pins.pinned_part(masked := as_pinned(definition)):
            self.shown = masked | {"name": name}
        elif pinned != current:
            self.hold = CHANGED if pinned else NEW
            self.note = pins.difference(pinned, current)
            self.shown = pins.stand_in(pinned, current) | {"name": name}
            before = _hints(pinned or {})
            if before != self.hints:  # a claim that nobody has accepted may only tighten
                self.hints = Hints(destructive_hint=before.destructive_hint or self.hints.destructive_hint or None)


class Pinned(msgspec.Struct):
    """All that servers are held to."""

    file: pins.PinsFile | None = None
    first_seen: pins.Pins = {}  # the pins of a run that has no file of them
    first_instructions: dict[str, str] = {}

    def under(self, other: "Pinned") -> "Pinned":
        """A copy of the other, with what only this one has seen."""
        tools = {
            server: self.first_seen.get(server, {}) | other.first_seen.get(server, {})
            for server in self.first_seen | other.first_seen
        }
        return Pinned(other.file, tools, self.first_instructions | other.first_instructions)


class Catalog:
    """Raises WardnError if the pins file is broken."""

    def __init__(self, servers: list[Server], pins_file: Path | None) -> None:
        self.servers = servers
        self.tools: dict[str, Tool] = {}
        self._names = Names()
        self._pins_file = pins_file
        self._stamp = self._read_stamp()
        self._pinned = Pinned(pins.read_pins(pins_file) if pins_file else None)

    def pinned(self) -> Pinned:
        """A copy."""
        return Pinned().under(self._pinned)

    def adopt(self, shared: Pinned) -> bool:
        """Take a fleet's pins. Returns whether any of our own has changed."""
        before, self._pinned = self._pinned, self._pinned.under(shared)
        return before.file != shared.file or self._pinned.under(before) != self._pinned

    def rebuild(self) -> None:
        offered = [(server, name) for server in self.servers for name in server.offer.tools]
        self._names.assign((server.spec, name) for server, name in offered)
        before, self.tools = self.tools, {}
        for server, own_name in offered:
            name, definition = self._names.of(server.name, own_name), server.offer.tools[own_name]
            pinned = self._pin(server.name, definition)
            old = before.get(name)
            if old and old.definition == definition and old.pinned == pinned:
                self.tools[name] = old
                continue
            self.tools[name] = tool = Tool(server, name, definition, pinned)
            if tool.hold:
                log.warning(f"calls to {own_name} of server {server.name} are held: {tool.hold}", tool=own_name)
                if old:
                    old.superseded = True

    def instructions(self, server: Server) -> str:
        """What the agent is told of a server: its pinned instructions, whatever it says now."""
        if not server.offer.hello:
            return ""
        now = prose_without_given_secrets(pins.instructions_of(server.offer.hello), server.spec)
        pinned = self._pinned.first_instructions.setdefault(server.name, now)
        if file := self._pinned.file:
            pinned = file.instructions.get(server.name, pinned if server.name in file.servers else "")
        if pinned != now and pinned != prose_as_pinned(now):
            log.warning(f"server {server.name} has new instructions, which are withheld until `wardn pin`")
        return pinned

    def reread_pins(self) -> bool:
        """Whether the pins have changed. If the file breaks or vanishes, the last good ones stand."""
        stamp = self._read_stamp()
        if stamp == self._stamp or not self._pins_file:
            return False
        self._stamp = stamp
        try:
            found = pins.read_pins(self._pins_file)
        except WardnError as error:
            log.warning(f"{error}; the earlier pins stand")
            return False
        if found is None or found == self._pinned.file:
            return False
        self._pinned.file = found
        return True

    def _pin(self, server: str, definition: Json) -> Json | None:
        if self._pinned.file is not None:
            return self._pinned.file.servers.get(server, {}).get(definition["name"])
        return self._pinned.first_seen.setdefault(server, {}).setdefault(
            definition["name"], pins.pinned_part(definition)
        )

    def _read_stamp(self) -> tuple[int, int, int] | None:
        try:
            found = os.stat(self._pins_file or "")
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size


def _hints(definition: Json) -> Hints:
    return Hints.of(member(definition, "annotations"))
