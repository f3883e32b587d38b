"""Whether a statement uses the tables and columns that globs name. Case never counts.

A glob is matched part by part from the right: `users.ssn` is also `public.users.ssn`, and `ssn` is that column of any
table. `users.*` is any use of that table.
"""

from fnmatch import fnmatchcase

from wardn.guards.sql.model import EVERY_COLUMN, Statement, Table

_DEFAULT_SCHEMAS = ("public", "main")


def may_use_column(statement: Statement, glob: str) -> bool:
    *parts, name = glob.lower().split(".")
    return statement.opaque or any(
        (column == EVERY_COLUMN or fnmatchcase(column, name)) and _may_be(table, parts)
        for table, column in statement.columns
    )


def uses_only_columns(statement: Statement, globs: list[str]) -> bool:
    """Whether it uses a table, and surely no columns but these. Any of a table's columns lets its rows be counted."""
    allowed = [glob.lower().split(".") for glob in globs]

    def is_allowed(table: Table, column: str) -> bool:
        return any(
            _surely_is(table, parts)
            and (name == "*" if column == EVERY_COLUMN else not column or fnmatchcase(column, name))
            for *parts, name in allowed
        )

    return bool(statement.columns) and not statement.opaque and all(is_allowed(*each) for each in statement.columns)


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
