"""A fleet's run as an ordinary ledger: the stored records, and then those of the events after the checkpoint."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.core.history import Restorer
from wardn.core.recorded import grouped
from wardn.core.records import Attempt, Header, Seal
from wardn.fleet.shared_machine import SharedMachine
from wardn.fleet.stored import EventsGone, StoredRun, Written
from wardn.ledger.names import times_path
from wardn.ledger.opening import open_ledger
from wardn.ledger.reader import LedgerReader

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


def export(run: StoredRun, path: Path, key: "Ed25519PrivateKey | None" = None) -> None:
    """Write all that has not been pruned to a new file, with its times beside it. Unfinished calls end as unknown."""
    header, first_slot = run.start()
    position, checkpoint = run.checkpoint()
    tail = _after_checkpoint(run, SharedMachine.restored(checkpoint), position)
    _write(path, header, first_slot, itertools.chain(run.written(position), tail), key)
    if run.start()[1] != first_slot:
        path.unlink()
        raise WardnError(f"run {run.name} was pruned meanwhile; export it again")


def export_and_prune(run: StoredRun, path: Path, key: "Ed25519PrivateKey | None" = None) -> Seal:
    """Move the finished calls before the checkpoint to a new file, as the ledger's next part. Returns its seal."""
    header, first_slot = run.start()
    position, checkpoint = run.checkpoint()
    end = SharedMachine.restored(checkpoint).closed_slots
    if end <= first_slot:
        raise WardnError(f"run {run.name} has nothing to prune yet")
    start = header.checkpoint
    seal = Seal(start.attempts if start else 0, part=(start.part if start else 0) + 1)

    def part() -> Iterator[Written]:
        for written in run.written(position):
            written.writes = [write for write in written.writes if write[0] < end]
            seqs = [record.seq for _, _, record in written.writes if isinstance(record, Attempt)]
            seal.attempts = max([seal.attempts, *seqs])
            yield written
        yield Written(position, 0, [(end, 0, seal), (end, 1, None)])

    _write(path, header, first_slot, part(), key)
    reader, past = LedgerReader(path), Restorer(header)
    for items in grouped(reader.batches(contents=False), f"ledger {path}"):
        past.feed(items)
    run.prune(first_slot, past.header(seal.part, reader.head.decode()), end)
    return seal


def _after_checkpoint(run: StoredRun, machine: SharedMachine, position: int) -> list[Written]:
    """Read all at once, since events are not kept for long."""
    try:
        tail = list(run.fold_after(position, machine))
    except EventsGone:
        raise WardnError(f"run {run.name} went on too fast to be read; export it again") from None
    machine.stop()
    machine.seal()
    return [*tail, Written(position, 0, machine.writes)]


def _write(
    path: Path, header: Header, first_slot: int, batches: Iterable[Written], key: "Ed25519PrivateKey | None"
) -> None:
    """The file appears only when it is whole and on the disk."""
    if path.exists():
        raise WardnError(f"{path} exists already; name a new file")
    if not path.parent.is_dir():
        raise WardnError(f"cannot write {path}: there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
        draft, at = Path(folder) / path.name, 0.0
        writer, _ = open_ledger(draft, header, resume=False, key=key)
        try:
            for written in batches:
                at = written.at or at  # a seal has the time of the last batch
                writer.write([(slot - first_slot, *rest) for slot, *rest in written.writes if slot >= first_slot], at)  # type: ignore[misc]
                writer.flush()
        finally:
            writer.close()
        if times_path(draft).exists():
            times_path(draft).replace(times_path(path))
        draft.replace(path)
    posix.sync_folder(path.resolve().parent)
