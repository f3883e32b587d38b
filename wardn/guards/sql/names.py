"""Whether a statement uses the tables and columns that globs name. Case never counts.

A glob is matched part by part from the right: `users.ssn` is also `public.users.ssn`, and `ssn` is that column of any
table. `users.*` is any use of that table. A glob that starts with `!` makes an exception.
"""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from wardn.guards.sql.model import EVERY_COLUMN, Statement, Table

_DEFAULT_SCHEMAS = ("public", "main")


def may_use_columns(statement: Statement, globs: list[str]) -> bool:
    return statement.opaque or bool(_uses_that_may_be(statement, globs))


def doubt_about(statement: Statement, globs: list[str]) -> str:
    """Why it may use these columns, if its text does not show that. Completes a sentence that starts with "It"."""
    if statement.opaque:
        return f"{statement.reason}, so it may use any table and column."
    uses = _uses_that_may_be(statement, globs)
    if not uses or may_use_columns(replace(statement, fields=frozenset()), globs):
        return ""
    table, name = min(uses)
    return (
        f"may read whole rows of {table[-1]}, since `.{name}` may call a function on them. "
        "Leave out the name before the dot, or take the column from a subquery that lists it."
    )


def _uses_that_may_be(statement: Statement, globs: list[str]) -> list[tuple[Table, str]]:
    named, excepted = _parted(globs)
    unlisted = statement.fields if excepted else ()  # only a rule that lists the plain columns can tell them from calls
    return [
        (table, column)
        for table, column in statement.columns
        if any(
            (column == EVERY_COLUMN or (table, column) in unlisted or fnmatchcase(column, name))
            and _may_be(table, parts)
            for *parts, name in named
        )
        and not _is_among(statement, table, column, excepted)
    ]


def uses_only_columns(statement: Statement, globs: list[str]) -> bool:
    """Whether it uses a table, and surely no columns but these."""
    named, excepted = _parted(globs)
    if not statement.columns or may_use_columns(statement, [".".join(parts) for parts in excepted]):
        return False
    return all(_is_among(statement, table, column, named) for table, column in statement.columns)


def _parted(globs: list[str]) -> tuple[list[list[str]], list[list[str]]]:
    """The parts of each plain glob, and of each exception."""
    return (
        [glob.lower().split(".") for glob in globs if not glob.startswith("!")],
        [glob[1:].lower().split(".") for glob in globs if glob.startswith("!")],
    )


def _is_among(statement: Statement, table: Table, column: str, globs: list[list[str]]) -> bool:
    """Any of a table's columns lets its rows be counted. Only its exact name shows that a field is a column."""
    is_plain = column != EVERY_COLUMN and (table, column) not in statement.fields
    return any(
        _surely_is(table, parts) and (name in ("*", column) or not column or (is_plain and fnmatchcase(column, name)))
        for *parts, name in globs
    )


def _may_be(table: Table, parts: list[str]) -> bool:
    return all(map(fnmatchcase, reversed(table), reversed(parts)))


def _surely_is(table: Table, parts: list[str]) -> bool:
    """A table without a schema is taken to be in the default one."""
    if parts in ([], ["*"]):
        return True
    if len(table) == 1 and len(parts) == 2:
        return any(_may_be((schema, *table), parts) for schema in _DEFAULT_SCHEMAS)
    in_default_schema = len(table) == 2 and len(parts) == 1 and table[0] in _DEFAULT_SCHEMAS
    return (len(table) == len(parts) or in_default_schema) and _may_be(table, parts)
