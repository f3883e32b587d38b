"""One run in the database, and every statement about it. All that is not async blocks."""

import math
import secrets
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.core.commands import Given, Keep, Write
from wardn.core.records import Capture, Header, Reversal
from wardn.fleet import events
from wardn.fleet.database import Database
from wardn.fleet.events import Batch
from wardn.fleet.sealing import VARIABLE, Key
from wardn.fleet.shared_machine import Checkpoint, SharedMachine

LEASE_S = 4.5
EVENTS_KEPT_S = 60  # past a checkpoint, so that a slow replica need not start afresh
PAGE = 256  # batches that are read at once
_BATCHES = f"""SELECT position, replica, at, body FROM wardn.events WHERE run = %s AND position > %s
               ORDER BY 1 LIMIT {PAGE}"""
_GIVEN = "result"  # as a piece: its personal data


class EventsGone(Exception):
    """A later checkpoint has replaced the events that were to be read next."""


class Written(msgspec.Struct, array_like=True, gc=False):
    """What one batch wrote to the ledger."""

    position: int
    at: float
    writes: list[Write]


class Member(NamedTuple):
    """A replica. Its number alone does not tell it from another, since a restored database gives numbers out again."""

    run: int
    number: int
    host: str  # with a random part


class Standing(NamedTuple):
    """What a replica learns when it renews its lease."""

    head: int  # the position of the last batch
    saved: int  # that of the checkpoint
    eldest: int  # the live replica with the lowest number, which saves the checkpoints
    schema: int
    at: float | None = None  # the time of the batch that it read last, if that is still there


class RunRow(msgspec.Struct):
    name: str
    started: float
    replicas: int  # live ones


def list_runs(database: Database) -> list[RunRow]:
    rows = database.rows(
        "SELECT name, extract(epoch FROM started)::float8, (SELECT count(*) FROM wardn.replicas WHERE run = id"
        " AND NOT gone AND seen > clock_timestamp() - %s * interval '1 second') FROM wardn.runs ORDER BY started",
        [LEASE_S],
    )
    return [RunRow(*row) for row in rows]


def create_run(database: Database, name: str, header: Header, start: Checkpoint) -> bool:
    """False if another replica was quicker."""
    made = database.rows(
        """WITH run AS (INSERT INTO wardn.runs (id, name, header) VALUES (%s, %s, %s)
                        ON CONFLICT DO NOTHING RETURNING id),
                head AS (INSERT INTO wardn.heads SELECT id FROM run)
           INSERT INTO wardn.checkpoints SELECT id, 0, %s FROM run RETURNING run""",
        [secrets.randbits(31), name, dumps(header), _packed(start)],
    )
    return bool(made)


