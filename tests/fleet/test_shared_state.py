"""Pins, grants, history and undos, which one gate keeps in files and a fleet in its database."""

import json
import subprocess

import psycopg
import pytest

from tests.fleet.test_replicas import SECRET, checkpointed, held, kinds, review, stored_bytes
from tests.support.client import eventually, text_of
from tests.support.command import WARDN
from tests.support.fleet import Fleet, wardn
from tests.support.old_wardn import KV_SERVER
from tests.support.policies import policy, rule
from tests.support.reverting import kv_policy
from tests.support.server import scripted

ASKING = policy(rule("ask", "quarantine", tool="delete"), default="allow")


def description(replica):
    tools = replica.agent("ada").send("tools/list").reply()["result"]["tools"]
    return next(tool["description"] for tool in tools if tool["name"] == "echo")


def test_all_replicas_hold_their_servers_to_the_runs_pins(tmp_path, url):
    def define(text):
        (tmp_path / "tools.json").write_text(json.dumps([{"name": "echo", "description": text, "inputSchema": {}}]))

    def pin(replica):
        replica.wardn("pin", "--policy", "policy.json", "--servers", "servers.json")

    define("first")
    with Fleet(tmp_path, url, {"kv": scripted("--define", tmp_path / "tools.json")}) as fleet:
        a = fleet.add()
        assert description(a) == "first"
        eventually(lambda: b"first" in stored_bytes(url).replace(b"first_", b""))
        define("second")
        b = fleet.add()
        assert description(b) == "first"
        pending = b.agent("ada").begin("echo")
        held(a)
        pending.close()
        pin(a)
        eventually(lambda: description(b) == "second")
        assert text_of(b.agent("ada").call("echo")) == "{}"

        define("third")
        pin(b)
        eventually(lambda: description(a) == "third")
        a.stop()
        assert description(a.start()) == "third" and "has had this replica's pins before" in a.log


def test_a_grant_is_made_on_any_replica_and_used_once(tmp_path, url):
    with Fleet(tmp_path, url, {"kv": scripted()}, "--presence", "job", "--job", "nightly", policy=ASKING) as fleet:
        a, b = fleet.add(), fleet.add()
        for replica in a, b:
            assert "escalation e1" in text_of(replica.agent("ada").call("delete", key=SECRET))
        assert "tried 2 times" in review(b, "list").stdout
        assert "no escalation" in review(b, "approve", "e7", expect=2).stderr
        review(b, "approve", "e1")
        racing = [replica.agent("ada").begin("delete", key=SECRET) for replica in (a, b)]
        texts = sorted(text_of(each.reply()["result"]) for each in racing)
        assert texts[0] == "deleted" and "escalation e2" in texts[1]
        [grant] = [each for each in kinds(fleet.export(), "approval") if each["verdict"] == "approve"]
        assert (grant["by"], grant["via"], grant["proved"]) == ("rita", "grant", True)
        assert SECRET.encode() not in stored_bytes(url)


def test_log_and_runs_read_the_database(tmp_path, url):
    with Fleet(tmp_path, url, {"kv": scripted()}, "--run-id", "prod", policy=ASKING) as fleet:
        a, b = fleet.add(), fleet.add()

        def logged(*flags):
            lines = a.wardn("log", "--json", "--database", url, *flags).stdout.splitlines()
            return [(call["seq"], call["agent"], call["verdict"]) for call in map(json.loads, lines)]

        a.agent("ada").call("echo", word="early")
        checkpointed(url)
        pending = b.agent("bob").begin("delete")
        held(a)
        a.agent("ada").call("echo")
        assert logged() == [(1, "ada", "allowed"), (2, "bob", "waiting"), (3, "ada", "allowed")]
        assert logged("--grep", "early", "--since", "1h", "--run", "prod") == [(1, "ada", "allowed")]
        assert "its runs: prod" in a.wardn("log", "--database", url, "--run", "test", expect=2).stderr

        command, env = [*WARDN, "log", "--json", "--follow", "--agent", "bob"], a.env | {"WARDN_DATABASE": url}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as following:
            try:
                assert json.loads(following.stdout.readline())["verdict"] == "waiting"
                review(a, "approve", "q2")
                call = json.loads(following.stdout.readline())
            finally:
                following.terminate()
        assert (call["run"], call["verdict"], call["by"], call["timed"]) == ("prod", "approved", "rita", True)
        pending.reply()
        [run] = json.loads(a.wardn("runs", "--json", "--database", url).stdout)
        assert (run["key"], run["state"], run["replicas"], run["calls"]) == ("prod", "running", 2, 3)
        denied, cancelled = a.agent("bob").begin("delete", key=1), b.agent("bob").begin("delete", key=2)
        held(a, 2)
        a.agent("ada").call("no such tool")
        review(
            a,
            "deny",
            next(each["id"] for each in json.loads(review(a, "list", "--json").stdout) if each["args"] == {"key": 1}),
        )
        denied.reply(), cancelled.close()
        held(a, 0)
        assert a.wardn("runs", "--database", url).stdout.split()[-2:] == ["6", "3"]
        assert "wardn export" in wardn("report", "--run", "prod", env=env, expect=2).stderr


@pytest.mark.parametrize("pruned", [False, True])
def test_a_run_is_reverted_through_any_replica_and_then_through_the_database(tmp_path, url, pruned):
    def statuses(done):
        return {entry["seq"]: entry["status"] for entry in map(json.loads, done.stdout.splitlines())}

    def stored():
        return json.loads(data.read_text())

    (data := tmp_path / "data.json").write_text(json.dumps({"a": f"token {SECRET}", "b": f"token {SECRET}"}))
    with Fleet(tmp_path, url, {"kv": {"command": KV_SERVER[0], "args": [*KV_SERVER[1:], str(data)]}}) as fleet:
        fleet.policy = kv_policy()
        a = fleet.add()
        a.agent("ada").call("put", key="a", text="ada's")
        a.agent("bob").call("put", key="b", text="bob's")
        a.stop()
        b = fleet.add()  # its server reads the data now, and its state folder has no secret
        offline = "revert", "--database", url, "--run", "run", "--servers", "servers.json", "--json"
        assert "--connect" in b.wardn(*offline, expect=2).stderr
        live = "revert", "--connect", b.url, "--agent", "bob", "--since", "1h", "--json"
        assert statuses(b.wardn(*live, token=b.token("rita", "reviewer"))) == {2: "undone"}
        assert stored() == {"a": "ada's", "b": f"token {SECRET}"}
        assert [each["by"] for each in kinds(fleet.export(), "reverted")] == ["rita"]
        checkpointed(url)
        b.stop()
        if pruned:
            b.wardn("export", "--database", url, "--prune", "--output", "part-1.jsonl")
            said = b.wardn(*offline, expect=2).stderr
            assert "--from 3" in said and "name them with --ledger" in said and "export.jsonl" not in said
            offline += "--ledger", "part-1.jsonl"
        assert "--run NAME" in b.wardn("revert", "--database", url, expect=2).stderr
        assert statuses(b.wardn(*offline)) == {2: "earlier", 1: "undone"}
        assert stored() == dict.fromkeys("ab", f"token {SECRET}") and SECRET.encode() not in stored_bytes(url)
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT FROM wardn.secrets").fetchone() is None
