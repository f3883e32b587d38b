"""`find` and `fd`: which files they select, and what they do to them."""

import itertools
import re

import msgspec

from wardn.guards.shell.call import ProgramCall, shorten
from wardn.guards.shell.limits import MAX_DEPTH, TOO_DEEP, OverLimit
from wardn.guards.shell.model import UNKNOWN, Harm
from wardn.guards.shell.words import (
    UNKNOWN_FOLDER,
    UNSEEN,
    RuntimeWord,
    Stream,
    filled,
    may_be_many,
    may_be_option,
    name_set,
    readings,
    runtime_word,
)

_WITH_VALUE = name_set(
    """-amin -anewer -atime -cmin -cnewer -context -ctime -fstype -gid -group -ilname -iname -inum -ipath -iregex
    -iwholename -links -lname -maxdepth -mindepth -mmin -mnewer -mtime -name -newer -path -perm -printf -regex
    -regextype -samefile -size -type -uid -used -user -wholename -xtype -Bmin -Bnewer -Btime -flags -xattrname -D"""
)
_WITHOUT_VALUE = name_set(
    """-a -and -d -daystart -depth -empty -executable -false -follow -help --help -ignore_readdir_race -ls -mount
    -noignore_readdir_race -noleaf -nogroup -nouser -nowarn -print -print0 -prune -quit -readable -true -version
    --version -warn -writable -xdev -acl -xattr -sparse -H -L -P -E -X -s -x"""
)
_WRITES = {"-fprint": 1, "-fprint0": 1, "-fls": 1, "-fprintf": 2}
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_ACTIONS = frozenset(("-delete", *_RUNS, *_WRITES))
_UNSURE = "has an argument that is decided at run time and may be an action"


class _Group(msgspec.Struct):
    """One level of parentheses, and the name patterns of which a file must match one to get this far in it."""

    negated: bool = False
    names: tuple[str, ...] = ()
    alternatives: list[tuple[str, ...]] = []

    def result(self) -> tuple[str, ...]:
        branches = [*self.alternatives, self.names]
        names = tuple(name for branch in branches for name in branch)
        return names if all(branches) and not self.negated else ()


def find(call: ProgramCall, words: list[str]) -> None:
    start = 0
    while start < len(words) and re.fullmatch(r"-[HLPEXdsxf]++|-O\d|--", words[start]):
        start += 1
    end = next((at for at in range(start, len(words)) if words[at][:1] == "-" or words[at] in ("(", "!")), len(words))
    roots = words[start:end] or ["."]
    call.reads(roots)
    call.line.loose_names |= "-L" in words[:start] or "-follow" in words
    if any(map(may_be_option, roots)) or any(isinstance(word, RuntimeWord) and word.splits for word in words):
        call.found(UNKNOWN, _UNSURE)
    _Expression(call, roots).read(words, end)
    if words[-2:] == ["-empty", "-delete"] and {"!", "-not"}.isdisjoint(words[-3:]) and _ACTIONS.isdisjoint(words[:-1]):
        call.harms = [Harm(harm.reason, ()) for harm in call.harms]
        if words[-4:-2] == ["-type", "d"]:
            call.changes = []  # no file goes


