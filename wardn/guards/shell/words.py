"""Arguments and streams, with what is known of them before anything runs.

A word that is fully known is a plain `str`. The two subclasses mark the rest.
"""

from collections.abc import Sequence

import msgspec

from wardn.guards.shell.limits import Budget


class Glob(str):
    """An unquoted pattern, which the shell replaces by any number of file names."""

    __slots__ = ()


class RuntimeWord(str):
    """A word whose value is known only at run time. Its text is as written."""

    lead: str = ""
    """The known text that it starts with."""
    splits: bool = False
    """Whether it may turn into several words of any content."""
    many: bool = False
    """Whether it may turn into several words, or none."""
    like: tuple[str, ...] = ()
    """Path patterns that cover every value, where these are known."""
    source: "Stream | None" = None
    """The output that it holds or, for `<(...)`, names."""


class Stream(msgspec.Struct, frozen=True):
    """What flows through a pipe."""

    text: str | None = None
    """Its content: a `RuntimeWord` if only roughly known."""
    names: tuple[str, ...] = ()
    """Path patterns, if it is a list of file names."""
    downloaded: bool = False
    files: tuple[str, ...] = ()
    """The files on the disk whose content it is."""
    environment: bool = False
    """Whether it may hold the output of `env` or the like."""


_SPLIT = str.maketrans("$`", "\0\0")
UNSEEN = Stream()
DOWNLOAD = Stream(downloaded=True)


def runtime_word(
    text: str,
    *,
    lead: str = "",
    splits: bool = False,
    many: bool = False,
    like: tuple[str, ...] = (),
    source: Stream | None = None,
) -> RuntimeWord:
    word = RuntimeWord(text)
    word.lead, word.splits, word.many, word.like, word.source = lead, splits, many or splits, like, source
    return word


UNKNOWN_FOLDER = runtime_word("$PWD")


def tail(word: str, start: int) -> str:
    """`word[start:]`, with what is known of the word."""
    if isinstance(word, RuntimeWord):
        like = tuple(pattern[start:] for pattern in word.like)
        return runtime_word(word[start:], lead=word.lead[start:], splits=word.splits, like=like, source=word.source)
    return Glob(word[start:]) if isinstance(word, Glob) else word[start:]


def joined(words: list[str], separator: str = " ") -> str:
    """The words as one text, which is a `RuntimeWord` if any of them is not fully known."""
    text = separator.join(words)
    if all(type(word) is str for word in words):
        return text
    files = tuple(file for word in words if isinstance(word, RuntimeWord) and word.source for file in word.source.files)
    return runtime_word(text, source=Stream(downloaded=any(map(is_downloaded, words)), files=files))


def filled(word: str, placeholder: str, names: tuple[str, ...], budget: Budget) -> str:
    """A word in which `find` or `xargs` puts each of its inputs in place of `placeholder`."""
    if not placeholder or placeholder not in word:
        return word
    lead = word.partition(placeholder)[0]
    if isinstance(word, RuntimeWord):
        return runtime_word(word, lead=min(lead, word.lead, key=len), splits=word.splits, source=word.source)
    budget.spend(len(names) // 4, len(word) * len(names) + sum(map(len, names)))
    is_path = word.count(placeholder) == 1
    return runtime_word(word, lead=lead, like=tuple(word.replace(placeholder, name) for name in names if is_path))


def may_be_option(word: str) -> bool:
    """Whether the word could turn out to be, or to bring along, an option that its text does not show."""
    if isinstance(word, RuntimeWord):
        return word.splits or word.lead.startswith("-") or not (word.lead or word.like)
    return isinstance(word, Glob) and word.startswith("-")


def may_be_many(word: str) -> bool:
    return word.many if isinstance(word, RuntimeWord) else isinstance(word, Glob)


def is_downloaded(word: str) -> bool:
    return isinstance(word, RuntimeWord) and word.source is not None and word.source.downloaded


def readings(word: str) -> tuple[str, ...]:
    """The paths that a word stands for."""
    return word.like or (word,) if isinstance(word, RuntimeWord) else (word,)


def divided(words: Sequence[str]) -> str:
    """The words as `SimpleCommand.divided` has them."""
    return "\0".join([word.translate(_SPLIT) if type(word) is RuntimeWord and word.splits else word for word in words])


def name_set(names: str) -> frozenset[str]:
    """The names in a text, for tables that would be ten times as long with a line for each."""
    return frozenset(names.split())
