"""The readings of a path. No file is looked at."""

import functools
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

from wardn.policy.calls import Place

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,31})://([^/]*)(.*)", re.DOTALL)
_PATH_WORDS = frozenset({"path", "paths", "file", "files", "filename", "filenames", "filepath", "dir", "dirs"}) | {
    "directory", "directories", "folder", "folders", "cwd", "workdir",
}  # fmt: skip
_PATH_NAMES = frozenset({"source", "sources", "src", "destination", "dest", "dst", "target", "uri", "file_name"})
_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z0-9]+|[A-Z]+)\Z")


def is_path_name(key: str) -> bool:
    """Whether an argument of this name holds a path: `path`, `file_path`, `targetDir`, `destination`..."""
    return key in _PATH_NAMES or _ends_in_path_word(key[-16:])


@functools.lru_cache(1024)
def _ends_in_path_word(text: str) -> bool:
    last = _LAST_WORD.search(text)
    return last is not None and last[0].lower() in _PATH_WORDS


def normalise(path: str) -> str:
    """Resolve `.`, `..` and doubled slashes, keeping a URL's scheme and host and a final slash."""
    if "/." not in path and "//" not in path and "./" not in path:
        return path
    if url := "://" in path[:40] and _URL.match(path):
        return f"{url[1]}://{url[2]}{normalise(url[3])}"
    if path.startswith("~/"):  # `~/../x` leaves the home folder; it must not collapse to `x`
        rest = normalise(path[2:].lstrip("/"))
        return "~" if rest == "." else f"~/{rest.removeprefix('./')}"
    clean = posixpath.normpath(path)
    if clean.startswith("//"):
        clean = clean[1:]
    return clean + "/" if path.endswith("/") and clean != "/" else clean


def composed(path: str) -> str:
    """To macOS and to the reference filesystem server, `é` and `e` with an accent after it name the same file."""
    return path if path.isascii() else unicodedata.normalize("NFC", path)


def folded(path: str) -> str:
    """The usual file systems of macOS and Windows take all that folds alike for one name."""
    return path.lower() if path.isascii() else composed(path).casefold()


def spellings(path: str, compose: bool = True) -> list[str]:
    """The normal form; for a URL, also what its percent escapes stand for; and the `composed` form of each."""
    found = [normalise(path)]
    if "%" in path and "://" in path[:40]:
        found.append(normalise(unquote(path)))
    if compose and not found[-1].isascii():
        found += [form for each in found if (form := composed(each)) != each]
    return found


def local(path: str) -> str:
    """The path that a `file:` URL names; anything else as it is."""
    url = _URL.match(path) if path[:7].lower() == "file://" else None
    return url[3] if url else path


def starts_at_home(path: str) -> bool:
    return path == "~" or path.startswith("~/")


def is_url(path: str) -> bool:
    return "://" in path[:40] and _URL.match(path) is not None


def absolute(path: str, place: Place) -> list[str]:
    """Where a normal path may lead: one reading per known base."""
    if path.startswith("/"):
        return [path]
    if starts_at_home(path) and place.home:
        return [normalise(place.home + path[1:])]
    return [normalise(f"{base}/{path}") for base in place.bases]


def beneath(paths: Iterable[str], folders: Iterable[str]) -> list[str]:
    """Each absolute path as seen from each folder that contains it."""
    starts = [folder.rstrip("/") + "/" for folder in folders]
    return [path[len(start) :] or "." for path in paths for start in starts if (path + "/").startswith(start)]


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")
