"""What each destructive git subcommand would destroy. The disk then says what that holds."""

from collections.abc import Iterable
from typing import Any

from wardn.guards.questions import Question, Target
from wardn.guards.shell import places
from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.words import RuntimeWord

Targets = list[Target] | None
_WHOLE_TREE = (":/",)


def reset(call: ProgramCall, arguments: Arguments) -> Targets:
    is_known = not call.line.git_switched and all(type(name) is str for name in arguments.operands)
    drops = [("commits", ["HEAD", f"^{name}"]) if is_known else ("refs", []) for name in arguments.operands[:1]]
    return _in_repository(call, ("uncommitted", _WHOLE_TREE), *drops)


def checkout(call: ProgramCall, arguments: Arguments) -> Targets:
    """Its first operand may be a commit, which as a pathspec matches nothing."""
    operands = arguments.operands
    if arguments.has("-B -C --force-create"):
        return _in_repository(call, ("uncommitted", _WHOLE_TREE), ("refs", ()))
    if call.name == "git switch" or (arguments.has("-f --force") and arguments.separator is None) or not operands:
        return _in_repository(call, ("uncommitted", _WHOLE_TREE))
    from_index = arguments.separator == 0 or len(operands) == 1
    return _in_repository(call, ("unstaged" if from_index else "uncommitted", operands))


def restore(call: ProgramCall, arguments: Arguments) -> Targets:
    kind = "uncommitted" if arguments.has("-S --staged -s --source") else "unstaged"
    return _in_repository(call, (kind, arguments.operands or _WHOLE_TREE))


def clean(call: ProgramCall, arguments: Arguments) -> Targets:
    kinds = ([] if arguments.has("-X") else ["untracked"]) + (["ignored"] if arguments.has("-x -X") else [])
    return _in_repository(call, *((kind, arguments.operands or ["."]) for kind in kinds))


def remove(call: ProgramCall, arguments: Arguments) -> Targets:
    return _in_repository(call, ("uncommitted", arguments.operands or _WHOLE_TREE))


def uncommitted(call: ProgramCall, arguments: Arguments) -> Targets:
    return _in_repository(call, ("uncommitted", _WHOLE_TREE))


def checkout_index(call: ProgramCall, arguments: Arguments) -> Targets:
    return None if arguments.has("--prefix") else uncommitted(call, arguments)


def ref(call: ProgramCall, arguments: Arguments) -> Targets:
    """`git branch` and `git tag`."""
    if arguments.has("-r --remotes"):
        return None  # revert leaves remote-tracking refs as they are
    if not arguments.has("-d -D --delete") or any(isinstance(name, RuntimeWord) for name in arguments.operands):
        return refs(call, arguments)
    folder = "tags" if call.name == "git tag" else "heads"
    return _in_repository(call, ("commits", [f"refs/{folder}/{name}" for name in arguments.operands]))


def refs(call: ProgramCall, arguments: Arguments) -> Targets:
    return _in_repository(call, ("refs", ()))


def worktree(call: ProgramCall, arguments: Arguments) -> Targets:
    """Git also takes the last part of a worktree's path, which says nothing of where it is."""
    if "/" not in "".join(arguments.operands[:1]):
        return None
    located = call.locate(arguments.operands[0])
    is_new = not call.line.moves and all(places.is_scratch(path) and path in call.line.worktrees for path in located)
    if is_new and not any(call.ask(Question("exists", str(path))) for path in located):
        return []
    return call.targets(arguments.operands[0])


def add_worktree(call: ProgramCall, arguments: Arguments) -> None:
    call.line.worktrees.update(path for word in arguments.operands[:1] for path in call.locate(word))


def _in_repository(call: ProgramCall, *wanted: tuple[Any, Iterable[str]]) -> Targets:
    if not all(places.is_plain(folder or ".") for folder in call.folders):
        return None
    if call.line.git_changed or call.line.moves:
        wanted += (("earlier", ()),)
    found = []
    for kind, names in wanted:
        if any(isinstance(name, RuntimeWord) for name in names):
            names = _WHOLE_TREE
        found += [Target(kind, folder or ".", tuple(map(str, names))) for folder in call.folders]
    return found
