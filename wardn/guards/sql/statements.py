"""What one statement does. `read` is a proof: whatever is not proved is `unknown`."""

from msgspec.structs import replace
from sqlglot import exp

from wardn.guards.sql import vocabulary
from wardn.guards.sql.columns import CHANGES, Usage
from wardn.guards.sql.lexer import Piece, Token
from wardn.guards.sql.model import EVERY_COLUMN, NOT_UNDERSTOOD, Dialect, Statement, Unclear
from wardn.guards.sql.parsing import Parsed, is_called

_QUERIES = ("select", "with", "values", "table", "(")
_CHANGES = ("insert", "replace", "update", "delete", "merge")
_DEFINITIONS = ("create", "alter", "drop", "truncate")
_TRANSACTIONS = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release")
_TRANSACTION_WORDS = {"transaction", "work", "deferred", "immediate", "exclusive", "read", "only", "write", "isolation"}
_TRANSACTION_WORDS |= {"level", "serializable", "repeatable", "committed", ","}
_UPKEEP = ("grant", "revoke", "comment", "vacuum", "analyze", "reindex")
_EXPLAINS = ("explain", "describe", "desc")
_EXPLAIN_OPTIONS = {"analyze", "analyse", "verbose", "costs", "settings", "buffers", "wal", "timing", "summary", "on"}
_EXPLAIN_OPTIONS |= {"off", "true", "false", "format", "text", "xml", "json", "yaml", "tree", "query", "plan", "=", ","}
_CAST_TO_BUILT_IN = [Token("mark", "::"), Token("word", "pg_catalog"), Token("mark", ".")]
_SAMPLES = [[Token("word", "tablesample"), Token("word", way), Token("mark", "(")] for way in ("system", "bernoulli")]
_ONLY_READS, _CHANGES_DATA = "only reads", "changes the database"


def examine(piece: Piece, dialect: Dialect) -> Statement:
    """Raises `Unclear` for a statement whose effect is unknown."""
    tokens = piece.tokens
    if any(token.kind == "odd" for token in tokens):
        raise Unclear(NOT_UNDERSTOOD)
    words = [token.text if token.kind in ("word", "mark", "operator") else "" for token in tokens]
    if words[0] in _EXPLAINS:
        return _explained(piece, words, dialect)
    if words[0] in (*_QUERIES, *_CHANGES, *_DEFINITIONS):
        return _parse(piece, dialect)
    if words[0] == "show" and "select" not in words:
        _check_functions(tokens, set())
        return Statement(piece.text, "read", _ONLY_READS)
    if words[0] == "pragma" and words[1:2] and words[1] in vocabulary.READING_PRAGMAS and "." not in words:
        return Statement(piece.text, "read", _ONLY_READS)
    if words[0] in _TRANSACTIONS:
        names_savepoint = "savepoint" in words or words[0] == "release" or words[1:2] == ["to"]
        if _TRANSACTION_WORDS.issuperset(words[1:]) or (names_savepoint and len(words) <= 4):
            return Statement(piece.text, "write", "begins or ends a transaction")
    if words[0] in _UPKEEP:
        return Statement(piece.text, "write", _CHANGES_DATA, opaque=True)
    raise Unclear("may change the database")


def _explained(piece: Piece, words: list[str], dialect: Dialect) -> Statement:
    start = 2 if words[1:2] == ["("] and _EXPLAIN_OPTIONS.intersection(words[2:3]) else 1
    bracketed = start == 2
    while start < len(words) and words[start] in _EXPLAIN_OPTIONS:
        start += 1
    if bracketed and words[start : start + 1] == [")"]:
        start += 1
    rest = piece.tokens[start:]
    if rest and words[start] not in (*_QUERIES, *_CHANGES, *_DEFINITIONS):
        if dialect != "mysql" or words[start + 1 :: 2] not in ([], ["."]):
            raise Unclear(NOT_UNDERSTOOD)
        return Statement(piece.text, "read", _ONLY_READS)  # DESCRIBE of a table
    if not rest:
        raise Unclear(NOT_UNDERSTOOD)
    inner = _parse(Piece(piece.text, rest), dialect)
    if inner.effect == "read" or {"analyze", "analyse"}.intersection(words[:start]):
        return inner
    if dialect != "postgres" or words[0] != "explain" or words[start] in _DEFINITIONS:
        raise Unclear("explains a statement that changes data")
    return replace(inner, effect="read", reason=_ONLY_READS)  # without ANALYZE, it is planned and not run


