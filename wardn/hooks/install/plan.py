"""A set of edits to settings files: shown first, then written with a backup of each."""

import difflib
import hashlib
import os
import stat
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.hooks.install.documents import Document, open_document


def short_hash(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:8]


class History:
    """What the state folder keeps of one settings file while wardn is installed in it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._name = f"{path.name.lstrip('.')}-{short_hash(path)}"
        self._folder = state_path() / "backups" / self._name
        self.original = self._folder / f"original{path.suffix}"  # missing if install made the file
        self._written = self._folder / "written.sha256"  # of what install wrote; empty once someone else had a hand
        self._project = self._folder / "project"  # the folder that install ran in

    def untouched(self, content: bytes | None) -> bool:
        """Whether install alone has changed the file since `original`."""
        return self._written.exists() and self._written.read_text() == _digest(content)

    def project(self) -> str:
        return os.fsdecode(self._project.read_bytes()) if self._project.exists() else ""

    def back_up(self, content: bytes) -> Path:
        folder = state_folder("backups", self._name)
        backup = next(path for number in count(1) if not (path := folder / f"{number}-{self._path.name}").exists())
        write_private(backup, content)
        return backup

    def installed(self, before: bytes | None, after: bytes | None, project: Path) -> None:
        state_folder("backups", self._name)
        write_private(self._project, os.fsencode(project))
        first = not self._written.exists()
        if first and before is not None:
            write_private(self.original, before)
        write_private(self._written, _digest(after).encode() if first or self.untouched(before) else b"")

    def forget(self) -> None:
        self._written.unlink(missing_ok=True)
        self.original.unlink(missing_ok=True)


class Plan:
    def __init__(self, project: Path, *, installing: bool) -> None:
        self.project = project
        self.installing = installing
        self.notes: list[str] = []
        self._documents: dict[Path, Document] = {}

    def open(self, path: Path) -> Document:
        if path not in self._documents:
            self._documents[path] = open_document(path)
        return self._documents[path]

    def changed(self) -> list[Document]:
        """In the order of writing: a server reaches its new file before it leaves the old one."""
        changed = [document for document in self._documents.values() if document.text != document.text_before]
        return sorted(changed, key=lambda document: _is_ours(document.path) != self.installing)

    def diff(self) -> Iterator[str]:
        for document in self.changed():
            if not _is_ours(document.path):
                old, new = document.text_before.splitlines(), document.text.splitlines()
                yield from difflib.unified_diff(old, new, str(document.path), str(document.path), lineterm="", n=2)

    def apply(self) -> Iterator[Path]:
        """Write every change, and yield the backups."""
        for document in self.changed():
            if document.before != (document.path.read_bytes() if document.path.exists() else None):
                raise WardnError(f"{document.path} changed just now; nothing was written, so run the command again")
            if not os.access(next(filter(Path.exists, [document.path, *document.path.parents])), os.W_OK):
                raise WardnError(f"{document.path} is read-only; nothing was written")
        for document in self.changed():
            history = History(document.path)
            if document.before is not None:
                yield history.back_up(document.before)
            if self.installing:
                history.installed(document.before, document.encoded(), self.project)
            _write(document)
            if not self.installing:
                history.forget()


def _write(document: Document) -> None:
    path = document.path.resolve()  # a link into a dotfiles folder stays a link
    if (content := document.encoded()) is None:
        path.unlink(missing_ok=True)
        return
    if _is_ours(document.path):
        state_folder("servers")
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    write_private(path, content)
    path.chmod(mode)


def _is_ours(path: Path) -> bool:
    return path.parent == state_path() / "servers"


def _digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()
