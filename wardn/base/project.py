"""Which project a folder belongs to."""

import contextlib
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.home import state_folder, state_path

_MARKS = "roots"
_MARK_LASTS_S = 14 * 24 * 3600
_HEAD = re.compile(rb"ref:\s*refs/|[0-9a-fA-F]{40}")

AnyPath = str | bytes | Path


def current_folder() -> str:
    """Also where a session has deleted it under the person's shell."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        if not os.path.isabs(named := os.environ.get("PWD", "")):
            raise
        return os.path.realpath(named)


def project_root(folder: AnyPath) -> Path:
    """The root of the repository that holds a folder, else the folder."""
    return repository_root(folder) or _real(folder)


def repository_root(folder: AnyPath) -> Path | None:
    """The nearest working tree, also one whose `.git` a session has destroyed, unless that is a shared folder."""
    root = next((each for each in _upwards(folder) if _is_working_tree(each) or _is_marked(each)), None)
    return None if root is None or _is_shared(root) else root


def working_tree(folder: AnyPath) -> Path | None:
    """What `git rev-parse --show-toplevel` would say, without git's variables and whoever owns the repository."""
    return next(filter(_is_working_tree, _upwards(folder)), None)


def possible_roots(folder: AnyPath) -> list[Path]:
    """Where a session that covered this folder had its root, nearest first. Without git, that may be any above it."""
    if root := repository_root(folder):
        return [root]
    real = _real(folder)
    return [real, *(each for each in real.parents if not _is_shared(each))]


def holds_home(folder: AnyPath) -> bool:
    return _real(os.path.expanduser("~")).is_relative_to(os.fsdecode(folder))


@contextlib.contextmanager
def root_kept(root: Path) -> Iterator[None]:
    """Mark a root during a session. If the session destroys its `.git`, the mark keeps it a root for two weeks."""
    mark = None
    if _is_working_tree(root):
        with contextlib.suppress(OSError, WardnError):  # the snapshots report a state folder that cannot be used
            for old in state_folder(_MARKS).iterdir():
                if not _is_recent(old):
                    old.unlink(missing_ok=True)
            (mark := state_folder(_MARKS) / f"{_digest(root)}.{os.urandom(8).hex()}").touch(0o600)
    try:
        yield
    finally:
        if mark and _is_working_tree(root):
            with contextlib.suppress(OSError):
                mark.unlink()


def _real(folder: AnyPath) -> Path:
    return Path(os.path.realpath(os.fsdecode(folder)))


def _upwards(folder: AnyPath) -> Iterator[Path]:
    """Like git, it does not leave the folder's file system."""
    real, devices = _real(folder), set()
    for each in (real, *real.parents):
        with contextlib.suppress(OSError):
            devices.add(each.stat().st_dev)
        if len(devices) > 1:
            return
        yield each


def _is_working_tree(folder: Path) -> bool:
    """Git looks no further than a `.git` file, wherever that points, and passes over a folder that is no repository."""
    git = folder / ".git"
    if not os.path.isdir(git):
        return _start_of(git).startswith(b"gitdir: ")
    has_head = os.path.islink(git / "HEAD") or _HEAD.match(_start_of(git / "HEAD"))
    return bool(has_head) and os.path.isdir(git / "objects") and os.path.isdir(git / "refs")


def _start_of(path: Path) -> bytes:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return file.read(256) or b""
    except OSError:
        return b""


def _is_shared(folder: Path) -> bool:
    """The home folder, those above it and the likes of /tmp hold many projects."""
    try:
        return holds_home(folder) or bool(folder.stat().st_mode & stat.S_ISVTX)
    except OSError:
        return False


def _is_marked(folder: Path) -> bool:
    try:
        return any(map(_is_recent, (state_path() / _MARKS).glob(f"{_digest(folder)}.*")))
    except OSError:
        return False


def _is_recent(mark: Path) -> bool:
    try:
        return time.time() - mark.stat().st_mtime < _MARK_LASTS_S
    except OSError:
        return False


def _digest(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]


def typed_paths(given: str) -> set[str]:
    """A path or glob from a command line, and the same with its folders' links followed, as changes are recorded."""
    folder, name = os.path.split(given := os.path.expanduser(given))
    real = os.path.realpath(folder)
    return {given} if real == os.path.abspath(folder) else {given, os.path.join(real, name)}
