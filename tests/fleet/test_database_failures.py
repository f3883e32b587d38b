"""Replicas whose database fails, is emptied or is restored."""

import contextlib
import signal
import subprocess

import psycopg
import pytest
import trio

from tests.fleet.test_replicas import POLICY, kinds
from tests.support.client import eventually, text_of
from tests.support.fleet import KEY, Fleet
from tests.support.postgres import programs
from tests.support.server import MODERN, scripted
from wardn.core.commands import Given
from wardn.fleet.database import Database, DatabaseError
from wardn.fleet.relay import Relay
from wardn.fleet.sealing import Key
from wardn.fleet.stored import StoredRun


@pytest.fixture
def fleet(tmp_path, url):
    with Fleet(tmp_path, url, {"kv": scripted()}, policy=POLICY) as fleet:
        yield fleet


@contextlib.contextmanager
def replaced(fleet, dump=b""):
    """The replicas sleep while the schema is dropped or restored, and until the block ends."""
    sleepers = list(fleet.replicas)
    for replica in sleepers:
        replica.process.send_signal(signal.SIGSTOP)
    with psycopg.connect(fleet.url) as connection:
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid) FROM {others}")
        connection.execute("DROP SCHEMA wardn CASCADE")
    subprocess.run([programs() / "psql", "-q", fleet.url], input=dump, check=True, capture_output=True)
    yield
    for replica in sleepers:
        replica.process.send_signal(signal.SIGCONT)


def dumped(url):
    return subprocess.check_output([programs() / "pg_dump", "--schema=wardn", url])


def test_a_replica_does_not_begin_a_schema_that_was_dropped_and_stays_out_of_a_new_one(fleet):
    old = fleet.add()
    with replaced(fleet):
        pass
    eventually(lambda: "its schema wardn is gone" in old.log)
    new = fleet.add()
    eventually(lambda: "no longer knows this replica" in old.log)
    assert "the database is away" in text_of(old.agent("ada", MODERN).call("echo"))
    assert text_of(new.agent("ada").call("echo")) == "{}"


def test_a_replica_follows_a_restored_log_that_has_grown_past_its_own_place(fleet):
    fleet.checkpoint_s = 600
    old = fleet.add()
    ada = old.agent("ada", MODERN)
    backup = dumped(fleet.url)
    ada.call("put", key="scarce")
    with replaced(fleet, backup):
        new = fleet.add()
        for _ in range(10):
            assert text_of(new.agent("ada", MODERN).call("put", key="scarce")) == "stored"
    eventually(lambda: "lost commits" in old.log)
    eventually(lambda: "max_calls=10 exceeded" in text_of(ada.call("put", key="scarce")))
    assert len(kinds(fleet.export(), "result")) == 10


def test_a_replica_whose_number_was_given_out_again_writes_nothing_as_the_new_one(fleet):
    def joined():
        (run := StoredRun(Database(fleet.url), "run", Key(KEY))).join("host")
        return run

    def tables():
        names = "replicas", "heads", "events", "checkpoints", "records", "secrets"
        return [new.database.rows(f"SELECT * FROM wardn.{name}") for name in names]

    fleet.add().stop()
    backup, old = dumped(fleet.url), joined()
    position, at = trio.run(old.append, 1, b"[]")
    with replaced(fleet, backup):
        new = joined()
    assert (new.me.number, trio.run(new.append, 1, b"[]")[0]) == (old.me.number, position)
    before, (saved, checkpoint) = tables(), old.checkpoint()
    for write in lambda: trio.run(old.append, 2, b"[]"), lambda: old.renew(0), lambda: old.keep([Given(1, "", "", {})]):
        with pytest.raises(DatabaseError, match="no longer knows this replica"):
            write()
    assert not old.save(saved, position, at, checkpoint, [])
    Relay(fleet.url, old.me)._announce()
    old.leave()
    assert tables() == before


FAILS_ONCE_LISTENING = """
import psycopg
from wardn.base import log

def info(message, say=log.info, **fields):
    if "url" in fields:
        with psycopg.connect({url!r}, dbname="postgres", autocommit=True) as other:
            other.execute("ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            other.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    say(message, **fields)

log.info = info
"""


def test_a_replica_outlives_a_database_that_fails_just_as_it_begins_to_listen(fleet):
    name = psycopg.conninfo.conninfo_to_dict(fleet.url)["dbname"]
    fleet.setup = FAILS_ONCE_LISTENING.format(url=fleet.url, name=name)
    replica = fleet.add()
    eventually(lambda: replica.process.poll() is not None or "refusing calls until that ends" in replica.log)
    with psycopg.connect(fleet.url, dbname="postgres", autocommit=True) as other:
        other.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert replica.process.poll() is None, replica.log
    eventually(lambda: "the database is back" in replica.log)
    assert text_of(replica.agent("ada").call("echo")) == "{}"