def _parse(piece: Piece, dialect: Dialect) -> Statement:
    tokens = piece.tokens
    defines = tokens[0].text in _DEFINITIONS
    common = tokens if defines else _in_common_form(tokens)
    parsed = Parsed(_in_standard_form(common) if dialect == "postgres" else common, dialect)
    if defines and not _defines_table(parsed):
        raise Unclear("changes the database in ways that its text does not show")
    if not defines and not isinstance(parsed.tree, (exp.Query, exp.Values, *CHANGES)):
        raise Unclear(NOT_UNDERSTOOD)
    usage = Usage(parsed)
    _check_functions(parsed.tokens, usage.defined)
    if defines:
        columns = frozenset((table, EVERY_COLUMN) for table, _ in usage.columns)
        # An index's table is not in the text, nor is what a CASCADE reaches.
        opaque = tokens[0].text != "create" and (
            parsed.tree.args.get("kind") == "INDEX" or ("word", "cascade") in tokens
        )
        return Statement(piece.text, "write", _CHANGES_DATA, columns, opaque)
    if dialect != "postgres" and parsed.tree.find(exp.Into):
        raise Unclear("writes to a file or a variable")
    columns, fields = frozenset(usage.columns), frozenset(usage.fields)
    if usage.changes:
        return Statement(piece.text, "write", _CHANGES_DATA, columns, fields=fields)
    return Statement(piece.text, "read", _ONLY_READS, columns, fields=fields)


def _defines_table(parsed: Parsed) -> bool:
    if isinstance(parsed.tree, exp.Create | exp.Alter | exp.Drop):
        return parsed.tree.args.get("kind") in ("TABLE", "VIEW", "INDEX")
    return isinstance(parsed.tree, exp.TruncateTable)


def _in_common_form(tokens: list[Token]) -> list[Token]:
    """`TABLE t` is `SELECT * FROM t`, and `REPLACE` is a kind of `INSERT`."""
    select_all = [Token("word", "select"), Token("operator", "*"), Token("word", "from")]
    common = [Token("word", "insert") if tokens[0] == ("word", "replace") else tokens[0], *tokens[1:]]
    return [each for token in common for each in (select_all if token == ("word", "table") else [token])]


def _in_standard_form(tokens: list[Token]) -> list[Token]:
    """Respell what the parser does not know of PostgreSQL, as something that uses the same columns."""
    found: list[Token] = []
    for token in tokens:
        last = found[-1] if found else None
        if last == ("mark", ":") and token == ("operator", "="):
            found[-1] = Token("operator", "=>")
        elif last == ("word", "using") and token.kind == "operator" and token.text in ("<", ">"):
            found[-1] = Token("word", "desc")
        elif last == ("mark", "::") and token == ("quoted", "char"):
            found.append(Token("word", "char"))
        elif found[-3:] == _CAST_TO_BUILT_IN and token.kind == "word" and token.text in vocabulary.TYPES:
            found[-2:] = [token]
        elif token == ("mark", ")") and last and last.kind == "value" and found[-4:-1] in _SAMPLES:
            del found[-4:]
        else:
            found.append(token)
    return found


def _check_functions(tokens: list[Token], defined: set[int]) -> None:
    """Go by the text, so that no call depends on where the parser puts it."""
    for index, token in enumerate(tokens):
        if token.kind not in ("word", "quoted") or index in defined or not is_called(tokens, index):
            continue
        before = [each.text for each in tokens[max(index - 3, 0) : index]]
        is_built_in = before[-1:] != ["."] or (before[-2:] == ["pg_catalog", "."] and before[0] != ".")
        is_known = token.text in vocabulary.FUNCTIONS or token.text in vocabulary.BEFORE_PARENTHESIS
        if not (token.kind == "word" and is_built_in and is_known):
            raise Unclear("calls a function that may have effects")
