"""Programs that run another: `env`, `sudo`, `xargs`, `parallel` and the shells."""

import re
from typing import Literal

from wardn.guards.questions import is_other_language
from wardn.guards.shell.call import ProgramCall, shorten
from wardn.guards.shell.environment import is_risky
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.unfamiliar import guess_wrapped
from wardn.guards.shell.words import (
    UNKNOWN_FOLDER,
    UNSEEN,
    RuntimeWord,
    filled,
    joined,
    may_be_many,
    readings,
    runtime_word,
    tail,
)

_SHELL_FLAGS = re.compile(r"[-+][cefuvxEsoOlC]++|--(?:norc|noprofile|login|posix|noediting|verbose)")
_BASH_ONLY = r"\[\[|\(\(|\$'|&>"


def env(call: ProgramCall, arguments: Arguments) -> None:
    command = _after_assignments(call, arguments.operands[arguments.operands[:1] == ["-"] :])
    if split := arguments.all_of("-S --split-string"):
        call.found(UNKNOWN, "splits a string by rules of its own")
        call.runs_script(joined(["env", *split, *command]))
    else:
        call.runs(command)


def sudo(call: ProgramCall, arguments: Arguments) -> None:
    command = _after_assignments(call, arguments.operands)
    if arguments.has("-e --edit"):
        call.may_change(command)
    elif arguments.has("-s -i --shell --login") and not command:
        run_input(call)
    elif arguments.has("-s -i --shell --login") and " " in command[0]:
        call.runs_script(joined(command))
    else:
        call.runs(command)
    if not command:
        call.found(UNKNOWN, "is given no command")


def _after_assignments(call: ProgramCall, words: list[str]) -> list[str]:
    for position, word in enumerate(words):
        name, equals, value = (word.lead if isinstance(word, RuntimeWord) else word).partition("=")
        if not equals:
            return words[position:]
        call.assigned.append((name, None))
        if may_be_many(word) or is_risky(name, word[len(name) + 1 :] or value, exported=True):
            call.found(UNKNOWN, f"sets {shorten(name)}, which can change what programs do")
            call.kept.append(word)
    return []


def xargs(call: ProgramCall, arguments: Arguments) -> None:
    command = arguments.operands or ["echo"]
    source = UNSEEN if arguments.has("-a --arg-file") else call.stdin
    names, items = source.names, []
    if source.text is not None and not re.search(r"""["'\\]""", source.text):
        items = source.text.split()
    if items and type(source.text) is str and not arguments.has("-d --delimiter"):
        names = tuple(items) if not any(item.startswith("-") for item in items) else ()
    call.opaque = True
    if arguments.has("-I -i -J --replace"):
        placeholder = (arguments.all_of("-I -i -J --replace") or ["{}"])[-1]
        # With a count as well, some versions append the input after all.
        if isinstance(placeholder, RuntimeWord) or (not names and arguments.has("-n -L -l --max-args --max-lines")):
            call.found(UNKNOWN, "may put its input anywhere in the command")
        call.runs([filled(word, placeholder, names, call.line.budget) for word in command], stdin=UNSEEN)
    elif items and type(source.text) is str and not arguments.options:
        call.runs(command + items, stdin=UNSEEN)
    else:
        call.aliases.append(" ".join(command))
        call.runs([*command, runtime_word("{}", like=names, many=True, splits=not names, source=source)], stdin=UNSEEN)


def parallel(call: ProgramCall, arguments: Arguments) -> None:
    words = arguments.operands
    end = next((position for position, word in enumerate(words) if word.startswith(":::")), len(words))
    command, items = words[:end], [word for word in words[end:] if not word.startswith(":::")]
    call.opaque = True
    if not command:
        for item in items:
            call.runs_script(item)
        if not items:
            run_input(call)
        return
    names = call.stdin.names
    if end < len(words) or arguments.has("-a --arg-file"):
        listed = all(word == ":::" for word in words[end:] if word.startswith(":::")) and bool(items)
        plain = listed and not any(item.startswith("-") or isinstance(item, RuntimeWord) for item in items)
        names = tuple(str(path) for item in items for path in readings(item)) if plain else ()
    script = joined(command)
    if type(script) is not str or re.search(r"[^\w\s{}./=:,+@%-]|\n|\{[^}]", script) or "=" in command[0]:
        call.runs_script(runtime_word(script if "{" in script else script + " {}"))
    else:
        call.aliases.append(script)
        command = script.split() + (["{}"] if "{}" not in script else [])
        words = [filled(word, "{}", names, call.line.budget) for word in command]
        call.runs(
            [runtime_word(w, like=names, many=True, splits=not names) if w == "{}" else w for w in words], stdin=UNSEEN
        )


