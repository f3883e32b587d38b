"""One program's run, and what has been found out about it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from wardn.guards.questions import Answer, Ask, Question, Target
from wardn.guards.shell import places
from wardn.guards.shell.limits import Budget
from wardn.guards.shell.model import DESTRUCTIVE, RANK, READ, UNKNOWN, WRITE, Harm, SimpleCommand
from wardn.guards.shell.words import UNSEEN, RuntimeWord, Stream, is_downloaded, readings
from wardn.guards.sql import Statement

FEW_MOVES = 16  # past this many in a line, what lies where is not followed
_UNKNOWN_FOLDERS = re.compile(r"(?s)\A.*(?:[$`)}]|\*\*)[^/]*+/*+")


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
    anywhere: bool = False
    """The command may start at any of these words."""
    origin: Question | None = None
    """Where on the disk the script was found."""


class Line(msgspec.Struct):
    """What the commands of one command line share."""

    budget: Budget
    ask: Ask | None = None
    answers: dict[Question, Sequence[Answer]] = {}
    open_scripts: list[Question] = []
    """The scripts from the disk that the current command stands in, outermost first."""
    visited: dict[str, None] = {}
    """Every folder that it has moved to, which is where a command may run once its own folder is not known."""
    printed: set[str] = set()
    """What earlier commands printed: the working tree's `changes`, its `reversed changes`, or the `crontab`."""
    files: dict[str, Stream] = {}
    """What earlier commands have put into files."""
    appended: dict[str, list[str]] = {}
    """What they have added to the end of files."""
    aliases: dict[str, str] = {}
    scratch_holds_work: bool = False
    """Whether something that is not scratch has been moved or linked to where scratch lies."""
    moves: list[tuple[list[str], list[str]]] = []
    """What earlier commands have moved or linked, and to where."""
    loose_names: bool = False
    """Whether a `find` selects more than its patterns say, as with `-iname`."""
    git_changed: bool = False
    """Whether an earlier command has changed what git holds, so that a look before the line does not show it."""
    git_switched: bool = False
    """Whether `HEAD` may be another branch by now."""
    worktrees: set[str] = set()
    """Where earlier commands have added a git worktree."""
    environment_in: set[str] = set()
    """The expansions and files that hold the output of `env`."""


