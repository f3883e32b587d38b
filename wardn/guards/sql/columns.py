"""The tables and columns that a parsed statement may use, found without the database's schema."""

from collections.abc import Iterator

import msgspec
from sqlglot import exp

from wardn.guards.sql import vocabulary
from wardn.guards.sql.model import EVERY_COLUMN, NO_COLUMN, NOT_UNDERSTOOD, TOO_LONG, Table, Unclear
from wardn.guards.sql.parsing import Parsed, is_called

MAX_SOURCES = 200
CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_POSTGRES_NAME_BYTES = 63  # it cuts longer names short
_CHANGED_ROW = ("excluded", "old", "new")
_FUNCTION_COLUMNS = ("key", "value", "ordinality", "type", "atom", "id", "parent", "fullkey", "path")


class Source(msgspec.Struct):
    """Something that rows come from, under the name that the statement calls it by."""

    name: str
    table: Table = ()  # none for a subquery, whose columns are counted inside it, or a function
    function_columns: tuple[str, ...] | None = None


class Scope(msgspec.Struct, eq=False):
    outer: "Scope | None" = None
    sources: list[Source] = []

    def visible(self) -> Iterator[Source]:
        scope: Scope | None = self
        while scope:
            yield from scope.sources
            scope = scope.outer


Step = tuple[exp.Expr, Scope, frozenset[object]]
"""A node, the scope of its columns, and the names that WITH has defined for it."""


