"""A run's pins, which all its replicas hold their own servers to. A file's pins spread as a policy does."""

import hashlib

import msgspec
import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.fleet.database import Database
from wardn.mcp.config.pins import PinsFile
from wardn.proxy.catalog import Pinned
from wardn.proxy.gateway import Gateway

LOOK_S = 0.5


class _Stored(msgspec.Struct):
    pinned: Pinned = msgspec.field(default_factory=Pinned)
    had: list[str] = []  # the digests of all the files that the run has had


class SharedPins:
    def __init__(self, gateway: Gateway, database: Database, run: int) -> None:
        self._gateway, self._database, self._run = gateway, database, run
        self._version, self._stored = 0, _Stored()
        self._in_force: PinsFile | None = None  # here, after the last exchange; any other is an edit

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        await self._exchange(at_start=True)
        task_status.started()
        while True:
            await trio.sleep(LOOK_S)
            try:
                await self._exchange(at_start=False)
            except WardnError:  # the store says that the database is away
                continue

    async def _exchange(self, *, at_start: bool) -> None:
        catalog, database = self._gateway.catalog, self._database
        ours = catalog.pinned()
        edit = None if ours.file is self._in_force else ours.file
        self._version, self._stored = await database.in_turn(self._merge, ours, edit, at_start)
        if catalog.pinned().file is ours.file:  # else it was edited meanwhile
            theirs = self._stored.pinned
            if edit and edit != theirs.file:
                log.warning("the run has had this replica's pins before, and has later ones now, which it follows")
            self._in_force = theirs.file
            if catalog.adopt(theirs):
                self._gateway.pins_changed()

    def _merge(self, ours: Pinned, edit: PinsFile | None, at_start: bool) -> tuple[int, _Stored]:
        """Of the definitions that replicas saw first, the one that reached the database first stands."""
        version, stored, database = self._version, self._stored, self._database
        digest = hashlib.sha256(dumps(edit, sort=True)).hexdigest()
        while True:
            statement = "SELECT pins_version, CASE WHEN pins_version <> %s THEN pins END FROM wardn.runs WHERE id = %s"
            latest, pins = database.row(statement, [version, self._run])
            if latest != version:
                version, stored = latest, msgspec.convert(loads(pins or b"{}"), _Stored)
            merged = _Stored(ours.under(stored.pinned), stored.had)
            if edit and not (at_start and digest in stored.had):
                merged.pinned.file, merged.had = edit, sorted({*stored.had, digest})
            if merged == stored:
                return version, stored
            statement = "UPDATE wardn.runs SET pins_version = %s, pins = %s WHERE id = %s AND pins_version = %s"
            if database.rows(f"{statement} RETURNING id", [version + 1, dumps(merged), self._run, version]):
                return version + 1, merged
