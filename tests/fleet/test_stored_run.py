"""A fleet's database as 1.1.0 left it, with a checkpoint of open calls and events after it.

`python -m tests.fleet.test_stored_run FILE` writes such a dump with today's code, for a new version of the schema.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.fleet.test_replicas import POLICY, checkpointed, held, kinds, review
from tests.support.client import eventually, text_of
from tests.support.fleet import KEY, Fleet
from tests.support.policies import rule
from tests.support.postgres import programs, running_postgres
from tests.support.server import scripted
from wardn.fleet.database import Database
from wardn.fleet.sealing import Key
from wardn.fleet.stored import StoredRun

DUMP = Path(__file__).with_name("fixtures") / "written-by-1.1.0.sql"
SETS = [
    rule("list", tool="get", remembers={"keys": "$args.key"}),
    rule("known", tool="delete", args={"key": {"seen": "keys"}}),
    rule("rest", "deny", tool="delete"),
]


def fleet_in(folder, url):
    return Fleet(folder, url, {"kv": scripted()}, policy=POLICY | {"rules": [*POLICY["rules"], *SETS]})


def leave_a_checkpoint(fleet):
    """Calls 1 to 9 have ended, 10 is held and 11 runs, when their replica dies."""
    replica = fleet.add()
    ada = replica.agent("ada")
    for _ in range(6):
        ada.call("put", key="scarce")
    ada.call("put", key="fenced", value="first"), ada.call("get", key="fenced"), ada.call("echo", web=1)
    waiting = ada.begin("put", key="held", value=1)
    held(replica)
    running = replica.agent("bob").begin("sleep", until="never")
    eventually(lambda: replica.metric("running_calls") == 1)
    checkpointed(fleet.url)
    replica.kill()
    waiting.close(), running.close()


def leave_events(fleet):
    """Calls 12 to 14, which no checkpoint covers."""
    fleet.checkpoint_s = 600
    replica = fleet.add()
    held(replica, 0)
    bob = replica.agent("bob")
    waiting = bob.begin("put", key="held", value=2)
    held(replica)
    review(replica, "approve", "q12")
    waiting.reply()
    bob.call("put", key="scarce"), bob.call("put", key="scarce")
    replica.kill()


def names_in_checkpoint(url):
    """Each class that the checkpoint names, with its attributes."""
    database = Database(url)
    _, checkpoint = StoredRun(database, "run", Key(KEY)).checkpoint()
    database.abort()
    objects = (node for node in checkpoint.machine + checkpoint.cases if node[0].startswith("wardn."))
    return {(node[0], attribute) for node in objects for attribute in [None, *node[1::2]]}


@pytest.fixture
def old_url(postgres, url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {(name := connection.info.dbname + '_old')}")
    with psycopg.connect(postgres.url(name)) as connection:
        connection.execute(DUMP.read_text())
    return postgres.url(name)


def test_the_run_goes_on_with_its_tokens_spend_marks_and_sets(tmp_path, old_url):
    with fleet_in(tmp_path, old_url) as fleet:
        fleet.tokens = json.loads(DUMP.read_text().splitlines()[0].removeprefix("-- "))
        ada = fleet.add().agent("ada")
        assert [text_of(ada.call("put", key="scarce")) == "stored" for _ in range(3)] == [True, True, False]
        assert "rule guarded: deny" in text_of(ada.call("put", key="guarded"))
        assert "rule rest" in text_of(ada.call("delete", key="scarce"))
        assert "rule rest" not in text_of(ada.call("delete", key="fenced"))
        records = fleet.export()
    assert [attempt["seq"] for attempt in kinds(records, "attempt")] == list(range(1, 21))
    assert [each["by"] for each in kinds(records, "approval") if each["verdict"] == "approve"] == ["rita"]


def test_a_checkpoint_names_the_same_classes_and_attributes_as_then(tmp_path, url, old_url):
    """Releases with one version of the schema run side by side, so each reads the other's checkpoints."""
    with fleet_in(tmp_path, url) as fleet:
        leave_a_checkpoint(fleet)
    assert names_in_checkpoint(url) == names_in_checkpoint(old_url)


if __name__ == "__main__":
    with running_postgres() as server, tempfile.TemporaryDirectory() as scratch:
        with fleet_in(Path(scratch), server.url()) as writing:
            leave_a_checkpoint(writing)
            leave_events(writing)
        command = [programs() / "pg_dump", "--inserts", "--no-owner", server.url()]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines(keepends=True)
    statements = "".join(line for line in lines if line.strip() and not line.startswith(("--", "\\")))
    Path(sys.argv[1]).write_text(f"-- {json.dumps(writing.tokens)}\n{statements}")
