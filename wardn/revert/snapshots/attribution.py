"""Whose change each one in the log is. A watcher names no writer, so it goes by when calls ran and what they named."""

import fnmatch
import functools
from collections.abc import Collection, Iterator
from typing import Any, Literal

import msgspec

from wardn.revert.snapshots import git
from wardn.revert.snapshots.entries import HEAD, REBUILDABLE, Change, Entry, folders_above, is_within
from wardn.revert.snapshots.store import Store, pack

OPEN = 1 << 62  # where a call that has not ended stands in the log
_SOON_S = 10  # a person who declines a call does not edit sooner than this

# Why a change may be someone else's. Each completes "it changed ...".
OVERLAP = "while another session's call was running too"
BACKGROUND = "while a command ran on in the background"
UNREPORTED = "during a call that was never reported, and may not have run"
WAITING = "while the call waited for the person's permission"

_NOT, _IN_BACKGROUND, _DURING, _NAMED = range(4)


class Session(msgspec.Struct, frozen=True):
    key: str
    peer: str = ""  # the same for two runs that see the same calls, as two hooks in one host's session do
    host: str = ""
    ledger: str = ""
    ledger_inode: int = 0  # which stays when the ledger is moved aside


class Span(msgspec.Struct, omit_defaults=True, dict=True):
    """A call's stretch of the log: the changes after `opened`, up to and with `closed`."""

    session: Session
    seq: int
    title: str
    started: float
    opened: int
    closed: int = OPEN
    # "dropped" at the next prompt or stop; "abandoned" when its process ended. Either may yet be reported.
    ended: Literal["", "reported", "dropped", "abandoned"] = ""
    named: list[bytes] = []  # these paths and all inside them
    globs: list[bytes] = []
    taken: list[tuple[bytes, bool]] = []  # the targets that no pass sees, and whether all inside them was saved
    confined: bool = False  # it owns only what it names
    uncovered: str = ""  # why it is confined though it may change more
    asked: bool = False
    runs_on: bool = False  # a `background` span follows it
    background: bool = False
    ran_from: float = 0  # where the host says when the tool really started
    id: int = 0

    def names(self, change: Change) -> bool:
        path = change.path
        if path in self._on_the_way:  # a folder that had to be made for it
            return change.after.is_folder and not change.before.exists
        return any(
            each in self._named or any(_fits(glob, each) for glob in self.globs)
            for each in (path, *folders_above(path))
        )

    @functools.cached_property
    def _named(self) -> frozenset[bytes]:
        return frozenset(self.named)

    @functools.cached_property
    def _on_the_way(self) -> frozenset[bytes]:
        above = {folder for path in self.named for folder in folders_above(path)}
        return frozenset(folder for folder in above if self._named.isdisjoint((folder, *folders_above(folder))))


class Owned(msgspec.Struct, gc=False):
    change: Change
    span: Span
    named: bool = True
    doubt: str = ""


_unpack_span = msgspec.msgpack.Decoder(Span).decode


def spans(store: Store, where: str = "1", *values: Any) -> list[Span]:
    rows = store.run(f"SELECT id, call FROM calls WHERE {where} ORDER BY +id", *values)  # `+`: use an index
    return [msgspec.structs.replace(_unpack_span(packed), id=id) for id, packed in rows]


def save(store: Store, span: Span) -> None:
    row = span.id or None, span.session.key, span.seq, span.opened, span.closed, pack(span)
    span.id = store.run("REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)", *row).lastrowid or 0


def owned(store: Store, root: bytes, chosen: Collection[Span], *, after: int = 0) -> Iterator[Owned]:
    """The changes of these calls that follow a place in the log, oldest first."""
    if not chosen:
        return
    first, last = max(after, min(span.opened for span in chosen)), max(span.closed for span in chosen)
    ids, sessions = {span.id for span in chosen}, {span.session.key for span in chosen}
    peers = {span.session.peer for span in chosen} - {""}
    coming = sorted(spans(store, "closed > ? AND opened < ?", first, last), key=lambda span: -span.opened)
    running: list[Span] = []
    for change in store.changes("id > ? AND id <= ? AND revert = 0", first, last):
        while coming and coming[-1].opened < change.id:
            running.append(coming.pop())
        running = [span for span in running if span.closed >= change.id]
        claims = [(_claim(span, change, root), span.id, span) for span in running]
        claim, _, span = max((each for each in claims if each[2].session.key in sessions), default=(_NOT, 0, None))
        if span is None or claim == _NOT or span.id not in ids:
            continue
        others = (each for each in claims if each[2].session.key not in sessions and each[2].session.peer not in peers)
        rival = max((_as_rival(each[0], each[2], span) for each in others), default=_NOT)
        if rival <= claim:
            contested = rival >= _DURING or (rival == _IN_BACKGROUND and claim < _NAMED)
            yield Owned(change, span, claim == _NAMED, OVERLAP if contested else _doubt(span, change, claim))


def matters(store: Store, change: Change) -> bool:
    """False for what merely looking at a project or running it leaves behind."""
    part = git.locate(change.path)[0]
    if change.path == HEAD or part in ("bookkeeping", "remote") or (part == "object" and change.after.exists):
        return False
    if change.after.unsaved == REBUILDABLE and not change.before.exists:
        return False
    return not alike(store, change.path, change.before, change.after)


def alike(store: Store, path: bytes, one: Entry, other: Entry) -> bool:
    """Whether two states of a path are the same. An index that git has only refreshed is."""
    if one.same(other):
        return True
    comparable = one.is_file and other.is_file and not (one.unsaved or other.unsaved)
    return comparable and git.locate(path)[0] == "index" and git.same_index(store.read(one), store.read(other))


def _claim(span: Span, change: Change, root: bytes) -> int:
    named = change.path != HEAD and span.names(change)
    if not named and (span.confined or not (change.path == HEAD or is_within(change.path, root))):
        return _NOT
    if span.background:
        return _IN_BACKGROUND
    return _NAMED if named else _DURING


def _as_rival(claim: int, rival: Span, span: Span) -> int:
    """A question that was never answered does not outweigh a call that is known to have run."""
    unanswered = rival.asked and rival.ended != "reported" and span.ended == "reported"
    return min(claim, _IN_BACKGROUND) if unanswered else claim


def _doubt(span: Span, change: Change, claim: int) -> str:
    if span.background:
        return BACKGROUND
    if not change.after.exists:  # to bring it back overwrites nothing
        return ""
    when = change.after.ctime / 1e9
    if span.ended == "reported":
        return WAITING if span.started < when < span.ran_from else ""
    likely_ran = not span.asked and when < span.started + _SOON_S and (claim == _NAMED or span.ended == "dropped")
    return "" if likely_ran else UNREPORTED


def _fits(glob: bytes, path: bytes) -> bool:
    """As a shell's glob, in which only `**` crosses a slash."""
    if b"**" in glob:
        return fnmatch.fnmatchcase(path, glob) or fnmatch.fnmatchcase(path, glob.replace(b"**/", b""))
    return glob.count(b"/") == path.count(b"/") and fnmatch.fnmatchcase(path, glob)
