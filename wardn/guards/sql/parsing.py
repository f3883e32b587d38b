"""Has sqlglot parse a statement's tokens, and tells which token each name in the tree came from."""

import logging
import re

import sqlglot
from sqlglot import exp

from wardn.guards.sql import vocabulary
from wardn.guards.sql.lexer import Token
from wardn.guards.sql.model import NOT_UNDERSTOOD, Dialect, Unclear

MAX_DEPTH = 20
_NODES_PER_TOKEN = 4  # the parser backtracks, on some texts exponentially
_PLAIN_WORD = re.compile(r"[a-z_][a-z_0-9]*")
_SET_OPERATORS = ("union", "intersect", "except")

logging.getLogger("sqlglot").addHandler(logging.NullHandler())  # or its warnings would be printed


class Parsed:
    def __init__(self, tokens: list[Token], dialect: Dialect) -> None:
        self.tokens = tokens
        self.dialect = dialect
        self._index_at: dict[int, int] = {}
        grammar = sqlglot.Dialect.get_or_raise(dialect)
        text = self._plain_text()
        try:
            theirs = grammar.tokenize(text)
            (tree,) = grammar.parser(max_nodes=500 + _NODES_PER_TOKEN * len(tokens)).parse(theirs, text)
        except Exception as error:  # besides its own errors, the parser raises built-in ones on bad text
            raise Unclear(NOT_UNDERSTOOD) from error
        if tree is None:
            raise Unclear(NOT_UNDERSTOOD)
        self.tree = tree
        kinds = (sqlglot.TokenType.VAR, sqlglot.TokenType.IDENTIFIER)
        self.names = {self._index_at[token.start] for token in theirs if token.token_type in kinds}
        """The indexes of the tokens that are no keywords."""

    def index(self, name: exp.Expr) -> int:
        """The index of the token that a name in the tree came from."""
        index = self._index_at.get(name.meta.get("start", -1))
        if index is None:
            raise Unclear(NOT_UNDERSTOOD)
        return index

    def _plain_text(self) -> str:
        words: list[str] = []
        at = depth = 0
        for index, token in enumerate(self.tokens):
            depth += (token.text in "([") - (token.text in ")]") if token.kind == "mark" else 0
            if depth > MAX_DEPTH:
                raise Unclear("is too deeply nested to examine")
            if token.kind == "word" and token.text in _SET_OPERATORS and words[-1:] in (["("], ["["], [","]):
                raise Unclear(NOT_UNDERSTOOD)  # nested, these make the parser backtrack without making a node
            words.append(self._plain_word(index, token))
            self._index_at[at] = index
            at += len(words[-1]) + 1
        return " ".join(words)

    def _is_type(self, index: int) -> bool:
        after = self.tokens[index + 1 : index + 2]
        is_cast = self.tokens[index - 1] == ("mark", "::") or (
            self.tokens[index - 1] == ("word", "as") and after == [("mark", ")")]
        )
        return self.dialect == "postgres" and (is_cast or any(token.kind == "string" for token in after))

    def _plain_word(self, index: int, token: Token) -> str:
        """Spell a token so that the parser has no special treatment for it. The tree's names are not used."""
        match token.kind:
            case "word" if is_called(self.tokens, index) and token.text not in vocabulary.BEFORE_PARENTHESIS:
                return "f"
            case "word" if token.text in vocabulary.TYPES and self._is_type(index):
                return "text"
            case "word":
                return token.text if _PLAIN_WORD.fullmatch(token.text) else "w"
            case "quoted":
                return "`q`" if self.dialect == "mysql" else '"q"'
            case "string":
                return "'s'"
            case "value":
                return "1"
            case "operator" if token.text in vocabulary.OPERATORS:
                return token.text if token.text in ("*", "=", "=>") else "+"
            case "mark":
                return token.text
        raise Unclear(NOT_UNDERSTOOD)


def is_called(tokens: list[Token], index: int) -> bool:
    return index + 1 < len(tokens) and tokens[index + 1] == ("mark", "(")
