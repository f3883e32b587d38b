"""Reading a ledger of either format as a stream, with its chain checked and its journal merged in."""

import codecs
import functools
import itertools
import operator
import os
import weakref
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any, NoReturn, get_args

import msgspec

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.jsontext import loads
from wardn.core.records import FORMAT, FORMAT_1, Header, Record, Result, Seal, opens_slot
from wardn.ledger import chain
from wardn.ledger.journal import JournalSnapshot
from wardn.ledger.names import journal_path

CHUNK_BYTES = 64 << 10  # a batch of records then stays in the processor's cache
MAX_HEADER_BYTES = 128 << 20


class _UndecodedResult(Result, tag="result"):
    content: msgspec.Raw
    structured: msgspec.Raw = msgspec.Raw()


_UndecodedRecord: Any = functools.reduce(operator.or_, [_UndecodedResult, *set(get_args(Record)) - {Result}])


class Position(msgspec.Struct):
    """The end of a line in a ledger."""

    size: int
    lines: int
    head: str  # the line's hash
    slot: int = 0  # the slot that follows the line
    anchor: str = ""  # the hash of the journal's anchor from which that slot is counted


class LedgerReader:
    """Reads one ledger, once. The attributes below `header` follow the reading, and are final when it has ended."""

    def __init__(self, path: Path, copy: Path | None = None) -> None:
        """The bytes come from `copy`, if there is one."""
        self.path = path
        self.file = copy or path
        self._stream = self._open()  # kept open, since a cut may give the name to the next part at any time
        weakref.finalize(self, self._stream.close)
        first = self._stream.readline(MAX_HEADER_BYTES)
        line = first.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        self.header = self._parse_header(line)
        self.legacy = self.header.format == FORMAT_1
        self.lines = 0  # whole lines of the file itself
        self.size = len(first)  # their bytes
        self.head = chain.START  # the last line's hash
        self.torn = False  # a half-written last line was left out
        self.journaled = 0  # records that came from the journal
        self.seal: Seal | None = None  # if the last record is one
        self.sealed_head = chain.START  # the hash that the seal closes
        if not self.legacy:
            self._check_chain([line])
            self.head = chain.stored_hash(line)
        self.lines = 1
        self._start = Position(self.size, 1, self.head.decode())

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(self.batches())

    def skip_to(self, position: Position) -> bool:
        """Before any reading, go to a position that an earlier reader reached. False if this file does not have it."""
        ending = b'%b"}\n' % position.head.encode() if position.head else b"}\n"
        fd, start = self._stream.fileno(), position.size - len(ending)
        if not 0 <= start < os.fstat(fd).st_size or posix.read_at(fd, len(ending), start) != ending:
            return False
        self._start = position
        self.size, self.lines, self.head = position.size, position.lines, position.head.encode()
        return True

    def batches(self, *, contents: bool = True) -> Iterator[list[Record]]:
        """The file's records, then the journal's. Without `contents`, a result's content may be left undecoded.

        The journal's anchor says which slot follows one line of the file. Counting slots from there to the end of the
        file gives the place at which the journal takes over.
        """
        journal, start = JournalSnapshot(journal_path(self.path)), self._start
        anchors = {(anchor.line, anchor.hash): anchor.slot for anchor in journal.anchors}
        if any(anchor.hash == start.anchor for anchor in journal.anchors):
            anchors[start.lines, start.head] = start.slot
        first = anchors.get((start.lines, start.head))  # None until an anchor is met
        slot, index = (first or 0) - 1, 0  # the file's last slot, and how many records it has
        for text, records in self.file_batches(contents=contents):
            counted = records
            if first is None and (met := _last_anchor_in(text, self.lines - len(records), self.lines, anchors)):
                skipped, first = met
                slot, counted = first - 1, records[skipped:]
            if first is not None:
                for record in counted:
                    slot, index = (slot + 1, 1) if opens_slot(record) else (slot, index + 1)
            yield records
        if first is not None:  # any other journal is left over from a file that this one replaced
            yield from self._journaled(journal, max(slot, first), index if slot >= first else 0)

    def file_batches(self, *, contents: bool = True) -> Iterator[tuple[bytes, list[Record]]]:
        """Stretches of the file alone, each with its records."""
        decode = msgspec.json.Decoder(Record if contents else _UndecodedRecord).decode_lines
        return ((text, self._parse(text, decode)) for text in self._whole_lines())

    def _journaled(self, journal: JournalSnapshot, last_slot: int, index: int) -> Iterator[list[Record]]:
        for slot in itertools.count(last_slot):
            lines = journal.entries.take(slot)
            positions = itertools.takewhile(lines.__contains__, itertools.count(index if slot == last_slot else 0))
            records = [self._record(lines[position], f"journal {journal.path}") for position in positions]
            if records:
                self.journaled += len(records)
                self.seal = records[-1] if isinstance(records[-1], Seal) else None
                yield records
            elif slot != last_slot or not index:
                return

    def _whole_lines(self) -> Iterator[bytes]:
        """Stretches of lines, each line ending in LF."""
        with self._stream as file:
            file.seek(self.size)
            while chunk := file.read(CHUNK_BYTES):
                chunk += file.readline()
                at_end = not chunk.endswith(b"\n") or not file.peek(1)
                if at_end:
                    chunk = self._without_torn_end(chunk)
                self.size += len(chunk)
                if chunk:
                    if not chunk.endswith(b"\n"):
                        chunk += b"\n"
                    yield chunk.replace(b"\r\n", b"\n") if b"\r" in chunk else chunk
                if at_end:
                    return

    def _without_torn_end(self, chunk: bytes) -> bytes:
        """Drop a half-written last line, and blank ones. A whole record that only lacks its newline stays."""
        start = chunk.rfind(b"\n") + 1
        if chunk[start:].strip() and not _is_json(chunk[start:]):
            self.torn, chunk = True, chunk[:start]
        text = chunk.rstrip()
        return chunk[: chunk.find(b"\n", len(text)) + 1 or len(text)] if text else b""

    def _parse(self, text: bytes, decode: Callable[[bytes], list[Record]]) -> list[Record]:
        count = text.count(b"\n")
        if not self.legacy:
            if not chain.is_intact(self.head, text, count):
                self._check_chain(text.split(b"\n")[:-1])
            last = text.rfind(b"\n", 0, -1)
            self.sealed_head = chain.stored_hash(text[:last]) if count > 1 else self.head
            self.head = chain.stored_hash(text[last + 1 : -1])
        try:
            records = decode(text)
        except (ValueError, RecursionError):
            records = []
        if len(records) != count:
            numbered = enumerate(text.split(b"\n")[:-1], self.lines + 1)
            records = [self._record(line, f"ledger {self.path}, line {number}") for number, line in numbered]
        self.lines += count
        self.seal = records[-1] if isinstance(records[-1], Seal) else None
        return records

    def _check_chain(self, lines: list[bytes]) -> None:
        if (broken := chain.first_break(self.head, lines)) is None:
            return
        line, place = lines[broken], f"line {self.lines + broken + 1}"
        if not line.strip():
            self._fail(f"{place}: a blank line was added, which breaks the hash chain")
        self._fail(
            f"{place}{_describe(line)}: the hash chain breaks here; "
            "this record was edited or reformatted, or one before it was dropped, added or moved"
        )

    def _record(self, line: bytes, place: str) -> Record:
        try:
            fields = loads(line)
            if isinstance(fields, dict) and fields.get("kind") == "capture":
                fields = {"undo": None, "check": None, **fields}  # `/1` may leave them out
            record: Record = msgspec.convert(fields, Record)
        except ValueError as error:
            raise WardnError(f"{place}: not a record ({error})") from None
        return record

    def _parse_header(self, line: bytes) -> Header:
        if not line:
            self._fail("line 1: the file is empty")
        fields: Any = loads(line) if _is_json(line) else None
        found = fields.get("format") if isinstance(fields, dict) else None
        if found not in (FORMAT, FORMAT_1):
            self._fail(f"line 1: {_not_a_ledger(line, found)}")
        if found == FORMAT_1 and "hash" in fields:
            self._fail("line 1: the header was edited; a ledger with a hash chain is not `wardn-ledger/1`")
        try:
            return msgspec.convert(fields, Header, str_keys=True)
        except ValueError as error:
            self._fail(f"line 1: not a ledger's header ({error})")

    def _open(self) -> BufferedReader:
        try:
            return self.file.open("rb")
        except OSError as error:
            raise WardnError(f"cannot read ledger {self.path}: {error.strerror}") from None

    def _fail(self, problem: str) -> NoReturn:
        raise WardnError(f"ledger {self.path}, {problem}")


