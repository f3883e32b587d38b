"""What snapshots need to know of git. Nothing here writes to a repository, or runs anything that it configures."""

import hashlib
import os
import re
import struct
import subprocess
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from wardn.base.project import working_tree
from wardn.revert.snapshots.entries import folders_above, is_within

Part = Literal["", "object", "remote", "ref", "packed", "index", "stash", "bookkeeping", "other"]

_INSIDE = re.compile(
    rb"(.*/\.git(?:/modules/.+?(?=/(?:objects|refs|logs|lfs|[A-Z_]*HEAD|index|packed-refs)(?:/|$)))?"
    rb"(?:/worktrees/[^/]+)?)/(.+)",
    re.DOTALL,
)
_PARTS: list[tuple[Part, re.Pattern[bytes]]] = [
    ("object", re.compile(rb"(lfs/)?objects(/.*)?|sharedindex\..*")),
    ("bookkeeping", re.compile(rb".*\.lock|gc\.\w+|lfs/.*|fsmonitor.*")),
    ("remote", re.compile(rb"(logs/)?refs/remotes(/.*)?|shallow")),
    ("stash", re.compile(rb"(logs/)?refs/stash")),
    ("ref", re.compile(rb"refs/.*")),
    ("packed", re.compile(rb"packed-refs")),
    ("index", re.compile(rb"index")),
    ("bookkeeping", re.compile(rb"logs(/.*)?|ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|COMMIT_EDITMSG|info/refs")),
]
_SHA = re.compile(rb"[0-9a-f]{40}(?:[0-9a-f]{24})?")


class IndexEntry(NamedTuple):
    path: bytes
    digest: bytes
    details: bytes  # its mode, stage and flags
    mtime: int  # this and the size are of the file that git last compared; a mere refresh rewrites them
    size: int


def locate(path: bytes) -> tuple[Part, bytes, bytes]:
    """Which part of a repository a path is, the repository's folder, and the path inside that."""
    if b"/.git/" not in path or not (found := _INSIDE.fullmatch(path)):
        return "", b"", b""
    return next((part for part, pattern in _PARTS if pattern.fullmatch(found[2])), "other"), found[1], found[2]


def root_of(folder: bytes) -> bytes | None:
    return os.fsencode(found) if (found := working_tree(folder)) else None


def folder_of(root: bytes) -> bytes:
    """The repository's own folder, which a worktree or submodule names in its `.git` file."""
    pointer = _text(root + b"/.git")
    return os.path.join(root, pointer[8:]) if pointer.startswith(b"gitdir: ") else root + b"/.git"


def lies_outside(root: bytes) -> bool:
    """Whether the branches and index are kept elsewhere, as those of a linked worktree are."""
    return not is_within(os.path.realpath(folder_of(root)), root)


def head(root: bytes) -> bytes:
    """The branch that is checked out, and its commit. It differs after a commit or a switch, and only then."""
    own = folder_of(root)
    found = _text(own + b"/HEAD")
    if not found.startswith(b"ref: "):
        return found
    shared, ref = os.path.join(own, _text(own + b"/commondir")), found[5:]
    commit = _text(os.path.join(shared, ref))
    if not commit and (end := (packed := _text(os.path.join(shared, b"packed-refs")) + b"\n").find(b" %s\n" % ref)) > 0:
        commit = packed[packed.rfind(b"\n", 0, end) + 1 : end]
    return ref + b" " + commit


def ignored(root: bytes, folders: list[bytes]) -> set[bytes] | None:
    """Those of a repository's folders that git ignores, and in which it tracks nothing. None if git does not say."""
    asked = b"".join(b"./" + folder[len(root) + 1 :] + b"\0" for folder in folders)
    done = run(root, "check-ignore", "--no-index", "--stdin", "-z", given=asked)
    if done is None or done.returncode > 1:
        return None
    names = {name.removeprefix(b"./") for name in done.stdout.split(b"\0") if name}
    if names:
        tracked = run(root, "ls-files", "-z")
        if tracked is None or tracked.returncode:
            return None
        for parent in {path.rpartition(b"/")[0] for path in tracked.stdout.split(b"\0")}:
            names.difference_update([parent, *folders_above(parent)])
    return {root + b"/" + name for name in names}


def lacks_object(folder: bytes, ref_text: bytes) -> bool:
    """Whether a working repository has lost the object that a ref would name."""
    if not (found := _SHA.match(ref_text)):
        return False
    done = run(folder, "--git-dir=.", "cat-file", "-e", found[0].decode())
    return done is not None and done.returncode == 1


def objects_only_in(root: bytes, going: dict[bytes, bytes], name: bytes, staying: bytes) -> set[bytes] | None:
    """The digests that a ref reaches, and neither the text `staying` nor a ref outside `going`. None if git fails."""
    given = [*_SHA.findall(going[name]), *(b"^" + each for each in _SHA.findall(staying))]
    others = ["--not", *(f"--exclude={os.fsdecode(each)}" for each in going), "--glob=refs/*"]
    words = "rev-list", "--objects", "--no-object-names", "--ignore-missing", "--stdin", *others
    done = run(root, *words, given=b"".join(each + b"\n" for each in given))
    return None if done is None or done.returncode else {bytes.fromhex(each) for each in done.stdout.decode().split()}


def blob_digest(chunks: Iterable[bytes], size: int, width: int) -> bytes:
    digest = hashlib.new("sha1" if width == 20 else "sha256", b"blob %d\0" % size, usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def packed_refs(data: bytes) -> dict[bytes, bytes]:
    """The lines of a `packed-refs` file by ref. The header's ref is empty."""
    records = re.findall(rb"^(#.*\n|\w+ (.+)\n(?:\^.*\n)?)", data, re.MULTILINE)
    return {name: lines for lines, name in records}


def index_entries(data: bytes) -> Iterator[IndexEntry]:
    """The format is in git's `gitformat-index`. Raises ValueError for anything else."""
    try:
        magic, version, count = struct.unpack_from(">4sII", data)
        if magic != b"DIRC" or version not in (2, 3, 4):
            raise ValueError("not an index")
        width = 32 if hashlib.sha256(data[:-32]).digest() == data[-32:] else 20
        start, path = 12, b""
        for _ in range(count):
            flags = start + 40 + width
            name = flags + (4 if data[flags] & 0x40 else 2)
            details = data[start + 24 : start + 28] + bytes([data[flags] & 0xF0]) + data[flags + 2 : name]
            kept = b""
            if version == 4:  # each path begins with part of the one before
                cut = data[name] & 0x7F
                while data[name] & 0x80:
                    name += 1
                    cut = (cut + 1) << 7 | data[name] & 0x7F
                name, kept = name + 1, path[: len(path) - cut]
            end = data.index(b"\0", name)
            path = kept + data[name:end]
            seconds, nanoseconds, size = struct.unpack_from(">II20xI", data, start + 8)
            yield IndexEntry(path, data[start + 40 : flags], details, seconds * 1_000_000_000 + nanoseconds, size)
            start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    except (struct.error, IndexError):
        raise ValueError("the index is cut short") from None


def same_index(one: bytes, other: bytes) -> bool:
    try:
        return all(a[:3] == b[:3] for a, b in zip(index_entries(one), index_entries(other), strict=True))
    except ValueError:
        return False


def _text(path: bytes) -> bytes:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return (file.read() or b"").strip()
    except (OSError, ValueError):
        return b""


def run(folder: bytes, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes] | None:
    # A hook inherits variables such as GIT_INDEX_FILE, which would aim git at something else.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", "protocol.allow=never", *words]
    try:
        return subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