class Usage:
    """One walk over a statement's tree. It errs towards more columns, and raises `Unclear` where it cannot tell.

    Each name in the text is either placed by the walk, as a table, a column or an alias, or else counts as a column of
    every table. So a name that the parser dropped or misread is not lost.
    """

    def __init__(self, parsed: Parsed) -> None:
        self._parsed = parsed
        self._placed: set[int] = set()
        self._sources: list[Source] = []
        self._references: list[tuple[str | None, str, Scope]] = []  # qualifier, column, where it stands
        self.columns: set[tuple[Table, str]] = set()
        self.fields: set[tuple[Table, str]] = set()
        self.changes = False
        self.defined: set[int] = set()
        """The tokens that name a table or an alias, and so are no functions, even before a parenthesis."""

        steps: list[Step] = [(parsed.tree, Scope(), frozenset())]
        while steps:
            steps += self._visit(*steps.pop())
        for reference in dict.fromkeys(self._references):
            self._resolve(*reference)
        self._count_unplaced_names()
        used = {table for table, _ in self.columns}
        self.columns |= {(each.table, NO_COLUMN) for each in self._sources if each.table and each.table not in used}

    def _visit(self, node: exp.Expr, scope: Scope, ctes: frozenset[object]) -> Iterator[Step]:
        if isinstance(node, exp.Column):
            self._column(node, scope)
            return
        outer = scope
        if isinstance(node, (exp.Select, *CHANGES)) and not isinstance(node.parent, exp.When):
            scope = Scope(outer)
        if clause := node.args.get("with_"):
            names = [self._spelling(cte.args["alias"].this) for cte in clause.expressions]
            if len(names) > MAX_SOURCES:
                raise Unclear(TOO_LONG)
            for position, cte in enumerate(clause.expressions):
                self._alias(cte)
                yield cte.this, outer, ctes.union(names if clause.args.get("recursive") else names[:position])
            ctes = ctes.union(names)
        self._note(node, scope, ctes)
        for child in node.iter_expressions():
            if child is not clause:
                inserted = isinstance(node, exp.Insert) and isinstance(child, exp.Query)
                yield child, outer if inserted else scope, ctes

    def _note(self, node: exp.Expr, scope: Scope, ctes: frozenset[object]) -> None:
        match node:
            case exp.Table() if isinstance(node.this, exp.Identifier):
                self._table(node, scope, ctes)
            case exp.Subquery() | exp.Values() | exp.Lateral() | exp.Unnest() | exp.Table():
                self._derived(node, scope)
            case exp.Star() if not self._is_count(node.parent):
                self._references.append((None, EVERY_COLUMN, scope))
            case exp.Join():
                if node.method == "NATURAL":
                    self._references.append((None, EVERY_COLUMN, scope))
                self._list(node.args.get("using"), scope)
            case exp.Alias():
                # Without AS, `binary ssn` may be an operator that the parser does not know, and a column.
                index = self._parsed.index(node.args["alias"])
                bare = isinstance(node.this, exp.Column) and not node.this.table
                if not bare or self._parsed.tokens[index - 1] == ("word", "as"):
                    self._placed.add(index)
            case exp.Window() | exp.Collate():
                name = node.args.get("alias") or node.args.get("expression") or node.this
                if isinstance(name, exp.Identifier):
                    self._placed.add(self._parsed.index(name))
            case exp.Insert() | exp.Update() | exp.Delete() | exp.Merge() | exp.Lock() | exp.Into():
                self.changes = True
                if isinstance(node, exp.Insert) and isinstance(node.this, exp.Schema):
                    self._list(node.this.expressions, scope)
                elif isinstance(node, exp.Insert) and not isinstance(node.this, exp.Tuple):
                    self._references.append((None, EVERY_COLUMN, scope))
            case exp.Dot() if not isinstance(node.expression, exp.Anonymous | exp.Star):
                raise Unclear("selects a field, which may be a function")
            case exp.Cast() if any(each.this == exp.DType.USERDEFINED for each in node.to.find_all(exp.DataType)):
                raise Unclear("casts to a type that may run code of its own")
            case exp.In() if node.args.get("field"):  # in SQLite, `IN users` reads a table
                raise Unclear(NOT_UNDERSTOOD)
            case exp.Command() | exp.NextValueFor() | exp.Pivot():
                raise Unclear(NOT_UNDERSTOOD)

    def _table(self, node: exp.Table, scope: Scope, ctes: frozenset[object]) -> None:
        table = tuple(self._name(part) for part in node.parts)
        self.defined.add(self._parsed.index(node.this))
        if self._parsed.tokens[self._parsed.index(node.this)] in (("word", "table"), ("word", "only")):
            raise Unclear(NOT_UNDERSTOOD)
        if not vocabulary.SHOW_OTHER_TABLES.isdisjoint(table):
            raise Unclear("reads a catalog that shows the contents of other tables")
        alias, renamed = self._alias(node)
        is_read = isinstance(node.parent, exp.From | exp.Join) and not self._may_be_target(node)
        is_cte = is_read and len(table) == 1 and self._spelling(node.this) in ctes
        self._add(Source(alias or table[-1], () if is_cte else table), scope)
        if renamed and not is_cte:
            self.columns.add((table, EVERY_COLUMN))

    def _may_be_target(self, node: exp.Table) -> bool:
        """MySQL changes joined tables too."""
        return self._parsed.dialect == "mysql" and not isinstance(node.find_ancestor(exp.Select, *CHANGES), exp.Select)

    def _derived(self, node: exp.Expr, scope: Scope) -> None:
        alias, columns = self._alias(node)
        inner = node if isinstance(node, exp.Values | exp.Unnest) else node.this
        while isinstance(inner, exp.Subquery):
            inner = inner.this
        if isinstance(inner, exp.Query | exp.Values):
            if alias:
                self._add(Source(alias), scope)
        elif isinstance(inner, exp.Func):
            self._add(Source(alias, function_columns=(alias, *columns, *_FUNCTION_COLUMNS)), scope)
        elif alias or not isinstance(inner, exp.Table):  # such as a join that has a name of its own
            raise Unclear(NOT_UNDERSTOOD)

    def _add(self, source: Source, scope: Scope) -> None:
        scope.sources.append(source)
        self._sources.append(source)
        if len(self._sources) > MAX_SOURCES:
            raise Unclear(TOO_LONG)

    def _alias(self, node: exp.Expr) -> tuple[str, list[str]]:
        alias = node.args.get("alias")
        if not isinstance(alias, exp.TableAlias):
            return "", []
        columns = [self._name(each.this if isinstance(each, exp.ColumnDef) else each) for each in alias.columns]
        if not alias.this or "start" not in alias.this.meta:  # the parser makes one up for a bare VALUES
            return "", columns
        self.defined.add(self._parsed.index(alias.this))
        return self._name(alias.this), columns

    def _column(self, node: exp.Column, scope: Scope) -> None:
        *qualifiers, name = (EVERY_COLUMN if isinstance(part, exp.Star) else self._name(part) for part in node.parts)
        if not qualifiers and self._is_output_name(node):
            return
        self._references.append((qualifiers[-1] if qualifiers else None, name, scope))

    def _is_output_name(self, node: exp.Column) -> bool:
        """Whether it is a bare name in a query's ORDER BY that the query's own list defines."""
        order = node.parent.parent if isinstance(node.parent, exp.Ordered) else None
        if not (isinstance(order, exp.Order) and isinstance(order.parent, exp.Select)):
            return False
        aliases = (each.args["alias"] for each in order.parent.expressions[:MAX_SOURCES] if isinstance(each, exp.Alias))
        return self._spelling(node.this) in map(self._spelling, aliases)

    def _list(self, names: list[exp.Expr] | None, scope: Scope) -> None:
        self._references += [
            (None, self._name(each), scope) for each in names or () if isinstance(each, exp.Identifier)
        ]

    def _resolve(self, qualifier: str | None, name: str, scope: Scope) -> None:
        if qualifier is None:
            sources = scope.sources if name == EVERY_COLUMN else list(scope.visible())
            self.columns |= {(each.table, EVERY_COLUMN) for each in sources if each.table and each.name == name}
            if name in _CHANGED_ROW and self.changes:
                name = EVERY_COLUMN
        else:
            sources = [each for each in scope.visible() if each.name == qualifier]
            if qualifier in _CHANGED_ROW and self.changes:
                sources = list(scope.visible())
            elif not sources:
                raise Unclear(NOT_UNDERSTOOD)
            if any(name not in (EVERY_COLUMN, *each.function_columns) for each in sources if each.function_columns):
                raise Unclear("selects a field, which may be a function")
        if name in vocabulary.SYSTEM_COLUMNS or (qualifier and name in vocabulary.WHOLE_ROW):
            name = EVERY_COLUMN
        found = {(each.table, name) for each in sources if each.table}
        self.columns |= found
        if qualifier and name != EVERY_COLUMN and self._parsed.dialect == "postgres":
            self.fields |= found

    def _count_unplaced_names(self) -> None:
        tokens = self._parsed.tokens
        names = set()
        for index in self._parsed.names - self._placed:
            is_grammar = tokens[index].kind == "word" and tokens[index].text in vocabulary.GRAMMAR
            if not (is_grammar or is_called(tokens, index) or tokens[index].text == "pg_catalog"):
                names.add(self._text(index))
        for name in names:
            self._resolve(None, name, Scope(sources=self._sources))

    def _is_count(self, node: exp.Expr | None) -> bool:
        return isinstance(node, exp.Anonymous) and self._text(self._parsed.index(node)) == "count"

    def _name(self, node: exp.Expr) -> str:
        index = self._parsed.index(node)
        self._placed.add(index)
        return self._text(index)

    def _text(self, index: int) -> str:
        text = self._parsed.tokens[index].text
        if self._parsed.dialect == "postgres":
            text = text.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore")
        return text.lower()

    def _spelling(self, node: exp.Expr) -> object:
        """Equal only for names that the database is sure to take for the same."""
        return self._parsed.tokens[self._parsed.index(node)]
