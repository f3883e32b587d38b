"""One namespace for the tools, or the prompts, of many servers."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from wardn.mcp.config.spec import ServerSpec

MAX_NAME = 48  # clients add a prefix of their own, and stop at 64
SEPARATOR = "__"


class Names:
    """A name, once given, keeps its owner for the whole run, so a late collider is the one to take a prefix."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()

    def of(self, server: str, name: str) -> str:
        return self._given[server, name]

    def assign(self, offered: Iterable[tuple[ServerSpec, str]]) -> None:
        """Name whatever has no name yet. Those that come together and collide all take a prefix."""
        new = [(spec, name) for spec, name in offered if (spec.name, name) not in self._given]
        wanted = Counter(name for spec, name in new if not spec.prefix)
        for spec, name in new:
            if name not in self._taken and (spec.prefix == "" or (spec.prefix is None and wanted[name] == 1)):
                self._give(spec, name, name)
        for spec, name in new:
            if (spec.name, name) not in self._given:
                self._give(spec, name, next(free for free in _prefixed(spec, name) if free not in self._taken))

    def _give(self, spec: ServerSpec, name: str, public: str) -> None:
        self._given[spec.name, name] = public
        self._taken.add(public)


def _prefixed(spec: ServerSpec, name: str) -> Iterator[str]:
    """Candidates, best first. What must be cut is cut from the server's part, and a checksum keeps it distinct."""
    prefix, tail = _safe(spec.prefix or spec.name), _safe(name)
    joint = "" if spec.prefix and spec.prefix[-1] in "_-" else SEPARATOR
    if len(prefix + joint + tail) <= MAX_NAME:
        yield prefix + joint + tail
    tail = tail[: MAX_NAME - 16]
    checksum = 0
    while True:
        checksum = zlib.crc32(f"{spec.name}\0{name}".encode(errors="replace"), checksum)
        ending = f"-{checksum:08x}"[:7] + SEPARATOR + tail
        yield prefix[: MAX_NAME - len(ending)] + ending


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