class ProgramCall(msgspec.Struct):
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
    statements: list[Statement] = []
    opaque: bool = False
    output: Stream = UNSEEN
    nested: list[Nested] = []
    inner: list[SimpleCommand] = []
    wraps: bool = False
    """It only runs its nested commands, which take its place."""
    kept: list[str] = []
    """The words of a wrapper that stay in front of the command's text."""
    assigned: list[tuple[str, str | None]] = []
    """Shell variables that it sets, with their values if known."""
    moves_to: str | None = None
    exits_on_error: bool | None = None
    written: str = ""
    harms: list[Harm] = []
    elsewhere: bool = False
    """The paths in it, and in the commands that it runs, may not be what they are to the agent on this disk."""
    opens: list[str] | None = None
    """None for all of `paths`."""
    loads: list[str] = []
    gets_environment: bool = False

    def found(self, effect: str, what: str, targets: Iterable[Target] | None = None) -> None:
        """Record an effect, unless one as grave is known. `what` completes a sentence about the program."""
        if effect == DESTRUCTIVE:
            self.harms.append(Harm.of(f"{shorten(self.name)} {what}".strip(), targets))
        if RANK[effect] > RANK[self.effect]:
            self.effect, self.reason = effect, f"{shorten(self.name)} {what}".strip()

    def locate(self, word: str) -> list[str]:
        if self.folders == ("",) and not isinstance(word, RuntimeWord):
            return [word]
        paths = [places.within(folder, path) for path in readings(word) for folder in self.folders]
        self.line.budget.spend_on(paths)
        return paths

    def ask(self, question: Question) -> Sequence[Answer]:
        """What the disk holds. There is no answer if nobody looks, or for a script that is already being read."""
        line = self.line
        if question not in line.answers:
            line.answers[question] = found = line.ask(question) if line.ask else ()
            line.budget.allow_for(sum(len(answer.text) for answer in found))
        return () if question in line.open_scripts else line.answers[question]

    def on_disk(self, located: Iterable[str]) -> list[str]:
        """The paths to ask the disk about. Of `"$DIR/lib.sh"`, the rest is tried here and beside the running script."""
        beside = [posixpath.dirname(script.path) for script in self.line.open_scripts[-1:] if not script.name]
        found = []
        for path in located:
            rest = _UNKNOWN_FOLDERS.sub("", path) if "$" in path or "`" in path or "**" in path else path
            found += [path] if rest == path else [places.within(folder, rest or ".") for folder in ("", *beside)]
        return list(dict.fromkeys(posixpath.normpath(path) if ".." not in path else str(path) for path in found))

    def reads(self, words: list[str]) -> None:
        for word in words:
            if word and word != "-" and not places.is_sink(word):
                self.paths += self.locate(word)
                if self.line.visited and any(isinstance(folder, RuntimeWord) for folder in self.folders):
                    self.paths += msgspec.structs.replace(self, folders=tuple(self.line.visited)).locate(word)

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

    def overwrites(self, words: list[str]) -> None:
        """To replace a file is an edit that revert can undo, unless the file is too large to have a copy."""
        for word in words:
            paths = () if places.is_sink(word) else filter(places.is_plain, self.locate(word))
            if any(self.ask(Question("large", str(path))) for path in paths):
                self.removes([word], "overwrites")

    def removes(self, words: list[str], verb: str = "removes") -> None:
        self.may_change(words)
        for word in words:
            if places.is_sink(word) and verb != "removes":
                continue
            # Where TMPDIR is not set, `$TMPDIR/*` is `/*`.
            at_root = isinstance(word, RuntimeWord) and places.is_system_root(re.sub(r"^\$\{?TMPDIR\}?", "", word))
            if at_root or self.line.scratch_holds_work or not all(map(self._is_scratch, self.locate(word))):
                self.found(DESTRUCTIVE, f"{verb} {shorten(word)}", None if at_root else self.targets(word))
            elif tracked := self._tracked(word):
                targets = [Target("uncommitted", ".", tracked), Target("untracked", ".", tracked)]
                self.found(DESTRUCTIVE, f"{verb} {shorten(word)}, where git tracks files", targets)
            elif isinstance(word, RuntimeWord) and not word.like:
                self.found(UNKNOWN, f"{verb} {shorten(word)}, which looks like scratch but is decided at run time")
            else:
                self.found(WRITE, f"{verb} scratch: {shorten(word)}")

    def targets(self, word: str) -> list[Target] | None:
        """The files that a word names, with what the line has moved there. None if the text does not say."""
        located = self.locate(word)
        if len(self.line.moves) > FEW_MOVES:
            return None
        for sources, destinations in self.line.moves[::-1]:
            if len(located) * len(destinations) + len(sources) > FEW_MOVES**2:
                return None
            self.line.budget.spend(len(located) * len(destinations) // 4)
            if any(places.may_overlap(path, other) for path in located for other in destinations):
                located = located + sources
        is_runtime = isinstance(word, RuntimeWord)
        # Among a word's readings, a 0 may stand for any number.
        if not all(map(places.is_plain, located)) or (is_runtime and any("0" in path for path in readings(word))):
            return None
        if is_runtime and self.line.loose_names:
            located = [path.partition("/**")[0] for path in located]
        return [Target("listed" if is_runtime else "files", str(path)) for path in located]

    def _is_scratch(self, path: str) -> bool:
        """`build/*` is no scratch if `build` is a link to other work. Removing the link itself loses nothing."""
        if not places.is_scratch(path):
            return False
        links = self.ask(Question("link", posixpath.dirname(path))) if "/" in path else ()
        return all(places.is_scratch(f"{link.text}/{posixpath.basename(path)}") for link in links)

    def _tracked(self, word: str) -> tuple[str, ...]:
        """Git's pathspecs for what only looks like scratch. What git ignores there is scratch all the same."""
        paths = filter(places.is_plain, self.locate(word))
        return tuple(answer.text for path in paths for answer in self.ask(Question("tracked", str(path))))

    def runs(self, words: list[str], folder: str = "", stdin: Stream | None = None) -> None:
        if words:
            self.nested.append(Nested(words, stdin or self.stdin, folder))

    def runs_script(self, script: str, folder: str = "", *, same_shell: bool = False) -> None:
        if is_downloaded(script):
            self.found(DESTRUCTIVE, "runs downloaded code")
        if type(script) is not str:
            self.found(UNKNOWN, "runs code that is put together at run time")
            self.opaque = self.elsewhere = True
        self.nested.append(Nested(str(script), self.stdin, folder, same_shell))
        if isinstance(script, RuntimeWord) and script.source:
            self.runs_files(script.source.files)

    def runs_files(self, paths: Iterable[str], kind: Literal["script", "program"] = "script") -> None:
        """Classify the shell scripts at these paths, where the disk has them, as part of this command."""
        for path in self.on_disk(paths):
            for script in self.ask(Question(kind, path)):
                self.nested.append(Nested(script.text, UNSEEN, folded=True, origin=script.question))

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
        if isinstance(word, RuntimeWord) and word.source and word.startswith("<("):
            return word.source
        content = self.line.files.get(word.removeprefix("./")) or Stream(files=tuple(self.locate(word)))
        self.line.budget.spend(0, len(content.text or ""))
        return content

    def stores(self, words: Iterable[str], content: Stream) -> None:
        self.line.files |= dict.fromkeys((word.removeprefix("./") for word in words if word != "-"), content)


def shorten(text: str) -> str:
    """Text for a reason: brief, on one line, and with nothing that a terminal would act on."""
    text = text if len(text) <= 60 else text[:57] + "..."
    return str(text) if text.isprintable() else ascii(text)[1:-1]
