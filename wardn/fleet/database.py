"""The connection to PostgreSQL. Everything here blocks, except `ask`, `on_thread` and `in_turn`."""

import contextlib
import logging
import math
import os
import re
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
    from psycopg.adapt import Transformer
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import ExecStatus, Format, TransactionStatus
    from psycopg.pq.abc import PGconn, PGresult
except ImportError:
    raise WardnError("--database needs the PostgreSQL driver: install wardn with its extra `postgres`") from None

SILENCE_S = 5  # how long the database may take to answer, and how long it lets a client hold a lock in silence
RETRY_S = 0.2
AWAY = "the database is away"  # what agents are told; the cause names hosts and users, so it goes only to the log

T = TypeVar("T")

_DEFAULTS = {"application_name": "wardn", "target_session_attrs": "read-write"}
_SPLIT_PASSWORD = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_NO_URL = (
    "--database or WARDN_DATABASE is not a URL such as postgresql://USER:PASSWORD@HOST/DATABASE;"
    " in a name or password, write @ as %40, / as %2F and % as %25"
)
_SESSION = f"""
SET client_encoding = 'UTF8';
SET idle_in_transaction_session_timeout = '{SILENCE_S}s';
SET lock_timeout = '{SILENCE_S}s';  -- or each retry behind a commit that waits for a standby would keep a connection
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply'
"""
_had_schema: set[str] = set()  # by URL. If it is missing later, a restore may be about to make it

logging.getLogger("psycopg").addHandler(logging.NullHandler())  # it would repeat failures on stderr


class DatabaseError(WardnError):
    """The database could not be reached, or refused a statement. Whether that took effect is unknown."""


