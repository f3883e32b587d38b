"""The governor's way to the disk: records are written at once, and synced on a thread while the governor goes on."""

from collections.abc import Callable

import msgspec

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.commands import Forward, Keep, Read, Write
from wardn.ledger.set_store import SetStore
from wardn.ledger.writer import LedgerWriter
from wardn.run.workers import Workers


class Synced(msgspec.Struct):
    """How a sync ended. The governor posts it to itself."""

    error: OSError | None
    unkept: set[int]  # the calls whose undos' secrets could not be stored


class LedgerSync:
    """Holds back each write's `Forward` until its records are synced, and with it all later commands to its server.

    One sync runs at a time, and the commands that come meanwhile share the next.
    """

    def __init__(self, writer: LedgerWriter, sets: SetStore, workers: Workers, run_key: str) -> None:
        self.sets = sets
        self._sets_problem = ""
        self._syncing_sets = False
        self.problem = ""  # why the ledger cannot be written; all calls are refused until it can
        self.syncing = False
        self.writer = writer
        self._workers = workers
        self.run_key = run_key
        self._after_this: dict[str, list[Forward | Read]] = {}  # by server
        self._after_next: dict[str, list[Forward | Read]] = {}
        self._keeps: list[Keep] = []

    def write(self, writes: list[Write]) -> None:
        self.writer.write(writes)
        try:
            self.writer.flush()
        except OSError as error:
            self._failed(error)

    def keep(self, command: Keep) -> None:
        self._keeps.append(command)

    def holds_back(self, command: Forward | Read) -> bool:
        server = command.server
        if self._keeps or server in self._after_next or (isinstance(command, Forward) and command.writes):
            self._after_next.setdefault(server, []).append(command)
        elif server in self._after_this:
            self._after_this[server].append(command)
        else:
            return False
        return True

    @property
    def sync_due(self) -> bool:
        return not self.syncing and bool(self._after_next or self._keeps)

    def begin_sync(self) -> Callable[[], Synced]:
        """The work for the disk thread, which covers all that is written so far."""
        self.syncing, self._after_this, self._after_next = True, self._after_next, {}
        keeps, self._keeps, sync = self._keeps, [], self.writer.take_sync()

        def work() -> Synced:
            unkept = {keep.id for keep in keeps if not self._store(keep)}
            try:
                sync()
            except OSError as error:
                return Synced(error, unkept)
            return Synced(None, unkept)

        return work

    def end_sync(self, outcome: Synced) -> list[Forward | Read]:
        """The commands that waited for it."""
        if outcome.error:
            self._failed(outcome.error)
        released, self._after_this, self.syncing = self._after_this, {}, False
        return [command for commands in released.values() for command in commands]

    async def maintain(self) -> None:
        """Do what needs the writer to itself: its upkeep, and the retry after a failure."""
        try:
            await self._workers.disk(self.writer.upkeep)
        except OSError as error:
            return self._failed(error)
        if self.problem:
            self.problem = ""
            log.info("the ledger can be written again")
        return None

    async def rewrite_sets(self) -> None:
        """The governor must wait for this, since the sets may not change meanwhile."""
        await self._workers.disk(self._save_sets, self.sets.upkeep)

    async def sync_sets(self) -> None:
        """The governor goes on meanwhile."""
        if not self._syncing_sets:
            self._syncing_sets = True
            await self._workers.disk(self._save_sets, self.sets.sync)
            self._syncing_sets = False

    def _save_sets(self, save: Callable[[], None]) -> None:
        told, self._sets_problem = self._sets_problem, ""
        try:
            save()
        except (OSError, WardnError) as error:
            self._sets_problem = str(error)
            if not told:
                log.warning(f"cannot store what rules remember ({error}); a restart would forget it")

    def close(self) -> None:
        self._save_sets(self.sets.upkeep)
        for keep in self._keeps:
            self._store(keep)
        try:
            self.writer.close()
        except OSError as error:
            raise WardnError(f"cannot finish ledger {self.writer.path}: {error.strerror}") from None

    def _store(self, keep: Keep) -> bool:
        from wardn.ledger import vault

        try:
            vault.keep(self.writer.path, self.run_key, keep.seq, keep.piece, keep.secrets)
        except (OSError, WardnError) as error:
            log.warning(f"cannot keep the secrets that undoing call {keep.seq} needs: {error}")
            return False
        return True

    def _failed(self, error: OSError) -> None:
        if not self.problem:
            log.warning(f"cannot write ledger {self.writer.path}: {error.strerror}; refusing calls until it can")
        self.problem = error.strerror or str(error)
