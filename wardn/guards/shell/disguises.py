"""Guesses at a program whose name is not spelled out. A guess can make a command destructive, never harmless."""

import fnmatch
import re

from wardn.guards.shell.call import Nested, ProgramCall
from wardn.guards.shell.words import Glob, RuntimeWord

_WORTH_HIDING = ("rm", "shred", "unlink", "truncate", "dd", "git", "find", "mkfs")


def guess_program(words: list[str], call: ProgramCall) -> None:
    program, arguments = words[0], words[1:]
    names: list[str] = []
    script = call.line.aliases.get(program)
    if isinstance(program, Glob):
        names = fnmatch.filter(_WORTH_HIDING, program.rpartition("/")[2][:32])[:2]
    elif isinstance(program, RuntimeWord):
        # `$RM`, `${RM:-rm}` and `$(which rm)` all end in the name.
        names = re.findall(r"[a-z][\w.]*+", program[-64:].lower())[-1:]
        script = program.source.text if program.source else None
    call.nested += [Nested([name, *arguments], call.stdin, folded=True, guessed=True) for name in names]
    if script:
        call.nested.append(Nested(" ".join([script, *arguments]), call.stdin, folded=True, guessed=True))
