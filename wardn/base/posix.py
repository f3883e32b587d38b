"""Everything that only POSIX systems offer. A port to another system starts and ends here."""

import fcntl
import os

sync_data = getattr(os, "fdatasync", os.fsync)


def try_lock(fd: int) -> bool:
    """Take the file's exclusive lock, which lasts until it is closed or the process dies."""
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync_folder(folder: os.PathLike[str]) -> None:
    """Make a new or renamed file's name survive a power cut."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
