"""The guard that keeps an agent from the gate's own files and from reviewing its own calls.

It stops the calls that name these things, also through a link or a script that a door saw. It is no sandbox.
"""

import functools
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from wardn.base.utf8 import to_bytes
from wardn.policy import paths
from wardn.policy.argument_names import FILE_TEXT_ARGUMENTS
from wardn.policy.calls import Call, Place
from wardn.policy.patterns import compile_glob, escape_glob, is_glob
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import Rulings
from wardn.policy.subjects import Subject

if TYPE_CHECKING:
    from wardn.guards.shell import SimpleCommand

CHANGES = "this call would change wardn's own policy, pins, ledger or settings; ask the person to do it"
MAY_MATCH = (
    "a pattern in this call may match wardn's own policy, pins, ledger or settings; "
    "narrow it to the folders or the kinds of file that you mean"
)
STATE = "this call would reach into wardn's state folder, which holds its tokens and secrets"
COMMANDS = "an agent may not review calls or reconfigure wardn; ask the person to do it"

TEXT_ARGUMENTS = frozenset(FILE_TEXT_ARGUMENTS) | {
    "body", "message", "description", "prompt", "query", "pattern", "observations", "title",
}  # fmt: skip
_PART_NUMBER = re.compile(r"(?<=\.part-)\d+(?=[^/]*$)")  # a ledger's first part stands for them all
_TAKES_FOLDERS = re.compile(r"(?i)move|rename|delete|remove|trash|(?<![a-z])(rm|rmdir|mv)(?![a-z])")
_CODE_ARGUMENTS = frozenset({"command", "cmd", "script", "code", "input", "chars", "keys"})
_FOLDER_PROGRAMS = frozenset({"rm", "rmdir", "mv", "trash", "trash-put", "rimraf", "rd", "remove-item"})
_COPYING_PROGRAMS = frozenset({"cp", "rsync", "ditto", "ln", "scp", "install"})
_DESTINATIONS = ("destination", "dest", "dst", "target", "to")
_OWN_COMMAND = re.compile(
    r"wardn(\.\w+|(@|==)[\w.]+)?\b\W++"
    r"(review\b(?!\W+list\b)|token\W+(add|revoke)|card\s|snapshots\W+forget|"
    r"allow\b|trust\b|pin\b|uninstall\b|install\b|revert\b(?!.{0,400}--dry-run))"
)
_ASKS_FOR_HELP = re.compile(r"(\S*/)?wardn( [a-z]+){1,2} (--help|-h)")


