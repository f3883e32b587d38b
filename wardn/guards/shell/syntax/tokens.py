"""What the lexer makes of a script."""

import msgspec

BARE, QUOTED, VARIABLE, SUBSTITUTION, PROCESS, ARITHMETIC, COMPUTED, RANGE = range(8)
COMMAND = "_"
"""Stands for one simple command in a script's outline."""


class Part(msgspec.Struct):
    """A piece of a word: literal text, or an expansion as written."""

    kind: int
    text: str
    quoted: bool = False
    name: str = ""
    script: "Script | None" = None
    inner: "list[Part] | None" = None


RawWord = str | list[Part]
"""A word before expansion: its value if there is nothing to expand."""


class Redirect(msgspec.Struct):
    descriptor: str
    operator: str
    target: RawWord
    """For a here-document, its body."""


class Command(msgspec.Struct):
    words: list[RawWord] = []
    assignments: list[tuple[str, RawWord]] = []
    redirects: list[Redirect] = []
    source: str = ""
    runs: bool = True
    """False for the words of a `for` or `case` header, and for the redirections of a compound command."""


class Script(msgspec.Struct):
    outline: list[str] = []
    """Reserved words and operators, with `COMMAND` for each run of other words."""
    commands: dict[int, Command] = {}
    """By position in the outline. The position of a closing `done`, `}` or `)` holds the redirections after it."""
    doubt: str = ""
    """Why the script may do more than its commands show."""
