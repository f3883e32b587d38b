"""The targets whose latest change stays. Earlier changes to them must stay too.

Their own checks are not enough: a person may have put back the very text that an earlier call wrote.
"""

import posixpath
from collections.abc import Iterator

from wardn.revert import files
from wardn.revert.changes import Change, read_key
from wardn.revert.servers import Server


class Blockers:
    """The changes on one server that were not undone. Each target maps to the seq of the call that changed it."""

    def __init__(self) -> None:
        self._reads: dict[bytes, int] = {}
        self._unresolved: list[tuple[str, int]] = []  # only a running server can say where a path leads
        self._paths: dict[str, int] = {}
        self._folders: dict[str, int] = {}  # those above `_paths`

    def add(self, change: Change) -> None:
        if change.capture and change.capture.args:
            self._reads[read_key(change.capture.tool, change.capture.args)] = change.seq
        self._unresolved += [(path, change.seq) for path in _paths(change)]

    def blocking(self, change: Change, server: Server) -> int | None:
        """The seq of a later call that changed one of this call's targets, and was not undone."""
        for written, seq in self._unresolved:
            self._paths[path := server.resolve(written)] = seq
            self._folders.update(dict.fromkeys(_folders(path), seq))
        self._unresolved.clear()
        found = [self._reads.get(read_key(change.capture.tool, change.capture.args))] if change.capture else []
        for path in map(server.resolve, _paths(change)):
            found += [self._folders.get(path), *map(self._paths.get, [path, *_folders(path)])]
        return next(filter(None, found), None)


def _paths(change: Change) -> list[str]:
    read = files.path_read(change.capture.tool, change.capture.args) if change.capture else None
    return [*(files.moved(change.tool, change.args) or ()), *filter(None, [read])]


def _folders(path: str) -> Iterator[str]:
    while path != (path := posixpath.dirname(path)):
        yield path
