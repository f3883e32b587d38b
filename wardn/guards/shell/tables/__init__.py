"""What is known about programs. To add one, add a row: `Program` explains the fields."""

import functools
import re

from wardn.guards.shell.model import DESTRUCTIVE
from wardn.guards.shell.program import Program, index
from wardn.guards.shell.tables import (
    cloud,
    containers,
    databases,
    development,
    devices,
    files,
    git,
    shell,
    system,
    windows,
)

MODULES = (shell, files, system, git, development, containers, cloud, databases, devices, windows)
PROGRAMS = {name: program for module in MODULES for name, program in index(module.TABLE).items()}

_VERSIONED = r"(python|pypy|pip|perl|ruby|php|lua|node|gcc|clang)-?[\d.]++|(mkfs|newfs|fsck)[._]\w++"
_ALARMING = """find git sh bash zsh dd rsync truncate drop delete destroy prune purge flushall rmtree rmsync
    remove-item del rd uninstall terminate-instances"""


def find_program(name: str) -> tuple[str, Program | None]:
    """The usual name of a program, and its entry. `python3.12` is `python`; on macOS and Windows `RM.exe` is `rm`."""
    if program := PROGRAMS.get(name):
        return str(name), program
    usual = name.lower().rpartition("\\")[2].removeprefix("=").removesuffix(".exe").removesuffix(".cmd")
    if versioned := re.fullmatch(_VERSIONED, usual):
        usual = versioned[1] or versioned[2]
    elif (
        usual not in PROGRAMS and usual[:1] == "g" and usual[1:] in ("rm", "find", "sed", "tar", "dd", "xargs", "shred")
    ):
        usual = usual[1:]  # GNU tools as Homebrew names them
    elif usual not in PROGRAMS and (cmdlet := re.fullmatch(r"(remove|clear)-[a-z]++", usual)):
        return usual, PROGRAMS["clear-disk"] if cmdlet[1] == "remove" else None
    return (usual, PROGRAMS[usual]) if usual in PROGRAMS else (str(name), None)


@functools.cache
def alarming_words() -> frozenset[str]:
    """Words without which a command line is unlikely to destroy anything."""
    removers = (
        name for name, each in PROGRAMS.items() if each.effect == DESTRUCTIVE or each.operands in ("removed", "wiped")
    )
    return frozenset(_ALARMING.split()).union(removers)
