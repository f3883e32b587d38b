"""A set of edits to settings files: shown first, then written with a backup of each."""

import difflib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import installed_path, state_folder
from wardn.hooks.install.backups import Backups, prune
from wardn.hooks.install.documents import Document, open_document


class Plan:
    """The settings files that an install or uninstall has opened. They are edited in memory until `apply`."""

    def __init__(self, project: Path, *, installing: bool) -> None:
        self.project = project
        self.installing = installing
        self.notes: list[str] = []
        self.doors: list[str] = []  # the policy at each door, and what it changes there
        self.policies: list[str] = []  # the files among those policies
        self.keeps_backups = installing  # after an uninstall, only if they hold a server that is nowhere else
        self._documents: dict[Path, Document] = {}

    def open(self, path: Path) -> Document:
        if path not in self._documents:
            self._documents[path] = open_document(path)
        return self._documents[path]

    def changed(self) -> list[Document]:
        """In the order of writing: a server reaches its new file before it leaves the old one."""
        changed = [document for document in self._documents.values() if document.text != document.text_before]
        return sorted(changed, key=lambda document: _in_state_folder(document.path) != self.installing)

    def diff(self) -> Iterator[str]:
        for document in self.changed():
            if not _in_state_folder(document.path):
                old, new = document.text_before.splitlines(), document.text.splitlines()
                yield from difflib.unified_diff(old, new, str(document.path), str(document.path), lineterm="", n=2)

    def apply(self) -> Iterator[Path]:
        """Write every change, and yield the backups that are kept."""
        for document in self.changed():
            if document.before != (document.path.read_bytes() if document.path.exists() else None):
                raise WardnError(f"{document.path} changed just now; nothing was written, so run the command again")
            if not os.access(next(filter(Path.exists, [document.path, *document.path.parents])), os.W_OK):
                raise WardnError(f"{document.path} is read-only; nothing was written")
        for document in self.changed():
            backups = Backups(document.path)
            if document.before is not None:
                backup = backups.back_up(document.before)
                if self.keeps_backups:
                    yield backup
            if self.installing:
                backups.installed(document.before, document.encoded(), self.project, self.policies)
            _write(document)
        if not self.installing:
            for document in self.changed():
                Backups(document.path).forget(keep_backup=self.keeps_backups)
        prune()


def _write(document: Document) -> None:
    path = document.path.resolve()  # a link into a dotfiles folder stays a link
    if (content := document.encoded()) is None:
        path.unlink(missing_ok=True)
        return
    if _in_state_folder(document.path):
        state_folder(installed_path().name)
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    write_private(path, content)
    path.chmod(mode)


def _in_state_folder(path: Path) -> bool:
    return path.parent == installed_path()
