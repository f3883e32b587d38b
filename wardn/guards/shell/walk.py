"""Following a script's structure: what each command gets as input, where it runs, what its variables hold."""

import re

import msgspec

from wardn.guards.shell import places
from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.environment import is_risky
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN, UNSURE, SimpleCommand
from wardn.guards.shell.scope import Context, Scope
from wardn.guards.shell.syntax import grammar
from wardn.guards.shell.syntax.expansion import expand, expand_whole
from wardn.guards.shell.syntax.grammar import Shape
from wardn.guards.shell.syntax.lexer import Lexer
from wardn.guards.shell.syntax.tokens import ARITHMETIC, PROCESS, QUOTED, VARIABLE, Command, Part, RawWord, Script
from wardn.guards.shell.unwrap import Collector
from wardn.guards.shell.words import (
    UNKNOWN_FOLDER,
    UNSEEN,
    RuntimeWord,
    Stream,
    is_downloaded,
    may_be_option,
    readings,
    runtime_word,
)

# What the usual variables are taken to hold, unless the command line sets them.
_USUAL = {"PWD": ".", "TMPDIR": "/tmp", "USER": "*", "LOGNAME": "*", "HOSTNAME": "*"}
_NUMBERS = frozenset(("$", "?", "#", "!", "RANDOM", "SECONDS", "LINENO", "UID", "EUID", "PPID", "BASHPID"))


def _loads_output(words: list[str]) -> bool:
    """Whether the command is like `export $(cat .env | xargs)`, and has no other substitution."""
    if words[:1] not in (["export"], ["env"], ["eval"], ["source"], ["."]):
        return False
    return [at for at, word in enumerate(words) if isinstance(word, RuntimeWord)] == [1] and words[1].startswith(
        ("$(", "<(")
    )


def _as_loading(command: SimpleCommand) -> SimpleCommand:
    if command.changes or command.addresses:
        return command
    return msgspec.structs.replace(command, opens=(), loads=command.loads + command.opens)


