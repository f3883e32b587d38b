"""The files that go with a ledger, and whether a run is writing it."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from wardn.base import posix
from wardn.base.errors import WardnError

_BESIDE_A_LEDGER = re.compile(r"(?i).*\.(journal|times|queue\.json|part-[0-9]+(\.[^.]*)?)|\..*\.next")


def check_not_reserved(path: Path, flag: str) -> None:
    """Refuse an output file with a name such as a journal's, even if wardn has not made that file yet."""
    real = path.resolve()
    if _BESIDE_A_LEDGER.fullmatch(path.name) or _BESIDE_A_LEDGER.fullmatch(real.name):
        raise WardnError(f"{flag} {path} is a name that wardn keeps for a file beside a ledger; name another file")


def journal_path(ledger: Path) -> Path:
    return ledger.with_name(ledger.name + ".journal")


def times_path(ledger: Path) -> Path:
    return Path(os.path.realpath(ledger) + ".times")


def part_path(ledger: Path, number: int) -> Path:
    real = ledger.resolve()
    return real.with_name(f"{real.stem}.part-{number}{real.suffix}")


def part_numbers(ledger: Path) -> list[int]:
    """The numbers of the parts that lie beside the ledger."""
    real = ledger.resolve()
    pattern = re.compile(rf"{re.escape(real.stem)}\.part-([0-9]+){re.escape(real.suffix)}")
    return [int(found[1]) for found in map(pattern.fullmatch, os.listdir(real.parent)) if found]


def next_part_path(ledger: Path) -> Path:
    """Where the file that will take the ledger's name waits during a cut."""
    real = ledger.resolve()
    return real.with_name(f".{real.name}.next")


def state_name(ledger: Path) -> str:
    """The name of this ledger's file in one of the state folder's folders."""
    return hashlib.sha256(bytes(ledger)).hexdigest()[:32] + ".json"


def numbered(path: Path) -> Iterator[Path]:
    return (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))


def first_free(path: Path) -> Path:
    return next(other for other in numbered(path) if not os.path.lexists(other))


def is_live(path: Path) -> bool:
    """Whether a run is writing this ledger now. Only a run takes the exclusive lock, so no reader looks like one."""
    while True:
        with path.open("rb") as file:
            if not posix.try_lock(file.fileno(), shared=True):
                return True
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # else the run has just cut it
                return False
