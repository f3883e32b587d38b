"""Globs and regular expressions, each compiled once and only when first used."""

import fnmatch
import functools
import re
from collections.abc import Callable
from typing import Any

TextTest = Callable[[str], object]

_MAGIC = re.compile(r"[*?[]")
_BRACKETS = re.compile(r"\[!?\]?[^\]]*\]")


def is_glob(pattern: str) -> bool:
    return _MAGIC.search(pattern) is not None


def escape_glob(text: str) -> str:
    return _MAGIC.sub(r"[\g<0>]", text)


@functools.lru_cache(maxsize=8192)
def compile_glob(pattern: str) -> TextTest:
    """A whole-string, case-sensitive test in which `*` crosses `/`."""
    head = pattern.rstrip("*")
    if is_glob(head):
        return re.compile(fnmatch.translate(pattern)).match
    if head == pattern:
        return pattern.__eq__
    return lambda text: text.startswith(head)  # the commonest kind, and a thousand regexes take long to compile


def any_glob(patterns: list[str], text: str) -> bool:
    return any(compile_glob(pattern)(text) for pattern in patterns)


def literal_runs(pattern: str) -> list[str]:
    """The stretches of a glob that stand, as they are, in whatever it matches."""
    return [run for run in re.split(r"[*?]", _BRACKETS.sub("*", pattern)) if run]


@functools.lru_cache(maxsize=8192)
def compile_regex(pattern: str) -> TextTest:
    """An RE2 search, linear in the text whatever the pattern. Raises ValueError."""
    import re2

    try:
        search = re2.compile(as_bytes(pattern), quiet_options()).search
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
    return lambda text: search(as_bytes(text))


def quiet_options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    return options


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
