"""Messages from one replica to another, as PostgreSQL's notifications. They are in no table, and may be lost.

They hold true arguments and results. So each replica makes a key pair that it never stores, and each two replicas
encrypt under the secret that only they can derive.
"""

import base64
import itertools
from collections.abc import Callable
from typing import Any

import trio
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.fleet.database import RETRY_S, Database, DatabaseError
from wardn.fleet.sealing import Key
from wardn.fleet.stored import LEASE_S, Member

PIECE = 7900  # a notification holds less than 8,000 bytes
LISTEN_S = 2.0  # between two signs of life from the database
SENDING_S = 60


class Relay:
    """What one replica posts to another arrives in order, and once at most."""

    def __init__(self, url: str, me: Member) -> None:
        self.backlog = 0  # how many messages have yet to leave
        self._me = me
        self._out, self._in = Database(url), Database(url, replaces_ended=False)
        self._private = X25519PrivateKey.generate()
        self._numbers = itertools.count(1)
        self._last: dict[str, int] = {}  # the number of each sender's last message, by the check of its key
        self._pieces: list[str] = []
        self._outbox: list[tuple[int, Any]] = []
        self._posted = trio.Event()

    def post(self, replica: int, message: Any) -> None:
        self._outbox.append((replica, message))
        self.backlog += 1
        self._posted.set()

    async def others(self) -> list[int]:
        """The live replicas that can be reached."""
        rows = await self._out.in_turn(
            self._out.rows,
            """SELECT number FROM wardn.replicas WHERE run = %s AND number <> %s AND public_key IS NOT NULL
               AND NOT gone AND seen > clock_timestamp() - %s * interval '1 second' ORDER BY 1""",
            [self._me.run, self._me.number, LEASE_S],
        )
        return [number for (number,) in rows]

    async def run(self, receive: Callable[[int, Any], None], task_status: trio.TaskStatus[None]) -> None:
        """`receive` gets the sender's number and its message, as JSON."""
        await self._in.on_thread(self._announce)
        task_status.started()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_sending)
                while True:
                    try:
                        arrived = await self._in.on_thread(self._listen, limit_s=LISTEN_S + LEASE_S)
                    except WardnError:
                        await trio.sleep(RETRY_S)
                        continue
                    for sender, message in arrived:
                        receive(sender, message)
        finally:
            self._in.abort()
            self._out.abort()

    async def _keep_sending(self) -> None:
        while True:
            await self._posted.wait()
            waiting, self._outbox, self._posted = self._outbox, [], trio.Event()
            try:
                await self._out.in_turn(self._send, waiting, limit_s=SENDING_S)
            except WardnError as error:
                log.warning(f"a message to another replica is lost: {error}")
            self.backlog -= len(waiting)

    # All that follows blocks.

    def _announce(self) -> None:
        self._in.rows(f"LISTEN wardn_{self._me.number}")
        statement = "UPDATE wardn.replicas SET public_key = %s WHERE run = %s AND number = %s AND host = %s"
        self._in.rows(statement, [self._private.public_key().public_bytes_raw(), *self._me])

    def _send(self, waiting: list[tuple[int, Any]]) -> None:
        for replica in {replica for replica, _ in waiting}:
            if key := self._key(self._out, replica):
                plain = dumps([next(self._numbers), [message for to, message in waiting if to == replica]])
                text = base64.b64encode(key.seal(plain, _place(self._me.number))).decode()
                starts = range(0, len(text), PIECE)
                pieces = [f"{self._me.number} {at} {len(text)} {text[at : at + PIECE]}" for at in starts]
                # One transaction's notifications arrive together, and in order.
                self._out.rows("SELECT pg_notify(%s, unnest(%s::text[]))", [f"wardn_{replica}", pieces])

    def _listen(self) -> list[tuple[int, Any]]:
        with self._in.connected() as connection:
            connection.execute(f"LISTEN wardn_{self._me.number}".encode())  # the connection may be new, or dead
            notices = list(connection.notifies(timeout=LISTEN_S, stop_after=1))
        arrived = []
        for notice in notices:
            try:
                arrived += self._take(notice.payload)
            except DatabaseError as error:
                log.warning(f"a message from another replica is lost: {error}")
            except (ValueError, WardnError) as error:  # any user of the database may notify
                log.warning(f"a notification that is from no replica was dropped: {error}")
        return arrived

    def _take(self, payload: str) -> list[tuple[int, Any]]:
        *head, piece = payload.split(" ")
        sender, at, size = map(int, head)
        if not at:
            self._pieces = []
        self._pieces.append(piece)
        if at + PIECE < size:
            return []
        text, self._pieces = "".join(self._pieces), []
        if not (key := self._key(self._in, sender)):
            raise ValueError(f"the run has no replica {sender}")
        number, messages = loads(key.open(base64.b64decode(text), _place(sender)))
        if number <= self._last.get(key.check, 0):
            raise ValueError("it came before")
        self._last[key.check] = number
        return [(sender, message) for message in messages]

    def _key(self, database: Database, replica: int) -> Key | None:
        """Read each time, since a restored database gives a number out again."""
        statement = "SELECT public_key FROM wardn.replicas WHERE run = %s AND number = %s AND public_key NOTNULL"
        for (public,) in database.rows(statement, [self._me.run, replica]):
            return Key(self._private.exchange(X25519PublicKey.from_public_bytes(public)).hex())
        return None


def _place(sender: int) -> str:
    return f"a message of replica {sender}"
