"""The form in which the tables describe a program, and the reading of its options."""

import functools
from collections.abc import Callable

import msgspec

from wardn.guards.questions import Target
from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN, WRITE, gravest
from wardn.guards.shell.words import RuntimeWord, may_be_option, tail


class Program(msgspec.Struct, frozen=True, eq=False):
    """What is known of a program or subcommand. Lists of options are strings, with spaces between the names."""

    effect: str
    """Its effect when no option or subcommand says otherwise."""
    operands: str = "auto"
    """What its operands are: `text`; `paths` that it reads; a `pattern` and then paths; paths `changed`, `removed` or
    `wiped` (emptied); paths of which the `last` or the `second` is written; a `command`, or the words of a `script`,
    that it runs. `auto` means paths, changed unless the effect is read."""
    flags: str = ""
    """Harmless options without a value. Needed only where `closed` is set, before subcommands and commands, and to
    tell a name from the abbreviation of a longer one."""
    values: str = ""
    """Options whose value is no path."""
    attached: str = ""
    """Options whose value is optional, and so must be in the same word."""
    inputs: str = ""
    """Options whose value is a path that it reads."""
    outputs: str = ""
    """Options whose value is a path that it writes."""
    scripts: str = ""
    """Options whose value is a shell command that it runs."""
    chdir: str = ""
    """Options whose value is the folder that it works in."""
    write: str = ""
    unknown: str = ""
    destructive: str = ""
    """Options that raise the effect to at least the field's name."""
    read: str = ""
    """Options with which it only lists or tests."""
    version: str = ""
    """Options besides `--help` and `--version` that, given alone, only print something."""
    dry: str = ""
    """Options with which it destroys nothing."""
    closed: bool = False
    """Whether an option that is not listed makes it unknown."""
    most: int | None = None
    """With more operands than this it is no longer a read."""
    skip: int = 0
    """Operands, such as a host or a duration, that come before the command that it runs."""
    kept: bool = False
    """Whether it is a wrapper that stays in a command's text, because it changes what the command may do."""
    single_dash: bool = False
    """Whether `-name` is one option, not a cluster of letters."""
    in_order: bool = False
    """Whether its options end at the first operand."""
    prints: str = ""
    """What it outputs: file `names`, some `lines` of its input, or a `download`."""
    why: str = ""
    """Completes the reason for a destructive verdict."""
    sub: "dict[str, Program | str] | None" = None
    """Subcommands. The key "" is the program without one."""
    inherit: bool = True
    """Whether its options are also valid after a subcommand."""
    respell: Callable[[list[str]], list[str]] | None = None
    """Rewrites an unusual command line as getopt would read it."""
    check: "Callable[[ProgramCall, Arguments], None] | None" = None
    """Looks further at the parsed arguments."""
    targets: "Callable[[ProgramCall, Arguments], list[Target] | None] | None" = None
    """All that it destroys, where it is destructive and that is on this disk."""
    local: bool = False
    """Whether the command that it runs, though its own effect is unknown, runs here and in the same folder."""
    follow: Callable[[ProgramCall, list[str]], None] | None = None
    """Sees the words first, to find the scripts that they run or to note what they print."""
    parse: Callable[[ProgramCall, list[str]], None] | None = None
    """Classifies the words in place of everything above."""


Table = dict[str, Program | str]
"""Names, with spaces between them, to a program or to its bare effect."""
VALUE_ROLES = ("values", "attached", "inputs", "outputs", "scripts", "chdir")


def index(table: Table) -> dict[str, Program]:
    programs: dict[str, Program] = {}
    for names, entry in table.items():
        programs |= dict.fromkeys(names.split() or [""], Program(entry) if isinstance(entry, str) else entry)
    return programs


class Spec(msgspec.Struct, frozen=True, eq=False):
    """A program's lists as sets, with those of its parent command."""

    program: Program
    roles: dict[str, str]
    raising: dict[str, str]
    known: frozenset[str]
    read: frozenset[str]
    dry: frozenset[str]
    single_dash: bool
    gravest: str
    """The gravest effect that an option can have."""
    sub: dict[str, Program]


