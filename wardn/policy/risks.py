"""What one part of a call risks: what it loses, what it sends to other machines, and whether a secret is in it."""

import hashlib
import posixpath
import re

from wardn.base.jsontext import dumps
from wardn.guards.questions import Target
from wardn.policy.calls import NO_HINTS, Call, Loss, Sends
from wardn.policy.subjects import Part, Subject

NO_LOSS = Loss("nothing")
_NOT_HERE = Loss("unsaved", "what it destroys is not on this disk, or is known only when it runs")
_UNKNOWN = Loss("unsaved", "what it does is not known")
_NOT_SEEN = Loss("unsaved", "nobody has looked at its files")

Wanted = dict[tuple[Target, ...], bool]  # the targets of each part, and whether it is destructive


def targets_of(subject: Subject, part: Part) -> tuple[Target, ...] | None:
    """All that a part destroys, or as a write replaces. None if that is not known, or not on this disk."""
    command = part.command
    if part.effect == "read":
        return ()
    if part.effect == "unknown" or part.source == "judge" or part.statement:
        return None
    if command is None:
        found = tuple(Target("files", path) for path in subject.named_paths)
        return found if found or (subject.call.hosted and part.effect == "write") else None
    if part.effect == "write":
        from wardn.guards.shell.places import is_plain, is_scratch

        folders = set(map(posixpath.dirname, command.changes))  # of `cp a b/`, only `b/a` changes
        changed = [path for path in command.changes if path.rstrip("/") not in folders and not is_scratch(path)]
        is_known = all(map(is_plain, changed)) and not (changed and command.opaque)
        return tuple(Target("files", path) for path in changed) if is_known else None
    if not command.harms or any(harm.targets is None for harm in command.harms):
        return None
    return tuple({target: None for harm in command.harms for target in harm.targets or ()})


def wanted_of(call: Call, shell_argument: str | None, writes: bool) -> Wanted:
    """The parts that are worth a look: the destructive ones, and the `writes` if a rule asks what those lose."""
    subject, wanted = Subject(call, shell_argument), Wanted()
    for part in subject.parts() if call.place.bases and not call.veto else ():
        destroys = part.effect == "destructive"
        targets = targets_of(subject, part) if destroys or writes else None
        # Nobody knows where a server's relative path starts, nor that it is on this machine at all.
        if targets and (call.hosted or all(target.path.startswith("/") for target in targets)):
            wanted[targets] = destroys or wanted.get(targets, False)
    return wanted


def key_of(targets: tuple[Target, ...]) -> str:
    return hashlib.sha256(dumps(targets)).hexdigest()[:12]


def loss_of(subject: Subject, part: Part) -> Loss:
    disk = subject.call.disk
    if part.effect == "read":
        return NO_LOSS
    if disk and disk.supposed:
        return Loss(disk.supposed)
    if release := release_in(part):
        return Loss("unsaved", f"it {release}")
    if (targets := targets_of(subject, part)) is None:
        return _UNKNOWN if part.effect == "unknown" else _NOT_HERE
    if not targets:
        return NO_LOSS
    key = key_of(targets)
    return next((loss for loss in (disk.losses if disk else ()) if loss.key == key), _NOT_SEEN)


def is_unseen(subject: Subject, part: Part) -> bool:
    """Whether the part's loss is `unsaved` only because no door looked."""
    return loss_of(subject, part) is _NOT_SEEN


def sends(subject: Subject, part: Part) -> Sends:
    call = subject.call
    if part.command:
        from wardn.guards.shell import outbound

        return outbound.sends(part.command)
    is_built_in = call.hosted and call.hints != NO_HINTS  # of any other tool, nobody knows where its arguments go
    return "nothing" if is_built_in and not re.search("(?i)web|fetch", call.tool) else "data"


def has_secret(subject: Subject, part: Part) -> bool:
    return subject.call.masked or bool(part.command and part.command.gets_environment)


def release_in(part: Part) -> str:
    """What the part does that leaves this machine for good, if anything."""
    if part.command is None:
        return ""
    from wardn.guards.shell import outbound

    return outbound.release_in(part.command)
