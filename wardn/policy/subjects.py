"""A call taken apart for matching: its simple commands, their effects, and the paths that it names."""

import functools
import re
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from wardn.base.jsontext import loads, strings
from wardn.guards.questions import Answer, Question
from wardn.policy import paths
from wardn.policy.argument_names import (
    FILE_TEXT_ARGUMENTS,
    FOLDER_ARGUMENTS,
    GLOB_ARGUMENTS,
    NOT_PATHS,
    PATCH_ARGUMENTS,
    PATCH_TOOL_ARGUMENTS,
    WORD_ARGUMENTS,
)
from wardn.policy.calls import MATCHING, NO_HINTS, AnyCall, Effect, Hints, Link, Place
from wardn.policy.schema import SqlTool

if TYPE_CHECKING:
    from wardn.guards.shell import Classification, SimpleCommand
    from wardn.guards.sql import Dialect, Statement


MAX_PATH = 4096
MAX_SQL_TEXTS = 1000
_OPENS_JSON = re.compile(r"\s*[\[{]")


class Part(msgspec.Struct, gc=False):
    """What one rule is matched against: the whole call, or one simple command or SQL statement in it."""

    effect: Effect
    source: str  # the effect's authority
    command: "SimpleCommand | None" = None
    statement: "Statement | None" = None

    @property
    def statements(self) -> "Sequence[Statement]":
        """Its own, or those that its command gives to a database."""
        if self.statement:
            return [self.statement]
        return self.command.statements if self.command else ()


@functools.cache
def part_from_hints(hints: Hints) -> Part:
    """A call that is neither shell nor SQL is one part, with the effect that its tool claims."""
    if hints.destructive_hint:
        return Part("destructive", "annotation")
    if hints.read_only_hint:
        return Part("read", "annotation")
    if hints.read_only_hint is None and hints.destructive_hint is None:
        return Part("unknown", "unclassified")
    return Part("write", "annotation")


def command_of(args: dict[str, Any], argument: str) -> str | None:
    """The command line of a shell tool's call, whether it came as text or as words."""
    command = args.get(argument)
    if isinstance(words := embedded_json(command) or command, list) and words:
        command = shlex.join(map(str, words))
    if not isinstance(command, str):
        return None
    for name in WORD_ARGUMENTS:
        if name != argument and (more := args.get(name)):
            command += " " + (shlex.join(map(str, more)) if isinstance(more, list) else str(more))
    return command


@functools.lru_cache(maxsize=16)  # the door, the policy and the guards look at one call in turn
def classify(command: str, answers: tuple[Answer, ...] = ()) -> "Classification":
    from wardn.guards.shell import classify_command

    known: dict[Question, list[Answer]] = {}
    for answer in answers:
        known.setdefault(answer.question, []).append(answer)
    return classify_command(command, (lambda question: known.get(question, ())) if known else None)


@functools.lru_cache(maxsize=4)
def _statements(text: str, dialect: "Dialect") -> "list[Statement]":
    from wardn.guards.sql import classify_sql

    return classify_sql(text, dialect)


def _sql_parts(value: Any, dialect: "Dialect") -> list[Part]:
    from wardn.guards.sql import Statement

    texts = value if isinstance(value, list) and value else [value]
    if all(isinstance(text, str) for text in texts) and len(texts) <= MAX_SQL_TEXTS:
        found = [statement for text in texts for statement in _statements(text, dialect)]
    else:
        found = [Statement("", "unknown", "has no text where its SQL should be", opaque=True)]
    return [Part(statement.effect, "sql", statement=statement) for statement in found]


def embedded_json(value: Any) -> list[Any] | dict[str, Any] | None:
    """The list or object that a string such as '["a"]' holds. Servers built on the Python SDK read it as that."""
    if not isinstance(value, str) or not _OPENS_JSON.match(value):
        return None
    try:
        found: list[Any] | dict[str, Any] = loads(value.encode(errors="replace"))
    except ValueError:
        return None
    return found


