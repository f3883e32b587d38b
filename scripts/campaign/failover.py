"""Three replicas under load, while their database fails over to its synchronous standby, again and again."""

import os
import shutil
import signal
import statistics
import time

import psycopg

from campaign.crashes import UNDO
from campaign.fleet import AGENTS, Load, bounded_policy, keyed, outcome, servers, writes
from tests.support.client import eventually
from tests.support.fleet import Fleet
from tests.support.postgres import running_postgres

# How the primary is lost. In the last three it has commits that the standby never gets, and must not confirm them.
WAYS = ["crashes", "freezes", "is cut off", "is cut off and restarts", "is cut off and outlives the promotion"]


def failovers(folder, rng, count):
    document = bounded_policy(max(count // 4, 1), keyed("held", "quarantine", **UNDO))
    pauses = []
    with running_postgres() as primary, running_postgres() as standby:
        _ask(primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        _ask(primary, "SELECT pg_reload_conf()")
        _follow(standby, primary)
        url = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
        with Fleet(folder, url, servers(folder), policy=document) as fleet:
            fleet.checkpoint_s = 1
            with Load([fleet.add() for _ in range(3)], rng, writes, 0.05) as load:
                _wait_for_effects(load)
                for number in range(count):
                    time.sleep(rng.random() * 4)
                    _fail_over(WAYS[number % len(WAYS)], primary, standby, rng)
                    primary, standby = standby, primary
                    _follow(standby, primary)  # until then the new primary confirms nothing
                    pauses.append(_wait_for_effects(load))
            found = outcome(fleet, load)
    return (
        f"{count} failovers; calls ran again {statistics.median(pauses):.1f} s after a new standby was there "
        f"(at most {max(pauses):.1f} s); {found}"
    )


def _fail_over(way, primary, standby, rng):
    if way == "freezes":
        postmaster = int((primary.folder / "data" / "postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)  # first, so that it starts no more processes
        with open(f"/proc/{postmaster}/task/{postmaster}/children") as file:
            frozen = [postmaster, *map(int, file.read().split())]
        try:
            for pid in frozen:
                os.kill(pid, signal.SIGSTOP)
            standby.promote()
            time.sleep(rng.random() * 8)
        finally:
            for pid in reversed(frozen):
                os.kill(pid, signal.SIGCONT)
    elif way != "crashes":
        _ask(standby, "ALTER SYSTEM SET primary_conninfo = ''")
        _ask(standby, "SELECT pg_reload_conf()")
        eventually(lambda: _ask(primary, "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        if "restarts" in way:  # it then shows the commits that it never confirmed
            primary.stop()
            primary.start()
        elif "outlives" in way:
            standby.promote()
        time.sleep(rng.random() * 8)
    primary.stop()
    if _ask(standby, "SELECT WHERE pg_is_in_recovery()"):
        standby.promote()


def _follow(standby, primary):
    standby.stop()
    shutil.rmtree(standby.folder / "data")
    standby.copy(primary)
    standby.start()
    eventually(lambda: _ask(primary, "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"))


def _wait_for_effects(load):
    """Returns how long it took until every replica was healthy, and some more calls had run."""

    def stored():
        return list(load.answers.values()).count("stored")

    began = time.monotonic()
    eventually(lambda: all(each.http("GET", "/healthz").status == 200 for each in load.replicas))
    enough = stored() + AGENTS
    eventually(lambda: stored() >= enough)
    return time.monotonic() - began


def _ask(server, statement):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.rownumber is not None and cursor.fetchall()
