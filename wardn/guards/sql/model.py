"""What is known of one SQL statement."""

from typing import Literal

import msgspec

Dialect = Literal["postgres", "mysql", "sqlite"]
Effect = Literal["read", "write", "unknown", "destructive"]
Table = tuple[str, ...]
"""A table's name in lower case, after its schema and database if the statement gives them."""
EVERY_COLUMN = "*"
NO_COLUMN = ""
"""Stands for a table that is used without any of its columns, as by `count(*)`."""
NOT_UNDERSTOOD, TOO_LONG = "is not understood", "is too long to examine"
"""The commonest reasons why a statement is `Unclear`."""


class Statement(msgspec.Struct, frozen=True):
    text: str
    effect: Effect
    reason: str
    """Completes a sentence that starts with "It"."""
    columns: frozenset[tuple[Table, str]] = frozenset()
    """Each column that it may use. A column whose table is unclear is listed for every table that it could be in."""
    opaque: bool = False
    """It may use any table and any column."""
    fields: frozenset[tuple[Table, str]] = frozenset()
    """The columns that PostgreSQL may take for calls: if `u` has no column `f`, then `u.f` is `f(u)`."""


class Unclear(Exception):
    """A statement may do more than its text shows. The message is a `Statement.reason`."""
