"""Finding the files and commits that a command's targets stand for. It blocks, and changes nothing."""

import fnmatch
import glob
import itertools
import os
from collections.abc import Iterator

import msgspec

from wardn.base.terminal import plural
from wardn.disk.limits import MAX_NAMES
from wardn.guards.questions import Target
from wardn.policy import paths
from wardn.policy.patterns import escape_glob, is_glob
from wardn.policy.subjects import Subject
from wardn.revert.snapshots import git
from wardn.revert.snapshots.entries import is_within

MAX_PATHS = 20_000  # of one command; a folder counts as one


class Doubt(Exception):
    """What would be lost cannot be told. The message names that, and completes "it would lose ..."."""


class Endangered(msgspec.Struct):
    files: list[str] = []  # absolute
    edited: list[str] = []  # files that differ from what git would put in their place, whatever the index holds
    in_git: list[str] = []  # in words: what only the repository holds
    repository: str = ""  # a file of the repository that holds those


def endangered(targets: tuple[Target, ...], subject: Subject, root: bytes, destroys: bool) -> Endangered:
    """`root` is the project's. Unless the command `destroys`, it may well name a path that does not exist yet."""
    found, place = Endangered(), subject.call.place
    for target in targets:
        [written] = subject.operands((paths.local(target.path),))
        start, rest = (place.home, written[2:]) if paths.starts_at_home(written) else (place.bases[0], written)
        if "\0" in written or paths.is_url(written) or not start:
            raise Doubt("something that is not on this disk")
        path = os.path.join(start, rest)
        if target.kind not in ("files", "listed"):
            _ask_git(target, os.fsencode(os.path.realpath(path)), root, found)
            continue
        matches = [path] if os.path.lexists(path) else []
        if is_glob(rest):
            pattern = os.path.join(escape_glob(start), rest)
            matches += itertools.islice(_matches(pattern, hidden=target.kind == "listed"), MAX_PATHS + 1)
        # An agent in a container may see more outside the project than wardn does.
        if destroys and not matches and not is_within(os.fsencode(os.path.realpath(path)), root):
            raise Doubt(f"whatever is at {target.path}, outside the project, where wardn finds nothing to copy")
        found.files += [
            os.path.realpath(each) if os.path.basename(each) in ("", ".", "..") else each for each in matches
        ]
    if "/" in found.files:
        raise Doubt("whatever it finds on the whole disk")
    if len(found.files) + len(found.edited) > MAX_PATHS:
        raise Doubt(f"more than {MAX_PATHS:,} paths, which are too many to look at")
    return found


def _matches(pattern: str, hidden: bool) -> Iterator[str]:
    """`FOLDER/**/NAME` is what `find` selects. Installed dependencies are scratch, and are passed over."""
    start, deep, name = pattern.partition("/**")
    name, room = name.removeprefix("/"), MAX_NAMES
    for top in glob.iglob(start + ("/" if deep else ""), include_hidden=hidden):
        if not name or "/" in name or not pattern.endswith("/" + name):
            yield top
            continue
        for folder, folders, files in os.walk(top):
            if (room := room - len(folders) - len(files)) < 0:
                raise Doubt(f"what it finds among more than {MAX_NAMES:,} names, which are too many to look at")
            yield from (os.path.join(folder, each) for each in fnmatch.filter(folders + files, name))
            folders[:] = [each for each in folders if each not in ("node_modules", ".venv")]


def _ask_git(target: Target, folder: bytes, root: bytes, found: Endangered) -> None:
    tree = git.root_of(folder)
    if tree is None or not is_within(tree, root):
        raise Doubt("work in a repository that wardn's snapshots do not cover")
    if target.kind == "earlier":
        found.in_git.append("any work that the line's earlier commands put within its reach")
    elif target.kind not in ("commits", "refs"):
        _changed_files(target, folder, tree, found)
    elif target.kind == "refs":
        found.in_git.append("work that only git's refs, index or stash hold")
    elif count := _commits_only_in(target.names, folder, tree):
        found.in_git.append(f"{count} {plural('commit', count)} that no other branch has")
    if found.in_git:
        head = os.path.realpath(git.folder_of(tree) + b"/HEAD")
        if not is_within(head, root):
            raise Doubt(f"{found.in_git[0]}, in a repository that wardn's snapshots do not cover")
        found.repository = os.fsdecode(head)


def _changed_files(target: Target, folder: bytes, tree: bytes, found: Endangered) -> None:
    wanted = {"untracked": ["-unormal"], "ignored": ["-unormal", "--ignored=matching"]}.get(target.kind, ["-uno"])
    # To compare a file, git would run the filters that the repository names, outside the agent's sandbox.
    filters = _answer(folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", may_be_empty=True)
    if b"=" in filters:
        raise Doubt("uncommitted work, which git cannot list without running a filter")
    off = [word for key in filter(None, filters.split(b"\0")) for word in ("-c", os.fsdecode(key) + "=")]
    options = ["--porcelain", "-z", "--no-renames", "--ignore-submodules=all", *wanted]
    for line in filter(None, _answer(folder, *off, "status", *options, "--", *target.names).split(b"\0")):
        staged, unstaged, path = line[:1], line[1:2], os.fsdecode(tree + b"/" + line[3:].rstrip(b"/"))
        if target.kind in ("untracked", "ignored"):
            if staged == (b"?" if target.kind == "untracked" else b"!"):
                found.files.append(path)
        elif unstaged == b"D":
            if target.kind == "uncommitted" and staged != b" ":
                found.in_git.append("staged changes")
        elif unstaged != b" " or target.kind == "uncommitted":
            found.edited.append(path)


def _commits_only_in(names: tuple[str, ...], folder: bytes, tree: bytes) -> int:
    branch = os.fsdecode(git.head(tree)).partition(" ")[0]
    going = [branch if name == "HEAD" else name for name in names if not name.startswith("^")]
    # `--glob` and not `--all`, which would count HEAD itself as holding them.
    others = ["--not", *(f"--exclude={name}" for name in going), "--glob=refs/*", "--not"]
    return int(_answer(folder, "rev-list", "--count", "--ignore-missing", *others, "--end-of-options", *names, "--"))


def _answer(folder: bytes, *words: str, may_be_empty: bool = False) -> bytes:
    done = git.run(folder, *words)
    if done is None or done.returncode > may_be_empty:
        raise Doubt("work that git could not list for wardn")
    return done.stdout
