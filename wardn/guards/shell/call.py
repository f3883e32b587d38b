"""One program's run, and what has been found out about it."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from wardn.guards.shell import places
from wardn.guards.shell.limits import Budget
from wardn.guards.shell.model import DESTRUCTIVE, RANK, READ, UNKNOWN, WRITE
from wardn.guards.shell.words import UNSEEN, Open, Stream, is_downloaded, readings

if TYPE_CHECKING:
    from wardn.guards.sql import Statement


class Nested(msgspec.Struct):
    """A command that a program runs: its words, or a script for a shell."""

    command: list[str] | str
    stdin: Stream
    folder: str = ""
    same_shell: bool = False
    """It sees the shell's variables and, unless it has a `folder`, changes the shell's state."""
    folded: bool = False
    """It is no simple command of its own: it gives its program aliases and, if it is destructive, that effect."""
    guessed: bool = False
    """It may not be a command at all."""


class Line(msgspec.Struct):
    """What the commands of one command line share."""

    budget: Budget
    files: dict[str, Stream] = {}
    """What earlier commands have put into files."""
    aliases: dict[str, str] = {}
    scratch_holds_work: bool = False
    """Whether something that is not scratch has been moved or linked to where scratch lies."""


class Call(msgspec.Struct):
    """One run of a program. The tables fill in what it does, and its effect only ever gets graver."""

    name: str
    """The program, and its subcommands once these are known."""
    line: Line
    stdin: Stream = UNSEEN
    folders: tuple[str, ...] = ("",)
    """Where it may run, relative to where the command line starts."""

    effect: str = READ
    reason: str = ""
    paths: list[str] = []
    changes: list[str] = []
    aliases: list[str] = []
    addresses: list[str] = []
    statements: "list[Statement]" = []
    opaque: bool = False
    output: Stream = UNSEEN
    nested: list[Nested] = []
    wraps: bool = False
    """It only runs its nested commands, which take its place."""
    kept: list[str] = []
    """The words of a wrapper that stay in front of the command's text."""
    assigned: list[tuple[str, str | None]] = []
    """Shell variables that it sets, with their values if known."""
    moves_to: str | None = None
    exits_on_error: bool | None = None

    def found(self, effect: str, what: str) -> None:
        """Record an effect, unless one as grave is known. `what` completes a sentence about the program."""
        if RANK[effect] > RANK[self.effect]:
            self.effect, self.reason = effect, f"{shorten(self.name)} {what}".strip()

    def locate(self, word: str) -> list[str]:
        if self.folders == ("",) and not isinstance(word, Open):
            return [word]
        paths = [places.within(folder, path) for path in readings(word) for folder in self.folders]
        self.line.budget.spend(len(paths) // 4, sum(map(len, paths)))
        return paths

    def reads(self, words: list[str]) -> None:
        for word in words:
            if word and word != "-" and not places.is_sink(word):
                self.paths += self.locate(word)

    def may_change(self, words: list[str]) -> None:
        start = len(self.paths)
        self.reads(words)
        self.changes += self.paths[start:]

    def writes(self, words: list[str], *, replacing: bool = False) -> None:
        for word in words:
            if places.is_sink(word):
                continue
            self.may_change([word])
            self.found(WRITE, f"writes {shorten(word)}")
            if any(places.is_disk(path) or (replacing and places.is_vital(path)) for path in self.locate(word)):
                self.found(DESTRUCTIVE, f"overwrites {shorten(word)}")

    def removes(self, words: list[str], verb: str = "removes") -> None:
        self.may_change(words)
        for word in words:
            if places.is_sink(word) and verb != "removes":
                continue
            # Where TMPDIR is not set, `$TMPDIR/*` is `/*`.
            at_root = isinstance(word, Open) and places.is_system_root(re.sub(r"^\$\{?TMPDIR\}?", "", word))
            if at_root or self.line.scratch_holds_work or not all(map(places.is_scratch, self.locate(word))):
                self.found(DESTRUCTIVE, f"{verb} {shorten(word)}")
            elif isinstance(word, Open) and not word.like:
                self.found(UNKNOWN, f"{verb} {shorten(word)}, which looks like scratch but is decided at run time")
            else:
                self.found(WRITE, f"{verb} scratch: {shorten(word)}")

    def runs(self, words: list[str], folder: str = "", stdin: Stream | None = None) -> None:
        if words:
            self.nested.append(Nested(words, stdin or self.stdin, folder))

    def runs_script(self, script: str, folder: str = "", *, same_shell: bool = False) -> None:
        if is_downloaded(script):
            self.found(DESTRUCTIVE, "runs downloaded code")
        if type(script) is not str:
            self.found(UNKNOWN, "runs code that is put together at run time")
            self.opaque = True
        self.nested.append(Nested(str(script), self.stdin, folder, same_shell))

    def fold(self) -> None:
        """Make the nested commands part of this one, so that a rule can allow `uv run *` or `ssh host *` as a whole."""
        for nested in self.nested:
            nested.folded = True

    def content(self, word: str) -> Stream:
        """What the named file holds, if this command line shows it."""
        if word in ("-", "/dev/stdin", "/dev/fd/0"):
            return self.stdin
        if word == "/dev/null":
            return Stream("")
        if isinstance(word, Open) and word.source and word.startswith("<("):
            return word.source
        content = self.line.files.get(word.removeprefix("./"), UNSEEN)
        self.line.budget.spend(0, len(content.text or ""))
        return content

    def stores(self, words: Iterable[str], content: Stream) -> None:
        self.line.files |= dict.fromkeys((word.removeprefix("./") for word in words if word != "-"), content)


def shorten(text: str) -> str:
    """Text for a reason: brief, on one line, and with nothing that a terminal would act on."""
    text = text if len(text) <= 60 else text[:57] + "..."
    return str(text) if text.isprintable() else ascii(text)[1:-1]
