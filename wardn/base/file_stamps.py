"""Telling cheaply whether a file has changed."""

import os
import time

SETTLING_NS = 50_000_000  # file times are coarse: two edits this close together may carry the same one

# () for a missing file, and None for one that changed so recently that its times prove nothing
Stamp = tuple[int, ...] | None


def stamp_of(name: str, before: Stamp = None) -> Stamp:
    """Its time of change, size and inode. `before` is its last stamp, if it has one."""
    if before == () and not os.access(name, os.F_OK):  # most stay missing, and an exception costs more
        return ()
    try:
        stat = os.stat(name)
    except OSError:
        return ()
    if 0 <= time.time_ns() - stat.st_ctime_ns < SETTLING_NS:
        return None
    return stat.st_ctime_ns, stat.st_size, stat.st_ino
