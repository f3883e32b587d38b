import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from wardn.base.errors import WardnError
from wardn.fleet import schema
from wardn.fleet.database import Database, DatabaseError
from wardn.fleet.key_values import DatabaseValues
from wardn.fleet.sealing import Key


def test_many_first_users_create_the_schema_once(url):
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: Database(url).rows("SELECT version FROM wardn.version"), range(6)))
    assert found == [[(len(schema.STEPS),)]] * 6


def test_a_newer_schema_is_refused(url):
    Database(url).rows("UPDATE wardn.version SET version = 999")
    with pytest.raises(WardnError, match=r"version 999.*upgrade wardn"):
        Database(url).rows("SELECT 1")


def test_commits_are_durable_on_a_standby_too_even_if_the_url_says_otherwise(url):
    for given, used in {"off": "on", "local": "on", "remote_write": "on", "remote_apply": "remote_apply"}.items():
        assert Database(f"{url}?options=-csynchronous_commit%3D{given}").rows("SHOW synchronous_commit") == [(used,)]


@pytest.mark.parametrize(
    "password", ["hunter2%zz", "a@hunter2", "hunter2/a", "12/hunter2", "a@b/hunter2", "\udcffhunter2"]
)
def test_no_error_shows_the_password(password):
    with pytest.raises(WardnError, match="%40") as error:
        Database(f"postgresql://ada:{password}@127.0.0.1/x")
    assert "hunter2" not in str(error.value)
    assert Database("postgresql://ada:a%40b%2F@127.0.0.1/x?application_name=a@b").password == "a@b/"


def test_texts_are_unicode_whatever_the_databases_encoding(postgres, url):
    Database(url).rows("CREATE DATABASE ascii ENCODING 'SQL_ASCII' TEMPLATE template0")
    database = Database(postgres.url("ascii"))
    assert database.rows("SELECT %s::text", ["ü"]) == [("ü",)]
    with pytest.raises(WardnError, match=r"cannot hold a text with '\\udcff'"):
        database.rows("SELECT %s::text", ["\udcff"])
    with pytest.raises(WardnError, match=r'/ascii: relation "nothing" does not exist$'):
        database.rows("SELECT FROM nothing")


async def test_a_statement_on_the_event_loop_may_be_large_fail_or_be_left(url, monkeypatch):
    database, large = Database(url), os.urandom(20 << 20)
    assert await database.ask("SELECT %s::bytea, %s::int", large, 7) == [(large, 7)]
    with pytest.raises(DatabaseError, match="division by zero"):
        await database.ask("SELECT 1 / %s::int", 0)
    assert await database.ask("SELECT 1 / %s::int", 1) == [(1,)]
    with trio.move_on_after(0.1):
        await database.ask("SELECT pg_sleep(%s)::text", 60)
    assert await database.ask("SELECT 1 / %s::int", -1) == [(-1,)]
    monkeypatch.setattr("wardn.fleet.database.SILENCE_S", 0.1)
    with pytest.raises(DatabaseError, match="no answer"):
        await database.ask("SELECT pg_sleep(%s)::text", 60)


async def test_a_silent_database_is_left_and_the_next_statement_connects_again(url):
    database = Database(url)
    await database.on_thread(database.rows, "SELECT 1", limit_s=60)
    with pytest.raises(DatabaseError, match="no answer"):
        await database.on_thread(database.rows, "SELECT pg_sleep(600)", limit_s=0.3)
    assert await database.on_thread(database.rows, "SELECT 2", limit_s=60) == [(2,)]


def test_blocking_work_is_cut_off_even_if_connecting_took_longer_than_its_limit(url):
    with pytest.raises(DatabaseError):
        Database(url, limit_s=1e-6).rows("SELECT pg_sleep(60)")


def test_watching_tokens_reads_one_row_until_any_is_removed(url, monkeypatch):
    def watch():
        fetched.clear()
        return watcher.missing(shown)

    def counted(*arguments):
        fetched.extend(found := Database.rows(watcher.database, *arguments))
        return found

    admin, watcher, fetched = DatabaseValues(Database(url), "tokens"), DatabaseValues(Database(url), "tokens"), []
    admin.database.rows("INSERT INTO wardn.key_values SELECT 'tokens', n, '' FROM generate_series(1, 5000) n")
    monkeypatch.setattr(watcher.database, "rows", counted)
    shown = set(map(str, range(1, 101)))
    assert (watch(), len(fetched)) == (set(), 101)
    assert (watch(), len(fetched)) == (set(), 1)
    admin.remove(["7", "200"])
    assert watch() == {"7"}
    shown.add("200")  # it was found good just before its removal
    assert watch() == {"7", "200"}
    admin.database.rows("TRUNCATE wardn.key_values")
    assert watch() == shown


def test_a_sealed_text_opens_only_with_its_key_and_in_its_place():
    key = Key("k" * 32)
    sealed = key.seal(b"hunter2", "here")
    assert b"hunter2" not in sealed and Key("k" * 32).open(sealed, "here") == b"hunter2"
    for other, place in [(Key("j" * 32), "here"), (Key(""), "here"), (key, "there")]:
        with pytest.raises(WardnError, match="WARDN_DATABASE_KEY"):
            other.open(sealed, place)
    with pytest.raises(WardnError, match="at least 32"):
        Key("short")
