"""Cuts SQL into statements and tokens by each database's own rules for strings, names and comments.

The parser is lenient, and serves many dialects. If it ended a string or a comment elsewhere than the database does,
code could hide there. So it never sees either: it is given these tokens, spelled in the plainest way.
"""

import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from wardn.guards.sql.model import Dialect


class Token(NamedTuple):
    kind: Literal["word", "quoted", "string", "value", "operator", "mark", "odd"]
    text: str
    """A word is in lower case, and a quoted name or a string is without its quotes."""


class Piece(NamedTuple):
    """One statement."""

    text: str
    tokens: list[Token]
    closed: bool = True
    """False if a string, a name or a comment in it never ends."""


_LETTER = r"A-Za-z_\x80-\U0010ffff"
_PLAIN = r"{0}(?>[^{0}]++|{0}{0})*+{0}"
_ESCAPED = r"{0}(?>[^{0}\\]++|\\.|{0}{0})*+{0}"
_NUMBER = rf"(?>0x[0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![{_LETTER}$])"
_PARAMETER = rf"\?[0-9]*+|:[A-Za-z_]\w*+(?![{_LETTER}$(:])"
_OPERATOR = r"<=>|->>?|<<|>>|<>|[<>!=]=|\|\||&&|[-+*/%<>=~&|^!]"
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_TO_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


@functools.cache
def _pattern(dialect: Dialect, backslashes: bool) -> re.Pattern[str]:
    quotes = _ESCAPED if backslashes else _PLAIN
    string, double, backticks = quotes.format("'"), _PLAIN.format('"'), _PLAIN.format("`")
    if dialect == "postgres":
        sign = r"(?>(?!--|/\*)[-+*/<>=~!@#%^&|`?])"
        rules = {
            "space": r"--[^\n\r]*+",
            "nested": r"/\*",
            "escaped": "[eE]" + _ESCAPED.format("'"),
            "string": rf"(?:[bBxXnN]|[uU]&)?{string}",
            "dollars": rf"\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$",
            "quoted": double,
            "value": r"\$[0-9]++",
            # An operator ends in + or - only if it has one of the rarer signs, so `a<-1` compares.
            "operator": rf"(?=(?>(?!--|/\*)[-+*/<>=]){{0,8}}+[~!@#%^&|`?]){sign}++|{sign}{{0,8}}(?!/\*)[*/<>=]|[-+]",
            "open": r"['\"]",
            "odd": r"[uU]&(?=\")",
        }
    elif dialect == "mysql":
        rules = {
            "space": r"(?:#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*+|/\*(?!M?!|\+).*?\*/",
            "string": rf"[bBxXnN]?{string}",
            "quoted": quotes.format('"') + "|" + backticks,  # under ANSI_QUOTES, "this" is a name
            "value": rf"{_PARAMETER}|@@[\w.]++",
            "odd": r"/\*(?:M?!|\+)[0-9]*+",  # the server runs what is in such a comment
            "open": r"['\"`]|/\*",
            "operator": _OPERATOR,
        }
    else:
        rules = {
            "space": r"--[^\n]*+|/\*.*?(?:\*/|\Z)",
            "string": rf"[xX]?{string}",
            "quoted": rf"{double}|{backticks}|\[[^\]\[]*+\]",
            "value": _PARAMETER,
            "open": r"['\"`]",
            "odd": r"[\[\]:]",
            "operator": _OPERATOR,
        }
    rules["space"] += r"|[ \t\n\r\f]++"
    rules["value"] += "|" + _NUMBER
    rules |= {"word": rf"[{_LETTER}][{_LETTER}0-9$]*+", "mark": r"::|[(),.;:\[\]]", "other": r"[0-9]++|."}
    return re.compile("|".join(f"(?P<{kind}>{rule})" for kind, rule in rules.items()), re.DOTALL | re.ASCII)


def cut(text: str, dialect: Dialect) -> list[Piece]:
    """The statements of a text. A server's setting decides whether a backslash escapes a quote, so both ways count."""
    usual = list(_pieces(text, dialect, dialect == "mysql"))
    if dialect == "sqlite" or ("\\'" not in text and '\\"' not in text):
        return usual
    known = {piece.text: len(piece.tokens) for piece in usual}
    others = _pieces(text, dialect, dialect != "mysql")
    return usual + [piece for piece in others if piece.closed and known.get(piece.text) != len(piece.tokens)]


def _pieces(text: str, dialect: Dialect, backslashes: bool) -> Iterator[Piece]:
    match = _pattern(dialect, backslashes).match
    tokens: list[Token] = []
    start = at = 0
    after_escaped = False
    while found := match(text, at):
        kind, source, at = found.lastgroup, found[0], found.end()
        if kind == "nested":
            at = _end_of_comment(text, at)
        elif kind == "dollars":
            end = text.find(source, at)
            at = end + len(source) if end >= 0 else -1
        if kind == "open" or at < 0:
            yield Piece(text[start:].strip(), [*tokens, Token("odd", source)], closed=False)
            return
        if kind in ("space", "nested"):
            continue
        if source == ";":
            if tokens:
                yield Piece(text[start : at - 1].strip(), tokens)
            tokens, start = [], at
        elif kind == "string" and after_escaped:
            tokens.append(Token("odd", "'"))  # it continues the string before it, with that one's escapes
        else:
            tokens.append(_token(kind, source))
        after_escaped = kind == "escaped"
    if tokens:
        yield Piece(text[start:].strip(), tokens)


def _token(kind: str | None, source: str) -> Token:
    match kind:
        case "word":
            return Token("word", source.translate(_TO_LOWER))
        case "quoted":
            return Token("quoted", source[1:-1].replace(source[-1] * 2, source[-1]))
        case "string":
            return Token("string", source[source.index("'") + 1 : -1].replace("''", "'"))
        case "escaped" | "dollars":
            return Token("string", "")
        case "value" | "operator" | "mark":
            return Token(kind, source)
    return Token("odd", source)


def _end_of_comment(text: str, at: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(text, at):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return -1
