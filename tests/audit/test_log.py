"""`wardn log`, `wardn runs`, choosing a run, and what the state folder keeps."""

import contextlib
import json
import os
import queue
import re
import sqlite3
import subprocess
import threading
import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
import trio
from trio.testing import wait_all_tasks_blocked as settled

from tests.support.command import WARDN, wardn
from tests.support.door import open_door
from tests.support.git import git_init
from tests.support.policies import policy, rule
from tests.support.schedules import UNDO
from wardn.audit.history.clock import time_span
from wardn.base.errors import WardnError
from wardn.core.events import Decided, Happened
from wardn.core.records import Approval, Files
from wardn.hooks.config_locations import client
from wardn.hooks.hosts import all_hosts
from wardn.hooks.install.wiring import servers_path
from wardn.ledger.names import part_path
from wardn.ledger.runs import ListedRun, list_runs

RULES = [rule("ask", "quarantine", tool="drop"), rule("never", "deny", tool="wipe"), rule("put", tool="put", **UNDO)]
POLICY = policy(*RULES, default="allow")
DAY = 86400


@pytest.fixture
def clock(monkeypatch):
    """It stands at 13:30 three days ago, until a test moves it."""
    day = datetime.now().replace(hour=13, minute=30, second=0, microsecond=0) - timedelta(3)
    clock = SimpleNamespace(now=day.timestamp(), day=day)
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


@pytest.fixture
def shop(tmp_path, monkeypatch):
    git_init(tmp_path / "shop")
    (tmp_path / "shop" / "src").mkdir()
    monkeypatch.chdir(tmp_path / "shop" / "src")
    return tmp_path / "shop"


@pytest.fixture
def log(cli):
    def log(*flags, show="seq"):
        calls = [json.loads(line) for line in cli("log", "--json", *flags).splitlines()]
        return [call[show] for call in calls] if show else calls

    return log


async def test_what_an_agent_did_in_one_hour_and_who_approved_it(shop, clock, cli, log):
    async with open_door(POLICY, None) as door:
        await door.call("echo", agent="billing")
        clock.now += 3600
        held = await door.start("drop", {"key": "a"}, agent="billing")
        await door.call("echo", agent="support")
        clock.now += 60
        door.run.post(Decided(Approval(2, "approve", "reviewer", proved=True)))
        await held.done.wait()
        await door.call("wipe", agent="billing")
        clock.now += 3600
        await door.call("echo", agent="billing")
    question = ["--agent", "billing", "--since", f"{clock.day:%A} 14:00", "--until", "15:00"]
    approved, refused = log(*question, show="")
    assert [approved[name][11:19] for name in ("time", "decided", "ended")] == ["14:30:00", "14:31:00", "14:31:00"]
    assert [approved[name] for name in ("seq", "tool", "args", "verdict", "by", "proved")] == [
        *(2, "drop", {"key": "a"}, "approved", "reviewer", True)
    ]
    assert (refused["verdict"], refused["decided"], refused["project"]) == ("refused", refused["time"], str(shop))
    assert "approved by reviewer [proved by a token] s/drop by billing" in cli("log", *question)
    assert (
        log("--since", "1w") == log("--until", f"{clock.day:%Y-%m-%d}") == [1, 2, 3, 4, 5]
        and log("--since", "1d") == []
    )
    report = json.loads(cli("report", "--json", "--agent", "bill*", "--since", f"{clock.day:%a} 14:00"))
    assert [(item["seq"], item["time"][11:16]) for item in report["items"]] == [
        (2, "14:30"),
        (4, "14:31"),
        (5, "15:31"),
    ]


