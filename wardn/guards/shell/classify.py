"""Applying a table's entry to a program's arguments."""

import re

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.limits import Budget
from wardn.guards.shell.model import DESTRUCTIVE, RANK, READ, UNKNOWN, WRITE, Harm
from wardn.guards.shell.places import within
from wardn.guards.shell.program import Arguments, Program, Spec, compile_spec, parse_arguments
from wardn.guards.shell.unfamiliar import classify_unfamiliar, guess_wrapped
from wardn.guards.shell.words import DOWNLOAD, UNSEEN, Stream, joined, may_be_many, name_set

_EFFECT_PHRASES = {
    READ: "",
    WRITE: "makes changes",
    UNKNOWN: "has effects that the command line does not show",
    DESTRUCTIVE: "deletes data for good",
}
_UNSURE = "has an argument that is decided at run time and may be an option"
_KEEP_LINES = name_set("-v -i -E -F -e -w -x -z -Z -n -r -u -k -t -V -f -R")


def classify(program: Program, words: list[str], call: ProgramCall, parent: Spec | None = None) -> None:
    if len(words) == 1 and _only_explains(program, words[0], call):
        return
    if program.parse:
        program.parse(call, words)
        return
    if program.follow:
        program.follow(call, words)
    spec = compile_spec(program, parent)
    words = program.respell(words) if program.respell else words
    if spec.sub:
        _classify_subcommand(spec, words, call)
    elif program.operands in ("command", "script"):
        _classify_runner(spec, words, call)
    else:
        _classify_leaf(spec, words, call)


def _only_explains(program: Program, option: str, call: ProgramCall) -> bool:
    if option not in ("--help", "--version"):
        return option in program.version.split()
    # After a subcommand the option may go to a project's script, or be an option that takes a version.
    if " " in call.name:
        return (
            option == "--help" and program.effect != UNKNOWN and call.effect == READ and not call.name.endswith(" run")
        )
    return call.name not in ("echo", "gradlew", "mvnw")


def _classify_subcommand(spec: Spec, words: list[str], call: ProgramCall) -> None:
    program = spec.program
    arguments = parse_arguments(spec, words, in_order=True)
    _apply_options(spec, arguments, call)
    rest = arguments.operands
    if arguments.unfamiliar and (rest or "" not in spec.sub):
        call.found(UNKNOWN, "has an option that is not known")
        # That option may have taken the first operand as its value.
        rest = rest[next((start for start, word in enumerate(rest) if word in spec.sub), 0) :]
    elif arguments.unsure or (arguments.separator is not None and program.effect != WRITE):
        call.found(UNKNOWN, _UNSURE if arguments.unsure else "has no subcommand before --")
    elif arguments.separator is not None:
        call.found(WRITE, _EFFECT_PHRASES[WRITE])
    if program.check:
        program.check(call, arguments)
    name = rest[0] if rest else ""
    if name in spec.sub and type(name) is str:
        if name and len(rest) < len(words):
            call.aliases.append(" ".join([call.name, *rest]))
        call.name = f"{call.name} {name}".strip()
        classify(spec.sub[name], rest[1:] if name else words, call, spec if program.inherit else None)
    elif not rest and not spec.read.isdisjoint(arguments.options):
        return
    else:
        call.name = f"{call.name} {name}".strip()
        call.found(
            program.effect,
            "is not a subcommand whose effect is known"
            if program.effect == UNKNOWN
            else _EFFECT_PHRASES[program.effect],
        )
        if program.effect == UNKNOWN:
            classify_unfamiliar(rest, call)
        elif program.effect == READ:
            _classify_leaf(spec, words, call)
        else:
            call.may_change([word for word in rest if word[:1] != "-"])


def _classify_runner(spec: Spec, words: list[str], call: ProgramCall) -> None:
    program = spec.program
    arguments = parse_arguments(spec, words, in_order=True)
    skipped, command = arguments.operands[: program.skip], arguments.operands[program.skip :]
    if skipped and command and command[0][:1] == "-":  # options may follow a host or container too
        later = parse_arguments(spec, command, in_order=True)
        arguments.values += later.values
        arguments.options |= later.options
        arguments.unfamiliar |= later.unfamiliar
        command = later.operands
    if not spec.read.isdisjoint(arguments.options) and not arguments.unfamiliar:
        return
    _apply_options(spec, arguments, call)
    call.found(program.effect, _EFFECT_PHRASES[program.effect])
    call.wraps = program.effect != UNKNOWN
    arguments.operands, arguments.skipped = command, skipped
    if arguments.unfamiliar or arguments.unsure or any(map(may_be_many, skipped)):
        call.found(UNKNOWN, "has an argument that is not known")
        call.wraps = False
        guess_wrapped(command, call)
    if program.kept:
        call.kept = [call.name, *words[: len(words) - len(command)]]
    if program.check:
        program.check(call, arguments)
    elif program.operands == "script" and command:
        call.runs_script(joined(command))
    else:
        call.runs(command)
    if not call.nested and program.effect == READ and not program.check:
        call.found(UNKNOWN, "is given no command")
    if program.effect == UNKNOWN:
        call.fold()
    # Another user's files may be beyond what revert can put back.
    call.elsewhere |= program.kept or (program.effect == UNKNOWN and not program.local)


