"""Jobs' escalations and grants in a fleet's database, under the statements of `wardn.review.store`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from wardn.fleet.database import SILENCE_S, Database


class EscalationTables:
    def __init__(self, url: str) -> None:
        self._database = Database(url, limit_s=SILENCE_S)

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator["EscalationTables"]:
        """As in SQLite, writers take turns."""
        with self._database.connected() as connection, connection.transaction():
            connection.execute("SET LOCAL search_path = wardn")
            if write:
                connection.execute("LOCK TABLE escalations IN EXCLUSIVE MODE")
            yield self

    def execute(self, statement: str, values: Sequence[Any], /) -> Any:
        with self._database.connected() as connection:
            return connection.execute(statement.replace("?", "%s").encode(), values)

    def prune(self, policy: str, days: float) -> None:
        self._database.rows(
            """DELETE FROM wardn.escalations WHERE state NOT IN ('escalated', 'granted') AND policy = %s
               AND at < extract(epoch FROM now()) - %s * 86400""",
            [policy, float(days)],
        )
