"""Where a call's paths lead."""

import functools
import glob
import itertools
import os
import stat
from collections.abc import Iterator

from wardn.disk.limits import MAX_NAMES, Unreadable
from wardn.policy import paths
from wardn.policy.calls import Link, Place
from wardn.policy.patterns import escape_glob, is_glob


def links_of(texts: list[str], operands: list[str], place: Place) -> tuple[Link, ...]:
    """The links among a call's paths. A shell's `operands` may be patterns."""
    found: dict[Link, None] = {}
    room = MAX_NAMES
    for text in dict.fromkeys(texts + operands):
        for link in _links(text, text, place):
            found[link] = None
    for pattern in dict.fromkeys(operands):
        if is_glob(pattern) and "**" not in pattern:  # that is how `find` walks, which follows no link
            names = list(itertools.islice(_expanded(pattern, place), room + 1))
            if (room := room - len(names)) < 0:
                raise Unreadable(f"its patterns match more than {MAX_NAMES:,} names")
            found |= dict.fromkeys(link for name in sorted(names) for link in _links(pattern, name, place))
    return tuple(found)


def _expanded(pattern: str, place: Place) -> Iterator[str]:
    if paths.starts_at_home(pattern):
        pattern = escape_glob(place.home) + pattern[1:]
    for base in place.bases[: 1 if pattern.startswith("/") else None]:
        yield from glob.iglob(pattern, root_dir=base)


def _links(written: str, text: str, place: Place) -> Iterator[Link]:
    # The system follows a link before the `..` behind it, while many servers resolve `..` first.
    spellings = (text,) if ".." not in text and ":" not in text else dict.fromkeys([text, *paths.spellings(text)])
    for spelling in spellings:
        path = place.home + spelling[1:] if paths.starts_at_home(spelling) else paths.local(spelling)
        for base in place.bases[: 1 if path.startswith("/") else None]:
            if path.startswith("/"):
                base = next((each for each in place.bases if path.startswith(each + "/")), "")
            yield from _followed(written, path, base)


def _followed(written: str, path: str, base: str) -> Iterator[Link]:
    """`path` starts at `base`, or lies under it, or `base` is empty."""
    full = path if path.startswith("/") else f"{base}/{path}"
    real_base = _real(base)
    via = _last_link(full, len(base))
    if not via and (via is None or real_base == base):
        return
    real = os.path.realpath(full)
    if via:
        inside = paths.beneath([real], [real_base]) if base else []
        target = real if not inside else f"{base}/{inside[0]}" if path.startswith("/") else inside[0]
        yield Link(written, target, paths.normalise(via))
    if real_base != base:
        yield Link(written, real)


def _last_link(path: str, start: int) -> str | None:
    """The last link on the way to a path, past its first `start` characters. None if nothing of that part exists."""
    found = None
    end = start
    while end < len(path):
        end = slash if (slash := path.find("/", end + 1)) > 0 else len(path)
        try:
            found = path[:end] if stat.S_ISLNK(os.lstat(path[:end]).st_mode) else found or ""
        except (OSError, ValueError):  # a file that is about to be made, or text that is no path
            break
    return found


@functools.lru_cache(1024)
def _real(base: str) -> str:
    return base and os.path.realpath(base)
