"""The secrets in a project's env files, which a door reads so that the masker knows them by value."""

import io
import os
import re
import stat
from collections import deque
from collections.abc import Iterable

from wardn.guards.secrets.known import secret_values

_ENV_FILE = re.compile(r"\.env(?:[._-].*)?|.+\.env|\.envrc|\.flaskenv|\.dev\.vars(?:\..*)?|\.secrets", re.IGNORECASE)
_TEMPLATE = re.compile(r"example|sample|template|\.dist$|\.tpl$|\.schema$", re.IGNORECASE)
_NOT_THE_PROJECTS = ("node_modules", "vendor", "venv", "site-packages", "__pycache__", "target", "build", "dist")
_SEARCHED_HIDDEN = (".devcontainer", ".vercel", ".docker", ".envs")
_DEEPEST, _MOST_FOLDERS, _LARGEST = 3, 500, 1 << 20

Stamp = tuple[int, int, int] | None


class EnvFiles:
    """The env files in and around some folders. Use it from one thread at a time.

    `paths` are the files that were read whole, so each of their secrets is in `secrets`. A secret stays there after
    an edit has removed it, since it may still work.
    """

    def __init__(self, folders: Iterable[str]) -> None:
        self.secrets: tuple[str, ...] = ()
        self.paths: frozenset[str] = frozenset()
        self._roots = list(dict.fromkeys(map(os.path.abspath, folders)))
        self._files: dict[str, Stamp] = {}
        self._folders: dict[str, Stamp] = {}
        self._search()

    def seem_edited(self) -> bool:
        """A quick check, of the files already found and the top folders alone."""
        return _differ(self._files) or any(_stamp(root) != self._folders.get(root) for root in self._roots)

    def refresh(self) -> bool:
        """Notice every edit and new file. True if that brought a new secret."""
        before = self.secrets
        if _differ(self._files) or _differ(self._folders):
            self._search()
        return self.secrets != before

    def _search(self) -> None:
        folders: dict[str, Stamp] = {}
        files: dict[str, Stamp] = {}
        home = os.path.expanduser("~")
        pending = deque((root, _DEEPEST if root in (home, "/") else 0) for root in self._roots)
        pending += ((parent, _DEEPEST) for root in self._roots for parent in _parents_in_repository(root))
        while pending and len(folders) < _MOST_FOLDERS:
            folder, depth = pending.popleft()
            if folder in folders:
                continue
            folders[folder] = _stamp(folder)
            for entry in _entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    is_hidden = entry.name.startswith(".") and entry.name not in _SEARCHED_HIDDEN
                    if depth < _DEEPEST and not is_hidden and entry.name not in _NOT_THE_PROJECTS:
                        pending.append((entry.path, depth + 1))
                elif _ENV_FILE.fullmatch(entry.name) and not _TEMPLATE.search(entry.name):
                    files[entry.path] = _stamp(entry.path)
        unchanged = {path for path in self.paths if path in files and files[path] == self._files[path]}
        read = {path: found for path in files if path not in unchanged and (found := _secrets_of(path)) is not None}
        self.secrets = tuple(dict.fromkeys([*self.secrets, *(secret for found in read.values() for secret in found)]))
        self.paths, self._files, self._folders = frozenset([*unchanged, *read]), files, folders


def project_secrets(project: str) -> tuple[str, ...]:
    """The secret values in the env files of the project in this folder."""
    return EnvFiles([project]).secrets


def _parents_in_repository(folder: str) -> list[str]:
    """The folders above this one, up to the top of its git repository. There are none outside a repository."""
    parents = []
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return []
        parents.append(folder := os.path.dirname(folder))
    return parents


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _differ(stamps: dict[str, Stamp]) -> bool:
    return any(_stamp(path) != stamp for path, stamp in stamps.items())


def _secrets_of(path: str) -> list[str] | None:
    """None if the file cannot be read. Password managers mount env files as pipes, which are left alone."""
    from dotenv.parser import parse_stream

    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
            return None
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except OSError:
        return None
    settings = []
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value:
            settings.append((binding.key, binding.value))
        elif binding.error:  # other readers of env files accept more, such as a quote that is never closed
            lines = (line.partition("=") for line in binding.original.string.splitlines())
            settings += [(name.strip(), value.strip("\"' ")) for name, _, value in lines]
    return None if "\0" in text else secret_values(settings)