def su(call: ProgramCall, arguments: Arguments) -> None:
    """`su -c`, `script -c` and the like, whose command the table has passed on already."""
    if not call.nested:
        run_input(call)


def remote_shell(call: ProgramCall, arguments: Arguments) -> None:
    if arguments.operands:
        call.runs_script(joined(arguments.operands), UNKNOWN_FOLDER)
    else:
        run_input(call)


def shell(call: ProgramCall, words: list[str]) -> None:
    position, letters = 0, ""
    while position < len(words) and words[position][:1] in ("-", "+"):
        word = words[position]
        position += 1
        if word in ("-", "--"):
            break
        if not (type(word) is str and (_SHELL_FLAGS.fullmatch(word) or word == "-n")):
            call.found(UNKNOWN, f"{shorten(word)} changes how commands are read")
        if word == "--command":
            letters += "c"
        elif not word.startswith("--") and word != "+n":
            letters += word
        if (word[-1] in "oO" and not word.startswith("--")) or word in ("--rcfile", "--init-file"):
            if words[position : position + 1] not in (["pipefail"], ["errexit"], ["nounset"], ["xtrace"]):
                call.found(UNKNOWN, f"{shorten(word)} changes how commands are read")
            position += 1
    operands = words[position:]
    if call.name not in ("sh", "bash", "dash", "ash", "zsh", "ksh", "mksh"):
        call.found(UNKNOWN, "has a syntax of its own")
    if words[:1] == ["-n"] and position == 1 and not any(isinstance(word, RuntimeWord) for word in operands[:1]):
        call.reads(operands)
    elif "c" in letters and operands:
        call.wraps = True
        call.runs_script(operands[0])
        call.may_change(operands[1:] if "$" in operands[0] else [])
        if operands[1:] and re.match(r'(?:exec |eval )?"?\$', operands[0]):  # the script runs its arguments
            call.wraps = False
            guess_wrapped(operands[1:], call)
        if call.name not in ("bash", "zsh") and re.search(_BASH_ONLY, operands[0]):
            call.found(UNKNOWN, "may read this bash syntax in another way")
    elif operands and "s" not in letters:
        source(call, operands)
    else:
        run_input(call)


def source(call: ProgramCall, words: list[str]) -> None:
    call.found(UNKNOWN, "runs a script")
    call.reads(words[:1])
    call.may_change([word for word in words[1:] if word[:1] != "-"])
    if words:
        run_file(call, words[0])


def run_input(call: ProgramCall) -> None:
    run_file(call, "-")


def run_file(call: ProgramCall, path: str, kind: Literal["script", "program"] = "script") -> None:
    """Run a file, whose content the command line or the disk may show. A `program` may be in any language."""
    content = call.content(path)
    if content.downloaded:
        call.found(DESTRUCTIVE, "runs downloaded code")
    call.found(UNKNOWN, "runs a script" if path != "-" else "runs the commands that it is sent")
    call.runs_files(content.files, kind)
    added = call.line.appended.pop(path.removeprefix("./"), [])
    texts = added if content.text is None else [content.text, *added]
    if texts and not (kind == "program" and is_other_language(texts[0])):
        call.stdin = UNSEEN
        # A script that runs itself must not be followed for ever.
        call.stores([path], UNSEEN)
        call.runs_script(joined(texts, "\n"))


def evaluate(call: ProgramCall, words: list[str]) -> None:
    call.wraps = True
    call.runs_script(joined(words[words[:1] == ["--"] :]), same_shell=True)


def ssh(call: ProgramCall, arguments: Arguments) -> None:
    call.addresses += arguments.skipped + arguments.all_of("-J")
    for setting in arguments.all_of("-o"):
        if command := re.match(r"(?i)(?:proxy|local|remote)command[= ]", setting):
            call.runs_script(tail(setting, command.end()))
    remote_shell(call, arguments)


def typed(call: ProgramCall, arguments: Arguments) -> None:
    """A command for a terminal multiplexer, perhaps as keys."""
    call.runs_script(joined([word for word in arguments.operands if word not in ("Enter", "C-m")]))
