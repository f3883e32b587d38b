"""The guard that keeps an agent from the gate's own files and from reviewing its own calls.

Like all of wardn it is lexical: it stops the calls that name these things, and is no sandbox.
"""

import functools
import posixpath
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from wardn.core import paths
from wardn.core.calls import Call, Place
from wardn.core.patterns import as_bytes, compile_glob, is_glob
from wardn.core.rulebook import Rulebook, Rulings
from wardn.core.subjects import Subject, classify

if TYPE_CHECKING:
    from wardn.guards.shell import SimpleCommand

CHANGES = "this call would change wardn's own policy, pins, ledger or settings; ask the person to do it"
STATE = "this call would reach into wardn's state folder, which holds its tokens and secrets"
COMMANDS = "an agent may not review calls or reconfigure wardn; ask the person to do it"

TEXT_ARGUMENTS = frozenset({"content", "contents", "text", "body", "message", "description", "prompt", "query"}) | {
    "pattern", "old_string", "new_string", "oldText", "newText", "new_source", "observations", "title",
}  # fmt: skip
_TAKES_FOLDERS = re.compile(r"(?i)move|rename|delete|remove|trash|(?<![a-z])(rm|rmdir|mv)(?![a-z])")
_FOLDER_PROGRAMS = frozenset({"rm", "rmdir", "mv", "trash", "trash-put"})
_DESTINATIONS = ("destination", "dest", "dst", "target", "to")
_OWN_COMMAND = re.compile(
    r"wardn\b\W{1,8}(review\b(?!\W+list\b)|token\W+(add|revoke)|pin\b|uninstall\b|install\b|revert\b(?!.{0,400}--dry-run))"
)
_HARMLESS_COMMAND = re.compile(r"(\S*/)?wardn (check|explain|replay|diff|status|runs|holds|report(?!.*--html))\b")


class OwnFiles:
    def __init__(self, files: Iterable[str], state_folders: Iterable[str]) -> None:
        """Both are absolute, and hold each spelling that is known, such as before and after symlinks."""
        self._files = frozenset(files)
        self._state = frozenset(state_folders)
        self._names = {posixpath.basename(path) for path in self._files}
        names = {posixpath.basename(path) for path in self._files | self._state}
        shortest = [name for name in names if not any(other in name for other in names - {name})]
        self._clues = [b"%", *map(as_bytes, shortest)]  # one of these is in any call that names such a file
        self._mention = re.compile("|".join(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])" for name in self._names) or "$^")
        self._needs_no_name = functools.lru_cache(1024)(self._reaches_without_naming)

    def veto(self, call: Call, encoded: bytes, rulings: Rulings, book: Rulebook) -> str:
        """Why the call must be refused, or ""."""
        subject = rulings.subject
        if subject is not None and subject.command is not None:
            return self._shell(subject, subject.command)
        if max(map(encoded.find, self._clues)) < 0 and not self._needs_no_name(call.tool, call.place):
            return ""
        subject = subject or book.subject(call)
        named = self._resolve(subject.named_paths, call.place)
        others = self._resolve([text for key, text in subject.other_strings if key not in TEXT_ARGUMENTS], call.place)
        if any(map(self._in_state, named + others)):
            return STATE
        if rulings.effects == {"read"}:
            return ""
        if _TAKES_FOLDERS.search(call.tool):
            kept = [value for key in _DESTINATIONS if isinstance(value := call.args.get(key), str)]
            if any(map(self._contains_own, set(named) - set(self._resolve(kept, call.place)))):
                return CHANGES
        return CHANGES if self._files.intersection(named + others) else ""

    def _reaches_without_naming(self, tool: str, place: Place) -> bool:
        return bool(_TAKES_FOLDERS.search(tool)) or any(map(self._in_state, place.bases))

    def _shell(self, subject: Subject, line: str) -> str:
        place = subject.call.place
        for command in classify(line).commands:
            if any(map(self._in_state, self._resolve(subject.operands(command.paths), place))):
                return STATE
            if command.opaque and ("WARDN_HOME" in line or any(folder in line for folder in self._state)):
                return STATE
            if command.effect == "read" or _HARMLESS_COMMAND.match(command.text):
                continue
            changed = self._resolve(subject.operands(command.changes), place)
            if any(self._names_own_file(path) for path in changed) or self._takes_own_folder(command, subject):
                return CHANGES
            if command.effect == "unknown":
                # Code handed to an interpreter, or to a shell on its input, shows its aim only as text.
                for text in (line,) if command.opaque else (command.text, *command.aliases):
                    if _OWN_COMMAND.search(text):
                        return COMMANDS
                    if any(folder in text for folder in self._state):
                        return STATE
                if any(self._mention.search(word) for word in command.text.split() if re.search(r"['\"(]", word)):
                    return CHANGES
        return ""

    def _takes_own_folder(self, command: "SimpleCommand", subject: Subject) -> bool:
        programs = {text.partition(" ")[0] for text in (command.text, *command.aliases)}
        if not programs & _FOLDER_PROGRAMS:
            return False
        taken = command.changes
        if "mv" in programs:  # the folder that things are moved into stays where it is
            into = posixpath.basename(command.text.rstrip("/").rpartition(" ")[2])
            taken = tuple(path for path in taken if posixpath.basename(path.rstrip("/")) != into)
        return any(map(self._contains_own, self._resolve(subject.operands(taken), subject.call.place)))

    def _resolve(self, written: list[str], place: Place) -> list[str]:
        spelled = (paths.local(path) for text in written if text for path in paths.spellings(text))
        return [found.rstrip("/") or "/" for path in spelled for found in paths.absolute(path, place)]

    def _in_state(self, path: str) -> bool:
        return any(paths.is_within(path, folder) for folder in self._state)

    def _names_own_file(self, path: str) -> bool:
        return path in self._files or (is_glob(path) and any(_expands_to(path, own) for own in self._files))

    def _contains_own(self, folder: str) -> bool:
        depth = folder.count("/")
        return any(
            paths.is_within(own, folder)
            or (is_glob(folder) and _expands_to(folder, "/".join(own.split("/")[: depth + 1])))
            for own in self._files | self._state
        )


def _expands_to(glob: str, path: str) -> bool:
    """As a shell expands: name by name, and `*` passes over hidden ones."""
    patterns, names = glob.split("/"), path.split("/")
    return len(patterns) == len(names) and all(
        compile_glob(pattern)(name) and (pattern.startswith(".") or not name.startswith("."))
        for pattern, name in zip(patterns, names, strict=True)
    )
