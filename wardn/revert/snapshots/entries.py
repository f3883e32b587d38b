"""What was at a path at one moment."""

import os
import stat
from collections.abc import Iterator
from typing import Annotated

import msgspec

HEAD = b""  # in the log, this path stands for the branch and commit that are checked out

# Why there is no copy. Each completes "it ...".
REBUILDABLE = "is a dependency or build folder that git ignores"
EXCLUDED = "is named by snapshots.exclude"
TOO_LARGE = "is over 100 MB"
NO_ROOM = "did not fit in the store"
UNREADABLE = "could not be read"
SPECIAL = "is a socket, pipe or device"
FORGOTTEN = "was purged by `wardn snapshots forget`"


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    mode: Annotated[int, msgspec.Meta(ge=0, le=0o177777)] = 0  # with the file's type; 0 if nothing was there
    size: int = 0
    mtime: int = 0
    ctime: int = 0
    inode: int = 0
    links: int = 0
    uid: int = 0
    gid: int = 0
    content: bytes = b""  # a link's target, or the digests of a file's chunks
    unsaved: str = ""
    listed: bool = False  # of a folder: the store knows each name in it, so any other name is proved absent

    @classmethod
    def of(cls, found: os.stat_result, content: bytes = b"", unsaved: str = "", *, listed: bool = False) -> "Entry":
        if stat.S_ISDIR(found.st_mode):  # its size and times move with what it holds
            return cls(found.st_mode, 0, 0, 0, found.st_ino, 0, found.st_uid, found.st_gid, b"", unsaved, listed)
        return cls(
            found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino, found.st_nlink,
            found.st_uid, found.st_gid, content, unsaved,
        )  # fmt: skip

    @property
    def exists(self) -> bool:
        return self.mode != 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def left_out(self) -> bool:
        """Whether it is a folder that passes do not go into."""
        return self.is_folder and self.unsaved in (REBUILDABLE, EXCLUDED)

    @property
    def identity(self) -> tuple[int, int, int]:
        """Tells a content from another where there is no copy to compare."""
        return self.size, self.mtime, self.inode

    @property
    def stamp(self) -> int:
        return hash((self.mode, self.size, self.mtime, self.ctime, self.inode))

    def same_content(self, other: "Entry") -> bool:
        if stat.S_IFMT(self.mode) != stat.S_IFMT(other.mode):
            return False
        if self.is_folder or not (self.unsaved or other.unsaved):
            return self.content == other.content
        return self.identity == other.identity

    def same(self, other: "Entry") -> bool:
        return self.mode == other.mode and self.same_content(other)


ABSENT = Entry()


class Change(msgspec.Struct, gc=False):
    id: int  # its place in the store's log
    path: bytes
    before: Entry
    after: Entry
    revert: int = 0  # the revert that made it, if one did
    undone_by: int = 0  # the change with which a revert took it back


def stamp_of(found: os.stat_result) -> int:
    """`Entry.stamp`, without making the entry."""
    return hash((found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))


def lstat(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_within(path: bytes, folder: bytes) -> bool:
    return path == folder or path.startswith(folder.rstrip(b"/") + b"/")


def folders_above(path: bytes) -> Iterator[bytes]:
    """Nearest first, without `/`."""
    while path := path.rpartition(b"/")[0]:
        yield path


def shown(path: bytes, root: bytes, errors: str = "backslashreplace") -> str:
    """Relative to the root if it lies inside. Bytes that are no UTF-8 are spelled as escapes."""
    return (b"." if path == root else path.removeprefix(root + b"/")).decode(errors=errors)
