"""What the shell classifier asks about the disk, and what it is told. It never looks for itself."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

_SHELL_LINE = re.compile(r"#![^\n]*?[/ ](?:ba|da|a|z|m?k|ya|fi|t?c)?sh(?![\w./-])")


class Question(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something on the disk that decides what a command line does."""

    kind: Literal["script", "program", "package", "recipe", "exists", "large", "link", "tracked"]
    """A file that a shell reads; a file that is run, which may be a shell script; a script of the package that a folder
    belongs to; what make runs in a folder; whether a path exists; whether it is a file too large for the snapshots;
    where a path leads, if a link takes it elsewhere; or whether the project's git tracks anything there."""
    path: str
    """Relative to where the line starts."""
    name: str = ""
    """The package script's name, or make's arguments."""
    workspace: str = ""
    """Which of the package's workspaces run it: a name, a folder, or `*`."""


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the disk held. A question has no answer if there was nothing, and may have one for each workspace, or
    each line of a recipe."""

    question: Question
    text: str = ""
    """A script's text, a link's target, or the pathspec of what is tracked."""
    folder: str = ""
    """Where a package script runs, relative to the question's path."""


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something on this disk that a command would destroy."""

    kind: Literal["files", "listed", "unstaged", "uncommitted", "untracked", "ignored", "commits", "refs", "earlier"]
    """A path or a shell pattern; a pattern that also matches hidden names; the files of that kind in a git working
    tree; the commits that only some refs hold; other state of a repository, such as its stash; or what the line's
    earlier commands change there, which a look before the line does not show."""
    path: str
    """Relative to where the line starts. For git, the folder that it runs in."""
    names: tuple[str, ...] = ()
    """Git's pathspecs. For commits, the refs that go, and with a `^` those that take their place."""


Ask = Callable[[Question], Sequence[Answer]]


def is_other_language(text: str) -> bool:
    """Whether a program's `#!` line names something other than a shell."""
    return text.startswith("#!") and not _SHELL_LINE.match(text[:256])


def looks_like_script(path: str, text: str) -> bool:
    return text.startswith("#!") or path.endswith((".sh", ".bash", ".zsh"))
