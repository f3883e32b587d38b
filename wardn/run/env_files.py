"""The secrets in a project's env files, which a door reads so that the masker knows them by value."""

import contextlib
import io
import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wardn.base.file_stamps import Stamp, stamp_of
from wardn.base.project import project_root
from wardn.guards.secrets.known import secret_values

_ENV_FILE = re.compile(r"\.env(?:[._-].*)?|.+\.env|\.envrc|\.flaskenv|\.dev\.vars(?:\..*)?|\.secrets", re.IGNORECASE)
_TEMPLATE = re.compile(r"example|sample|template|\.dist$|\.tpl$|\.schema$", re.IGNORECASE)
_NOT_THE_PROJECTS = ("node_modules", "vendor", "venv", "site-packages", "__pycache__", "target", "build", "dist")
_SEARCHED_HIDDEN = (".devcontainer", ".vercel", ".docker", ".envs")
_SEARCH_EVERY_S = 1.0
_DEEPEST, _MOST_FOLDERS, _LARGEST = 3, 500, 1 << 20


class _Folder(NamedTuple):
    stamp: Stamp
    folders: list[str]
    env_files: list[str]


class EnvFiles:
    """The env files in and around some folders. Use it from one thread at a time.

    `paths` are the files that were read whole, so each of their secrets is in `secrets`. A secret stays there after
    an edit has removed it, since it may still work.
    """

    def __init__(self, folders: Iterable[str]) -> None:
        self.secrets: tuple[str, ...] = ()
        self.paths: frozenset[str] = frozenset()
        self._roots = list(dict.fromkeys(map(os.path.abspath, folders)))
        self._parents = [parent for root in self._roots for parent in _parents_in_repository(root)]
        self._files: dict[str, Stamp] = {}
        self._folders: dict[str, _Folder] = {}
        self.refresh()

    def is_due(self) -> bool:
        """Whether to refresh. It costs one `stat` for each file, and a new file is noticed a second later at most."""
        if not self._roots:
            return False
        stamps = list(self._files.values())
        return time.monotonic() > self._due_at or None in stamps or list(map(stamp_of, self._files, stamps)) != stamps

    def refresh(self) -> bool:
        """Notice every edit and new file. True if that brought a new secret."""
        before, found = self.secrets, self._search()
        usual = [os.path.join(root, ".env") for root in self._roots]  # watched before it exists
        files = {path: stamp_of(path) for path in [*found, *usual]}
        unchanged = {path for path in self.paths if files.get(path) and files[path] == self._files[path]}
        read = {path: _secrets_of(path) for path in found if path not in unchanged}
        self.secrets = tuple(dict.fromkeys([*before, *(secret for each in read.values() for secret in each or ())]))
        self.paths = frozenset([*unchanged, *(path for path in read if read[path] is not None)])
        self._files, self._due_at = files, time.monotonic() + _SEARCH_EVERY_S
        return self.secrets != before

    def _search(self) -> list[str]:
        """The env files, nearest first. Only the folders that have changed are listed again."""
        folders: dict[str, _Folder] = {}
        too_wide = (os.path.expanduser("~"), "/")
        pending = deque((root, _DEEPEST if root in too_wide else 0) for root in self._roots)
        pending += ((parent, _DEEPEST) for parent in self._parents)
        while pending and len(folders) < _MOST_FOLDERS:
            path, depth = pending.popleft()
            if path not in folders:
                known, stamp = self._folders.get(path), stamp_of(path)
                folders[path] = known if known and stamp and known.stamp == stamp else _listed(path, stamp)
                pending += ((folder, depth + 1) for folder in folders[path].folders if depth < _DEEPEST)
        self._folders = folders
        return [file for folder in folders.values() for file in folder.env_files]


def project_secrets(project: str) -> tuple[str, ...]:
    """The secret values in the env files of the project in this folder."""
    return EnvFiles([project]).secrets


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(name)) and not _TEMPLATE.search(name)


def secret_names(path: str) -> list[str]:
    """The variables of an env file that hold a secret."""
    return [name for name, value in settings_of(path) or () if secret_values([(name, value)])]


def _parents_in_repository(folder: str) -> list[str]:
    """The folders above this one, up to the top of its git repository. There are none outside a repository."""
    root = project_root(folder)
    return [str(each) for each in Path(os.path.realpath(folder)).parents if each.is_relative_to(root)]


def _listed(path: str, stamp: Stamp) -> _Folder:
    folders, env_files = [], []
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if name in _SEARCHED_HIDDEN or not (name.startswith(".") or name in _NOT_THE_PROJECTS):
                    folders.append(entry.path)
            elif is_env_file(name):
                env_files.append(entry.path)
    return _Folder(stamp, sorted(folders), sorted(env_files))


def _secrets_of(path: str) -> list[str] | None:
    settings = settings_of(path)
    return None if settings is None else secret_values(settings)


def settings_of(path: str) -> list[tuple[str, str]] | None:
    """None if the file cannot be read. Password managers mount env files as pipes, which are left alone."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
            return None
        with open(path, "rb") as file:
            return settings_in(file.read())
    except OSError:
        return None


def settings_in(data: bytes) -> list[tuple[str, str]] | None:
    from dotenv.parser import parse_stream

    if len(data) > _LARGEST:
        return None
    text = data.decode("utf-8-sig", "replace")
    settings = []
    for binding in parse_stream(io.StringIO(text, None)):
        if binding.key and binding.value:
            settings.append((binding.key, binding.value))
        elif binding.error:  # other readers of env files accept more, such as a quote that is never closed
            lines = (line.partition("=") for line in binding.original.string.splitlines())
            settings += [(name.strip(), value.strip("\"' ")) for name, _, value in lines]
    return None if "\0" in text else settings
