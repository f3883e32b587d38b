"""The hooks' door of a replica. A tool's output and its result may come to other replicas than its call did."""

import contextlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.fleet.database import RETRY_S, Database, DatabaseError
from wardn.fleet.sealing import Key
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts.base import Reply
from wardn.hooks.session.door import HookDoor
from wardn.hooks.session.pending_results import PendingResults, call_key
from wardn.run.channels import Run

PLACEHOLDER_RANGE = 10**6  # each replica numbers its own range when it masks the output of another's command

PassOn = Callable[[int, HookEvent, str], Awaitable[Reply]]


class FleetHookDoor(HookDoor):
    """Matches outputs and results to allowed calls as `PendingResults` does, in a table that keeps them for a day."""

    def __init__(self, run: Run, database: Database, run_id: int, pass_on: PassOn) -> None:
        """`pass_on` has another replica answer an event, or raises WardnError."""
        super().__init__(run, PendingResults())
        self._database, self._run_id, self._pass_on = database, run_id, pass_on
        self._secret = Key().text

    async def _note_allowed(self, event: HookEvent, agent: str, seq: int, reveal: bool) -> None:
        await self._rows(
            """WITH old AS (DELETE FROM wardn.hosted_calls WHERE at < now() - interval '1 day')
               INSERT INTO wardn.hosted_calls (run, seq, tool, call, reveal, replica) VALUES (%s, %s, %s, %s, %s, %s)
               ON CONFLICT DO NOTHING""",
            [self._run_id, seq, *self._keys(event, agent), reveal, self._run.replica],
        )

    async def _mask_output(self, event: HookEvent, agent: str, after: int = 0) -> Reply:
        """The call's replica masks all that it prints, and so knows a secret again that an earlier piece gave away."""
        statement = """SELECT seq, reveal, replica FROM wardn.hosted_calls WHERE run = %s AND tool = %s AND call = %s
                       ORDER BY 1 DESC LIMIT 1"""
        values, me = [self._run_id, *self._keys(event, agent)], self._run.replica
        with contextlib.suppress(WardnError):  # without the database or that replica, it is masked here
            for seq, reveal, replica in await self._database.in_turn(self._database.rows, statement, values):
                self._output.started(event, agent, seq, reveal)
                if replica == me:
                    return await super()._mask_output(event, agent)
                return await self._pass_on(replica, event, agent)
        return await super()._mask_output(event, agent, me * PLACEHOLDER_RANGE)

    async def _take_seq(self, event: HookEvent, agent: str) -> int:
        (tool, call), report = self._keys(event, agent), secrets.randbits(62) + 1
        found = await self._rows(
            """UPDATE wardn.hosted_calls SET report = %s WHERE (run, seq) = (
                   SELECT run, seq FROM wardn.hosted_calls WHERE run = %s AND tool = %s AND report IN (0, %s)
                   AND (call = %s OR %s) ORDER BY report DESC, call = %s DESC, seq DESC LIMIT 1 FOR UPDATE)
               RETURNING seq""",
            [report, self._run_id, tool, report, call, "tool_use_id" not in event.sent, call],
        )
        return found[0][0] if found else 0

    async def _rows(self, statement: str, values: list[Any]) -> list[Any]:
        """While the database is away, the hook waits."""
        while True:
            try:
                return await self._database.in_turn(self._database.rows, statement, values)
            except DatabaseError:
                await trio.sleep(RETRY_S)

    def _keys(self, event: HookEvent, agent: str) -> tuple[str, bytes]:
        """The columns `tool` and `call`. `call` is keyed, or the table would let one guess at a secret argument."""
        key = call_key(event, agent)
        return key[:16], hmac.digest(dumps([self._secret, event.session]), key.encode(), "sha256")
