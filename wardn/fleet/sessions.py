"""Legacy MCP sessions in the database: for each, the requests that set it up, so that any replica can repeat them."""

import hashlib

from wardn.base.jsontext import dumps, loads
from wardn.fleet.database import Database
from wardn.mcp.wire.messages import Json

HELLO = ""  # the name of a session's `initialize`, which sorts first


class StoredSessions:
    """Every method blocks. A session's id is kept only as a digest, together with its owner."""

    def __init__(self, database: Database, run: int) -> None:
        self._rows, self._run = database.rows, run

    def create(self, owner: object, id: str, hello: Json, most: int) -> None:
        """Past `most` of this owner's, those that were idle longest end."""
        self._rows(
            """WITH ended AS (DELETE FROM wardn.sessions WHERE key IN (
                        SELECT key FROM wardn.sessions WHERE owner = %s ORDER BY used DESC OFFSET %s)),
                    begun AS (INSERT INTO wardn.sessions (key, owner, run) VALUES (%s, %s, %s) RETURNING key)
               INSERT INTO wardn.session_setup SELECT key, %s, %s FROM begun""",
            [self._key(owner), most - 1, self._key(owner, id), self._key(owner), self._run, HELLO, dumps(hello)],
        )

    def setup(self, owner: object, id: str) -> list[Json]:
        """Empty if there is no such session."""
        rows = self._rows(
            """WITH found AS (UPDATE wardn.sessions SET used = now() WHERE key = %s RETURNING key)
               SELECT request FROM wardn.session_setup JOIN found USING (key) ORDER BY name""",
            [self._key(owner, id)],
        )
        return [loads(request) for (request,) in rows]

    def change(self, owner: object, id: str, name: str, request: Json | None) -> None:
        """Replace or remove the request of this name."""
        key, name = self._key(owner, id), self._key(name).hex()
        if request is None:
            self._rows("DELETE FROM wardn.session_setup WHERE key = %s AND name = %s", [key, name])
        else:
            self._rows(
                """INSERT INTO wardn.session_setup SELECT key, %s, %s FROM wardn.sessions WHERE key = %s
                   ON CONFLICT (key, name) DO UPDATE SET request = excluded.request""",
                [name, dumps(request), key],
            )

    def end(self, owner: object, id: str) -> None:
        self._rows("DELETE FROM wardn.sessions WHERE key = %s", [self._key(owner, id)])

    def expire(self, in_use: list[tuple[object, str]], idle_s: float) -> None:
        keys = [self._key(*session) for session in in_use]
        self._rows("UPDATE wardn.sessions SET used = now() WHERE key = ANY(%s)", [keys])
        self._rows("DELETE FROM wardn.sessions WHERE used < now() - %s * interval '1 second'", [float(idle_s)])

    def _key(self, *parts: object) -> bytes:
        return hashlib.sha256(dumps([self._run, *parts])).digest()
