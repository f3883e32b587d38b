"""The connection to PostgreSQL. Everything here blocks, except `on_thread` and `in_turn`."""

import contextlib
import math
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import trio

from wardn.base.errors import WardnError
from wardn.fleet import schema

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
except ImportError:
    raise WardnError("--database needs the PostgreSQL driver: install wardn with its extra `postgres`") from None

SILENCE_S = 5  # how long the database may take to answer, and how long it lets a client hold a lock in silence

T = TypeVar("T")

_DEFAULTS = {"connect_timeout": SILENCE_S, "application_name": "wardn", "target_session_attrs": "read-write"}
_SESSION = f"""
SET idle_in_transaction_session_timeout = '{SILENCE_S}s';
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class DatabaseError(WardnError):
    """The database could not be reached, or refused a statement. Whether that took effect is unknown."""


class Database:
    """One connection, made when it is first needed and again after each failure. Threads take turns with it.

    Each statement commits by itself, unless it is inside `connected().transaction()`.
    """

    def __init__(self, url: str, *, listens: bool = False) -> None:
        """Unless it `listens` for notifications, the database says nothing unasked but that the connection ends."""
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its message may quote the password
            raise WardnError("--database is not a URL such as postgresql://USER@HOST/DATABASE") from None
        self.url, self._listens = url, listens
        self.name = f"{given.get('host') or 'localhost'}:{given.get('port') or 5432}/{given.get('dbname') or ''}"
        self.password = str(given.get("password") or "")
        self._options: dict[str, Any] = {name: value for name, value in _DEFAULTS.items() if name not in given}
        self._connection: psycopg.Connection[Any] | None = None
        self._turn = threading.RLock()
        self._tasks_turn = trio.Lock()

    def rows(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one statement, with `%s` for each value."""
        with self.connected() as connection:
            cursor = connection.execute(statement.encode(), values, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    @contextlib.contextmanager
    def connected(self) -> Iterator["psycopg.Connection[Any]"]:
        """The connection, with the schema in place. The driver's errors become DatabaseError."""
        with self._turn:
            try:
                if self._has_ended():
                    self.close()
                if self._connection is None:
                    self._connection = psycopg.connect(self.url, autocommit=True, **self._options)
                    try:
                        self._connection.execute(_SESSION.encode())
                        schema.prepare(self._connection)
                    except WardnError:
                        self.close()
                        raise
                yield self._connection
            except psycopg.Error as error:
                self.close()
                raise DatabaseError(f"database {self.name}: {' '.join(str(error).split())}") from None

    async def on_thread(self, work: Callable[..., T], *arguments: Any, limit_s: float = SILENCE_S) -> T:
        """Run blocking work that uses this database. Past the limit its connection is cut, and it fails."""
        with trio.move_on_after(limit_s):
            return await trio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)
        self.abort()
        raise DatabaseError(f"database {self.name}: no answer for {limit_s:g} s")

    async def in_turn(self, work: Callable[..., T], *arguments: Any, limit_s: float = SILENCE_S) -> T:
        """`on_thread` for many tasks. However many wait, they take one of the process's threads."""
        with trio.move_on_after(limit_s) as waiting:
            async with self._tasks_turn:
                waiting.deadline = math.inf
                return await self.on_thread(work, *arguments, limit_s=limit_s)
        raise DatabaseError(f"database {self.name}: no answer for {limit_s:g} s")

    def _has_ended(self) -> bool:
        """So that a connection which is rarely used does not fail its first statement after the database's restart."""
        connection = self._connection
        if connection is None or self._listens or connection.pgconn.transaction_status != TransactionStatus.IDLE:
            return False
        watch = select.poll()
        watch.register(connection.fileno(), select.POLLIN)
        return bool(watch.poll(0))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def abort(self) -> None:
        """Cut the connection, without waiting. A thread that is using it wakes with an error."""
        if connection := self._connection:
            with contextlib.suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as same:
                same.shutdown(socket.SHUT_RDWR)
