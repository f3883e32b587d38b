"""Turning a command's words into simple commands, through wrappers and into the commands that it runs."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import msgspec

from wardn.guards.shell import places
from wardn.guards.shell.call import Line, Nested, ProgramCall, shorten
from wardn.guards.shell.classify import classify
from wardn.guards.shell.disguises import guess_program
from wardn.guards.shell.environment import prints_environment
from wardn.guards.shell.limits import MAX_FOLDER, Budget, OverLimit
from wardn.guards.shell.model import DESTRUCTIVE, RANK, READ, UNKNOWN, UNSURE, Harm, SimpleCommand
from wardn.guards.shell.opened_files import sort_paths
from wardn.guards.shell.programs.wrappers import run_file
from wardn.guards.shell.scope import Context, Scope, likeliest
from wardn.guards.shell.tables import find_program
from wardn.guards.shell.unfamiliar import classify_unfamiliar
from wardn.guards.shell.words import UNSEEN, RuntimeWord, Stream, divided, is_downloaded, runtime_word

FIRST_WORDS = 8
"""In an unfamiliar program's arguments, this many may start any command. Later ones must name a known program."""
_BIN_FOLDERS = frozenset(
    ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/opt/homebrew/bin")
)
_KEEPS_WHAT_GIT_HOLDS = ("git fetch", "git pull", "git push", "git checkout", "git switch", "git clean", "git restore")
_RESETS_TO_HEAD = r" reset(?: -q| --quiet)? --hard(?: -q| --quiet| HEAD)*\Z"  # it leaves nothing new to lose
FEW_EXPANSIONS = 16
_PRINTS_NOTHING = ("", ":", "true", "false", "cat /dev/null", "echo", "echo ", "echo -n", "echo -n ", "printf ")