class Walker(Collector):
    """Walks a script's structure, and hands each simple command to `execute` with its input, folder and variables."""

    def run_source(self, source: str, scope: Scope, context: Context) -> Stream:
        return self._script(Lexer(source, self.budget).script(), scope, context)

    def _script(self, script: Script, scope: Scope, context: Context) -> Stream:
        first = len(self.commands)
        shape = grammar.parse(script, self.budget)
        output = self._walk(shape or grammar.flatten(script), script, scope, context)
        self._apply_pending_doubt(first)
        if script.doubt or shape is None:
            self.doubt(first, script.doubt or "it is not valid shell syntax")
        return output

    def _apply_pending_doubt(self, first: int) -> None:
        if self.pending_doubt:
            self.doubt(first, self.pending_doubt)
            self.pending_doubt = ""

    def _walk(self, shape: Shape, script: Script, scope: Scope, context: Context) -> Stream:
        command = script.commands.get(shape.position)
        if command and shape.kind == "command":
            return self._command(command, scope, context)
        if command and shape.kind == "words":
            self._words(command.words, scope, context)
        if command and command.redirects:
            context, _ = self._redirect(command, scope, context)
        if shape.kind != "pipeline" and type(context.stdin.text) is str:  # each command inside may consume some of it
            context = msgspec.structs.replace(context, stdin=self.mixed([context.stdin]))
        with self.budget:
            if shape.kind == "pipeline":
                output = context.stdin
                for stage in shape.children:
                    stage_context = (
                        context if output is context.stdin else msgspec.structs.replace(context, stdin=output)
                    )
                    output = self._walk(stage, script, scope.copy(), stage_context)
            elif shape.kind == "list":
                output = self._list(shape, script, scope, context)
            elif shape.kind == "sequence":
                output = self._sequence(shape.children, script, scope, context)
            elif shape.kind in ("subshell", "background"):
                output = self._sequence(shape.children, script, scope.copy(), context)
            else:
                output = self._conditional(shape, script, scope, context)
        return self.mixed([output]) if command else output

    def _sequence(self, shapes: tuple[Shape, ...], script: Script, scope: Scope, context: Context) -> Stream:
        outputs = []
        for shape in shapes:
            outputs.append(self._walk(shape, script, scope, context))
            if scope.exits_on_error and shape.kind == "command":
                scope.otherwise = ()
            scope.settle()
        return outputs[0] if len(outputs) == 1 else self.mixed(outputs)

    def _list(self, shape: Shape, script: Script, scope: Scope, context: Context) -> Stream:
        outputs = [self._walk(shape.children[0], script, scope, context)]
        certain = scope.variables
        for member in shape.children[1:]:
            if member.joiner == "&&":
                outputs.append(self._walk(member, script, scope, context))
                continue
            failed = scope.copy()
            failed.settle()
            failed.variables = certain
            outputs.append(self._walk(member, script, failed, context))
            last = script.commands.get(member.position) if member.kind == "command" else None
            if last and last.words[:1] == ["exit"]:
                scope.otherwise = ()
            else:
                scope.merge(failed)
                scope.variables = certain
        scope.variables = certain
        return self.mixed(outputs)

    def _conditional(self, shape: Shape, script: Script, scope: Scope, context: Context) -> Stream:
        """Parts that run any number of times: their assignments hold only inside, and a `cd` only may have happened."""
        inner, first, children = scope.copy(), len(self.commands), shape.children
        header = script.commands.get(children[0].position) if children else None
        if shape.kind == "for" and header:
            self._loop_variable(header, inner, context)
            children = children[1:]
        outputs = []
        for child in children:
            # In `if` and `case` the children are alternatives, so none may rely on a `cd` or an assignment in another.
            branch = inner.copy() if shape.kind == "branch" else inner
            outputs.append(self._sequence((child,), script, branch, context))
            inner.merge(branch)
        if shape.kind in ("for", "loop") and inner.folders != scope.folders and UNKNOWN_FOLDER not in scope.folders:
            scope.folders += (UNKNOWN_FOLDER,)  # the next round starts where this one ended
            self.forget(first)
            return self._conditional(shape, script, scope, context)
        scope.merge(inner)
        if shape.kind == "function" and header and header.words:
            calls = [command.text.removeprefix(UNSURE) for command in self.commands[first:]].count(str(header.words[0]))
            self.doubt(first, "it defines a function, which can stand in for any program")
            if calls > 1 and "&" in script.outline and "|" in script.outline:
                self.doubt(first, "it is a fork bomb", DESTRUCTIVE)
        return self.mixed(outputs)

    def _loop_variable(self, header: Command, scope: Scope, context: Context) -> None:
        name, *items = self._words(header.words, scope, context) or [""]
        if not isinstance(header.words[0], str):
            return
        paths = tuple(dict.fromkeys(str(path) for item in items for path in readings(item)))
        plain = not any(
            may_be_option(item) or re.search(r"^-|\s", item) for item in items if not isinstance(item, RuntimeWord)
        )
        known = plain and all(item.like for item in items if isinstance(item, RuntimeWord))
        if len(paths) > 16 and all(map(str.isdigit, paths)):
            paths = ("0",)
        self.assign(name, runtime_word("$" + name, like=paths if known else ()), scope)
        if is_risky(name, "?", exported=False):
            self.execute([], [f"{name}=..."], scope, context)

    def _command(self, command: Command, scope: Scope, context: Context) -> Stream:
        first = len(self.commands)
        words = self._words(command.words, scope, context)
        if len(self.commands) > first and _loads_output(words):
            self.commands[first:] = map(_as_loading, self.commands[first:])
        risky = []
        for name, raw in command.assignments:
            value = self._whole(raw, scope, context)
            if is_risky(name, value, exported=bool(words)) and not (name == "IFS" and words[:1] == ["read"]):
                risky.append(f"{name}={value}")
            if words[:1] != ["read"] or name != "IFS":
                self.assign(name, None if words else value, scope)
        targets: list[str] = []
        if command.redirects:
            context, targets = self._redirect(command, scope, context)
        output = self.execute(words, risky, scope, context, command.source, truncated=targets)
        self._apply_pending_doubt(first)
        for each in command.redirects:
            if each.operator == ">>" and isinstance(each.target, str) and output.text:
                self.line.appended.setdefault(each.target.removeprefix("./"), []).append(output.text)
        diverted = any(
            each.operator[0] != "<" and (each.descriptor != "2" or each.operator == ">&") for each in command.redirects
        )
        return Stream(downloaded=output.downloaded) if diverted else output

    def _redirect(self, command: Command, scope: Scope, context: Context) -> tuple[Context, list[str]]:
        """The context with the command's redirections, and the files that its output replaces."""
        call, stdin, replaced = ProgramCall("the redirection", self.line, folders=scope.folders), context.stdin, []
        for redirect in command.redirects:
            operator, is_input = redirect.operator, redirect.descriptor in ("", "0")
            if operator.startswith("<<"):
                text = self._whole(redirect.target, scope, context)
                stdin = Stream(text, downloaded=is_downloaded(text)) if is_input else stdin
                continue
            for target in self._words([redirect.target], scope, context):
                call.opaque |= isinstance(target, RuntimeWord)
                if operator in ("<&", ">&") and re.fullmatch(r"[0-9]*+-?", target):
                    stdin = UNSEEN if operator == "<&" else stdin
                    if operator == ">&" and target not in ("1", "2", "-"):
                        call.found(UNKNOWN, "writes to a descriptor that was opened elsewhere")
                elif target.startswith(("/dev/tcp/", "/dev/udp/")):
                    call.found(UNKNOWN, "opens a network connection")
                    call.addresses.append(target.split("/")[3])
                    stdin = Stream(downloaded=True)
                elif operator == "<":
                    call.reads([target])
                    stdin = call.content(target) if is_input else stdin
                elif not (isinstance(target, RuntimeWord) and target.startswith(">(") and target.like):
                    replacing = operator in (">", ">|", "&>")
                    call.writes([target], replacing=replacing)
                    call.overwrites([target] if replacing else [])
                    stdin = UNSEEN if operator == "<>" else stdin
                    if replacing and redirect.descriptor in ("", "1") and not places.is_sink(target):
                        replaced.append(target)
        if {each.operator for each in command.redirects} <= {">>", ">&"}:  # adding a setting shows none
            call.opens, call.loads = [], call.paths
        return msgspec.structs.replace(context.including(call), stdin=stdin), replaced

    def _words(self, raw: list[RawWord], scope: Scope, context: Context) -> list[str]:
        words: list[str] = []
        for word in raw:
            if isinstance(word, str):
                words.append(word)
            else:
                words += expand(word, lambda part: self._evaluate(part, scope, context), self.budget)
        return words

    def _whole(self, raw: RawWord, scope: Scope, context: Context) -> str:
        if isinstance(raw, str):
            return raw
        return expand_whole(raw, lambda part: self._evaluate(part, scope, context), self.budget)

    def _evaluate(self, part: Part, scope: Scope, context: Context) -> str:
        if part.kind == VARIABLE:
            return self._variable(part, scope)
        if part.script is not None:
            with self.budget:
                inner = Context(self.mixed([context.stdin]), context.prefix)
                output = self._script(part.script, scope.copy(), inner)
            if output.environment:
                self.line.environment_in.add(part.text)
            if part.kind == PROCESS:
                return runtime_word(part.text, like=("/dev/fd/63",), source=output)
            if type(output.text) is str and (part.quoted or self.trusts("IFS")):
                return output.text.rstrip("\n")
            return runtime_word(part.text, like=output.names, source=output)
        values = [
            each.text if each.kind <= QUOTED else self._evaluate(each, scope, context) for each in part.inner or ()
        ]
        if part.kind == ARITHMETIC:
            if not all(self._is_numeric(value, scope) for value in values):
                self.pending_doubt = "arithmetic on a value from elsewhere can run hidden code"
            return runtime_word(part.text, like=("0",))
        if element := re.fullmatch(r"\$\{(\w++)\[[@*]\]\}", part.text):
            array = scope.variables.get(element[1], "")
            return runtime_word(part.text, splits=True, source=Stream(runtime_word(array[1:-1])) if array else None)
        is_pattern = part.text.startswith("(") and not part.quoted
        return runtime_word(part.text, splits="@" in part.text and not is_pattern, like=("*",) if is_pattern else ())

    def _is_numeric(self, value: str, scope: Scope) -> bool:
        if isinstance(value, RuntimeWord):
            return bool(value.like) and all(map(str.isdigit, value.like))
        names = re.findall(r"(?<![\w#])[A-Za-z_]\w*+", value)
        held = [self._variable(Part(VARIABLE, "$" + name, name=name), scope) for name in names]
        return "[" not in value and all(path.isdigit() for each in held for path in readings(each))

    def _variable(self, part: Part, scope: Scope) -> str:
        name = part.name
        if name in _NUMBERS:
            return runtime_word(part.text, like=("0",))
        if self.trusts(name) and (part.quoted or self.trusts("IFS")):
            value = scope.variables.get(name)
            if self.holds_environment(value):
                self.line.environment_in.add(part.text)
            if isinstance(value, RuntimeWord):
                return runtime_word(part.text, lead=value.lead, like=value.like, source=value.source)
            if value is not None:
                return value
            if name in ("HOME", "IFS"):
                return "~" if name == "HOME" else " \t\n"
            if name in _USUAL:
                return runtime_word(part.text, like=(_USUAL[name],))
        return runtime_word(part.text, splits=name == "@")
