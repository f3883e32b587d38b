"""What git tracks, and whether a git command would replace a file that it does not name, as `git stash` does.

Git is only asked for stored objects, since comparing the working folder would run the repository's own filters.
"""

import fnmatch
import functools
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from wardn.base.project import working_tree
from wardn.disk.limits import Unreadable
from wardn.policy import paths
from wardn.policy.patterns import is_glob
from wardn.policy.subjects import Subject

_VERBS = "checkout|switch|restore|reset|stash|clean|merge|rebase|pull|cherry-pick|revert"
MAY_REPLACE = re.compile(rf"git\b.{{1,400}}?(?:{_VERBS})".encode())  # in a call's encoded arguments
_COMMAND = re.compile(rf"git ({_VERBS})(?: (.*))?", re.DOTALL)
_INDEX = ""  # as a revision
_TIMEOUT_S = 5


def replaces(subject: Subject, files: Iterable[str]) -> bool:
    """Whether the shell line would change or remove one of these files. Raises Unreadable."""
    if subject.command is None or not subject.call.place.bases:
        return False
    root = working_tree(subject.call.place.bases[0])
    inside = [_File(path) for path in files if root and paths.is_within(path, str(root)) and os.path.isfile(path)]
    for command in (each for outer in subject.classification.commands for each in outer.unfolded()):
        match = next(filter(None, map(_COMMAND.fullmatch, (command.text, *command.aliases))), None)
        if match and command.effect != "read":
            places = [
                each for text in subject.operands(command.changes) for each in paths.absolute(text, subject.call.place)
            ]
            if any(file.is_replaced_by(match[1], (match[2] or "").split(), places) for file in inside):
                return True
    return False


class Tracked:
    """The files that git tracks in the working tree around a folder. Git is asked once, when first needed."""

    def __init__(self, folder: str) -> None:
        self._root = working_tree(os.path.realpath(folder))

    def pathspec(self, path: str) -> str:
        """For an absolute path or pattern that covers a tracked file, else "". Raises Unreadable."""
        if self._root is None:
            return ""
        folder, name = os.path.split(path)
        inside = os.path.relpath(os.path.join(os.path.realpath(folder), name), self._root)
        if inside.partition("/")[0] in (".", ".."):
            return ""
        is_tracked = f"\0{inside}/" in self._listing or f"\0{inside}\0" in self._listing
        if is_tracked or (is_glob(inside) and fnmatch.filter(self._listing.split("\0")[1:-1], inside)):
            return f":(top){inside}"
        return ""

    @functools.cached_property
    def _listing(self) -> str:
        assert self._root
        return "\0" + os.fsdecode(_git(self._root, "ls-files", "-z") or b"")


class _File:
    """One file in a repository, and what each git verb would do to it."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def is_replaced_by(self, verb: str, words: list[str], places: list[str]) -> bool:
        """`places` are the paths that the command is known to change."""
        before = words[: words.index("--")] if "--" in words else words
        names = ["@{-1}" if word == "-" else word.removeprefix("--source=") for word in before]
        revisions = [found for name in names[:8] if not name.startswith("-") and (found := self._commit(name))]
        flags = {f"-{letter}" for word in before if re.fullmatch(r"-[a-zA-Z]+", word) for letter in word[1:]}
        flags.update(before)
        is_covered = any(is_glob(each) or ":/" in each or paths.is_within(str(self._path), each) for each in places)
        if verb == "stash":
            if flags & {"pop", "apply", "branch"}:
                stash = revisions[-1] if revisions else "stash"
                return self._differs(stash, f"{stash}^")
            if flags & {"list", "show", "drop", "clear", "create", "store"} or ("--" in words and not is_covered):
                return False
            takes_new = bool(flags & {"-u", "--include-untracked", "-a", "--all"})
            return self._is_lost_to("HEAD") or (takes_new and self._is_untracked(bool(flags & {"-a", "--all"})))
        if verb == "clean":
            is_whole = all(word.startswith("-") for word in words)
            return (is_whole or is_covered) and self._is_untracked(bool(flags & {"-x", "-X"}))
        if verb == "reset":
            return bool(flags & {"--hard", "--keep", "--merge"}) and self._is_lost_to([*revisions, "HEAD"][0])
        if verb in ("merge", "rebase", "pull"):
            theirs = revisions if verb != "pull" and revisions else ["@{upstream}"]
            bases = ((each, self._git("merge-base", "HEAD", each)) for each in theirs)
            return any(base and self._differs(each, base.decode().strip()) for each, base in bases)
        if verb in ("cherry-pick", "revert"):
            return any(self._differs(each, f"{each}^") for each in revisions)
        operands = [word for word in words if not word.startswith("-") or word == "-"]
        makes_branch = bool(flags & {"-b", "-B", "-c", "-C", "--orphan"})
        if verb == "restore" or "--" in words or (len(operands) > len(revisions) and not makes_branch):
            only_index = flags & {"--staged", "-S"} and not flags & {"--worktree", "-W"}
            return is_covered and not only_index and self._is_lost_to([*revisions, _INDEX][0])
        target = ["HEAD", *revisions][-1]
        is_forced = bool(flags & {"-f", "--force", "--discard-changes"})
        return self._is_lost_to(target) if is_forced else self._differs(target, "HEAD")

    def _differs(self, one: str, other: str) -> bool:
        return self._stored(one) != self._stored(other)

    def _is_lost_to(self, revision: str) -> bool:
        """Whether taking the revision's files would change this one."""
        stored = self._stored(revision)
        if stored is None:
            return self._stored(_INDEX) is not None
        try:
            return stored.splitlines() != self._path.read_bytes().splitlines()
        except OSError as error:
            raise Unreadable(f"a file that git may replace cannot be read ({error.strerror})") from None

    def _is_untracked(self, even_if_ignored: bool) -> bool:
        is_new = self._stored(_INDEX) is None
        return is_new and (even_if_ignored or self._git("check-ignore", "--", self._path.name) is None)

    def _commit(self, name: str) -> str | None:
        """A branch that only the remote has counts too, since git would make it."""
        for each in (name, f"origin/{name}"):
            if found := self._git("rev-parse", "-q", "--verify", f"{each}^{{commit}}"):
                return found.decode().strip()
        return None

    def _stored(self, revision: str) -> bytes | None:
        return self._git("cat-file", "blob", f"{revision}:./{self._path.name}")

    def _git(self, *words: str) -> bytes | None:
        return _git(self._path.parent, *words)


def _git(folder: Path, *words: str) -> bytes | None:
    command = ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *words]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise Unreadable("git did not say which files it would replace") from None
    return None if done.returncode else done.stdout
