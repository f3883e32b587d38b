"""`KeyValues` in the fleet's database."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from wardn.fleet.database import Database

T = TypeVar("T")


class DatabaseValues:
    def __init__(self, database: Database, space: str) -> None:
        self.database, self.space = database, space
        self._present: set[str] = set()  # keys that were found since `_last_removal`
        self._last_removal = 0

    def get(self, key: str) -> bytes | None:
        rows = self.database.rows("SELECT value FROM wardn.key_values WHERE space = %s AND key = %s", [self.space, key])
        return bytes(rows[0][0]) if rows else None

    def put(self, key: str, value: bytes) -> None:
        self.database.rows(
            "INSERT INTO wardn.key_values VALUES (%s, %s, %s)"
            " ON CONFLICT (space, key) DO UPDATE SET value = excluded.value",
            [self.space, key, value],
        )

    def remove(self, keys: Iterable[str]) -> None:
        self.database.rows("DELETE FROM wardn.key_values WHERE space = %s AND key = ANY(%s)", [self.space, list(keys)])

    def listing(self) -> set[str]:
        return {key for (key,) in self.database.rows("SELECT key FROM wardn.key_values WHERE space = %s", [self.space])}

    def missing(self, keys: set[str]) -> set[str]:
        """A key that was found is looked up again only after a removal, so most calls read one number."""
        with self.database.connected():  # one thread at a time
            [last_removal] = self.database.row("SELECT transaction FROM wardn.last_key_removal")
            if last_removal != self._last_removal:
                self._last_removal, self._present = last_removal, set()
            if unchecked := keys - self._present:
                statement = "SELECT key FROM wardn.key_values WHERE space = %s AND key = ANY(%s)"
                self._present.update(key for (key,) in self.database.rows(statement, [self.space, list(unchecked)]))
            return unchecked - self._present

    def vanished(self, key: str) -> bool:
        return False

    async def soon(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self.database.in_turn(work, *arguments)
