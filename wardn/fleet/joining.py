"""A replica's start: find its run in the database or create it, and join it at its checkpoint."""

import socket
from pathlib import Path

import trio
from msgspec.structs import replace

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.home import at_home, state_folder
from wardn.core.recorded import grouped
from wardn.core.sets import Hasher
from wardn.fleet import policies
from wardn.fleet.checkpoints import Checkpoints
from wardn.fleet.database import Database
from wardn.fleet.events import PolicyOffer
from wardn.fleet.link import Link
from wardn.fleet.sealing import VARIABLE, Key
from wardn.fleet.shared_machine import Checkpoint, Setup, SharedMachine
from wardn.fleet.store import FleetStore
from wardn.fleet.stored import Member, StoredRun, create_run, list_runs
from wardn.ledger import bookmarks
from wardn.ledger.names import is_live
from wardn.ledger.reader import LedgerReader
from wardn.ledger.set_store import SetStore
from wardn.policy.rulebook import Rulebook
from wardn.run.budget_clock import Windows
from wardn.run.opening import Opening
from wardn.run.settings import RunSettings
from wardn.run.store import Store

_SETS_KEY = "the key of the run's sets"


def with_database_secrets(settings: RunSettings) -> RunSettings:
    """The database's password and key are masked like any other that wardn was given."""
    given = filter(None, [Database(settings.database).password, Key().text])
    return replace(settings, secrets=(*settings.secrets, *given))


class Joining:
    me: Member  # once the store is open

    async def open_store(self, opening: Opening) -> Store:
        settings, key = opening.settings, Key()
        if settings.sign_key:
            log.warning("a replica signs nothing; give --sign-key to `wardn export`")
        offer = policies.offer_of(opening.loaded, opening.policy_record, key)
        stored, saver, replica, position, start = await trio.to_thread.run_sync(_join, opening, offer, key)
        sets_key = key.open(start.setup.sets_key, _SETS_KEY) if start.setup.sets_key else key.hide(b"sets")
        # No file has this name. It is where the files that belong beside a ledger go, such as the queue's.
        place = state_folder("fleet") / f"{stored.id}-{replica}"
        run = opening.run(place, opening.rules(Rulebook(opening.loaded.policy), Hasher(sets_key), [place]), replica)
        self.me, link = stored.me, Link(stored, replica, position)
        store = FleetStore(run, link, Checkpoints(run, link, saver), start, opening.known)
        store.offer(offer)
        log.info(f"joined run {stored.name} in database {stored.database.name} as replica {replica}", replica=replica)
        return store


def _join(opening: Opening, offer: PolicyOffer, key: Key) -> tuple[StoredRun, StoredRun, int, int, Checkpoint]:
    settings = opening.settings
    # Each new connection may lead to another log, so the link must notice it.
    database, name = Database(settings.database, replaces_ended=False), settings.run_id
    setup = Setup(settings.serial, settings.presence, settings.job)
    if name not in (names := [run.name for run in list_runs(database)]):
        _create(database, opening, setup, offer, key)
        if names:
            log.warning(f"run {name} is new, and shares no budget with run {names[-1]}; --run-id chooses the run")
    elif settings.ledger:
        log.info(f"run {name} is in the database already, so --ledger does nothing")
    stored = StoredRun(database, name, key)
    position, start = stored.checkpoint()
    for flag in ("serial", "presence", "job"):
        if (theirs := getattr(start.setup, flag)) != getattr(setup, flag):
            raise WardnError(f"run {name} was started with another --{flag} ({theirs!r}); all replicas must agree")
    replica = stored.join(socket.gethostname())
    return stored, StoredRun(Database(settings.database), name, key), replica, position, start


def _create(database: Database, opening: Opening, setup: Setup, offer: PolicyOffer, key: Key) -> None:
    settings, header = opening.settings, opening.header
    ledger = settings.ledger and at_home(settings.ledger).absolute()
    if ledger is None:
        create_run(database, settings.run_id, header, SharedMachine.starting(setup, offer, header).save())
        return
    if ledger.is_file() and is_live(ledger):
        raise WardnError(f"another run is writing {ledger}. Stop it first, so that the fleet takes over all its spend")
    reader = LedgerReader(ledger)
    if reader.legacy:
        raise WardnError(f"ledger {ledger} is wardn-ledger/1, which cannot be continued")
    past = bookmarks.start_reading(reader)
    for items in grouped(reader.batches(contents=False), f"ledger {ledger}"):
        past.feed(items)
    header = past.header(0, reader.head.decode())
    header.run_id = settings.run_id
    machine = SharedMachine.starting(setup, policies.recorded_offer(past.in_force), header)
    machine.windows = Windows(ledger, resumed=True).places
    _take_over_sets(machine, ledger, key)
    if create_run(database, settings.run_id, header, machine.save()):
        log.info(f"took over the spend and the marks of ledger {ledger}, after its call {past.seq}")


def _take_over_sets(machine: SharedMachine, ledger: Path, key: Key) -> None:
    store = SetStore(ledger, resumed=True)
    if store.sets.size:
        if not key:
            raise WardnError(f"ledger {ledger} comes with remembered values, which a fleet keeps only with {VARIABLE}")
        machine.memory.sets, machine.setup.sets_key = store.sets, key.seal(store.key, _SETS_KEY)
