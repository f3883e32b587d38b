"""The basics of PowerShell and cmd, read with bash's rules for words."""

import binascii
import re

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN
from wardn.guards.shell.unfamiliar import guess_wrapped
from wardn.guards.shell.words import DOWNLOAD, is_downloaded, joined, readings, runtime_word

_FETCHES = r"(?i)\b(?:iwr|irm|invoke-webrequest|invoke-restmethod|downloadstring)\b"


def launcher(call: ProgramCall, words: list[str]) -> None:
    """`powershell -Command ...` and `cmd /c ...`"""
    call.found(UNKNOWN, "has a syntax of its own")
    if call.name == "cmd" and words[:1] == ["package"]:  # Android's `cmd package` is `pm`
        _run(call, joined(["pm", *words[1:]]))
    for position, word in enumerate(words):
        option, rest = word.lower(), words[position + 1 :]
        if option in ("/c", "//c", "/k") or (len(option) > 1 and "-command".startswith(option)):
            _run(call, joined(rest))
            return
        if rest and (option == "-ec" or (len(option) > 1 and "-encodedcommand".startswith(option))):
            try:
                _run(call, binascii.a2b_base64(rest[0].encode() + b"==").decode("utf-16-le", errors="replace"))
            except binascii.Error:
                continue
            return
    if call.stdin.downloaded:
        call.found(DESTRUCTIVE, "runs downloaded code")
    _run(call, joined([word for word in words if word[:1] != "-"]))


def _run(call: ProgramCall, script: str) -> None:
    if re.search(r"(?i)\b(?:iex|invoke-expression)\b", script) and re.search(_FETCHES, script):
        call.found(DESTRUCTIVE, "runs downloaded code")
    call.runs_script(script.replace("\\", "/").replace("\0", ""))
    call.fold()


def evaluate(call: ProgramCall, words: list[str]) -> None:
    call.found(UNKNOWN, "runs text as code")
    if call.stdin.downloaded or any(map(is_downloaded, words)):
        call.found(DESTRUCTIVE, "runs downloaded code")
    _run(call, joined([*words, call.stdin.text or ""]))


def fetch(call: ProgramCall, words: list[str]) -> None:
    call.found(DESTRUCTIVE if "delete" in map(str.lower, words) else UNKNOWN, "sends a request")
    call.output = DOWNLOAD


def inspect(call: ProgramCall, words: list[str]) -> None:
    """A cmdlet that only reads, unless an argument holds a script block or an expression."""
    call.reads(_operands(words))
    if any(re.search(r"[{(@$`]", word) for word in words):
        call.found(UNKNOWN, "has an argument that may be code")
        guess_wrapped([word.strip("{}") for word in words], call)


def change(call: ProgramCall, words: list[str]) -> None:
    inspect(call, words)
    call.writes(_operands(words) or ["."])


def remove(call: ProgramCall, words: list[str]) -> None:
    if any(word.lower() == "-whatif" for word in words):
        call.found(UNKNOWN, "is a dry run of something destructive")
    else:
        call.removes(_operands(words) or [runtime_word("its input")])


def block(call: ProgramCall, words: list[str]) -> None:
    """`ForEach-Object { ... }` and the like."""
    call.found(UNKNOWN, "runs a script block")
    script = " ".join(path for word in words for path in readings(word))
    _run(call, script.replace("{", "\n").replace("}", "\n"))
    if re.search(r"(?i)\.delete\b", script):
        call.found(DESTRUCTIVE, "deletes files")


def _operands(words: list[str]) -> list[str]:
    """The words that are neither switches (`-Force`, `/s`) nor the values of parameters that take no path."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not re.fullmatch(r"-.*+|/[A-Za-z](?::\w++)?", word)
        and before.lower() not in ("-erroraction", "-ea", "-itemtype", "-encoding", "-value", "-pattern")
    ]


def mirror(call: ProgramCall, words: list[str]) -> None:
    change(call, words[:2])
    if {"/mir", "/purge"} & {word.lower() for word in words}:
        call.removes(words[1:2], "removes files from")
