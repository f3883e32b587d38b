"""What a run's agents wrote themselves, so that it never comes back as evidence or as the person's words."""

import fnmatch
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from wardn.guards.placeholders import without_numbers
from wardn.guards.strings import strings_in
from wardn.judge.skills import LINE_NUMBER
from wardn.policy import paths
from wardn.policy.argument_names import FILE_TEXT_ARGUMENTS
from wardn.policy.subjects import Subject
from wardn.review.preview import CONTENT_ARGUMENTS

MOST_KEPT = 1_000_000  # words, paths and addresses; past this, no result is evidence


_CONTENT = frozenset({*FILE_TEXT_ARGUMENTS, *CONTENT_ARGUMENTS})
_WRITE_NO_TEXT = frozenset({"rm", "rmdir", "unlink", "mkdir"})
# Commands that can print any text that the agent likes
_COMPOSING = re.compile(
    r"(?:echo|printf|print|yes|[gmn]?awk|sed|tr|rev|base(?:32|64)|xxd|paste|envsubst)(?: |\Z)"
    r"|(?:python[\d.]*|node|perl|ruby|php)(?: -\S+)*(?: -[a-z]*[cepr]| --eval| -)(?: |\Z)"
    r"|[jy]q .*[\"+]",
    re.DOTALL,
)
_WORD = re.compile(r"[^\W_]+")
_QUOTE = re.compile(r'"|\\[nrt]')

_Path = tuple[str, ...]


class Authorship:
    """Shared by all agents of a run, since one can write what another reads."""

    def __init__(self) -> None:
        self._prompts: set[str] = set()
        self._words: set[str] = set()
        self._files: dict[str, dict[_Path, int]] = {}  # by their last part; each with the call that first wrote it
        self._addresses: dict[tuple[str, str], set[int]] = {}  # a server and an argument's value: the writes to it
        self._text_writes: set[int] = set()  # the calls that carried text to store
        self._kept = 0

    def prompted(self, args: dict[str, Any]) -> None:
        """Remember the text of a call that its host will later deliver as a prompt."""
        texts = strings_in([args.get("prompt"), args.get("message")])
        self._prompts.update(filter(None, (without_numbers(text).strip() for text in texts)))

    def without_prompts(self, words: str) -> str:
        for prompt in sorted(self._prompts, key=len, reverse=True):
            if f"\n{prompt}\n" in (lines := f"\n{without_numbers(words).strip()}\n"):
                words = lines.replace(f"\n{prompt}\n", "\n\n").strip()
        return words

    def wrote(self, subject: Subject, seq: int) -> None:
        """Remember the words, files and addresses that a call may write. It is no read, and has been let run."""
        if self._kept > MOST_KEPT:
            return
        call, before = subject.call, len(self._words)
        if subject.command is None:
            changed = subject.named_paths
            self._words |= _words_in(subject)
            if not _CONTENT.isdisjoint(strings_in(call.args)):
                self._text_writes.add(seq)
                for value in _scalars(call.args):
                    self._addresses.setdefault((call.server, value), set()).add(seq)
                    self._kept += 1
        else:
            commands = [part.command for part in subject.parts() if part.command]
            writing = [each for each in commands if each.text.partition(" ")[0] not in _WRITE_NO_TEXT]
            changed = [path for each in writing for path in subject.operands(each.changes)]
            if changed or any(each.effect != "read" for each in writing):
                self._words |= _words_in(subject)
        for path in filter(None, map(_parts, changed)):
            self._files.setdefault(path[-1], {}).setdefault(path, seq)
        self._kept += len(self._words) - before + len(changed)

    def independent(self, subject: Subject, seq: int, result: str) -> str | None:
        """A result without the lines that may be an agent's own. None if all of it may be."""
        if self._kept > MOST_KEPT or self._is_own(subject, seq):
            return None
        given = _words_in(subject)

        def repeats(text: str) -> bool:
            words = _WORD.findall(text.lower())
            if len(words) < 2:  # one word that was written elsewhere is no sign
                return bool(words) and words[0] in given
            return all(word in given or word in self._words for word in words)

        def is_own(line: str) -> bool:
            name, colon, _ = line.partition(":")  # as grep names the file of each line
            if colon and self._is_written(_parts(name), seq, within=False):
                return True
            words = _WORD.findall(line.lower().replace("\\n", " "))
            if given.isdisjoint(words) and self._words.isdisjoint(words):
                return False
            line = LINE_NUMBER.sub("", line)
            return repeats(line) or any(len(piece.split()) > 1 and repeats(piece) for piece in _QUOTE.split(line))

        rest = "\n".join(line for line in result.split("\n") if not is_own(line))
        return rest if rest.strip() or rest == result else None

    def _is_own(self, subject: Subject, seq: int) -> bool:
        """Whether the call reads something that an agent wrote, or makes up its own output."""
        call = subject.call
        if subject.command is None:
            writes = [self._addresses.get((call.server, value), set()) for value in _scalars(call.args)]
            if seq in self._text_writes or (writes and set.intersection(*writes)):
                return True
            return any(self._is_written(_parts(path), seq) for path in subject.named_paths)
        commands = [part.command for part in subject.parts() if part.command]
        if "<<" in subject.command or any(
            _COMPOSING.match(text) for each in commands for text in (each.text, *each.aliases)
        ):
            return True
        read = (path for each in commands for path in subject.operands((*each.paths, each.text.partition(" ")[0])))
        return any(self._is_written(_parts(path), seq) for path in read)

    def _is_written(self, path: _Path, reader: int, within: bool = True) -> bool:
        """Working folders differ from call to call, so two paths are the same if one ends as the other does."""
        for length in range(1 if within else len(path), len(path) + 1) if path else ():
            read = path[:length]
            pattern = length == len(path) and re.search(r"[*?\[]", read[-1])
            for name in fnmatch.filter(self._files, read[-1]) if pattern else read[-1:]:
                for written, writer in self._files.get(name, {}).items():
                    if writer != reader and all(map(_same_name, reversed(written), reversed(read))):
                        return True
        return False


def _same_name(written: str, read: str) -> bool:
    return written == read or fnmatch.fnmatchcase(written, read)


def _parts(path: str) -> _Path:
    parts = PurePosixPath(paths.normalise(paths.local(path)).lower()).parts
    return tuple(part for part in parts if part not in ("/", "~", ".."))


def _words_in(subject: Subject) -> set[str]:
    given = subject.call.args if subject.command is None else subject.command
    return {word for text in strings_in(given) for word in _WORD.findall(text.lower())}


def _scalars(args: dict[str, Any]) -> Iterator[str]:
    """The arguments that may say where a call reads or writes."""
    for name, value in args.items():
        if name not in _CONTENT and isinstance(value, str | int) and not isinstance(value, bool):
            yield str(value)[:256]