class StoredRun:
    def __init__(self, database: Database, name: str, key: Key | None = None) -> None:
        self.database, self.name, self.key = database, name, Key() if key is None else key
        rows = database.rows("SELECT id FROM wardn.runs WHERE name = %s", [name])
        if not rows:
            names = ", ".join(run.name for run in list_runs(database)[-20:]) or "none"
            raise WardnError(f"database {database.name} has no run {name}; its runs: {names}")
        self.id: int = rows[0][0]
        self.me = Member(self.id, 0, "")  # until it has joined

    def live_replicas(self) -> int:
        return next((run.replicas for run in list_runs(self.database) if run.name == self.name), 0)

    # Replicas

    def join(self, host: str) -> int:
        """The new replica's number. The first that has a key makes it the run's."""
        [check] = self.database.row(
            "UPDATE wardn.runs SET key_check = coalesce(nullif(key_check, ''), %s) WHERE id = %s RETURNING key_check",
            [self.key.check, self.id],
        )
        if check != self.key.check:
            raise WardnError(f"run {self.name} was started with {'another' if self.key else 'a'} {VARIABLE}; set that")
        statement = "INSERT INTO wardn.replicas (run, host) VALUES (%s, %s) RETURNING number"
        host = f"{host.encode(errors='replace').decode()} {secrets.token_hex(8)}"
        self.me = Member(self.id, int(self.database.row(statement, [self.id, host])[0]), host)
        return self.me.number

    def renew(self, position: int) -> Standing:
        found = self.database.row(
            """UPDATE wardn.replicas me SET seen = clock_timestamp(), gone = false
               FROM wardn.heads head JOIN wardn.checkpoints saved USING (run), wardn.version
               WHERE wardn.check_replica(%s, %s, %s) AND me.run = %s AND number = %s AND head.run = me.run
               RETURNING head.position, saved.position,
                         least(number, (SELECT min(number) FROM wardn.replicas WHERE run = me.run AND NOT gone)),
                         version, (SELECT at FROM wardn.events WHERE run = me.run AND position = %s)""",
            [*self.me, self.id, self.me.number, position],
        )
        return Standing(*found)

    def end_a_lease(self) -> int | None:
        """The replica whose lease had run out, if there was one."""
        [(late,)] = self.database.rows("SELECT wardn.end_lease(%s, %s, %s)", [self.id, LEASE_S, events.LEFT])
        return int(late) if late else None

    def leave(self) -> None:
        """The event also lifts the fence of a revert that the replica was still making."""
        self.database.rows(
            """UPDATE wardn.replicas SET gone = true WHERE run = %s AND number = %s AND host = %s
               RETURNING (wardn.add_events(run, number, %s) IS NULL)""",
            [*self.me, events.LEFT],
        )

    # The log

    async def append(self, number: int, body: bytes) -> tuple[int | None, float]:
        """The batch's position and time; None if the replica's batch with this number is there already."""
        statement = "SELECT * FROM wardn.append(%s, %s, %s, %s, %s)"
        [(position, at)] = await self.database.ask(
            statement, self.id, self.me.number, self.me.host.encode(), number, body
        )
        return position, at

    def batches(self, after: int) -> list[Batch]:
        return _decoded(self.database.rows(_BATCHES, [self.id, after]))

    def fold_after(self, position: int, machine: SharedMachine) -> Iterator[Written]:
        """Fold the rest of the log into a machine that stands at this position. Raises EventsGone."""
        while True:
            for batch in (batches := self.batches(position)):
                if batch.position != position + 1:
                    raise EventsGone
                position, (writes, _) = batch.position, machine.fold(batch)
                yield Written(position, batch.at, writes)
            if len(batches) < PAGE:
                return

    async def next_batches(self, after: int) -> list[Batch]:
        return _decoded(await self.database.ask(_BATCHES, self.id, after))

    # Checkpoints and records

    def checkpoint(self) -> tuple[int, Checkpoint]:
        position, state = self.database.row("SELECT position, state FROM wardn.checkpoints WHERE run = %s", [self.id])
        return position, msgspec.convert(loads(zlib.decompress(state)), Checkpoint)

    def save(self, after: int, position: int, at: float, checkpoint: Checkpoint, written: list[Written]) -> bool:
        """Replace the checkpoint at `after`, and store what was written since.

        False if it has been replaced, or if the log was restored and so has no batch of this position and time.
        """
        last_slot = max((slot for each in written for slot, _, _ in each.writes), default=-1)
        saved = self.database.rows(
            """WITH saved AS (UPDATE wardn.checkpoints c SET position = e.position, state = %s FROM wardn.events e
                              WHERE c.run = %s AND c.position = %s AND e.run = c.run AND e.position = %s AND at = %s
                              RETURNING c.run, c.position)
               INSERT INTO wardn.records SELECT run, position, %s, %s FROM saved RETURNING run""",
            [_packed(checkpoint), self.id, after, position, at, last_slot, _packed(written)],
        )
        return bool(saved)

    def tidy(self, keep_days: float) -> None:
        """Remove the events that a checkpoint has replaced, and the secrets that are past their retention."""
        self.database.rows(
            """DELETE FROM wardn.events e WHERE run = %s AND at < extract(epoch FROM now()) - %s
               AND position <= (SELECT position FROM wardn.checkpoints WHERE run = e.run)""",
            [self.id, EVENTS_KEPT_S],
        )
        statement = "DELETE FROM wardn.secrets WHERE run = %s AND kept < now() - %s * interval '1 day'"
        self.database.rows(statement, [self.id, float(keep_days)])

    def start(self) -> tuple[Header, int]:
        """The header of what has not been pruned, and its first slot."""
        header, slot = self.database.row("SELECT header, first_slot FROM wardn.runs WHERE id = %s", [self.id])
        return msgspec.convert(loads(header), Header), slot

    def written(self, up_to: int, after: int = 0, since: float = -math.inf) -> Iterator[Written]:
        """What the batches between these positions wrote, except those that were saved before `since`."""
        statement = """SELECT position, lines FROM wardn.records WHERE run = %s AND position > %s AND position <= %s
                       AND saved >= to_timestamp(%s) ORDER BY 1 LIMIT 1"""
        while rows := self.database.rows(statement, [self.id, after, up_to, since if since > 0 else -math.inf]):
            stored = msgspec.convert(loads(zlib.decompress(rows[0][1])), list[Written])
            yield from [written for written in stored if written.position > after]
            after = rows[0][0]

    def prune(self, first_slot: int, header: Header, new_first_slot: int) -> None:
        moved = self.database.rows(
            """WITH moved AS (UPDATE wardn.runs SET header = %s, first_slot = %s WHERE id = %s AND first_slot = %s
                              RETURNING id, first_slot),
                    gone AS (DELETE FROM wardn.records USING moved WHERE run = id AND last_slot < first_slot)
               SELECT id FROM moved""",
            [dumps(header), new_first_slot, self.id, first_slot],
        )
        if not moved:
            raise WardnError(f"run {self.name} was pruned meanwhile; export it again")

    # The secrets that undos and `unmask` need

    def keep(self, keeps: Iterable[Keep | Given]) -> None:
        rows = [self._sealed(keep) for keep in keeps]
        self.database.rows(
            """INSERT INTO wardn.secrets (run, seq, piece, sealed)
               SELECT %s, * FROM unnest(%s::bigint[], %s::text[], %s::bytea[]) WHERE wardn.check_replica(%s, %s, %s)
               ON CONFLICT DO NOTHING""",
            [self.id, *map(list, zip(*rows, strict=True)), *self.me],
        )

    def recall(self, seq: int, piece: Capture | Reversal) -> dict[str, str]:
        """As `Vault.recall`."""
        if not piece.masked:
            return {}
        statement = "SELECT sealed FROM wardn.secrets WHERE run = %s AND seq = %s AND piece = %s"
        if not (rows := self.database.rows(statement, [self.id, seq, _kind(piece)])):
            raise WardnError(f"its masked secrets are not in database {self.database.name}")
        return msgspec.convert(loads(self.key.open(rows[0][0], self._place(seq, _kind(piece)))), dict[str, str])

    def given(self, seqs: list[int]) -> list[Given]:
        statement = "SELECT seq, sealed FROM wardn.secrets WHERE run = %s AND seq = ANY(%s::bigint[]) AND piece = %s"
        rows = self.database.rows(statement, [self.id, seqs, _GIVEN])
        return [msgspec.convert(loads(self.key.open(sealed, self._place(seq, _GIVEN))), Given) for seq, sealed in rows]

    def forget(self, seq: int, piece: Capture | Reversal) -> None:
        if piece.masked:
            statement = "DELETE FROM wardn.secrets WHERE run = %s AND seq = %s AND piece = %s"
            self.database.rows(statement, [self.id, seq, _kind(piece)])

    def _sealed(self, keep: Keep | Given) -> tuple[int, str, bytes]:
        kind, plain = (_GIVEN, keep) if isinstance(keep, Given) else (_kind(keep.piece), keep.secrets)
        return keep.seq, kind, self.key.seal(dumps(plain), self._place(keep.seq, kind))

    def _place(self, seq: int, kind: str) -> str:
        return f"the {kind} of call {seq} in run {self.name}"


def _decoded(rows: list[tuple[int, int, float, bytes]]) -> list[Batch]:
    return [Batch(position, replica, at, events.decode(body), len(body)) for position, replica, at, body in rows]


def _kind(piece: Capture | Reversal) -> str:
    return "capture" if isinstance(piece, Capture) else "reversal"


def _packed(value: object) -> bytes:
    return zlib.compress(dumps(value), 1)
