"""Globs and regular expressions, each compiled once and only when first used."""

import fnmatch
import functools
import re
from collections.abc import Callable
from typing import Any

from wardn.base.utf8 import to_bytes

TextTest = Callable[[str], object]

_MAGIC = re.compile(r"[*?[]")
_BRACKETS = re.compile(r"\[!?\]?[^\]]*\]")
_BRACKETS_KEPT = re.compile(f"({_BRACKETS.pattern})")
_GLOB_PIECE = re.compile(r"(?s)(?P<lone>(?<![^ ])\*++(?![^ ]))|\[(?>(?P<negated>!)?)(?P<set>\]?+[^\]]*+)\]|.")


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


def compile_globs(patterns: tuple[str, ...]) -> TextTest:
    """Whether any of them matches."""
    if len(patterns) == 1:
        return compile_glob(patterns[0])
    if len(patterns) == 2:  # `git push *` and `git push`, which need no regex
        first, second = map(compile_glob, patterns)
        return lambda text: first(text) or second(text)
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match


@functools.lru_cache(maxsize=8192)
def compile_word_glob(pattern: str) -> TextTest:
    """A test on `SimpleCommand.divided`. A lone `*` takes any words, and every other wildcard stays in its word."""
    pieces = []
    for piece in _GLOB_PIECE.finditer(pattern):
        if piece["lone"]:
            pieces.append(".*")
        elif piece["set"]:
            members = "".join(each if each == "-" else _character(each) for each in piece["set"])
            pieces.append(f"[^\\0{members}]" if piece["negated"] else f"[{members}]")
        elif piece[0] in " $`":
            pieces.append(f"[\\0{piece[0]}]")
        else:
            pieces.append({"*": r"[^\0]*", "?": r"[^\0]"}.get(piece[0]) or _character(piece[0]))
    try:
        return compile_regex(f"(?s)^{''.join(pieces)}$")
    except ValueError:  # a range such as `[z-a]`, which matches nothing
        return lambda _: False


@functools.lru_cache(maxsize=8192)
def stays_in_words(pattern: str) -> bool:
    """Whether a command's glob has a wildcard other than a lone `*`."""
    return any(is_glob(word) and word.strip("*") for word in pattern.split(" "))


def _character(character: str) -> str:
    return f"\\x{{{ord(character):x}}}"


def fold_glob(pattern: str, fold: Callable[[str], str]) -> str:
    """With `fold` applied to all but the sets in brackets, since `[A-Z]` asks for case."""
    return "".join(piece if number % 2 else fold(piece) for number, piece in enumerate(_BRACKETS_KEPT.split(pattern)))


def any_glob(patterns: list[str], text: str) -> bool:
    return any(compile_glob(pattern)(text) for pattern in patterns)


def names_tool(patterns: list[str], server: str, tool: str) -> bool:
    """Whether a glob matches the tool's own name or, if it has a slash, `server/tool`."""
    return any_glob(patterns, tool) or any_glob([each for each in patterns if "/" in each], f"{server}/{tool}")


def literal_runs(pattern: str) -> list[str]:
    """The stretches of a glob that stand, as they are, in whatever it matches."""
    return [run for run in re.split(r"[*?]", without_sets(pattern)) if run]


def without_sets(pattern: str) -> str:
    """The glob with a `?` for each set in brackets."""
    return _BRACKETS.sub("?", pattern)


@functools.lru_cache(maxsize=8192)
def compile_regex(pattern: str) -> TextTest:
    """An RE2 search, linear in the text whatever the pattern. Raises ValueError."""
    import re2

    try:
        search = re2.compile(to_bytes(pattern), quiet_options()).search
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
    return lambda text: search(to_bytes(text))


def quiet_options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    return options