async def test_each_filter(shop, tmp_path, monkeypatch, log, cli):
    async with open_door(POLICY, None) as door:
        await door.call("echo", {"file_path": str(shop / "src/a[1].py"), "say": 'C:\\Users "Zażółć" \ud83d\x1b[2J'})
        await door.call("fail", {"path": str(shop / "src/b.py")}, server="db")
        await door.call("get", {"path": str(shop / "src/b.py")}, agent="\ud83d")
        await door.call("wipe")
        await door.call("run", hosted=True)
        door.run.post(Happened(Files(5, deleted=["src/b.py", "docs/old.md"])))
        await door.start("drop")
        await settled()
        await door.decide(6, "deny", "not today")
    monkeypatch.chdir(tmp_path)
    async with open_door(POLICY, None) as door:
        await door.call("echo")
    monkeypatch.chdir(shop / "src")
    expected = {
        ("--tool", "db/*"): [2], ("--tool", "e*"): [1, 1], ("--verdict", "refused"): [4], ("--verdict", "deny"): [4, 6],
        ("--verdict", "held"): [6], ("--project", "shop"): [1, 2, 3, 4, 5, 6], ("--project", "."): [1, 2, 3, 4, 5, 6],
        ("--project", tmp_path): [1], ("--project", "nowhere"): [], ("--path", "b.py"): [5], ("--path", "."): [1, 5],
        ("--path", "docs/*.md"): [5], ("--path", "a[1].py"): [1], ("--path", "old"): [], ("--grep", "c:\\users"): [1],
        ("--grep", '"ZAŻÓŁĆ'): [1], ("--grep", "to(day|morrow)"): [6], ("--grep", "' OR 1 --"): [],
    }  # fmt: skip
    assert {flags: log(*flags) for flags in expected} == expected
    assert "\x1b" not in cli("log") and "give one of" in cli("log", "--verdict", "maybe")
    newest, run = json.loads(cli("runs", "--json"))
    assert [run[name] for name in ("project", "calls", "refusals", "files")] == [str(shop), 6, 2, 3]
    assert "attempts: 6" in cli("report") and cli("replay", "--run", newest["key"][:6]).startswith("replayed 1 ")
    assert "no run has such a key" in cli("report", "--run", "zz")


async def test_a_hold_delays_no_other_line_and_follow_lists_each_call_as_it_comes(shop):
    async def heard(count):
        found = [json.loads(await trio.to_thread.run_sync(lines.get, True, 30)) for _ in range(count)]
        return [(call["seq"], call["verdict"]) for call in found]

    lines = queue.Queue()
    with subprocess.Popen([*WARDN, "log", "--follow", "--json"], stdout=subprocess.PIPE) as follower:
        threading.Thread(target=lambda: [lines.put(line) for line in follower.stdout], daemon=True).start()
        try:
            async with open_door(POLICY | {"budget": {"max_writes": 1}}, None, rotate_mb=0.002) as door:
                await door.start("drop")
                await door.start("echo")
                await door.call("get")
                assert await heard(3) == [(1, "waiting"), (2, "waiting"), (3, "allowed")]
                await door.decide(1, "approve")
                assert await heard(2) == [(1, "approved"), (2, "refused")]
                for seq in range(4, 9):
                    await door.call("get")
                    assert await heard(1) == [(seq, "allowed")]
        finally:
            follower.terminate()


async def test_the_index_follows_parts_and_equals_one_that_is_rebuilt(shop, clock, log, cli, wardn_home, capsys):
    ledger = shop / "run.jsonl"
    async with open_door(POLICY, ledger, rotate_mb=0.003) as door:
        for number in range(30):
            clock.now += 1
            await (door.start("drop") if number % 10 == 2 else door.call("get", {"key": number}))
            await settled()
            if number % 10 == 8:
                await door.decide(number - 5, "approve")
            assert log() == list(range(1, number + 2))
    grown = log(show="")
    assert [call["time"][17:19] for call in grown] == [f"{second:02}" for second in range(1, 31)]
    (wardn_home / "history.sqlite").write_text("damaged" * 100)
    assert log(show="") == grown
    [run] = json.loads(cli("runs", "--json"))
    assert cli("replay").startswith("replayed 30 ") and "attempts: 30\n" in cli("report")
    part_path(ledger, 2).rename(shop / "archived")
    assert "part 2 of ledger" in cli("replay", "--run", run["key"]) and 1 not in log()
    (shop / "archived").rename(part_path(ledger, 2))
    assert log(show="") == grown
    ledger.unlink()
    assert log() == []


async def test_a_damaged_ledger_is_named_and_stops_no_other(shop):
    for name in ("a.jsonl", "b.jsonl"):
        async with open_door(POLICY, shop / name) as door:
            await door.call("echo", {"say": name})
    (shop / "a.jsonl").write_text((shop / "a.jsonl").read_text().replace('"a.jsonl"', '"edited"'))
    for _ in range(2):
        done = subprocess.run([*WARDN, "log"], capture_output=True, text=True)
        assert "b.jsonl" in done.stdout and "edited" not in done.stdout and "the hash chain breaks" in done.stderr


async def test_long_paths_keep_their_ends(shop, cli):
    async with open_door(POLICY, None) as door:
        await door.call("get", {"file_path": "/deep" * 40 + "/cart.py", "text": "long " * 40})
    assert '/deep/cart.py","text":"long' in cli("log")


