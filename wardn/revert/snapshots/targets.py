"""What a call says that it will change, from its arguments alone."""

import functools
import glob
import os
import re
from collections.abc import Iterator

import msgspec

from wardn.policy import paths
from wardn.policy.calls import NO_HINTS, Call
from wardn.policy.patterns import is_glob
from wardn.policy.subjects import Subject

MAX_TARGETS = 2000
TITLE_WIDTH = 2000
_DETACHES = re.compile(r"(?:^|[\s;&|(])(?:setsid|disown|daemonize)\s")
_BACKGROUND_ARGUMENTS = ("run_in_background", "is_background")


class Target(msgspec.Struct, frozen=True):
    path: str  # absolute, and perhaps a glob
    whole: bool = True  # if it is a folder, all that it holds is meant too


class Intent(msgspec.Struct):
    title: str
    targets: list[Target] = []
    confined: bool = False  # it changes nothing but its targets, as a host's edit tool does
    background: bool = False  # it may run on after it has answered


class Beginning(msgspec.Struct):
    """A call that is about to run."""

    seq: int
    call: Call
    shell_argument: str | None  # the argument that holds its command line, if it has one
    asked: bool = False  # its host asks the person first


def intent_of(call: Call, shell_argument: str | None) -> Intent | None:
    """None for a read."""
    subject = Subject(call, shell_argument)
    parts = [part for part in subject.parts() if part.effect != "read"]
    if not parts:
        return None
    written = [(path, True) for path in subject.named_paths] if subject.command is None else []
    for part in parts:
        changed = subject.operands(part.command.changes) if part.command else []
        # Of `cp a b/` only `b/a` changes, and an unknown program may merely read the folder that it is given.
        into = set() if part.effect == "destructive" else {os.path.dirname(path) for path in changed}
        written += [(path, part.effect != "unknown" and path.rstrip("/") not in into) for path in changed]
    targets = [
        Target(found, whole)
        for path, whole in dict.fromkeys(written)
        if path and path != "/**" and "\0" not in path and not (paths.is_url(local := paths.local(path)))
        for found in paths.absolute(paths.normalise(local), call.place)
    ]
    text = subject.command or " ".join(subject.named_paths[:3])
    return Intent(
        f"{call.tool}  {text[:TITLE_WIDTH]}".strip(),
        targets[:MAX_TARGETS],
        confined=call.hosted and subject.command is None and call.hints != NO_HINTS and parts[0].effect == "write",
        background=any(call.args.get(name) is True for name in _BACKGROUND_ARGUMENTS)
        or _detaches(subject.command or ""),
    )


def places(path: str) -> Iterator[bytes]:
    """Where on the disk a target is: as written, what it matches, and where a link to a file leads."""
    yield from _resolved(path)
    if is_glob(path) and not os.path.lexists(path):
        matches = glob.iglob(path, recursive=True, include_hidden="**" in path)
        for _, match in zip(range(MAX_TARGETS), matches, strict=False):
            yield from _resolved(match)


def _resolved(path: str) -> Iterator[bytes]:
    try:
        folder, name = os.path.split(os.fsencode(path))
    except UnicodeError:
        return
    named = os.path.join(os.path.realpath(folder), name).rstrip(b"/")
    if named:
        yield named
    if os.path.islink(named) and not os.path.isdir(named):
        yield os.path.realpath(named)


@functools.lru_cache(maxsize=16)
def _detaches(line: str) -> bool:
    if _DETACHES.search(line):
        return True
    if not re.search(r"(?<![&>|<])&(?![&>])", line) or re.search(r"(?:^|[;&\n])\s*wait\s*(?:$|[;&\n])", line):
        return False
    import tree_sitter
    import tree_sitter_bash

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    nodes = [parser.parse(line.encode(errors="replace")).root_node]
    while nodes:
        node = nodes.pop()
        if node.type != "binary_expression" and any(child.type == "&" for child in node.children):
            return True
        nodes += node.children
    return False
