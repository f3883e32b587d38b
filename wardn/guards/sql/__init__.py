"""What SQL would do, and which tables and columns it uses, worked out from its text alone.

`lexer` cuts the text into statements, `destruction` finds those that destroy data, and `statements` proves what the
rest do, from the tree that `parsing` builds and the names that `columns` finds in it. Only the last three load sqlglot.
"""

import msgspec

from wardn.guards.sql.destruction import destroys
from wardn.guards.sql.lexer import Piece, cut
from wardn.guards.sql.model import TOO_LONG, Dialect, Statement, Unclear

__all__ = ["Dialect", "Statement", "classify_sql", "destruction_in"]

MAX_CHARACTERS = 1_000_000
MAX_TOKENS = 30_000
OVER_LIMIT = f"its SQL is longer than {MAX_CHARACTERS:,} characters"


def classify_sql(text: str, dialect: Dialect) -> list[Statement]:
    """The statements of a text, at least one. Never raises, and never runs anything."""
    text = text.encode(errors="replace").decode().removeprefix("\ufeff")
    pieces = cut(text[:MAX_CHARACTERS], dialect)
    doubt = ""
    if len(text) > MAX_CHARACTERS or sum(len(piece.tokens) for piece in pieces) > MAX_TOKENS:
        doubt = TOO_LONG
    elif "\0" in text:
        doubt = "holds a NUL character, at which some drivers stop"
    elif not pieces:
        return [Statement("", "read", "holds no statement")]
    if doubt:
        harm = _first_harm(pieces)
        return [Statement(text, "destructive" if harm else "unknown", harm or doubt, opaque=True)]
    return [_classify(piece, dialect) for piece in pieces]


def destruction_in(text: str) -> str:
    """What a text destroys, if it is SQL of some dialect; else nothing. It does not load the parser."""
    return _first_harm(cut(text[:MAX_CHARACTERS], "postgres")) or _first_harm(cut(text[:MAX_CHARACTERS], "mysql"))


def _first_harm(pieces: list[Piece]) -> str:
    return next(filter(None, (destroys(piece.tokens) for piece in pieces)), "")


def _classify(piece: Piece, dialect: Dialect) -> Statement:
    from wardn.guards.sql.statements import examine

    try:
        statement = examine(piece, dialect)
    except Unclear as doubt:
        statement = Statement(piece.text, "unknown", str(doubt), opaque=True)
    if statement.effect != "read" and (harm := destroys(piece.tokens)):
        return msgspec.structs.replace(statement, effect="destructive", reason=harm)
    return statement