async def test_an_agents_hook_run_and_proxy_run_show_together(shop, clock, cli, wardn_home):
    servers = str(wardn_home / "servers" / "claude-code-user-0123.json")
    async with open_door(POLICY, None, servers_file=servers):
        clock.now += 5
        async with open_door(POLICY, None, door="hook claude"):
            clock.now += 5
            async with open_door(POLICY, None, door="hook codex"):
                pass
    runs = json.loads(cli("runs", "--json"))
    assert [(run["door"], run["host"], run["with"]) for run in runs] == [
        *(("hook codex", "codex", None), ("hook claude", "claude", None), ("proxy", "claude", runs[1]["key"]))
    ]
    assert cli("runs").splitlines()[3].split()[4:7] == ["shop", "claude", "+proxy"]


@pytest.mark.parametrize("host", all_hosts(), ids=lambda host: host.client)
def test_a_proxy_that_install_wired_has_the_host_that_its_hooks_have(shop, host):
    wired = client(host.client, shop)
    for table in wired.tables:
        run = ListedRun("key", "run.jsonl", "proxy", 0, 0, servers=str(servers_path(wired, table)))
        assert run.host == (host.name or host.client)


async def test_a_reload_says_when_it_came(shop, clock, cli):
    (path := shop / "policy.json").write_text(json.dumps(POLICY))
    async with open_door(path, None) as door:
        await door.call("echo")
        clock.now += 600
        path.write_text(json.dumps(POLICY | {"default": "deny"}))
        await door.call("echo")
    assert f" at {clock.day:%Y-%m-%d}T13:40:00" in cli("report")


async def test_what_can_be_rebuilt_and_captured_secrets_follow_retention_and_ledgers_stay(
    shop, clock, log, cli, wardn_home
):
    def indexed():
        with contextlib.closing(sqlite3.connect(wardn_home / "history.sqlite")) as db:
            return db.execute("SELECT count(*) FROM calls").fetchone()[0]

    for days in (5, 90):
        async with open_door(POLICY | {"retention_days": {"calls": days}}, None) as door:
            for text in ("password=Zq7rT2mVx9KpL4wNc8Bd", f"kept for {days} days"):
                await door.call("put", {"key": "a", "text": text})
        clock.now += 1
    assert log() == [1, 2, 1, 2] and indexed() == 4
    secrets = len(list(wardn_home.glob("secrets/*/*")))
    clock.now += 10 * DAY
    async with open_door(POLICY, None):
        pass
    assert indexed() == 2 and 0 < len(list(wardn_home.glob("secrets/*/*"))) == secrets / 2
    assert b"kept for 5 days" not in (wardn_home / "history.sqlite").read_bytes()
    assert [run["calls"] for run in json.loads(cli("runs", "--json"))] == [0, 2, 2]
    assert log() == [1, 2, 1, 2] and indexed() == 2
    clock.now += 90 * DAY
    cli("runs")
    assert (
        not indexed() and not list(wardn_home.glob("secrets/*")) and len(list(wardn_home.glob("ledgers/*.jsonl"))) == 3
    )


async def test_runs_that_start_soon_after_each_other_prune_once(shop, clock, wardn_home):
    (wardn_home / "windows").mkdir()
    times = []
    for seconds in (0, 60, 2 * DAY):
        clock.now += seconds
        async with open_door(POLICY, None):
            pass
        times.append(float((wardn_home / "pruned").read_text()))
    assert times[0] == times[1] < times[2]


@pytest.mark.parametrize(
    "text", ["soon", "25:00", "2027-02-30", "5", "-1h", "0001-01-01", "1M", "9999-12-31T23:59-12:00"]
)
def test_a_time_that_is_none_is_refused(text):
    with pytest.raises(WardnError, match="give a time such as"):
        time_span(text)


def test_a_span_ends_on_the_day_that_was_meant():
    monday = datetime.now().date() - timedelta(datetime.now().weekday() + 14)
    for until, days in (("monday", 0), ("fri", 4), ("sunday 15:00", 6), (f"{monday:%Y%m%d}", 0), ("15:00", 0)):
        _, end = time_span(f"{monday} 14:00", until)
        assert datetime.fromtimestamp(end).date() == monday + timedelta(days)
    assert time_span("2h", "now")[1] == pytest.approx(time.time(), abs=60)


def test_a_start_in_the_future_finds_nothing_and_says_why():
    done = wardn("log", "--json", "--since", f"{datetime.now() + timedelta(hours=3):%Y-%m-%dT%H:%M}")
    assert done.stdout == "" and "is yet to come: it is now" in done.stderr


async def test_a_part_or_its_times_that_come_back_late_are_read(shop, log):
    async with open_door(POLICY, shop / "run.jsonl", rotate_mb=0.002) as door:
        for _ in range(12):
            await door.call("echo")
    first, second = (part_path(shop / "run.jsonl", number) for number in (1, 2))
    kept, times = first.read_bytes(), first.with_suffix(".jsonl.times")
    times.rename(shop / "away")
    first.write_bytes(second.read_bytes())
    assert 1 not in log() and 1 not in log()
    first.write_bytes(kept)
    assert sorted(log()) == [*range(1, 13)] and not all(log(show="timed"))
    (shop / "away").rename(times)
    assert log(show="timed") == [True] * 12


