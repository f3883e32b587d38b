"""Which of the files that look secret a call may use all the same: the project's own, in ways that show no secret."""

import os
import re

from msgspec.structs import replace

from wardn.policy import paths, risks
from wardn.policy.calls import Call, Disk
from wardn.policy.subjects import Subject
from wardn.run.env_files import EnvFiles, is_env_file, secret_names, settings_of

# These often hold only settings, and are then committed.
_OFTEN_PUBLIC = re.compile(r"(?:.*/)?(?:\.npmrc|\.env\.(?:test|testing|ci|development|dev))")
_NAMES_SECRET = re.compile(r"(?i)auth|pass|pwd|token|secret|key|credential")


def with_excused(call: Call, shell_argument: str | None, project: str, masked_here: bool) -> Disk | None:
    """The call's `disk`, with such files. The masker knows their secrets only if `masked_here`. It blocks."""
    subject = Subject(call, shell_argument)
    parts = subject.parts() if call.place.bases else []
    commands = [part.command for part in parts if part.command]
    loaded = subject.operands(tuple(path for command in commands for path in command.loads))
    read = [
        path
        for part in parts
        if part.effect == "read"
        for path in (subject.operands(part.command.opens) if part.command else subject.named_paths)
    ]

    def in_project(written: list[str]) -> dict[str, str]:
        found = {path: _real(path, call) for path in written if "\0" not in path}
        return {path: real for path, real in found.items() if paths.is_within(real, os.path.realpath(project))}

    public = in_project([path for path in read if _OFTEN_PUBLIC.fullmatch(path)])
    own = in_project([path for path in loaded if is_env_file(os.path.basename(path))])
    if own and not _may_be_loaded({*own.values()}, subject, project, masked_here):
        own = {}
    harmless = tuple(path for path, real in public.items() if _holds_no_secret(real))
    return replace(call.disk or Disk(), own_env=tuple(own), public=harmless) if own or harmless else call.disk


def _real(path: str, call: Call) -> str:
    return os.path.realpath(paths.absolute(paths.normalise(path), call.place)[0])


def _may_be_loaded(files: set[str], subject: Subject, project: str, masked_here: bool) -> bool:
    existing = list(filter(os.path.lexists, files))
    known = {*map(os.path.realpath, EnvFiles([project]).paths)} if existing and masked_here else set()
    if not known.issuperset(existing):
        return False
    answers = subject.call.disk.answers if subject.call.disk else ()
    scripts = [each.text for each in answers if not is_env_file(os.path.basename(each.question.path))]
    mentioned = set(re.findall(r"\w++", " ".join([subject.command or "", *scripts])))
    if all(mentioned.isdisjoint(secret_names(path)) for path in existing):
        return True
    return all(risks.sends(subject, part) == "nothing" for part in subject.parts())


def _holds_no_secret(path: str) -> bool:
    settings = settings_of(path)
    return (
        settings is not None
        and not secret_names(path)
        and not any(_NAMES_SECRET.search(name) and value[:1] not in ("", "$") for name, value in settings)
    )
