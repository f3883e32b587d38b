"""Whether a statement destroys data. Its words are enough, so this also holds for a dialect that cannot be parsed."""

import itertools

from wardn.guards.sql.lexer import Token

_PHRASES = {
    *(("drop", kind) for kind in ("table", "database", "schema", "view", "index", "column", "partition")),
    *(("truncate", "table"), ("truncate", "partition"), ("delete", "from"), ("detach", "delete"), ("then", "delete")),
    *(("flashback", "database"), ("reset", "master"), ("purge", "binary"), ("purge", "master")),
    ("replace", "table"),
}
_KEEPS_DATA = ("not", "default")


def destroys(tokens: list[Token]) -> str:
    """What the statement destroys, as a `Statement.reason`, or nothing."""
    words = [token.text if token.kind in ("word", "mark") else "" for token in tokens]
    if words[0] == "explain" and not {"analyze", "analyse"}.intersection(words):
        return ""
    pairs = set(itertools.pairwise(words))
    if (
        (len(words) > 1 and words[0] in ("drop", "truncate", "delete"))
        or not _PHRASES.isdisjoint(pairs)
        or (words[0] == "alter" and any(word == "drop" and then not in _KEEPS_DATA for word, then in pairs))
    ):
        return "drops or deletes data"
    return "overwrites every row of a table" if "update" in words and _updates_every_row(words) else ""


def _updates_every_row(words: list[str]) -> bool:
    # For each open parenthesis: the word that an UPDATE in it waits for, first `set` and then `where`.
    waiting = [""]
    for before, word in zip(["(", *words], words, strict=False):
        if word == "(":
            waiting.append("")
        elif word == ")" and len(waiting) > 1:
            if waiting.pop() == "where":
                return True
        elif word == "update" and before in ("(", ")", "analyze", "analyse", "verbose", "begin"):
            waiting[-1] = "set"
        elif word and word == waiting[-1]:
            waiting[-1] = "where" if word == "set" else ""
    return "where" in waiting