async def test_what_a_search_could_not_look_at_is_named(shop):
    async with open_door(POLICY, shop / "run.jsonl") as door:
        await door.call("echo")
    assert wardn("log").stderr == ""
    said = wardn("log", "--run", "zz", "--project", "shpo").stderr
    assert "no run has the key zz" in said and "for the project shpo" in said
    (shop / "run.jsonl").rename(shop / "moved.jsonl")
    assert "1 run(s) are left out because their ledgers are gone" in wardn("log").stderr


async def test_report_and_revert_take_the_newest_run_with_such_calls_and_name_the_others(shop, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    git_init(tmp_path / "other")
    write = "put", {"key": "a", "text": "x"}
    for folder, agent, call in (
        (shop, "billing", write), (tmp_path / "other", "billing", write), (shop, "billing", write),
        (shop, "billing", ("wipe",)), (shop, "support", write),
    ):  # fmt: skip
        monkeypatch.chdir(folder)
        async with open_door(POLICY, None) as door:
            await door.call(*call, agent=agent)
    old, other, wrote, refused, support = (run.key for run in list_runs())

    def named(*words):
        return re.findall(r"\b[0-9a-f]{8}\b(?=,| \()", wardn(*words, "--since", "1h", expect=None).stderr)

    assert named("report", "--agent", "billing") == [refused, wrote, other, old]
    assert named("revert", "--agent", "billing", "--dry-run") == [wrote, other, old]
    assert named("report") == [support, refused, wrote, old]
    monkeypatch.chdir(tmp_path / "empty")
    assert f"give --run. Such calls are in run {support}" in wardn("revert", "--agent", "sup*", expect=2).stderr


async def test_a_file_counts_once_however_its_call_spelled_it(shop, cli, log):
    async with open_door(POLICY, None) as door:
        for seq, path in enumerate(["/elsewhere/shop/src/a.py", "a.py"], 1):
            await door.call("echo", {"path": path})
            cli("runs")  # which counts the name, before wardn has seen the change
            door.run.post(Happened(Files(seq, changed=["src/a.py"])))
    assert json.loads(cli("runs", "--json"))[0]["files"] == 1
    assert log(show="paths") == [[str(shop / "src/a.py")]] * 2 and log("--path", "/elsewhere") == [1]


@pytest.mark.parametrize(
    "name", ["policy.json", "run.jsonl", "run.jsonl.journal", "run.jsonl.times", "link.html", "key"]
)
async def test_a_report_replaces_only_a_page(shop, cli, name):
    async with open_door(POLICY, shop / "run.jsonl") as door:
        await door.call("echo")
        (shop / "policy.json").write_text(json.dumps(POLICY))
        (shop / "key").write_text("-----BEGIN")
        os.symlink("policy.json", shop / "link.html")
        before = (shop / name).read_bytes()
        assert "name another file" in cli("report", "--html", shop / name) and (shop / name).read_bytes() == before
        assert [cli("report", "--html", shop / "page").startswith("wrote") for _ in range(2)] == [True, True]


async def test_no_output_takes_a_name_that_one_of_wardns_files_may_get(shop, cli, wardn_home):
    async with open_door(POLICY, shop / "run.jsonl") as door:
        await door.call("echo")
    os.symlink("next.jsonl.journal", shop / "link.html")
    beside = "run.jsonl.journal next.times run.part-1.jsonl run.part-2 .run.jsonl.next run.jsonl.queue.json link.html"
    settings = [shop / name for name in ("run.jsonl.revert.jsonl", "run.1.jsonl", "policy.pins.json", ".wardn.json")]
    for path in [*(shop / name for name in beside.split()), *settings, wardn_home / "history.sqlite-wal"]:
        assert "name another file" in cli("report", "--html", path) and not path.exists()
    for path in (shop / name for name in beside.split()):
        assert "name another file" in cli("revert", "--ledger", shop / "run.jsonl", "--out", path)
        assert "name another file" in cli("init", "--out", path) and not path.exists()


@pytest.mark.parametrize("name", ["run.jsonl.times", "run.part-1.jsonl", "run.part-27.jsonl", "run.part-2.jsonl.times"])
async def test_no_call_may_change_a_ledgers_parts_or_times(shop, name):
    async with open_door(POLICY, shop / "run.jsonl") as door:
        assert "own policy" in (await door.call("echo", {"path": str(shop / name)})).refusal