class Collector(ABC):
    """Collects the simple commands of one command line. Nothing is run.

    `commands` and `reasons` always have the same length. A variable's value is followed only if the line sets it
    once; a line that turns out to set one again is walked a second time, with that variable `distrusted`.
    """

    def __init__(self, line: Line, distrusted: frozenset[str] = frozenset()) -> None:
        self.budget = line.budget
        self.commands: list[SimpleCommand] = []
        self.reasons: list[str] = []
        self.line = line
        self.pending_doubt = ""  # found while words were expanded, and applied to the command that holds them
        self._distrusted = distrusted
        self._assignments: dict[str, int] = {}
        self._consulted: set[str] = set()

    @abstractmethod
    def run_source(self, source: str, scope: Scope, context: Context) -> Stream:
        """Collect the commands of a script."""

    def trusts(self, name: str) -> bool:
        self._consulted.add(name)
        return name not in self._distrusted

    def reassigned_variables(self) -> frozenset[str]:
        """Variables that were taken to hold one value, but are set more than once."""
        preset = ("HOME", "IFS", "PWD", "TMPDIR", "USER", "LOGNAME", "HOSTNAME", "_", "REPLY", "OLDPWD")
        return frozenset(name for name in self._consulted if self._assignments.get(name, 0) + (name in preset) > 1)

    def assign(self, name: str, value: str | None, scope: Scope) -> None:
        plain = name.rstrip("+").partition("[")[0]
        self._assignments[plain] = self._assignments.get(plain, 0) + 1
        if value is not None and plain == name:
            self.budget.spend(len(scope.variables) // 64)
            scope.variables = {**scope.variables, name: value}

    def mixed(self, outputs: list[Stream]) -> Stream:
        """What some of these streams, in a row, may hold."""
        texts = [output.text for output in outputs if output.text is not None]
        downloaded = any(output.downloaded for output in outputs)
        environment = any(output.environment for output in outputs)
        if len(texts) == 1 and isinstance(texts[0], RuntimeWord):
            return Stream(texts[0], downloaded=downloaded, environment=environment)
        self.budget.spend(0, sum(map(len, texts)))
        return Stream(runtime_word("\n".join(texts)) if texts else None, downloaded=downloaded, environment=environment)

    def forget(self, first: int) -> None:
        del self.commands[first:], self.reasons[first:]

    def doubt(self, first: int, reason: str, effect: str = UNKNOWN) -> None:
        """The commands from `first` on may do more than they show."""
        if first == len(self.commands):
            self.commands.append(SimpleCommand("", (), READ, (), (), True))
            self.reasons.append("")
        self.budget.spend((len(self.commands) - first) // 4)
        for position, command in enumerate(self.commands[first:], first):
            if RANK[command.effect] < RANK[effect]:
                command, self.reasons[position] = msgspec.structs.replace(command, effect=effect), reason
            if command.harms or effect == DESTRUCTIVE:
                harms = tuple(Harm(harm.reason) for harm in command.harms) or (Harm(reason),)
                command = msgspec.structs.replace(command, harms=harms)
            if not command.text.startswith(UNSURE):
                aliases = (command.text, *command.aliases) if command.text else command.aliases
                text, words = UNSURE + command.text, divided([UNSURE.strip(), command.divided])
                command = msgspec.structs.replace(command, text=text, aliases=aliases, opaque=True, divided=words)
            self.commands[position] = command

    def execute(
        self,
        words: list[str],
        risky: list[str],
        scope: Scope,
        context: Context,
        source: str = "",
        truncated: Sequence[str] = (),
    ) -> Stream:
        """Classify one command. `risky` holds the assignments in front of it that may change what it does."""
        call = ProgramCall("", self.line, context.stdin, scope.folders, written=source)
        written = " ".join(words)
        self.budget.spend(2 + len(words) // 4, len(written) + len(context.stdin.text or ""))
        if risky:
            call.found(UNKNOWN, f"setting {shorten(risky[0].partition('=')[0])} can change what programs do")
            context = msgspec.structs.replace(context, prefix=(*context.prefix, *risky))
        if truncated and written in _PRINTS_NOTHING:
            call.name = "the redirection"
            call.removes(list(truncated), "empties")
        shown = self._classify(words, written, call, context) if words else []
        sort_paths(call, words[1:])
        shows_environment = prints_environment(call, words[1:])
        into_socket = shows_environment and any(outer.addresses for outer in context.outer)
        call.gets_environment = into_socket or self._gets_environment(call, words)
        if truncated and call.effect == READ:
            # The shell empties the target before the program reads it.
            inputs = set(call.paths)
            call.removes([path for path in truncated if inputs.issuperset(call.locate(path))], "empties its own input")
        call.aliases += (written, source)
        call.opaque |= any(isinstance(word, RuntimeWord) for word in words)
        self._change_scope(call, scope)
        if call.wraps and call.nested:
            call.output = self._unwrap(call, shown, scope, context)
        else:
            self._conclude(call, shown if words or risky else source.split(" "), scope, context)
        self._note_output(call, words, shows_environment, context)
        if call.name.startswith("git ") and call.effect != READ:
            self._note_git_change(call, written)
        if truncated:
            call.stores(truncated, call.output)
        return call.output

    def _note_output(self, call: ProgramCall, words: list[str], shows_environment: bool, context: Context) -> None:
        """Downloaded text and the environment stay what they are, through whatever command they pass."""
        if call.stdin.downloaded or (call.opaque and any(map(is_downloaded, words))):
            call.output = msgspec.structs.replace(call.output, downloaded=True)
        if call.gets_environment or shows_environment:
            call.output = msgspec.structs.replace(call.output, environment=True)
        if call.output.environment:
            self.line.environment_in.update(call.changes, *(outer.changes for outer in context.outer))

    def _note_git_change(self, call: ProgramCall, written: str) -> None:
        only_discards = call.name == "git reset" and re.search(_RESETS_TO_HEAD, written)
        self.line.git_changed |= not (only_discards or call.name in _KEEPS_WHAT_GIT_HOLDS)
        self.line.git_switched |= call.name in ("git checkout", "git switch")

    def _gets_environment(self, call: ProgramCall, words: list[str]) -> bool:
        if call.stdin.environment or not self.line.environment_in:
            return call.stdin.environment
        if not self.line.environment_in.isdisjoint((*call.paths, *call.stdin.files)):
            return True
        return any(self.holds_environment(word) for word in (*words, call.stdin.text))

    def holds_environment(self, word: str | None) -> bool:
        held = self.line.environment_in
        return isinstance(word, RuntimeWord) and (len(held) > FEW_EXPANSIONS or any(text in word for text in held))

    def _conclude(self, call: ProgramCall, shown: list[str], scope: Scope, context: Context) -> None:
        """Record the call, and then the commands that it runs beside its own work."""
        self._fold(call, scope, context)
        self._record(call, shown, context)
        for nested in call.nested:
            if not nested.folded:
                first = len(self.commands)
                output = self._run(nested, call, scope, Context(nested.stdin, context.prefix, guessed=context.guessed))
                if call.elsewhere or any(outer.elsewhere for outer in context.outer):
                    self.commands[first:] = map(SimpleCommand.without_targets, self.commands[first:])
                call.output = self.mixed([output]) if output.text else call.output

    def _classify(self, words: list[str], written: str, call: ProgramCall, context: Context) -> list[str]:
        """Fill in the call, and return the words of the command's text."""
        path, arguments = words[0], words[1:]
        folder, slash, name = path.rpartition("/")
        call.name, program = find_program(name)
        standard = type(path) is str and (not slash or folder in _BIN_FOLDERS)
        bare = name + written[len(path) :]
        if not standard or call.name != name:
            call.aliases += (bare, call.name + written[len(path) :])
        if not standard:
            run_file(call, path, "program")
        if type(path) is not str or path in self.line.aliases:
            guess_program(words, call)
        if program is None and name.startswith("git-"):
            call.nested.append(Nested(["git", name[4:], *arguments], call.stdin, folded=True, guessed=True))
        if program is None:
            if not context.guessed:
                classify_unfamiliar(arguments, call)
            return [name, *arguments] if standard else words
        classify(program, arguments, call)
        if not standard or (not name.startswith(call.name.partition(" ")[0]) and "-" not in name):
            call.found(UNKNOWN, "may not be the program of that name")
            call.wraps = False
        return [name, *arguments] if standard else words

    def _change_scope(self, call: ProgramCall, scope: Scope) -> None:
        for name, value in call.assigned:
            self.assign(name, value, scope)
        if call.exits_on_error is not None:
            scope.exits_on_error = call.exits_on_error
        if call.moves_to is not None:
            scope.otherwise = likeliest(scope.otherwise + scope.folders)
            reached = _normal(call.locate(call.moves_to))
            scope.folders = likeliest(reached)
            direct = _normal([str(call.moves_to)])  # every earlier `cd` may have failed
            self.line.visited |= dict.fromkeys(path for path in (*reached[:1], *direct) if type(path) is str)

    def _unwrap(self, call: ProgramCall, shown: list[str], scope: Scope, context: Context) -> Stream:
        """The commands that a wrapper runs take its place."""
        first, output = len(self.commands), UNSEEN
        names, call.aliases = (" ".join(shown), *call.aliases), []
        prefix = (*context.prefix, *call.kept)
        for nested in call.nested:
            output = self._run(
                nested, call, scope, Context(nested.stdin, prefix, (*context.outer, call), context.guessed)
            )
        if first == len(self.commands):
            self._record(call, shown, context)
        # One command is enough to carry the wrapper's own spellings: a rule that refuses needs a single hit.
        inner = self.commands[first]
        aliases = tuple(name for name in dict.fromkeys((*inner.aliases, *names)) if name and name != inner.text)
        self.commands[first] = msgspec.structs.replace(inner, aliases=aliases)
        repeats = call.name in ("xargs", "parallel", "watch") or len(call.nested) > 1
        return self.mixed([output]) if repeats else output

    def _run(self, nested: Nested, call: ProgramCall, scope: Scope, context: Context) -> Stream:
        if nested.folder or not (nested.same_shell or call.name in ("command", "builtin", "time")):
            scope = Scope(
                likeliest(_normal(places.within(folder, nested.folder) for folder in call.folders))
                if nested.folder
                else call.folders,
                variables=scope.variables if nested.same_shell else {},
            )
        with self.budget:
            if isinstance(nested.command, str):
                self.budget.spend(1, len(nested.command))
                outer = self.line.open_scripts
                self.line.open_scripts = [*outer, nested.origin] if nested.origin else outer
                output = self.run_source(nested.command, scope, context)
                self.line.open_scripts = outer
                return output
            return self.execute(nested.command, [], scope, context)

    def _fold(self, call: ProgramCall, scope: Scope, context: Context) -> None:
        """Make the `folded` commands part of the call, in place of commands of their own."""
        for folded in call.nested:
            # No guessing inside a guess, which would take exponential time.
            if not folded.folded or (folded.guessed and context.guessed):
                continue
            for nested in _possible_commands(folded, self.budget) if folded.anywhere else [folded]:
                first = len(self.commands)
                self._run(nested, call, scope, Context(nested.stdin, guessed=nested.guessed or context.guessed))
                for command, reason in zip(self.commands[first:], self.reasons[first:], strict=True):
                    call.aliases += (command.text, *command.aliases)
                    call.inner += command.inner if nested.guessed else (command,)
                    if not nested.guessed:
                        call.paths += command.paths
                        call.changes += command.changes
                        call.addresses += command.addresses
                        call.statements += command.statements
                        call.opaque |= command.opaque
                        call.loads += command.loads
                        call.gets_environment |= command.gets_environment
                        if call.opens is not None:
                            call.opens += command.opens
                    if command.effect == DESTRUCTIVE:
                        call.found(
                            DESTRUCTIVE, f"{'may run' if nested.guessed else 'runs'} a command in which {reason}"
                        )
                        if not nested.guessed:
                            call.harms[-1:] = command.harms
                self.forget(first)

    def _record(self, call: ProgramCall, shown: list[str], context: Context) -> None:
        gravest, paths, changes, opaque = call, call.paths, call.changes, call.opaque
        for outer in context.outer:
            gravest = outer if RANK[outer.effect] > RANK[gravest.effect] else gravest
            paths, changes, opaque = paths + outer.paths, changes + outer.changes, opaque or outer.opaque
        opens, loads, addresses, harms = list[str](), list[str](), list[str](), list[Harm]()
        written, elsewhere, gets_environment = "", False, False
        for each in (call, *context.outer):
            opens += each.paths if each.opens is None else each.opens
            loads += each.loads
            addresses += each.addresses
            harms += each.harms
            written = written or each.written
            elsewhere |= each.elsewhere
            gets_environment |= each.gets_environment
        if elsewhere:
            harms = [Harm(harm.reason) for harm in harms]
        text = " ".join(shown)
        aliases = [text, *call.aliases]
        if context.prefix:
            shown = [*context.prefix, *shown]
            text = " ".join(shown)
        if context.outer or context.prefix:
            self.budget.spend(len(paths) // 8, len(text) + sum(map(len, paths)))
        self.reasons.append(gravest.reason)
        self.commands.append(
            SimpleCommand(
                text,
                tuple([alias for alias in dict.fromkeys(aliases) if alias and alias != text]),
                gravest.effect,
                tuple(dict.fromkeys(map(str, paths))),
                tuple(dict.fromkeys(map(str, changes))) if gravest.effect != READ else (),
                opaque or any(isinstance(folder, RuntimeWord) for folder in call.folders),
                addresses=tuple(map(str, addresses)),
                statements=tuple(call.statements),
                inner=tuple(call.inner),
                divided=divided(shown) if opaque else "\0".join(shown),
                written=written,
                harms=tuple(dict.fromkeys(harms)),
                opens=tuple(dict.fromkeys(map(str, opens))),
                loads=tuple(map(str, loads)),
                gets_environment=gets_environment,
            )
        )


def _possible_commands(nested: Nested, budget: Budget) -> list[Nested]:
    """The commands that the arguments of a program, which may be a wrapper, could hold.

    All are paid for before any is read, so that a line with too many is refused at once.
    """
    words = list(nested.command)
    found: list[Nested] = []
    for number, start in enumerate(start for start, word in enumerate(words) if word[:1] != "-"):
        is_script = start > 0 and words[start - 1] in ("-c", "--command", "--cmd", "--run", "--exec", "--")
        if is_script and " " in words[start]:
            found.append(Nested(str(words[start]), nested.stdin, folded=True, guessed=True))
        elif number < FIRST_WORDS or find_program(re.sub("^/.*/", "", words[start]))[1]:
            budget.spend(len(words) - start if number >= FIRST_WORDS else 0)
            found.append(Nested(words[start:], nested.stdin, folded=True, guessed=True))
    return found


def _normal(folders: Iterable[str]) -> tuple[str, ...]:
    """Without the padding of `./././`, which would otherwise take a folder past its limit."""
    found = tuple(posixpath.normpath(each) if type(each) is str and len(each) > 256 else each for each in folders)
    if any(len(folder) > MAX_FOLDER for folder in found):
        raise OverLimit(f"it moves to a folder of more than {MAX_FOLDER:,} characters")
    return found