class Subject:
    """One call while it is being matched. Each view of it is worked out once, and only if a rule asks."""

    # Not `cached_property`, whose one lock for all instances would make a small call wait for a large one.
    _classification: "Classification | None" = None
    _links: dict[str, list[Link]] | None = None
    _texts: tuple[list[str], list[tuple[str, str]]] | None = None
    _answers: dict[object, bool] | None = None

    def __init__(
        self, call: AnyCall, shell_argument: str | None, sql: SqlTool | None = None, matching: int = 1
    ) -> None:
        self.call = call
        self.sql = sql
        self.used_place = False
        self.hosts: set[str] | None = None  # of its arguments; `host_matching` fills it in
        self.command = command_of(call.args, shell_argument) if shell_argument else None
        self._shell_argument = shell_argument if self.command is not None else None
        self.matching = matching if self.command is None else MATCHING  # the classifier changes with each revision

    @property
    def place(self) -> Place:
        """Asking for it marks the call: its record must keep the place, for replay."""
        self.used_place = True
        return self.call.place

    @property
    def code(self) -> Any:
        """The command line or the SQL from which its parts come, or None."""
        return self.call.args.get(self.sql.argument, "") if self.sql else self.command

    @property
    def classification(self) -> "Classification":
        """What the shell classifier makes of the command line."""
        if self._classification is None:
            command, disk = self.command or "", self.call.disk
            self._classification = classify(command, disk.answers) if disk and disk.answers else classify(command)
        return self._classification

    def needs_revision(self, revision: int) -> None:
        """Note that an earlier revision of matching might have found something else. See `MATCHING`."""
        self.matching = max(self.matching, revision)

    def limit(self) -> str:
        """The limit, if any, that keeps the call's command line or SQL from being read whole."""
        if not self.sql:
            return "" if self.command is None else self.classification.limit
        from wardn.guards.sql import MAX_CHARACTERS, OVER_LIMIT

        texts = list(strings(self.code))
        if len(texts) > MAX_SQL_TEXTS:
            return f"it has more than {MAX_SQL_TEXTS:,} texts of SQL"
        return OVER_LIMIT if any(len(text) > MAX_CHARACTERS for text in texts) else ""

    def once(self, test: "Callable[[Subject], bool]") -> bool:
        """A test's answer, which a line of many commands would otherwise work out for each."""
        if self.command is None:
            return test(self)
        self._answers = self._answers or {}
        if test not in self._answers:
            self._answers[test] = test(self)
        return self._answers[test]

    def links(self, path: str) -> list[Link]:
        """Where the door saw that one of the call's paths leads."""
        if self._links is None:
            self._links = {}
            for link in self.call.disk.links if self.call.disk else ():
                self._links.setdefault(link.path, []).append(link)
        return self._links.get(path, [])

    def parts(self) -> list[Part]:
        if self.sql:
            return _sql_parts(self.call.args.get(self.sql.argument), self.sql.dialect)
        if self.command is None:
            return [Part("destructive", "judge") if self.call.irreversible else part_from_hints(self.call.hints)]
        found = self.classification
        parts = [Part(simple.effect, "shell", simple) for simple in found.commands]  # type: ignore[arg-type]
        for part in parts:
            if part.effect == "read" and self.call.args.get("env"):
                part.effect = "unknown"  # variables such as PATH or LD_PRELOAD decide what really runs
            if part.effect == "unknown" and self.call.irreversible:
                part.effect, part.source = "destructive", "judge"
        return parts

    def operands(self, written: tuple[str, ...]) -> list[str]:
        """A simple command's paths, as seen from the folder that the call asks to run in."""
        folder = next((value for name in FOLDER_ARGUMENTS if isinstance(value := self.call.args.get(name), str)), "")
        return [path if not folder or path.startswith(("/", "~")) else f"{folder}/{path}" for path in written]

    @property
    def named_paths(self) -> list[str]:
        """The values of path-named arguments, at any depth, and the targets of patches."""
        return self.texts()[0]

    @property
    def other_strings(self) -> list[tuple[str, str]]:
        """Every other string that is short enough to be a path, with the name of its argument."""
        return self.texts()[1]

    @property
    def possible_paths(self) -> list[str]:
        """The other strings, less those that a coding agent's built-in tool is known to take as mere text."""
        call = self.call
        if not call.hosted or (call.hints == NO_HINTS and self.command is None) or call.tool == "web_fetch":
            return [text for _, text in self.other_strings]  # Gemini's fetch finds its URLs in its prompt
        return [text for key, text in self.other_strings if key not in NOT_PATHS]

    @property
    def globs(self) -> list[str]:
        """The patterns by which a coding agent's search chooses the files that it shows."""
        texts = strings([self.call.args.get(key) for key in GLOB_ARGUMENTS]) if self.call.hosted else ()
        return [glob for text in texts for glob in re.split(r"[\s,]+", text) if not glob.startswith("!")]

    def texts(self) -> tuple[list[str], list[tuple[str, str]]]:
        """`named_paths` and `other_strings`."""
        if self._texts:
            return self._texts
        named: list[str] = []
        others: list[tuple[str, str]] = []
        patches = PATCH_ARGUMENTS + (PATCH_TOOL_ARGUMENTS if "patch" in self.call.tool else ())
        stack = list(self.call.args.items())
        if self._shell_argument:
            stack = [item for item in stack if item[0] != self._shell_argument]
        while stack:
            key, value = stack.pop()
            if isinstance(value, dict):
                stack.extend(value.items())
                others.extend((key, name) for name in value)
            elif isinstance(value, list):
                stack.extend((key, item) for item in value)
            elif not isinstance(value, str):
                continue
            elif key in patches and (targets := _patch_targets(value)):
                named.extend(targets)
            elif paths.is_path_name(key):
                named.append(value)
                if inner := embedded_json(value):
                    stack.append((key, inner))
            else:
                inner = None if key in FILE_TEXT_ARGUMENTS else embedded_json(value)
                for text in [value, *_paths_in(inner)] if inner else [value]:
                    if len(text) > MAX_PATH and text[:7].lower() == "file://":
                        text = paths.spellings(text, compose=False)[-1]
                        self.needs_revision(2)
                    if len(text) <= MAX_PATH or (_may_shrink(text) and len(text := paths.normalise(text)) <= MAX_PATH):
                        others.append((key, text))
        self._texts = named, others
        return self._texts


def _paths_in(value: Any) -> list[str]:
    """Of JSON in a string, which may be mere text, only a list's own strings, and path-named members."""
    found = [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
    stack = [value]
    while stack:
        if isinstance(item := stack.pop(), list):
            stack += item
        elif isinstance(item, dict):
            for key, member in item.items():
                if paths.is_path_name(key):
                    found += strings(member)
                else:
                    stack.append(member)
    return found


def _may_shrink(text: str) -> bool:
    """Whether a long text may be a short path, padded. What follows its last `..` can lose only dots and slashes."""
    tail = text[-2 * MAX_PATH :].rpartition("/..")[2]
    return len(tail) - 2 * tail.count("/") - 2 <= MAX_PATH


def _patch_targets(text: str) -> list[str]:
    from wardn.guards.patches import patch_targets

    return patch_targets(text)
