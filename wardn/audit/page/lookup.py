"""One call's records, found by their bytes, so that a click does not wait for a long ledger to be parsed.

It checks no chain. The index, from which the call was chosen, has done that.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from wardn.audit.calls import Ledger
from wardn.base.errors import WardnError
from wardn.base.jsontext import loads
from wardn.core.commands import DRAFT
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Attempt, Fact, Record, Result
from wardn.ledger.names import journal_path

CHUNK_BYTES = 4 << 20


def records_of(ledger: Ledger, seq: int) -> tuple[RecordedCall, list[Item]]:
    """The call, and the later records about it: those in its own part, the next one and the last one."""
    starts = [header.checkpoint.attempts if header.checkpoint else 0 for header in ledger.headers]
    own = max(sum(start < seq for start in starts) - 1, 0)
    files = dict.fromkeys([*[*ledger.earlier, ledger.path][own : own + 2], ledger.path])
    journaled = list(_find(journal_path(ledger.path), seq))  # first, since a record moves from there to the ledger
    records = [*journaled, *(record for file in files for record in _find(file, seq))]
    if not (attempts := [record for record in records if isinstance(record, Attempt)]):
        raise WardnError(f"call {seq} is not in {ledger.path} yet, or its part is gone")
    call, later = RecordedCall(attempts[-1]), list[Item]()
    for record in records:
        field = str(record.__struct_config__.tag)
        if isinstance(record, Fact) or (isinstance(record, Result) and record.late):
            later.append(record)
        elif field in call.__struct_fields__:
            setattr(call, field, record)
    return call, later


def _find(path: Path, seq: int) -> Iterator[Record]:
    mark = b'","seq":%d,' % seq
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES) + file.readline():
            end = 0
            while (found := chunk.find(mark, end)) >= 0:
                start, end = chunk.rfind(b"\n", 0, found) + 1, chunk.find(b"\n", found) + 1 or len(chunk)
                with contextlib.suppress(ValueError):  # a line that is half written, or the header
                    fields = loads(chunk[start:end])
                    if isinstance(fields, list):  # a journal's slot, index and record
                        fields = {} if fields[1] == DRAFT else fields[2]
                    if fields.get("seq") == seq:
                        yield msgspec.convert(fields, Record)
