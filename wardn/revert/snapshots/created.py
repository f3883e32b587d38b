"""The files that are a session's own from their first byte."""

import hashlib

from wardn.revert.snapshots import attribution
from wardn.revert.snapshots.entries import Entry
from wardn.revert.snapshots.store import Store


class Created:
    """It reads each change of the log once, and starts again only if an earlier call has been saved anew."""

    def __init__(self, store: Store, root: bytes, session: str) -> None:
        self._store, self._root, self._session = store, root, session
        self._position, self._calls = 0, b""
        self._made: dict[bytes, Entry] = {}  # each as the session left it
        self._origins: dict[bytes, bytes] = {}  # the first content of each
        self._older: set[bytes] = set()  # the contents of other files that it has destroyed, as a move does

    def holds(self, path: bytes, entry: Entry) -> bool:
        made = self._made.get(path)
        if made is None or not made.same(entry):
            return False
        return self._older.isdisjoint(filter(None, (self._origins[path], made.content)))

    def distrust(self) -> None:
        """What it has read may have been rolled back."""
        self._calls = b""

    def catch_up(self) -> None:
        """Inside the store's lock."""
        store, made = self._store, self._made
        if self._calls != self._earlier_calls():
            self._position, self._older = 0, set()
            made.clear()
        elif self._position == store.position:
            return
        calls = attribution.spans(store, "session = ? AND closed > ?", self._session, self._position)
        for each in attribution.owned(store, self._root, calls, after=self._position):
            path, before, after = each.change.path, each.change.before, each.change.after
            own = made.pop(path, None)
            if before.exists and not (own and own.same(before)):
                self._older.add(before.content)
            elif after.exists and not each.doubt:
                made[path] = after
                if own is None:
                    self._origins[path] = after.content
        self._position = store.position
        self._calls = self._earlier_calls()

    def _earlier_calls(self) -> bytes:
        """A digest of every call that can have a claim on the changes that were read."""
        rows = self._store.run("SELECT call FROM calls WHERE opened < ?", self._position)
        return hashlib.sha256(b"".join(packed for (packed,) in rows)).digest()
