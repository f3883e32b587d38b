"""Exact budgets and a whole ledger, on the real command: under races, `kill -9` and a full disk."""

import json
import resource
import signal
import sys

import pytest

from tests.support.client import allow_all, eventually, proxy, text_of
from tests.support.command import wardn
from tests.support.door import records
from tests.support.server import received, scripted

NAMES = ("a", "b", "c")
SERVERS = {name: scripted("--only", "put", "sleep", "delete", "--log", f"{name}.log") for name in NAMES}
HOLD = {"match": {"tool": "delete"}, "disposition": "quarantine"}


def arrived(folder, tool):
    """The arguments of each call to this tool that reached any server."""
    calls = [message["params"] for name in NAMES for message in received(folder / f"{name}.log", "tools/call")]
    return [call["arguments"] for call in calls if call["name"] == tool]


def replay(folder):
    return wardn("replay", "--policy", "policy.json", "--ledger", "run.jsonl", cwd=folder).stdout


def test_of_200_racing_writes_over_three_servers_exactly_the_budget_arrives(tmp_path):
    with proxy(tmp_path, SERVERS, policy=allow_all(budget={"max_writes": 5})) as client:
        ids = [client.begin(f"{NAMES[n % 3]}__put", key=n, seconds=0.05) for n in range(200)]
        texts = [text_of(client.reply(id)["result"]) for id in ids]
    assert texts[:5] == ["stored"] * 5
    assert all("max_writes=5 exceeded" in text for text in texts[5:])
    assert sorted(args["key"] for args in arrived(tmp_path, "put")) == [0, 1, 2, 3, 4]
    assert "replayed 200 attempt(s)" in replay(tmp_path)


def test_kill_9_loses_no_forwarded_call_and_refills_no_budget(tmp_path):
    policy, ledger = allow_all(HOLD, budget={"max_writes": 100}), tmp_path / "run.jsonl"
    with proxy(tmp_path, SERVERS, policy=policy) as client:
        client.begin("a__sleep")  # never ends, so all that follows is in the journal alone
        client.begin("b__delete", key="held")
        for n in range(60):
            client.begin(f"{NAMES[n % 3]}__put", key=n, seconds=n % 2 * 3600)
        eventually(lambda: len(arrived(tmp_path, "put")) >= 20)
        client.process.kill()
        client.process.wait()
    with proxy(tmp_path, SERVERS, policy=policy) as client:
        recovered = {attempt["args"]["key"] for attempt in records(ledger, "attempt") if attempt["tool"] == "put"}
        assert recovered >= {args["key"] for args in arrived(tmp_path, "put")}
        passed = [not client.call("a__put", key=n).get("isError") for n in range(1000, 1100)]
    assert passed == [True] * (100 - len(recovered)) + [False] * len(recovered)
    assert arrived(tmp_path, "delete") == []
    assert [approval["verdict"] for approval in records(ledger, "approval")] == ["cancelled"]
    unknown = {result["seq"] for result in records(ledger, "result") if result.get("outcome") == "unknown"}
    assert unknown >= {1, *(key + 3 for key in recovered if key % 2)}
    assert f"replayed {len(recovered) + 102} attempt(s)" in replay(tmp_path)
    assert not (tmp_path / "run.jsonl.journal").exists()


def test_a_signal_leaves_an_end_for_every_open_call(tmp_path):
    with proxy(tmp_path, SERVERS, policy=allow_all(HOLD, budget={"max_writes": 1})) as client:
        for tool in ("b__delete", "c__put", "a__sleep"):  # held, waiting on that hold, running
            client.begin(tool)
        eventually(lambda: arrived(tmp_path, "sleep"))
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait() == 0
    story = [
        record.get("verdict") or record.get("outcome") or record["kind"] for record in records(tmp_path / "run.jsonl")
    ]
    assert story == ["attempt", "cancelled", "attempt", "attempt", "unknown", "seal"]
    assert arrived(tmp_path, "put") == arrived(tmp_path, "delete") == []
    replay(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="changes a live process's limits")
def test_nothing_runs_while_the_ledger_cannot_grow(tmp_path):
    with proxy(tmp_path, SERVERS) as client:
        client.call("a__put", key="before")
        before = resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(
            client.process.pid, resource.RLIMIT_FSIZE, ((tmp_path / "run.jsonl").stat().st_size + 50, before[1])
        )
        for key in ("first", "second"):
            assert "the ledger cannot be written" in text_of(client.call("a__put", key=key))
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, before)
        assert text_of(client.call("a__put", key="after")) == "stored"
    assert arrived(tmp_path, "put") == [{"key": "before"}, {"key": "after"}]
    replay(tmp_path)


def test_replay_names_the_place_of_any_tampering(tmp_path):
    with proxy(tmp_path, SERVERS, policy=allow_all(snapshots={"enabled": False})) as client:
        for key in ("one", "two \ud83d"):
            client.call("a__put", key=key)
    replay(tmp_path)
    lines = (tmp_path / "run.jsonl").read_text().splitlines(keepends=True)
    edited, dropped = [line.replace("two", "2") for line in lines], lines[:3] + lines[5:]
    for changed, place in [(edited, 4), (dropped, 4), ([lines[0], *lines[3:5], *lines[1:3], lines[5]], 2)]:
        (tmp_path / "changed.jsonl").write_text("".join(changed))
        assert f"line {place}" in wardn("replay", "--ledger", "changed.jsonl", cwd=tmp_path, expect=2).stderr
    (tmp_path / "other.json").write_text(json.dumps(allow_all(HOLD)))
    swapped = wardn("replay", "--policy", "other.json", "--ledger", "run.jsonl", cwd=tmp_path, expect=2)
    assert "line 1: the run never used this policy" in swapped.stderr and "other.json" in swapped.stderr
