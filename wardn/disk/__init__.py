"""What a door that shares the agent's disk sees there: where a call's paths lead, and what its scripts hold.

It becomes part of the call, and of its record, so that deciding and replay need no disk.
"""

from collections.abc import Iterable

from wardn.core.own_files import CHANGES
from wardn.disk.git import replaces
from wardn.disk.limits import Unreadable
from wardn.disk.links import Links
from wardn.disk.scripts import ScriptReader
from wardn.policy.argument_names import NOT_PATHS
from wardn.policy.calls import AnyCall, Disk
from wardn.policy.rulebook import over_limit_reason
from wardn.policy.subjects import Subject, classify


def look(call: AnyCall, shell_argument: str | None, links: Links | None = None) -> tuple[Disk | None, str]:
    """What the disk adds to a call, if anything; and why the call is refused, if that could not be read whole.

    Scripts are read only for a coding agent's host, which says in which folder a command starts.
    """
    if not call.place.bases:
        return None, ""
    subject = Subject(call, shell_argument)
    reader, operands = None, []
    try:
        if subject.command is not None:
            found = classify(subject.command)
            if found.questions and call.hosted:
                from wardn.guards.shell import classify_command

                reader = ScriptReader(subject)
                if any(map(reader.answer, found.questions)):
                    found = classify_command(subject.command, reader.answer)
            if found.limit:
                return None, over_limit_reason(found.limit)
            operands = subject.operands(tuple(path for command in found.commands for path in command.paths))
        texts, others = subject.texts()
        if others:
            texts = texts + [text for key, text in others if key not in NOT_PATHS]
        followed = (links or Links()).among(texts, operands, call.place)
    except Unreadable as error:
        return None, over_limit_reason(str(error))
    answers = reader.answers() if reader else ()
    return Disk(followed, answers) if followed or answers else None, ""


def look_at_git(subject: Subject, own_files: Iterable[str]) -> str:
    """Why a shell line is refused, if its git commands would replace one of wardn's own files."""
    try:
        return CHANGES if replaces(subject, own_files) else ""
    except Unreadable as error:
        return over_limit_reason(str(error))
