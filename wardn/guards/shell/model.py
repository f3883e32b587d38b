"""What the classifier answers."""

from collections.abc import Iterable, Iterator

import msgspec

from wardn.guards.questions import Question, Target
from wardn.guards.sql import Statement

READ, WRITE, UNKNOWN, DESTRUCTIVE = "read", "write", "unknown", "destructive"
UNSURE = "? "
"""Starts the text of a command that may do more than it shows, so that no rule allows it by its looks."""
RANK = {READ: 0, WRITE: 1, UNKNOWN: 2, DESTRUCTIVE: 3}


class Harm(msgspec.Struct, frozen=True):
    """One reason why a command is destructive."""

    reason: str
    targets: tuple[Target, ...] | None = None
    """All that it destroys. None if that is not known, or is not on this disk."""

    @classmethod
    def of(cls, reason: str, targets: Iterable[Target] | None) -> "Harm":
        return cls(reason, None if targets is None else tuple(targets))


class SimpleCommand(msgspec.Struct, frozen=True):
    """One program with its arguments, as policy rules see it."""

    text: str
    """Harmless wrappers removed, quotes resolved, words joined by one space, no redirections."""
    aliases: tuple[str, ...]
    """Other readings, for rules that refuse: with wrappers, by the program's base name, without global options..."""
    effect: str
    paths: tuple[str, ...]
    """Operands, option values and redirection targets that may be paths, joined to the folder of an earlier `cd`."""
    changes: tuple[str, ...]
    """Those of `paths` that it may write, move or remove."""
    opaque: bool
    """Whether some word or target is known only at run time."""
    addresses: tuple[str, ...] = ()
    """The words that a network client takes for a URL or a host, also without a scheme."""
    statements: tuple[Statement, ...] = ()
    """The SQL that it gives to a database."""
    divided: str = ""
    """`text` with a NUL between its words, and in place of each `$` or backtick that may expand to several words."""
    inner: "tuple[SimpleCommand, ...]" = ()
    """The commands that it runs, such as a script's. Their aliases, paths and changes are among its own."""
    written: str = ""
    """As it stands in the line, with its wrappers and redirections. Empty if only another command names it."""
    harms: tuple[Harm, ...] = ()
    opens: tuple[str, ...] = ()
    """Those of `paths` whose content it may show, copy or replace."""
    loads: tuple[str, ...] = ()
    """The files that it uses without showing them, as `source` and `--env-file` do."""
    gets_environment: bool = False
    """Whether the output of `env` or the like feeds it."""

    def without_targets(self) -> "SimpleCommand":
        """For a command whose paths may not be what they are on this disk."""
        return msgspec.structs.replace(self, harms=tuple(Harm(harm.reason) for harm in self.harms))

    def unfolded(self) -> "Iterator[SimpleCommand]":
        """Itself without what its inner commands do, and then each of those, so that none is blamed for another."""
        theirs = {text for each in self.inner for text in (each.text, *each.aliases, *each.changes)}
        aliases, changes = (tuple(text for text in own if text not in theirs) for own in (self.aliases, self.changes))
        yield msgspec.structs.replace(self, aliases=aliases, changes=changes) if theirs else self
        for each in self.inner:
            yield from each.unfolded()


class Classification(msgspec.Struct, frozen=True):
    """The gravest effect of a command line, why, and its simple commands (at least one)."""

    effect: str
    reasons: tuple[str, ...]
    commands: tuple[SimpleCommand, ...]
    limit: str = ""
    """The limit that kept the line from being read whole, if any. Its one command is then the line itself."""
    questions: tuple[Question, ...] = ()
    """What a look at the disk could add."""


def gravest(effects: Iterable[str]) -> str:
    return max(effects, key=RANK.__getitem__, default=READ)
