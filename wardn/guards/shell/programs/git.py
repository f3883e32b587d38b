"""The git subcommands whose effect depends on their operands."""

import re

from wardn.guards.questions import Question
from wardn.guards.shell.call import ProgramCall, shorten
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN, WRITE
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.words import RuntimeWord, Stream, may_be_many, tail

_HARMLESS_SETTINGS = (
    r"(?i)(?:(?:color|advice|column|i18n)\.[\w.]++|user\.(?:name|email)|core\.(?:quotepath|abbrev|autocrlf|whitespace)"
    r"|diff\.(?:renames|noprefix|algorithm|context|mnemonicprefix|colormoved)|log\.(?:date|decorate)|init\.defaultbranch"
    r"|status\.\w++|safe\.directory)(?:=.*)?|(?:core\.pager|pager\.\w++)=(?:cat|false|)|core\.fsmonitor=(?:false|)"
    r"|(?:commit|tag)\.gpgsign=false|core\.editor=true"
)
_BRANCH_NAME = r"(?:origin|upstream|feat|feature|fix|bugfix|hotfix|release|chore|dependabot|renovate|refs)/."
_FILE_NAME = (
    r"^\.{1,2}(?:/|$)|^[/:~.]|/$|[*?]|\.(?!x$)[A-Za-z]\w{0,9}$|(?:^|/)(?:Makefile|Dockerfile|Gemfile|LICENSE|README|src|lib)$"
    r"|^(?:src|lib)/"
)


def settings(call: ProgramCall, arguments: Arguments) -> None:
    """`git -c key=value`: many keys name a program to run."""
    call.elsewhere |= arguments.has("--git-dir --work-tree") or arguments.unfamiliar
    for setting in arguments.all_of("-c"):
        if type(setting) is str and re.fullmatch(_HARMLESS_SETTINGS, setting):
            continue
        key = setting.partition("=")[0]
        call.elsewhere = True
        call.found(UNKNOWN, f"-c {shorten(key)} can make it run any program")
        value = tail(setting, len(key) + 1)
        if key.lower().startswith("alias.") and not value.startswith("!"):
            call.runs_script(" ".join(["git", value, *arguments.operands[1:]]))
        elif re.search(r"(?i)^alias\.|pager|editor|command$|cmd$|external$|fsmonitor$|helper$|textconv$", key):
            call.runs_script(tail(value, value.startswith("!")))
    call.fold()


def checkout(call: ProgramCall, arguments: Arguments) -> None:
    operands = arguments.operands
    resets_branch(call, arguments)
    if arguments.has("-b -B --orphan -t --track") or not operands:
        return
    # A lone name is a file if it looks like one, or if the disk has one of that name.
    is_file = bool(re.search(_FILE_NAME, operands[0])) and not re.match(_BRANCH_NAME, operands[0])
    is_file = is_file or any(call.ask(Question("exists", path)) for path in call.on_disk(call.locate(operands[0])))
    if (len(operands) > 1 or is_file or arguments.separator == 0) and arguments.separator != len(operands):
        call.found(DESTRUCTIVE, "discards uncommitted changes to files")
    elif isinstance(operands[0], RuntimeWord):
        call.found(DESTRUCTIVE if operands[0] == "{}" else UNKNOWN, "may discard uncommitted changes to files")


def resets_branch(call: ProgramCall, arguments: Arguments) -> None:
    """`checkout -B NAME START` and `switch -C NAME START` are `branch --force`."""
    if arguments.has("-B -C --force-create") and arguments.operands:
        call.found(DESTRUCTIVE, "moves a branch, and drops the commits that only it held")


def restore(call: ProgramCall, arguments: Arguments) -> None:
    if not arguments.has("-S --staged"):
        call.found(DESTRUCTIVE, "discards uncommitted changes")


def remove(call: ProgramCall, arguments: Arguments) -> None:
    if not arguments.has("--cached"):
        call.may_change(arguments.operands)
        if arguments.has("-f --force"):
            call.removes(arguments.operands)


def push(call: ProgramCall, arguments: Arguments) -> None:
    if any(word.startswith(("+", ":")) and len(word) > 1 for word in arguments.operands):
        call.found(DESTRUCTIVE, "overwrites or deletes a remote branch")


def branch(call: ProgramCall, arguments: Arguments) -> None:
    """`git branch` and `git tag` list, unless they are given a name to create."""
    lists = arguments.has("-l --list --contains --no-contains --merged --no-merged --points-at")
    undone = any(name.startswith(("--no-l", "--no-p")) for name in arguments.options)
    if arguments.operands and (undone or not lists):
        call.found(WRITE, "creates or changes a ref")
    # With one name, this is how a new repository's first branch is renamed.
    if arguments.has("-M -C") and len(arguments.operands) > 1:
        call.found(DESTRUCTIVE, "replaces any branch that has the new name")


def stash(call: ProgramCall, arguments: Arguments) -> None:
    if arguments.options:  # `git stash -p list` stashes a file of that name
        call.found(WRITE, "stashes changes")


def config(call: ProgramCall, arguments: Arguments) -> None:
    operands = arguments.operands
    gets = arguments.has("--get --get-all --get-regexp --get-urlmatch -l --list")
    undone = any(name.startswith(("--no-g", "--no-l")) for name in arguments.options)
    if operands[:1] in (["get"], ["list"]) or (gets and not undone):
        return
    if len(operands) != 1 or "." not in operands[0] or may_be_many(operands[0]):
        call.found(WRITE, "changes git's settings")
        call.may_change(arguments.all_of("-f --file"))


def prints_changes(call: ProgramCall, words: list[str]) -> None:
    call.line.printed.add("reversed changes" if "-R" in words else "changes")


def prints_ref(call: ProgramCall, arguments: Arguments) -> None:
    """Let `git diff $(git merge-base a b)` stay a read: such output is never an option."""
    echoed = arguments.separator is not None or any(len(word.split()) > 1 for word in arguments.operands)
    if not (arguments.unfamiliar or arguments.unsure or echoed):
        call.output = Stream(names=("/**",) if arguments.has("--show-toplevel --git-dir") else ("*",))
