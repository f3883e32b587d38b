"""Bookmarks: a recent position in a long ledger with the run's state there, so that a restart reads only the rest.

A bookmark is only a shortcut. It counts if the ledger has its hash at that position, and may be deleted at any time.
"""

import contextlib
from pathlib import Path

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import private_opener, replacing
from wardn.base.home import state_folder, state_path
from wardn.base.jsontext import dumps, loads
from wardn.core.history import Restorer
from wardn.core.records import Header
from wardn.ledger.names import state_name
from wardn.ledger.reader import LedgerReader, Position

FOLDER = "bookmarks"


class Bookmark(msgspec.Struct):
    position: Position
    state: Header


def save(ledger: Path, bookmark: Bookmark) -> None:
    with (
        contextlib.suppress(OSError, WardnError),
        replacing(state_folder(FOLDER) / state_name(ledger)) as draft,
        open(draft, "wb", opener=private_opener) as file,
    ):
        file.write(dumps(bookmark))


def start_reading(reader: LedgerReader) -> Restorer:
    """Move the reader to its ledger's bookmark, if there is one. Returns the state where the reader then stands."""
    with contextlib.suppress(OSError, ValueError, WardnError):
        saved = loads((state_path() / FOLDER / state_name(reader.path)).read_bytes())
        bookmark = msgspec.convert(saved, Bookmark, str_keys=True)
        past = Restorer(bookmark.state)
        if reader.skip_to(bookmark.position):
            return past
    return Restorer(reader.header)
