"""The shell's own commands."""

import re

from wardn.guards.shell.call import ProgramCall, shorten
from wardn.guards.shell.environment import is_risky
from wardn.guards.shell.model import UNKNOWN, WRITE
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.syntax.quoting import decode_escapes
from wardn.guards.shell.words import (
    UNKNOWN_FOLDER,
    RuntimeWord,
    Stream,
    joined,
    may_be_many,
    may_be_option,
    runtime_word,
    tail,
)

_SAFE_SETTINGS = r"[-+][euxvEo]++|pipefail|errexit|nounset|xtrace|verbose|errtrace"
_NUMERIC_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


def echo(call: ProgramCall, words: list[str]) -> None:
    start = next((position for position, word in enumerate(words) if not re.fullmatch("-[neE]++", word)), len(words))
    text = joined(words[start:])
    if start or "\\" in text:  # shells differ on options and escapes
        text = runtime_word(decode_escapes(text), source=text.source if isinstance(text, RuntimeWord) else None)
    call.output = Stream(text)


def printf(call: ProgramCall, words: list[str]) -> None:
    if words[:1] == ["--"]:
        words = words[1:]
    elif words and (words[0].startswith("-v") or may_be_option(words[0])):
        call.found(UNKNOWN, "may set a variable")
    if not words:
        return
    if re.search(r"%[-+ #\d.*]{0,20}n", words[0]) or (isinstance(words[0], RuntimeWord) and len(words) > 1):
        call.found(UNKNOWN, "may set a variable")
    values = iter(words[1:])
    text = re.sub(r"%[sb]", lambda _: next(values, ""), decode_escapes(words[0]))
    call.output = Stream(runtime_word("\n".join([text, *values])))


def change_folder(call: ProgramCall, arguments: Arguments) -> None:
    operands = arguments.operands
    if call.name == "cd" and not operands:
        call.moves_to = "~"
    elif (
        len(operands) == 1 and operands[0][:1] not in ("-", "+", "") and call.name != "popd" and not arguments.has("-n")
    ):
        call.moves_to = operands[0]
    else:
        call.moves_to = runtime_word("$OLDPWD")


def test(call: ProgramCall, words: list[str]) -> None:
    """`test -v 'a[$(...)]'` and `[[ $x -eq 1 ]]` evaluate their operands as arithmetic, which can run commands."""
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        hides = word in ("-v", "-R") and (type(after) is not str or not after.isidentifier())
        if call.name == "[[":
            hides |= word in _NUMERIC_TESTS and not (_is_number(before) and _is_number(after))
        elif isinstance(word, RuntimeWord):
            hides |= word.splits or (may_be_option(word) and (isinstance(after, RuntimeWord) or "[" in after))
        if hides:
            call.found(UNKNOWN, "evaluates a value that can run hidden code")
        if re.fullmatch("-[bcdefghkprsuwxGLNOS]", word):
            call.reads([after])


def _is_number(word: str) -> bool:
    return all(
        value.lstrip("-").isdigit() for value in ((word.like or ("?",)) if isinstance(word, RuntimeWord) else (word,))
    )


def arithmetic(call: ProgramCall, words: list[str]) -> None:
    if words and re.search(r"(?<![=!<>])=(?!=)|\+\+|--|<<=|>>=", words[0]):
        call.found(UNKNOWN, "sets a variable")


def declare(call: ProgramCall, words: list[str]) -> None:
    options = "".join(word for word in words if word[:1] in ("-", "+"))
    if re.search("[^-+xrgpfFaA]", options):
        call.found(UNKNOWN, "gives a variable an attribute that can run hidden code")
    for word in words:
        if word[:1] in ("-", "+") or (type(word) is str and re.search("[pfF]", options) and word.isidentifier()):
            continue
        name, equals, _ = word.partition("=")
        value = tail(word, len(name) + 1)
        if equals and value[:1] == "(" and type(word) is str:
            call.found(UNKNOWN, "sets an array from text that can run hidden code")
        _sets(call, name, value if equals else None, exported=True)
        call.found(WRITE, "changes the shell's variables")


def read(call: ProgramCall, arguments: Arguments) -> None:
    names = arguments.operands + arguments.all_of("-a") or ["REPLY"]
    for name in names:
        like = call.stdin.names if len(names) == 1 and arguments.options <= {"-r", "-d"} else ()
        _sets(call, name, runtime_word("$" + name, like=like), exported=False)


def unset(call: ProgramCall, arguments: Arguments) -> None:
    for name in arguments.operands:
        _sets(call, name, None, exported=False)


def _sets(call: ProgramCall, name: str, value: str | None, *, exported: bool) -> None:
    call.assigned.append((name, value))
    if is_risky(name, "?" if value is None else value, exported=exported):
        call.found(UNKNOWN, f"sets {shorten(name)}, which can change what programs do")


def settings(call: ProgramCall, words: list[str]) -> None:
    if any(type(word) is not str or not re.fullmatch(_SAFE_SETTINGS, word) for word in words):
        call.found(UNKNOWN, "changes how the shell works")
    rest = iter(words)
    for word in rest:
        if word in ("-", "--") or word[:1] not in ("-", "+"):
            break  # the words from here on are the script's new arguments
        named = [next(rest, "") for _ in range(word.count("o"))]
        if word[0] == "-" and "e" in word:
            call.exits_on_error = True
        elif word[0] == "+" and ("e" in word or any(name == "errexit" or type(name) is not str for name in named)):
            call.exits_on_error = False
    if any(word[:1] == "+" and "e" in word for word in rest):  # the operand before it may expand to nothing
        call.exits_on_error = False


def alias(call: ProgramCall, words: list[str]) -> None:
    if any("=" in word or type(word) is not str for word in words):
        call.found(UNKNOWN, "defines a name that can stand in for any program")
        call.line.aliases |= {word.partition("=")[0]: word.partition("=")[2] for word in words}


def trap(call: ProgramCall, words: list[str]) -> None:
    words = words[words[:1] == ["--"] :]
    if words and words[0] not in ("-l", "-p"):
        call.found(WRITE, "changes what the shell does on a signal")
        if len(words) > 1 and words[0] not in ("-", ""):
            call.runs_script(words[0], UNKNOWN_FOLDER, same_shell=True)
    if words and may_be_many(words[0]):
        call.found(UNKNOWN, "has an argument that is decided at run time")


def replace_shell(call: ProgramCall, arguments: Arguments) -> None:
    """`exec`, which without a command only applies its redirections."""
    call.runs(arguments.operands)


def prints_folder(call: ProgramCall, arguments: Arguments) -> None:
    call.output = Stream(names=(".",))


def prints_numbers(call: ProgramCall, arguments: Arguments) -> None:
    if not arguments.options and all(word.isdigit() for word in arguments.operands):
        call.output = Stream(names=("0",))