class _Expression:
    def __init__(self, call: ProgramCall, roots: list[str]) -> None:
        self.call = call
        self.roots = roots
        self.groups = [_Group()]
        self.printed: list[str] = []
        self.prints_more = False

    def read(self, words: list[str], position: int) -> None:
        call, negated = self.call, False
        may_shift = any(map(may_be_many, words))  # a word that vanishes makes a value of the next, and so on
        while position < len(words):
            word, group = words[position], self.groups[-1]
            position += 1
            value = words[position] if position < len(words) else ""
            if may_be_option(word):
                call.found(UNKNOWN, _UNSURE)
            if word != word.strip() and word.strip() in _ACTIONS:  # a line break that was pasted as "\ "
                word = word.strip()
                call.found(UNKNOWN, "has a mistyped action")
            if word in ("!", "-not"):
                negated = not negated
                continue
            if word == "(":
                self.groups.append(_Group(negated))
                if len(self.groups) > MAX_DEPTH:
                    raise OverLimit(TOO_DEEP)
            elif word == ")" and len(self.groups) > 1:
                names = self.groups.pop().result()
                self.groups[-1].names = self.groups[-1].names or names
            elif word in ("-o", "-or", ","):
                group.alternatives.append(group.names)
                group.names = ()
            elif word in _WITH_VALUE or re.fullmatch("-newer[aBcm][aBcmt]", word):
                position += 1
                if value in _ACTIONS and may_shift:
                    call.found(UNKNOWN, _UNSURE)
                call.line.loose_names |= word in ("-iname", "-path") and not negated
                if word in ("-name", "-iname", "-path") and not negated and not isinstance(value, RuntimeWord):
                    group.names = group.names or (value.removeprefix("*/").removeprefix("./"),)
                elif word == "-printf":
                    self.prints_more = True
                    call.output = Stream(runtime_word(value.replace("\\n", "\n")))
            elif word in _RUNS:
                position = self._run(word, words, position)
            else:
                position += self._act(word, value)
            negated = False
        if not self.prints_more:
            call.output = Stream(names=tuple(self.printed) or self._paths(self.groups[0].result()))

    def _act(self, word: str, value: str) -> int:
        """Handle any other word, and return how many values it takes."""
        if word == "-delete":
            self.call.may_change(self.roots)
            self.call.removes([runtime_word(path, like=(path,)) for path in self._selected()], "-delete removes")
        elif word in _WRITES:
            self.call.writes([value], replacing=True)
        elif word in ("-print", "-print0"):
            self.printed += self._selected()
        elif word == "-ls":
            self.prints_more = True
        elif word[:1] == "-" and word not in _WITHOUT_VALUE:
            self.call.found(UNKNOWN, f"{shorten(word)} is not a known test or action")
        return _WRITES.get(word, 0)

    def _run(self, action: str, words: list[str], start: int) -> int:
        end = start
        while end < len(words) and words[end] != ";" and not (words[end] == "+" and "{}" in words[end - 1]):
            end += 1
        names = self._selected()
        command = [filled(word, "{}", names, self.call.line.budget) for word in words[start:end]]
        if words[end : end + 1] == ["+"]:
            command[-1] = runtime_word(command[-1], like=names, many=True)
        # A word decided at run time may be the `;` that ends the command, and make an action of what follows.
        first = next((at for at in range(start, end) if may_be_option(words[at])), end)
        if any(may_be_option(word) or word in _ACTIONS for word in words[first + 1 : end]):
            self.call.found(UNKNOWN, _UNSURE)
        self.prints_more = True
        self.call.runs(command, UNKNOWN_FOLDER if action.endswith("dir") else "", UNSEEN)
        return end + 1

    def _selected(self) -> tuple[str, ...]:
        return self._paths(next((group.names for group in reversed(self.groups) if group.names), ()))

    def _paths(self, names: tuple[str, ...]) -> tuple[str, ...]:
        folders = [path.rstrip("/") for root in self.roots for path in readings(root)]
        count = len(folders) * max(len(names), 1)
        self.call.line.budget.spend(count, count * max(map(len, (*folders, *names))))
        paths = [f"{folder}/**/{name}" for folder in folders for name in names] or [f"{f}/**" for f in folders]
        return tuple(paths)


def fd(call: ProgramCall, words: list[str]) -> None:
    starts = (at for at, word in enumerate(words) if re.fullmatch(r"-[HIuaLpsigF01]*+[xX].*|--exec.*", word, re.DOTALL))
    start = next(starts, len(words))
    operands = [word for word in words[:start] if word[:1] != "-"]
    call.reads(operands[1:])
    kinds = [kind for flag, kind in itertools.pairwise(words[:start]) if flag in ("-e", "--extension")]
    # Each word that may be an extension must be one of these. fd takes them in any case.
    sure = all(map(str.isalnum, kinds)) and len(kinds) == sum(bool(re.match(r"-\w*e|--ext", w)) for w in words[:start])
    call.line.loose_names |= bool(kinds)
    call.line.budget.spend(len(kinds) * len(operands))
    ends = [f"/*.{kind}" for kind in kinds if sure] or [""]
    call.output = Stream(names=tuple(f"{folder}/**{end}" for folder in (".", *operands[1:]) for end in ends))
    if any(may_be_option(word) or re.match(r"-(?!-)\w*[xX]", word) for word in words[:start]):
        call.found(UNKNOWN, "has an argument that may be an action")
    if any(word.startswith(("--format", "--path-sep")) for word in words[:start]):
        call.output = UNSEEN
    if start == len(words):
        return
    command = words[start + 1 :]
    if ";" in command or not re.fullmatch(r"-\w*[xX]|--exec(?:-batch)?", words[start]):
        call.found(UNKNOWN, "runs commands in a way that is not known")
        command = [words[start].partition("=")[2], *command] if "=" in words[start] else command
    names, budget = call.output.names, call.line.budget
    command = [filled(word, "{}", names, budget) if "{}" in word else filled(word, "{", (), budget) for word in command]
    if not any("{" in word for word in command):
        command.append(runtime_word("{}", like=call.output.names, many=True))
    call.runs(command, stdin=UNSEEN)
    call.output = UNSEEN