@functools.cache
def compile_spec(program: Program, parent: Spec | None = None) -> Spec:
    roles, raising = (dict(parent.roles), dict(parent.raising)) if parent else ({}, {})
    flags = program.flags.split()
    roles = {name: role for name, role in roles.items() if name not in flags}
    roles |= {name: role for role in VALUE_ROLES for name in getattr(program, role).split()}
    raising |= {name: effect for effect in (WRITE, UNKNOWN, DESTRUCTIVE) for name in getattr(program, effect).split()}
    raising |= {name: WRITE for name in program.outputs.split() if name not in raising}
    raising |= {name: UNKNOWN for name in program.scripts.split() if program.operands not in ("command", "script")}
    read = frozenset(program.read.split())
    dry = frozenset(program.dry.split()).union(parent.dry if parent else ())
    known = read.union(dry, flags, roles, raising, parent.known if parent else ())
    single_dash = program.single_dash or bool(parent and parent.single_dash)
    worst = UNKNOWN if program.closed else gravest(raising.values())
    return Spec(program, roles, raising, known, read, dry, single_dash, worst, index(program.sub or {}))


class Arguments(msgspec.Struct):
    options: set[str] = set()
    values: list[tuple[str, str]] = []
    operands: list[str] = []
    suspects: set[str] = set()
    """Taken for values or operands, but options if the table is wrong about the option before them."""
    separator: int | None = None
    """How many operands stand before `--`."""
    unsure: bool = False
    """Whether a word that is decided at run time may be an option."""
    unfamiliar: bool = False
    skipped: list[str] = []
    """The operands, such as a host, that stand before the command that it runs."""

    def has(self, names: str) -> bool:
        return not self.options.isdisjoint(names.split())

    def all_of(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for name, value in self.values if name in wanted]


def parse_arguments(spec: Spec, words: list[str], *, in_order: bool = False) -> Arguments:
    """Sort words into options, values and operands the way getopt does."""
    arguments = Arguments()
    position, after_flag = 0, False
    while position < len(words):
        word = words[position]
        position += 1
        if word[:1] != "-" or word == "-":
            arguments.unsure |= type(word) is not str and may_be_option(word)
            if in_order:
                arguments.operands += words[position - 1 :]
                break
            arguments.operands.append(word)
            after_flag = False
        elif word == "--":
            arguments.separator = len(arguments.operands)
            arguments.operands += words[position:]
            for operand in words[position:] if after_flag and not in_order else ():
                _suspect(spec, operand, arguments)
            break
        else:
            name, value = _option(spec, word, arguments)
            after_flag = value is None and name not in spec.known
            if value is None and spec.roles.get(name, "attached") != "attached" and position < len(words):
                value = words[position]
                position += 1
                _suspect(spec, value, arguments)
            if value is not None:
                arguments.values.append((name, value))
                arguments.unsure |= isinstance(value, RuntimeWord) and value.many
    return arguments


def _option(spec: Spec, word: str, arguments: Arguments) -> tuple[str, str | None]:
    """Record the options in one word. Returns the last of them, and its value if the word holds it."""
    if word[1] == "-" or spec.single_dash:
        name, equals, _ = word.partition("=")
        end = len(name) + len(equals)
        value = tail(word, end) if equals else None
        name = _full_name(spec, "-" + name.lstrip("-") if spec.single_dash else name, arguments)
    else:
        value, end, name = None, len(word), word
        for letter in dict.fromkeys(word[1:]):
            name = "-" + letter
            arguments.options.add(name)
            arguments.unfamiliar |= name not in spec.known and not (letter.isdigit() and "-#" in spec.known)
            if name in spec.roles:
                end = word.index(letter, 1) + 1
                value = tail(word, end) if end < len(word) else None
                break
    if type(word) is not str:
        arguments.unsure |= not isinstance(word, RuntimeWord) and value is None
        arguments.unsure |= isinstance(word, RuntimeWord) and (word.splits or len(word.lead) < end)
    return name, value


def _full_name(spec: Spec, name: str, arguments: Arguments) -> str:
    """Record a long option. An abbreviation counts as every option that it may stand for."""
    matches = [] if name in spec.known else sorted(known for known in spec.known if known.startswith(name))
    arguments.unfamiliar |= name not in spec.known and len(matches) != 1
    risky = [match for match in matches if match in spec.raising]
    if len(matches) == 1 and (risky or spec.program.closed or spec.program.operands == "command"):
        name = matches[0]
    elif matches:
        arguments.unfamiliar = True
    arguments.options.update(risky, (name,))
    return name


def _suspect(spec: Spec, word: str, arguments: Arguments) -> None:
    if word[:1] == "-" and word not in ("-", "--") and spec.raising:
        other = Arguments()
        _option(spec, word, other)
        arguments.suspects |= other.options
