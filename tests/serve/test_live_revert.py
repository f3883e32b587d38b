"""`wardn revert` on a running `wardn serve`."""

import json
import sys
import threading
import time

import pytest

from tests.audit.ledgers import SECRET
from tests.support.client import eventually, proxy, text_of
from tests.support.command import wardn
from tests.support.old_wardn import KV_SERVER
from tests.support.policies import rule
from tests.support.reverting import kv_policy
from tests.support.serve import Served

KV = {"command": KV_SERVER[0], "args": KV_SERVER[1:]}
# It stops at a write of "old" while the file `wait` exists, and says so in the file `waiting`.
SLOW_KV = f"""
import os, runpy, time
server = runpy.run_path({KV_SERVER[-1]!r})
call = server["call"]
def slow(data, tool, args):
    while args.get("text") == "old" and os.path.exists("wait"):
        open("waiting", "w").close()
        time.sleep(0.02)
    return call(data, tool, args)
server["main"].__globals__["call"] = slow
server["main"]()
"""


@pytest.fixture
def gate(tmp_path):
    policy = kv_policy()
    policy["rules"].insert(0, rule("pay", "quarantine", tool="pay"))
    with Served(tmp_path, {"kv": {"command": sys.executable, "args": ["-c", SLOW_KV]}}, policy=policy) as gate:
        yield gate


def values(agent, *keys):
    return [text_of(agent.call("get", key=key)) for key in keys]


def statuses(done):
    return {entry["seq"]: entry["status"] for entry in map(json.loads, done.stdout.splitlines())}


def reverted(gate):
    return [record for record in gate.records() if record.get("kind") == "reverted"]


def test_it_undoes_one_agent_spares_the_others_and_is_recorded(gate):
    ada, bob = gate.agent("ada"), gate.agent("bob")
    bob.call("put", key="a", text=f"token {SECRET}")
    for agent, key, text in ((ada, "a", "ada's"), (ada, "b", "same"), (ada, "c", "new"), (bob, "b", "same")):
        agent.call("put", key=key, text=text)
    flags = "revert", "--agent", "ada", "--since", "1h", "--json"
    assert statuses(gate.wardn(*flags, "--dry-run", expect=2)) == {4: "undone", 3: "remains", 2: "undone"}
    assert values(bob, "a", "c") == ["ada's", "new"] and not reverted(gate)
    assert statuses(gate.wardn(*flags, expect=2)) == {4: "undone", 3: "remains", 2: "undone"}
    first, *others = values(bob, "a", "b", "c")
    assert first.startswith("token [masked:") and others == ["same", "no such key"]
    assert [(each["seq"], each["status"], each["proved"]) for each in reverted(gate)] == [
        (4, "undone", False), (3, "remains", False), (2, "undone", False),
    ]  # fmt: skip
    assert statuses(gate.wardn(*flags, expect=2)) == {4: "earlier", 3: "remains", 2: "earlier"}
    gate.stop()
    gate.wardn("replay", "--ledger", gate.ledger)
    gate.wardn("diff", gate.ledger, gate.ledger)
    assert "[name only given] undid seq 2" in gate.wardn("report").stdout
    assert not any(SECRET in path.read_text() for path in gate.folder.glob("run.jsonl*") if path.is_file())
    gate.start()
    assert statuses(gate.wardn(*flags, expect=2))[2] == "earlier"


def test_a_bare_revert_never_takes_a_service(gate):
    ada = gate.agent("ada")
    ada.call("put", key="a", text="kept")
    assert "name it as `wardn runs` shows it" in gate.wardn("revert", expect=2).stderr
    assert values(ada, "a") == ["kept"]


def test_since_leaves_earlier_calls_and_an_open_hold_hides_none(gate):
    ada = gate.agent("ada")
    ada.call("put", key="a", text="early")
    held = ada.begin("pay")
    eventually(lambda: "q2" in gate.wardn("review", "list").stdout)
    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() + 1))
    time.sleep(1.05)
    ada.call("put", key="b", text="late")
    assert statuses(gate.wardn("revert", "--agent", "ada", "--since", since, "--json")) == {3: "undone"}
    assert values(ada, "a", "b") == ["early", "no such key"]
    held.close()


def test_a_call_that_comes_during_the_revert_runs_after_it(gate):
    ada, bob = gate.agent("ada"), gate.agent("bob")
    bob.call("put", key="a", text="old")
    ada.call("put", key="b", text="ada's")
    ada.call("put", key="a", text="ada's")
    (gate.folder / "wait").touch()
    revert = threading.Thread(target=gate.wardn, args=("revert", "--agent", "ada"))
    revert.start()
    eventually((gate.folder / "waiting").exists)
    read = bob.begin("get", key="b")  # without the fence, the server would take it before the undo of b
    eventually(lambda: gate.metric("attempts_total") == 4)
    (gate.folder / "wait").unlink()
    assert text_of(read.reply()["result"]) == "no such key"
    revert.join()
    assert values(bob, "a") == ["old"]


def test_a_gate_that_stops_during_a_revert_ends_in_good_order(gate):
    ada = gate.agent("ada")
    ada.call("put", key="a", text="old")
    ada.call("put", key="a", text="new")
    (gate.folder / "wait").touch()
    revert = threading.Thread(target=gate.wardn, args=("revert", "--since", "1h", "--from", "2"), kwargs={"expect": 2})
    revert.start()
    eventually((gate.folder / "waiting").exists)
    gate.stop()
    revert.join()
    gate.wardn("replay", "--ledger", gate.ledger)


def test_from_another_machine_it_needs_a_reviewers_token(gate):
    ada = gate.agent("ada")
    ada.call("put", key="a", text="new")
    flags = "revert", "--connect", gate.url, "--agent", "ada", "--since", "1h"
    for token in ("", gate.token("ada")):
        assert "reviewer's token" in gate.wardn(*flags, token=token, expect=2).stderr
    assert values(ada, "a") == ["new"]
    assert "applied 1 undo(s)" in gate.wardn(*flags, token=gate.token("ops", "reviewer")).stdout
    assert values(ada, "a") == ["no such key"]
    assert [(each["by"], each["proved"], each["steps"]) for each in reverted(gate)] == [
        ("ops", True, [{"tool": "drop", "args": {"key": "a"}}])
    ]


def test_a_choice_that_names_no_call_is_an_error(gate):
    ada, token = gate.agent("ada"), gate.token("ops", "reviewer")
    ada.call("put", key="a", text="new")
    values(gate.agent("reader"), "a")
    slips = [("--agent", "adda"), ("--agent", "ada", "--agent", "bbo"), ("--only", "1", "--only", "3")]
    for slip in slips:
        assert (
            "this run has no call" in gate.wardn("revert", "--connect", gate.url, *slip, token=token, expect=2).stderr
        )
    assert "applied 0 undo(s)" in gate.wardn("revert", "--connect", gate.url, "--agent", "read*", token=token).stdout
    assert "applied 0 undo(s)" in gate.wardn("revert", "--ledger", gate.ledger, "--from", "3").stdout  # none came since
    assert values(ada, "a") == ["new"]
    gate.stop()
    assert "--agent adda" in gate.wardn("revert", "--ledger", gate.ledger, "--agent", "adda", expect=2).stderr


def test_a_live_proxy_is_not_reverted(tmp_path):
    with proxy(tmp_path, {"kv": KV}, policy=kv_policy()) as client:
        client.call("put", key="a", text="new")
        assert "live run" in wardn("revert", "--ledger", tmp_path / "run.jsonl", expect=2).stderr
        assert text_of(client.call("get", key="a")) == "new"
