"""The parts of a ledger that has been cut: finding them, checking their joins, and the file steps of a cut.

A cut goes in this order, each step on the disk before the next:

1. The journal gains an anchor for the next part's header.
2. The next part, which holds only that header, is written under a hidden name.
3. The ledger gains a seal with the part's number.
4. The ledger gains its name as a part, and the next part takes the ledger's name (`finish_cut`).

After a crash before step 3 there was no cut. After a later one, the next start repeats step 4.
"""

import itertools
import os
import shutil
from pathlib import Path

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.files import replacing, write_private
from wardn.core.records import Header, Seal
from wardn.ledger import times
from wardn.ledger.names import next_part_path, part_numbers, part_path, times_path
from wardn.ledger.reader import LedgerReader


def next_number(ledger: Path, last: int) -> int:
    """A part that some other run left under this name is never written over."""
    return next(number for number in itertools.count(last + 1) if not os.path.lexists(part_path(ledger, number)))


def finish_cut(ledger: Path, seal: Seal) -> None:
    real, part = ledger.resolve(), part_path(ledger, seal.part)
    _add_name(real, part)
    if (all_times := times_path(ledger)).exists():
        if not times_path(part).exists():
            _add_name(all_times, times_path(part))
        # Calls that waited for their turn in the ledger belong to the next part, but their times are here already.
        write_private(all_times, times.lines_after(all_times.read_bytes(), seal.attempts))
    next_part_path(ledger).replace(real)


def earlier_parts(ledger: Path, header: Header) -> list[Path]:
    """The parts before this file, oldest first, as far back as they lie beside it without a gap."""
    found: list[Path] = []
    while (start := header.checkpoint) and start.part and not start.gap:
        path = part_path(ledger, start.part)
        if path in found or not path.exists():
            break
        found.append(path)
        header = LedgerReader(path).header
    return found[::-1]


def check_none_missing(ledger: Path, first: Header) -> None:
    """`first` starts the oldest of `earlier_parts`. Archiving takes the oldest parts, so a gap after one is a loss."""
    start = first.checkpoint
    if start and not start.gap and any(number < start.part for number in part_numbers(ledger)):
        raise WardnError(
            f"part {start.part} of ledger {ledger} is missing: there is no {part_path(ledger, start.part)}"
        )


def check_join(before: LedgerReader, path: Path, header: Header) -> None:
    """`before` has been read to its end. Raises WardnError unless the file with this header goes on from there."""
    start, ended = header.checkpoint, before.seal.part if before.seal else 0
    if start is None:
        problem = "it is the start of a run; give the parts oldest first"
    elif start.hash == before.head.decode():
        return
    elif start.gap:
        problem = "the lines before it were removed while the run was live"
    elif start.part == ended:
        problem = f"part {ended} was rewritten, or belongs to another run"
    else:
        found = f"that is part {ended}" if ended else "that is no finished part"
        problem = f"it follows part {start.part}, but {found}; a part is missing or out of order"
    raise WardnError(f"ledger {path} does not go on from {before.path}: {problem}")


def _add_name(file: Path, name: Path) -> None:
    """The old name stays, so that nobody who looks for the ledger ever finds none."""
    with replacing(name) as draft:
        try:
            os.link(file, draft)
        except OSError:  # a file system without hard links
            shutil.copy2(file, draft)
            with draft.open("rb") as copy:
                posix.sync_data(copy.fileno())