class Database:
    """One connection, made when it is first needed and again after each failure. Threads take turns with it.

    Each statement commits by itself, unless it is inside `connected().transaction()`.
    """

    def __init__(self, url: str, *, replaces_ended: bool = True, limit_s: float = 0) -> None:
        """With `replaces_ended`, input on an idle connection means that it was closed, and another is made unnoticed.

        `limit_s` cuts off blocking work that does not come through `on_thread`.
        """
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):  # its message may quote the password
            raise WardnError(_NO_URL) from None
        if _SPLIT_PASSWORD.match(url):  # errors would show a part of it as the host or the database
            raise WardnError(_NO_URL)
        self.url, self._replaces_ended, self._limit_s = url, replaces_ended, limit_s
        self.name = f"{given.get('host') or 'localhost'}:{given.get('port') or 5432}/{given.get('dbname') or ''}"
        self.password = str(given.get("password") or "")
        # The timeout is for each host, and must leave time for the next when one has fallen silent.
        defaults = _DEFAULTS | {"connect_timeout": 2 if "," in self.name else SILENCE_S}
        self._options: dict[str, Any] = {name: value for name, value in defaults.items() if name not in given}
        self._connection: psycopg.Connection[Any] | None = None
        self._prepared: dict[str, tuple[bytes, psycopg.abc.Transformer]] = {}  # for `ask`: a name and a reader
        self._lock = threading.RLock()
        self._task_lock = trio.Lock()

    def rows(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one statement, with `%s` for each value."""
        with self.connected() as connection:
            cursor = connection.execute(statement.encode(), values, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def row(self, statement: str, values: Sequence[Any] = ()) -> Any:
        """The one row that is there, unless the database has been emptied or is being restored."""
        if not (rows := self.rows(statement, values)):
            raise DatabaseError(f"database {self.name} has lost rows that it had")
        return rows[0]

    @contextlib.contextmanager
    def connected(self) -> Iterator["psycopg.Connection[Any]"]:
        """The connection, with the schema in place. The driver's errors become DatabaseError."""
        if not self._lock.acquire(timeout=SILENCE_S):
            raise self._timeout(SILENCE_S)
        cut = self._limit_s and threading.Timer(self._limit_s, self.abort)
        try:
            if self._has_ended():
                self.close()
            is_new = self._connection is None
            if self._connection is None:
                self._prepared = {}
                self._connection = psycopg.connect(self.url, autocommit=True, **self._options)
            if cut:  # not before there is a connection to cut
                cut.start()
            if is_new:
                self._connection.execute(_SESSION.encode())
                if problem := schema.prepare(self._connection, create=self.url not in _had_schema):
                    self.close()
                    raise DatabaseError(f"database {self.name}: {problem}")
                _had_schema.add(self.url)
            yield self._connection
        except psycopg.Error as error:
            self.close()
            raise self._failure(error) from None
        except UnicodeEncodeError as error:
            raise DatabaseError(f"database {self.name} cannot hold a text with {error.object[error.start]!a}") from None
        finally:
            if cut:
                cut.cancel()
            self._lock.release()

    async def ask(self, statement: str, *values: int | bytes) -> list[Any]:
        """`rows` on the event loop, which saves a thread's hop. It may take any time while its bytes keep moving.

        Only one task may use it.
        """
        while not self._lock.acquire(blocking=False):
            await self.on_thread(self.rows, "SELECT")
        if (connection := self._connection) is None:
            self._lock.release()
            await self.on_thread(self.rows, "SELECT")
            return await self.ask(statement, *values)
        wire = connection.pgconn
        try:
            with trio.move_on_after(SILENCE_S) as silence:
                if statement not in self._prepared:
                    name = b"wardn%d" % len(self._prepared)
                    self._prepared[statement] = name, Transformer(connection)
                    wire.send_prepare(name, (statement % tuple(f"${n + 1}" for n in range(len(values)))).encode())
                    await _result(wire, silence)
                name, reader = self._prepared[statement]
                formats = [Format.BINARY if isinstance(value, bytes) else Format.TEXT for value in values]
                sent = [value if isinstance(value, bytes) else b"%d" % value for value in values]
                wire.send_query_prepared(name, sent, formats, Format.BINARY)
                reader.set_pgresult(result := await _result(wire, silence))
                rows = reader.load_rows(0, result.ntuples, tuple)
                result.clear()
                return rows
            raise self._timeout(SILENCE_S)
        except BaseException as error:  # also when it is cancelled, since its answer is still to come
            self.close()
            if isinstance(error, psycopg.Error):
                raise self._failure(error) from None
            raise
        finally:
            self._lock.release()

    async def on_thread(self, work: Callable[..., T], *arguments: Any, limit_s: float = SILENCE_S) -> T:
        """Run blocking work that uses this database. Past the limit its connection is cut, and it fails."""
        with trio.move_on_after(limit_s):
            return await trio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)
        self.abort()
        raise self._timeout(limit_s)

    async def in_turn(self, work: Callable[..., T], *arguments: Any, limit_s: float = SILENCE_S) -> T:
        """`on_thread` for many tasks. However many wait, they take one of the process's threads."""
        with trio.move_on_after(limit_s) as waiting:
            async with self._task_lock:
                waiting.deadline = math.inf
                return await self.on_thread(work, *arguments, limit_s=limit_s)
        raise self._timeout(limit_s)

    def _timeout(self, seconds: float) -> DatabaseError:
        return DatabaseError(f"database {self.name}: no answer for {seconds:g} s")

    def _failure(self, error: "psycopg.Error") -> DatabaseError:
        return DatabaseError(f"database {self.name}: {' '.join((error.diag.message_primary or str(error)).split())}")

    def _has_ended(self) -> bool:
        """So that a connection which is rarely used does not fail its first statement after the database's restart."""
        connection = self._connection
        if not (connection and self._replaces_ended) or connection.pgconn.transaction_status != TransactionStatus.IDLE:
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


async def _result(wire: "PGconn", silence: trio.CancelScope) -> "PGresult":
    """Finish sending a statement, and wait until the database is ready for the next. Only then has it committed."""
    while wire.flush():
        await trio.lowlevel.wait_writable(wire.socket)
        silence.relative_deadline = SILENCE_S
    last = None
    while True:
        while wire.is_busy():
            await trio.lowlevel.wait_readable(wire.socket)
            wire.consume_input()
            silence.relative_deadline = SILENCE_S
        if (result := wire.get_result()) is None:
            assert last is not None
            return last
        if result.status not in (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK):
            raise psycopg.errors.error_from_result(result)
        last = result
