"""Which names have changed since the last look, as inotify reports it."""

import fcntl
import os
import re
import sys
import termios

from wardn.revert.snapshots.entries import is_within

# Others, such as NFS, FUSE and a virtual machine's shared folders, report only some changes or none.
_LOCAL = frozenset(b"ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs tmpfs overlay".split())


def can_watch(root: bytes) -> bool:
    """Whether the root, and every file system that is mounted inside it, is known to report each change."""
    try:
        with open("/proc/self/mounts", "rb") as file:
            rows = [line.split() for line in file]
    except OSError:
        return False
    kinds = {re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), row[1]): row[2] for row in rows}
    holder = max((point for point in kinds if is_within(root, point)), key=len, default=None)
    inside = {kind for point, kind in kinds.items() if point == holder or is_within(point, root)}
    return sys.platform == "linux" and holder is not None and inside <= _LOCAL


class Watcher:
    """Each method raises OSError once the system has no more watches to give."""

    def __init__(self, root: bytes) -> None:
        from inotify_simple import INotify, flags

        self._root = root
        self._inotify = INotify(nonblocking=True)
        self._folders: dict[int, bytes] = {}
        self._mask = (
            flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.MODIFY | flags.CLOSE_WRITE
            | flags.ATTRIB | flags.MOVE_SELF | flags.ONLYDIR | flags.DONT_FOLLOW
        )  # fmt: skip
        self._lost, self._removed = flags.Q_OVERFLOW | flags.UNMOUNT, flags.IGNORED

    def watch(self, folder: bytes) -> None:
        """Call it before the folder is listed, so that nothing falls between the two."""
        try:
            self._folders[self._inotify.add_watch(folder, self._mask)] = folder  # a moved folder keeps its number
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return  # its parent reports when that changes

    def has_events(self) -> bool:
        """It takes a microsecond, and any thread may ask."""
        try:
            return any(fcntl.ioctl(self._inotify, termios.FIONREAD, bytes(4)))
        except (OSError, ValueError):  # it has been closed
            return True

    def drain(self) -> dict[bytes, set[bytes]] | None:
        """The names by folder, or None if only a scan can tell."""
        names: dict[bytes, set[bytes]] = {}
        complete = True
        for number, mask, _, name in self._inotify.read(timeout=0):
            folder = self._folders.pop(number, None) if mask & self._removed else self._folders.get(number)
            if mask & self._lost or (folder == self._root and not name):
                complete = False
            elif folder and name:
                names.setdefault(folder, set()).add(os.fsencode(name))
        return names if complete else None

    def close(self) -> None:
        self._inotify.close()