class OwnFiles:
    """The files that no call may change, and the state folders that no call may even read."""

    def __init__(
        self, files: Iterable[str], state_folders: Iterable[str], exists: Callable[[str], bool] = lambda _: True
    ) -> None:
        """Paths are absolute, with each spelling that is known, such as before and after symlinks.

        A door that shares the disk says which files exist, since a walk through folders finds no others.
        """
        self.files, self._exists = frozenset(files), exists
        # All is compared in lower case, since the usual file systems of macOS and Windows ignore case.
        self._files = frozenset(map(paths.folded, self.files))
        self._state = frozenset(map(paths.folded, state_folders))
        self._names = {posixpath.basename(path) for path in self._files}
        names = {posixpath.basename(path) for path in self._files | self._state} | {"wardn"}
        names = {max(re.findall(r"[ -~]*", name), key=len) for name in names}  # bytes have a lower case only in ASCII
        shortest = [name for name in names if not any(other in name for other in names - {name})]
        clues = [b"%", b".part-", *map(to_bytes, shortest)]  # one of these is in any call that names such a file
        self._find_clue = re.compile(b"|".join(map(re.escape, clues))).search
        self._mention = re.compile("|".join(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])" for name in self._names) or "$^")
        self._needs_no_name = functools.lru_cache(1024)(self._reaches_without_naming)

    def including(self, files: Iterable[str]) -> "OwnFiles":
        more = self.files.union(files)
        return self if more == self.files else OwnFiles(more, self._state, self._exists)

    def veto(self, call: Call, encoded: bytes, rulings: Rulings, book: Rulebook) -> str:
        """Why the call must be refused, or ""."""
        subject = rulings.subject
        if subject is not None and subject.command is not None:
            return self._shell(subject, subject.command)
        has_clue = call.disk or self._find_clue(encoded.lower())
        if not has_clue and not self._needs_no_name(call.tool, call.place):
            return ""
        subject = subject or book.subject(call)
        named = self._resolve(subject.named_paths, subject)
        others = self._resolve([text for key, text in subject.other_strings if key not in TEXT_ARGUMENTS], subject)
        if any(map(self._in_state, named + others)):
            return STATE
        if rulings.effects == {"read"}:
            return ""
        for key, text in subject.other_strings:
            if key in _CODE_ARGUMENTS and (reason := self._veto_of_code(text)):
                return reason
        if _TAKES_FOLDERS.search(call.tool):
            kept = [value for key in _DESTINATIONS if isinstance(value := call.args.get(key), str)]
            if any(map(self._contains_own, set(named) - set(self._resolve(kept, subject)))):
                return CHANGES
        return CHANGES if self._files.intersection(named + others) else ""

    def _reaches_without_naming(self, tool: str, place: Place) -> bool:
        return bool(_TAKES_FOLDERS.search(tool)) or any(self._in_state(base.lower()) for base in place.bases)

    def _shell(self, subject: Subject, line: str) -> str:
        commands = [each for command in subject.classification.commands for each in command.unfolded()]
        # What is decided at run time may come from anywhere in the line.
        opaque = {command.effect for command in commands if command.opaque}
        if opaque and any(map(self._mentions_state, [line, *(each.text for each in commands if each.opaque)])):
            return STATE
        if opaque - {"read", "write"} and _OWN_COMMAND.search(line):
            return COMMANDS
        for command in commands:
            if any(map(self._in_state, self._resolve(subject.operands(command.paths), subject))):
                return STATE
            if command.effect == "read":
                continue
            changed = self._resolve(subject.operands(command.changes), subject)
            programs = {text.partition(" ")[0].lower() for text in (command.text, *command.aliases)}
            makes = bool(programs & {"mv", *_COPYING_PROGRAMS})
            reached = [path for path in changed if self._names_own_file(path, makes)]
            reached += [
                path for path in self._folders_taken(command, programs, subject) if self._contains_own(path, makes)
            ]
            if reached:
                return MAY_MATCH if all(map(_is_walk, reached)) else CHANGES
            may_run_code = command.effect != "write" and not _ASKS_FOR_HELP.fullmatch(command.text)
            if may_run_code and (reason := self._veto_of_code(command.text, *command.aliases)):
                return reason
        return ""

    def _veto_of_code(self, code: str, *readings: str) -> str:
        """Code handed to an interpreter, or to a shell on its input, can be judged only by the names in its text."""
        for text in (code, *readings):
            if _OWN_COMMAND.search(text):
                return COMMANDS
            if self._mentions_state(text):
                return STATE
        quoted = (word for word in code.lower().split() if re.search(r"['\"(]", word))
        return CHANGES if any(map(self._mention.search, quoted)) else ""

    def _mentions_state(self, text: str) -> bool:
        return bool(re.search("WARDN_HOME(?!=)", text)) or any(map(text.lower().__contains__, self._state))

    def _folders_taken(self, command: "SimpleCommand", programs: set[str], subject: Subject) -> list[str]:
        removes, copies = programs & _FOLDER_PROGRAMS, programs & _COPYING_PROGRAMS
        if not (removes or copies or command.effect == "destructive"):
            return []
        taken = command.changes
        if "mv" in programs or (copies and command.effect != "destructive"):  # the last folder only gains files
            into = posixpath.basename(command.text.rstrip("/").rpartition(" ")[2])
            taken = tuple(path for path in taken if posixpath.basename(path.rstrip("/")) != into)
        folders = self._resolve(subject.operands(taken), subject)
        if not removes:  # `git checkout .` may touch no such file, and is for the policy to decide
            bases = [paths.folded(base) for base in subject.call.place.bases]
            folders = [each for each in folders if not (is_glob(each) or any(paths.is_within(b, each) for b in bases))]
        return folders

    def _resolve(self, written: list[str], subject: Subject) -> list[str]:
        texts = written + [link.target for text in written for link in subject.links(text)]
        spelled = (paths.local(path) for text in texts if text for path in paths.spellings(text))
        found = (each for path in spelled for each in paths.absolute(path, subject.call.place))
        return [_PART_NUMBER.sub("1", paths.folded(path)).rstrip("/") or "/" for path in found]

    def _in_state(self, path: str) -> bool:
        return any(paths.is_within(path, folder) or _expands_into(path, folder) for folder in self._state)

    def _within_reach(self, path: str, makes: bool) -> Iterable[str]:
        """The own files that a path may stand for. A command that `makes` files may use the names of a walk anew."""
        if makes or not _is_walk(path):
            return self._files
        return [paths.folded(file) for file in self.files if self._exists(file)]

    def _names_own_file(self, path: str, makes: bool) -> bool:
        if ("$" in path or "`" in path) and posixpath.basename(path) in self._names:
            return True  # its folder is known only at run time, and may be ours
        # `/**` is what the classifier makes of a path of which it knows nothing.
        is_pattern = is_glob(path) and path != "/**"
        return path in self._files or (
            is_pattern and any(_expands_to(path, own) for own in self._within_reach(path, makes))
        )

    def _contains_own(self, folder: str, makes: bool = True) -> bool:
        depth = folder.count("/")
        return any(
            paths.is_within(own, folder)
            or (is_glob(folder) and _expands_to(folder, "/".join(own.split("/")[: depth + 1])))
            for own in (*self._within_reach(folder, makes), *self._state)
        )


def _is_walk(path: str) -> bool:
    """Whether it stands for what `find` or the like comes upon, and not for a name that is added to that."""
    return "/**" in path and is_glob(posixpath.basename(path))


def _expands_into(glob: str, folder: str) -> bool:
    """Whether a pattern spells out the way to something inside the folder."""
    depth = folder.count("/") + 1
    head = glob.split("/", depth)
    return len(head) > depth and is_glob(glob) and "**" not in head and _expands_to("/".join(head[:depth]), folder)


def _expands_to(glob: str, path: str) -> bool:
    """As a shell expands: name by name, and `*` passes over hidden ones. `**` is any folders, as `find` walks them."""
    patterns, names = glob.split("/"), path.split("/")
    if "**" in patterns:
        start = patterns.index("**")
        rest = [pattern for pattern in patterns[start:] if pattern != "**"]
        patterns = [*patterns[:start], *map(escape_glob, names[start : len(names) - len(rest)]), *rest]
    return len(patterns) == len(names) and all(
        compile_glob(pattern)(name) and (pattern.startswith(".") or not name.startswith("."))
        for pattern, name in zip(patterns, names, strict=True)
    )