def _last_anchor_in(text: bytes, before: int, last: int, anchors: dict[tuple[int, str], int]) -> tuple[int, int] | None:
    """`text` is the lines after line `before`, up to `last`. Returns how many lead up to the anchor, and its slot."""
    for (line, head), slot in reversed(anchors.items()):
        if before < line <= last and chain.stored_hash(text.split(b"\n")[line - before - 1]) == head.encode():
            return line - before, slot
    return None


def _is_json(line: bytes) -> bool:
    try:
        loads(line)
    except ValueError:
        return False
    return True


def _not_a_ledger(line: bytes, found: object) -> str:
    if found == "wardn-revert/1":
        return "this is the record of a revert, which holds no decisions; give the ledger of the run itself"
    if isinstance(found, str) and found.startswith("wardn-ledger/"):
        return f"this release of wardn cannot read {found[:40]!r}; it reads {FORMAT_1} and {FORMAT}"
    if b"\0" in line and b'"wardn-ledger/' in line[:200].replace(b"\0", b""):
        return "the file was converted to UTF-16 or UTF-32; a ledger must stay UTF-8"
    if line.lstrip(b"\0").startswith(b'{"kind":"') and b',"hash":"' in line[-80:]:
        return "the start of this ledger is gone; the file was truncated while its run was live, as logrotate does"
    if b'"wardn-ledger/' in line[:40] and not found:
        return "the header is damaged, or the line ends were changed"
    return f"not a wardn ledger{f' (its format is {found!r:.60})' if found else ''}"


def _describe(line: bytes) -> str:
    fields = loads(line) if _is_json(line) else None
    return f" ({fields.get('kind')} of seq {fields['seq']})" if isinstance(fields, dict) and "seq" in fields else ""
