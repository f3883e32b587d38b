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


class Links:
    """Follows paths at one moment, so that each folder is looked at once. Calls that arrive together may share one."""

    def __init__(self) -> None:
        self._folders: dict[tuple[str, int], tuple[str | None, bool]] = {}

    def among(self, texts: list[str], operands: list[str], place: Place) -> tuple[Link, ...]:
        """The links among a call's paths. A shell's `operands` may be patterns."""
        found: list[Link] = []
        for text in dict.fromkeys(texts + operands):
            found += self._links(text, text, place)
        names_left = MAX_NAMES
        for pattern in dict.fromkeys(operands) if operands else ():
            if is_glob(pattern) and "**" not in pattern:  # that is how `find` walks, which follows no link
                names = list(itertools.islice(_expanded(pattern, place), names_left + 1))
                if (names_left := names_left - len(names)) < 0:
                    raise Unreadable(f"its patterns match more than {MAX_NAMES:,} names")
                found += (link for name in sorted(names) for link in self._links(pattern, name, place))
        return tuple(dict.fromkeys(found)) if found else ()

    def _links(self, written: str, text: str, place: Place) -> list[Link]:
        found: list[Link] = []
        # The system follows a link before the `..` behind it, while many servers resolve `..` first.
        for path in dict.fromkeys([text, *paths.spellings(text)]) if ".." in text or ":" in text else (text,):
            if ":" in path or "~" in path:
                path = place.home + path[1:] if paths.starts_at_home(path) else paths.local(path)
            if path[:1] == "/":
                base = next((each for each in place.bases if path.startswith(each + "/")), "")
                found += self._followed(written, path, path, base)
            else:
                for base in place.bases:
                    found += self._followed(written, path, f"{base}/{path}", base)
        return found

    def _followed(self, written: str, path: str, full: str, base: str) -> list[Link]:
        """The `full` path lies under `base`, which may be empty."""
        end = max(full.rfind("/"), len(base))
        folder = full[:end], len(base)
        via, exists = self._folders.get(folder) or self._folders.setdefault(folder, _last_link(*folder, None))
        if exists:
            via, _ = _last_link(full, end, via)
        if via is None or (not via and _real(base) == base):
            return []
        real, real_base, found = os.path.realpath(full), _real(base), []
        if via:
            inside = paths.beneath([real], [real_base]) if base else []
            target = real
            if inside:  # then it is written as the path was, from the base or from the root
                target = f"{base}/{inside[0]}" if path.startswith("/") else inside[0]
            found.append(Link(written, target, paths.normalise(via)))
        return found if real_base == base else [*found, Link(written, real)]


def _expanded(pattern: str, place: Place) -> Iterator[str]:
    if paths.starts_at_home(pattern):
        pattern = escape_glob(place.home) + pattern[1:]
    for base in place.bases[: 1 if pattern.startswith("/") else None]:
        yield from glob.iglob(pattern, root_dir=base)


def _last_link(path: str, end: int, found: str | None) -> tuple[str | None, bool]:
    """Go on along a path from its first `end` characters. Returns the last link so far, and whether all of it exists.

    In place of a link, "" says that there was none, and None that nothing on the way exists.
    """
    while end < len(path):
        end = slash if (slash := path.find("/", end + 1)) > 0 else len(path)
        try:
            found = path[:end] if stat.S_ISLNK(os.lstat(path[:end]).st_mode) else found or ""
        except (OSError, ValueError):  # a file that is about to be made, or text that is no path
            return found, False
    return found, True


@functools.lru_cache(1024)
def _real(base: str) -> str:
    return base and os.path.realpath(base)
