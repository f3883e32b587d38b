"""How commands print tables, times and JSON."""

import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from wardn.audit.naming import json_text
from wardn.base.errors import WardnError
from wardn.base.terminal import printable


def print_json(value: Any) -> None:
    print(json_text(value), flush=True)


def complain(note: str) -> None:
    print(f"wardn: {printable(note)}\n", end="", file=sys.stderr)  # in one piece, since the log's thread writes too


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]], if_empty: str) -> None:
    """The cells must be printable already."""
    table = [titles, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
    print("\n".join(lines) if table[1:] else if_empty)


def local_time(moment: float, *, seconds: bool = False) -> str:
    return time.strftime("%Y-%m-%d %H:%M" + (":%S" if seconds else ""), time.localtime(moment))


def confirm(question: str, yes: bool) -> None:
    """On a terminal, raises WardnError unless the person agrees."""
    if not yes and sys.stdin.isatty() and not agrees(question, sys.stderr):
        raise WardnError("nothing was changed")


def agrees(question: str, shown_on: TextIO) -> bool:
    print(f"{question} [y/N] ", end="", file=shown_on, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
