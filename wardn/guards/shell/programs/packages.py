"""npm, pnpm, yarn and bun: the package scripts that they run, and the project generators that they start."""

import re
import shlex

from wardn.guards.questions import Question
from wardn.guards.shell.call import Nested, ProgramCall
from wardn.guards.shell.model import UNKNOWN
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.unfamiliar import guess_by_force, guess_by_verbs
from wardn.guards.shell.words import UNSEEN, name_set

_INSTALL = "install prepublish prepare"
_SCRIPTS_OF = {
    **dict.fromkeys(("", "install", "i", "ci"), _INSTALL),
    **dict.fromkeys(("test", "t", "tst"), "test"),
    **dict.fromkeys(("install-test", "it"), f"{_INSTALL} test"),
    "restart": "restart stop start",
    "publish": "prepublishOnly pack prepare publish",
    "pack": "pack prepare",
}
_CHOOSES_WORKSPACE = name_set("-w --workspace -F --filter --scope")
_CHOOSES_ALL = name_set("-r --recursive -ws --ws --workspaces")
_CHOOSES_FOLDER = name_set("--prefix -C --dir --cwd")
_TAKES_VALUE = _CHOOSES_WORKSPACE | _CHOOSES_FOLDER | name_set("--loglevel --registry --script-shell --env-file")


def manager(call: ProgramCall, words: list[str]) -> None:
    """Follow the scripts that a package manager's arguments run."""
    program = call.name
    operands, passed, folder, workspaces = _sort(words, program)
    if operands[:1] == ["workspace"] and len(operands) > 2:
        operands, workspaces = operands[2:], [operands[1]]
    elif operands[:1] == ["workspaces"]:
        operands, workspaces = operands[1 + (operands[1:2] == ["foreach"]) :], ["*"]
    verb, *rest = operands or [""]
    if verb in ("create", "init") and rest:
        guess_by_force("create-app", words, call)
        return
    if verb in ("run", "run-script", "rum", "urn"):
        names, passed = rest[:1], rest[1:] + passed
        if program == "bun" and rest and rest[0].endswith(".sh"):
            call.runs_files(call.locate(rest[0]))
    elif verb in ("", "install", "i") and (rest or (not verb and (words or program != "yarn"))):
        return  # adding a package runs none of the project's own scripts
    else:
        is_script = program != "npm" or verb in ("start", "stop", "version")
        names, passed = _SCRIPTS_OF.get(verb, verb if is_script else "").split(), rest + passed
    for name in names:
        _run(call, name, passed, folder, workspaces, hooks="--ignore-scripts" not in words)


def run_script(call: ProgramCall, arguments: Arguments) -> None:
    """`npm run` lists the scripts if it is given none."""
    if arguments.operands or arguments.options:
        call.found(UNKNOWN, "runs a script of the project")
        call.may_change(arguments.operands[1:])
        guess_by_verbs(arguments.operands, call)


def run_all(call: ProgramCall, words: list[str]) -> None:
    """`run-s lint test`, `concurrently npm:lint 'rm x'` and `turbo run lint` each run several scripts."""
    operands, passed, folder, workspaces = _sort(words, call.name)
    if call.name in ("turbo", "lerna"):
        workspaces = workspaces or ["*"]
    for word in operands:
        if call.name == "concurrently" and not (word.count(":") and word.partition(":")[0] in ("npm", "pnpm", "yarn")):
            call.nested.append(Nested(str(word), UNSEEN, folded=True))
        elif word != "run":
            name = word.partition(":")[2] if call.name == "concurrently" else word
            _run(call, name.partition(" ")[0], passed, folder, workspaces)


def node(call: ProgramCall, words: list[str]) -> None:
    for option, name in zip(words, [*words[1:], ""], strict=False):
        if option.partition("=")[0] == "--run":
            _run(call, option.partition("=")[2] or name, _sort(words, "npm")[1], ".", [], hooks=False)


def _sort(words: list[str], program: str) -> tuple[list[str], list[str], str, list[str]]:
    """The operands; the words for the script; the folder; and the workspaces that the options choose."""
    operands, folder, workspaces = list[str](), ".", list[str]()
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            break
        if word[:1] != "-":
            operands.append(word)
            names_script = word not in ("run", "run-script", "workspaces", "foreach")
            if program in ("pnpm", "yarn", "bun") and names_script and operands[0] != "workspace":
                operands += [each for each in rest if each != "--"]  # these pass on all that follows the name
        elif name in _CHOOSES_ALL:
            workspaces.append("*")
        elif name in _TAKES_VALUE and (program, name) != ("pnpm", "-w"):
            value = value if equals else next(rest, "")
            folder = value if name in _CHOOSES_FOLDER else folder
            if name in _CHOOSES_WORKSPACE:
                workspaces.append(str(value))
    return operands, list(rest), folder, workspaces


def _run(
    call: ProgramCall, name: str, passed: list[str], folder: str, workspaces: list[str], *, hooks: bool = True
) -> None:
    steps = {f"pre{name}": [], name: passed, f"post{name}": []} if hooks else {name: passed}
    for path in call.on_disk(call.locate(folder)):
        for workspace in workspaces or [""]:
            for step, words in steps.items():
                for script in call.ask(Question("package", path, str(step), workspace)):
                    text = " ".join([script.text, *(_quoted(word) for word in words)])
                    where = f"{folder}/{script.folder}".removeprefix("./") if script.folder else folder
                    call.nested.append(
                        Nested(text, UNSEEN, where if where != "." else "", folded=True, origin=script.question)
                    )


def _quoted(word: str) -> str:
    return shlex.quote(word) if type(word) is str or re.search(r"""['"\\\s;&|<>()]""", word) else word