def _classify_leaf(spec: Spec, words: list[str], call: ProgramCall) -> None:
    program = spec.program
    arguments = parse_arguments(spec, words, in_order=program.in_order)
    lists = bool(spec.read) and _is_set(spec.read, arguments)
    dry = bool(spec.dry) and _is_set(spec.dry, arguments)
    effect = READ if lists else program.effect
    _apply_options(spec, arguments, call, harmless=lists or dry)
    if dry and (effect == DESTRUCTIVE or program.check):
        effect = UNKNOWN
        call.found(effect, "is asked for a dry run, which is not proof of one")
    if arguments.unsure and (lists or RANK[spec.gravest] > RANK[effect]):
        call.found(UNKNOWN, _UNSURE)
    operands = arguments.operands
    if program.most is not None and not lists and (len(operands) > program.most or any(map(may_be_many, operands))):
        call.found(WRITE, "makes changes when it is given that many operands")
    if arguments.unfamiliar and program.closed and effect == READ and call.effect == READ:
        call.found(UNKNOWN, "has an option that is not known to be harmless")
    if program.check and not lists and not dry:
        program.check(call, arguments)
    role = "paths" if lists or dry else program.operands
    if role == "auto":
        # A reader that is told where to put its output still only reads its operands.
        only_reads = effect == READ and (call.effect == READ or (call.effect == WRITE and bool(call.changes)))
        (call.reads if only_reads else call.may_change)(operands)
    elif role != "text":
        _apply_operands(role, arguments, call)
    if effect != READ:
        call.found(effect, (program.why if effect == DESTRUCTIVE else "") or _EFFECT_PHRASES[effect])
    if program.targets and call.harms:
        targets = program.targets(call, arguments)
        call.harms = [Harm.of(call.reason, targets)]
    if program.prints:
        call.output = _output(program.prints, arguments, call)


def _is_set(names: frozenset[str], arguments: Arguments) -> bool:
    """Whether one of the options is given, and not taken back by `--no-name` or `--name=false`."""
    if names.isdisjoint(arguments.options):
        return False
    undone = [name for name in arguments.options if name.startswith("--no-") and len(name) > 5]
    return not any(name.startswith("--" + negation[5:]) for name in names for negation in undone) and not any(
        name in names and (value.lower() in ("false", "none", "0", "no", "f") or type(value) is not str)
        for name, value in arguments.values
    )


def _apply_options(spec: Spec, arguments: Arguments, call: ProgramCall, *, harmless: bool = False) -> None:
    for name, value in arguments.values:
        role = spec.roles.get(name)
        if role == "outputs":
            call.writes([value] if value != "-" else [], replacing=True)
        elif role == "scripts":
            call.runs_script(value)
            call.elsewhere = True
        elif role == "chdir":
            call.reads([value])
            call.folders = tuple(within(folder, value) if type(value) is str else value for folder in call.folders)
            call.line.budget.spend_on(call.folders)
        elif role not in ("values", "attached"):
            (call.may_change if role is None and spec.program.effect == UNKNOWN else call.reads)([value])
    if spec.raising:
        valued = {name for name, _ in arguments.values if spec.roles.get(name) == "outputs"}
        for name in sorted(((arguments.options - valued) | arguments.suspects) & spec.raising.keys()):
            effect = spec.raising[name]
            if effect == DESTRUCTIVE and (harmless or name not in arguments.options):
                effect = UNKNOWN
            why = spec.program.why if effect == DESTRUCTIVE else ""
            call.found(effect, f"{name} {why or _EFFECT_PHRASES[effect]}")


def _apply_operands(role: str, arguments: Arguments, call: ProgramCall) -> None:
    operands = arguments.operands
    if role == "pattern":
        operands = operands if arguments.has("-e -f --regexp --file --files --from-file") else operands[1:]
    if role in ("removed", "wiped"):
        call.removes(operands, "removes" if role == "removed" else "wipes")
    elif role == "changed":
        call.writes(operands)
    elif role == "last" and not arguments.has("-t --target-directory"):
        call.reads(operands[:-1])
        call.may_change(copies := _copies(operands, call.line.budget))
        call.writes(operands[-1:], replacing=True)
        call.overwrites([] if arguments.has("-n --no-clobber") else [*operands[-1:], *copies])
    elif role == "second":
        call.reads(operands[:1])
        call.writes([word for word in operands[1:] if word != "-"], replacing=True)
    else:
        call.reads(operands)


def _copies(operands: list[str], budget: Budget) -> list[str]:
    """Where the sources end up if the last operand is a folder, which one source and an extension speak against."""
    folder = operands[-1].rstrip("/") if operands else ""
    if len(operands) == 2 and re.search(r"[^/.]\.\w++$", operands[-1]):
        return []
    budget.spend(0, len(folder) * len(operands))
    return [f"{folder}/{path.rstrip('/').rpartition('/')[2]}" for path in operands[:-1]]


def _output(prints: str, arguments: Arguments, call: ProgramCall) -> Stream:
    if prints == "download":
        return DOWNLOAD
    if prints == "names" and (arguments.values or arguments.has("-l -g -n")):
        return UNSEEN
    if prints == "names":
        return Stream(names=("*", *map(str, call.paths)))
    # Options that cut, count or number lines make something other than the names that came in.
    reshapes = not all(name in _KEEP_LINES or name[1:].isdigit() for name in arguments.options)
    numbers = call.name.endswith("grep") and arguments.has("-n")
    return UNSEEN if call.paths or reshapes or numbers else Stream(names=call.stdin.names)
