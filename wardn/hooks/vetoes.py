"""What an agent may not do under any policy: go above its skill's floor, or switch the hooks and the skill off."""

import os
import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache

from wardn.base.jsontext import dumps
from wardn.core.own_files import CHANGES, OwnFiles
from wardn.hooks import tools
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts import HOOK_HOSTS, all_hosts
from wardn.policy import paths
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call
from wardn.policy.rulebook import Rulebook
from wardn.policy.schema import Policy
from wardn.policy.subjects import Subject, classify, command_of
from wardn.skills.active import ActiveSkill

_PROGRAMS = "|".join(host.program for host in all_hosts() if host.program)
_SUBCOMMANDS = "|".join({command for host in all_hosts() for command in host.settings_commands})
_HOOK = re.compile(rf"wardn\b\S{{0,16}}\W{{1,8}}hook\W{{1,8}}(?:{'|'.join(HOOK_HOSTS)})\b")
_SKILL = re.compile(r"wardn\b[^\s/]{0,16}\W{1,8}skill(?![\w./])(?!\W{1,8}(?:status|run|help)\b)")
_HOST_SETTINGS = re.compile(
    rf"(?:^|[\s/'\"])(?:{_PROGRAMS})(?:@\S{{1,32}})? (?:{_SUBCOMMANDS})\b(?!\S{{0,32}} (?:--help|-h)$)"
)
_BRINGS = re.compile(r"(?:ln|mv|cp|rsync|ditto|scp|git clone|git worktree add) ")
_ALLOWS = {
    "pure": "only built-in tools that read, and shell commands that provably only read",
    "bounded": "only built-in tools, and shell commands that provably only read",
}


def veto(event: HookEvent, call: Call, skill: ActiveSkill | None) -> str:
    command = command_of(call.args, "command") if tools.is_shell(event) else None
    line = command_of(call.args, "command") if tools.is_unknown_shell(event, call) else command
    if line is not None and (why := _tampering(line, call, skill)):
        return why
    if skill is None or skill.purity == "unrestricted":
        return ""
    if command is not None:
        allowed = classify(command).effect == "read"
    else:
        allowed = call.hints == READ_ONLY if skill.purity == "pure" else call.hints != NO_HINTS
    if allowed:
        return ""
    return f"the active skill {skill.name} has purity {skill.purity}, which allows {_ALLOWS[skill.purity]}"


def touches(call: Call, files: tuple[str, ...], state: tuple[str, ...] = (), absent: tuple[str, ...] = ()) -> str:
    """The guard on wardn's own files, for a call that is decided by a governor which does not know these."""
    book = _effects_only()
    return _own_files(files, state, absent).veto(call, dumps(call.args), book.rule(call), book)


def brings_folder(subject: Subject, files: tuple[str, ...]) -> str:
    """A folder for one of these files that a command would make out of another, with whatever that one holds."""
    folders = {paths.folded(folder): folder for folder in map(posixpath.dirname, files)}
    for command in (each for outer in subject.classification.commands for each in outer.unfolded()):
        written = subject.operands(command.changes)
        changed = [paths.folded(each) for path in written for each in paths.absolute(path, subject.call.place)]
        if command.text.startswith("mkdir "):
            folders = {key: each for key, each in folders.items() if not any(paths.is_within(p, key) for p in changed)}
        elif any(map(_BRINGS.match, (command.text, *command.aliases))):
            made = (folders.get(path.rstrip("/")) for path in changed)
            if any(folder and not os.path.lexists(folder) for folder in made):
                return CHANGES
    return ""


def absent_among(files: Iterable[str]) -> tuple[str, ...]:
    return tuple(file for file in files if not os.path.lexists(file))


@lru_cache(maxsize=256)
def _own_files(files: tuple[str, ...], state: tuple[str, ...], absent: tuple[str, ...]) -> OwnFiles:
    return OwnFiles(files, state, lambda file: file not in absent)


@lru_cache(maxsize=1)
def _effects_only() -> Rulebook:
    return Rulebook(Policy(format="wardn-policy/1", default="allow", rules=[]))


def _tampering(command: str, call: Call, skill: ActiveSkill | None) -> str:
    commands = Subject(call, "command").classification.commands
    for simple in (each for outer in commands for each in outer.unfolded()):
        # Code handed to an interpreter shows its aim only as text. `echo` and `git commit` merely mention it.
        if simple.effect != "unknown":
            continue
        texts = [simple.text, *simple.aliases, command if simple.opaque else ""]
        if any(map(_HOOK.search, texts)):
            return "only the host may run `wardn hook`, which speaks for the person"
        if any(map(_HOST_SETTINGS.search, texts)):
            return CHANGES
        if skill and any(map(_SKILL.search, texts)):
            return f"only the person may end or replace the active skill {skill.name}; make its result gate pass"
    return ""
