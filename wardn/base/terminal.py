"""Keeping other people's text from acting on a terminal, and showing that work goes on."""

import contextlib
import sys
from collections.abc import Iterator, Sequence


def printable(text: str) -> str:
    """One line of text, with control, invisible and direction-changing characters spelled out as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def cut(text: str, width: int) -> str:
    """At most `width` characters, with a mark where the text was cut."""
    return text if len(text) <= width else text[: width - 1] + "…"


def clipped(text: str, width: int) -> str:
    """`printable`, then `cut`."""
    return cut(printable(text[: width + 1]), width)


def plural(noun: str, count: int) -> str:
    return f"{noun}s" if count > 1 else noun


def first_few(names: Sequence[str], most: int, total: int = 0) -> str:
    """Such as "a, b and 3 more". `total` counts them all, where `names` has only the first."""
    more = (total or len(names)) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


@contextlib.contextmanager
def waiting(text: str) -> Iterator[None]:
    """A spinner, on a terminal only."""
    from rich.console import Console

    with Console(stderr=True).status(text) if sys.stderr.isatty() else contextlib.nullcontext():
        yield
