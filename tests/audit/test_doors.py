"""The ledgers of every door, and `wardn runs`."""

import json
import re
from datetime import UTC, datetime

import wardn as library
from tests.audit.ledgers import SECRET, command, command_json, put, record
from tests.hooks.agent import Agent
from tests.support.client import eventually, proxy
from tests.support.command import wardn
from tests.support.old_wardn import KV_SERVER
from tests.support.policies import policy
from tests.support.reverting import kv_policy
from tests.support.serve import Served
from tests.support.server import scripted


def audited(ledger, policy_file):
    """Runs every command on it, and returns its calls as the report has them."""
    attempts = command_json("replay", "--ledger", ledger, "--policy", policy_file)["attempts"]
    assert command_json("replay", "--what-if", "--ledger", ledger, "--policy", policy_file)["attempts"] == attempts
    command("diff", ledger, ledger, "--order", "--results")
    assert f"({attempts} attempt(s))" in command("report", "--ledger", ledger, "--html", f"{ledger}.html")
    items = command_json("report", "--ledger", ledger)["items"]
    return [(item["agent"], item["tool"], item["decision"]) for item in items if item["kind"] == "call"]


def runs(*words):
    return [(run["ledger"].rpartition("/")[2], run["door"], run["state"]) for run in command_json("runs", *words)]


def test_a_hook_session(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    agent = Agent(tmp_path)
    try:
        agent.shell(f"curl -H 'Authorization: Bearer {SECRET}' example.com", tool_use_id="1")
        agent.use("Read", {"file_path": ".env"})
        agent.shell("ls")
        agent.ran("ls", {"stdout": "a.txt"})
    finally:
        agent.send("end")
    eventually(lambda: runs() == [("run.jsonl", "hook claude", "ended")])
    calls = audited(agent.ledger, "coding")
    assert [call[1:] for call in calls] == [("Bash", "asked"), ("Read", "asked"), ("Bash", "allowed")]


def test_serve_while_it_runs_and_after_a_restart(tmp_path):
    document = policy(default="allow", budget={"per_agent": {"max_calls": 1}})
    with Served(tmp_path, {"kv": scripted()}, policy=document) as gate:
        gate.agent("one").call("echo")
        assert audited(gate.ledger, tmp_path / "policy.json") == [("one", "echo", "allowed")]
        gate.stop()
        gate.start()
        for name in ("one", "two"):
            gate.agent(name).call("echo")
    assert audited(gate.ledger, tmp_path / "policy.json")[1:] == [
        ("one", "echo", "refused"),
        ("two", "echo", "allowed"),
    ]


def test_the_python_api(tmp_path):
    with library.Gate("observe", tmp_path / "run.jsonl") as gate:
        gate.govern_call("look", {"at": tmp_path}, lambda *_: {"rows": [1]}, agent="one")
    assert audited(gate.ledger, "observe") == [("one", "look", "allowed")]


def test_a_reverted_run_still_replays_and_the_revert_ledger_is_named_as_one(tmp_path):
    server = [*KV_SERVER, str(tmp_path / "data")]
    with proxy(tmp_path, {"s": {"command": server[0], "args": server[1:]}}, policy=kv_policy()) as client:
        client.call("put", key="a", text="x")
    wardn("revert", "--ledger", "run.jsonl", "--servers", "servers.json", cwd=tmp_path)
    assert audited(tmp_path / "run.jsonl", tmp_path / "policy.json") == [("", "put", "allowed")]
    assert "the record of a revert" in command("report", "--ledger", tmp_path / "run.jsonl.revert.jsonl", expect=2)


def test_runs_follows_each_ledger_and_its_state(tmp_path):
    assert command("runs") == "no runs yet\n"
    for name in ("gone.jsonl", "run.jsonl"):
        record(tmp_path / name, policy(), [put("a")])
    (tmp_path / "gone.jsonl").unlink()
    with proxy(tmp_path, {"kv": scripted()}) as client:
        client.call("echo")
        assert runs(1) == [("run.jsonl", "proxy", "running")]
        client.process.kill()
        client.process.wait()
    assert [(name, state) for name, _, state in runs()] == [
        ("run.jsonl", "crashed"),
        ("run.1.jsonl", "ended"),
        ("gone.jsonl", "missing"),
    ]
    ended = command_json("runs")[1]
    assert datetime.fromisoformat(ended["started"]) <= datetime.fromisoformat(ended["ended"]) <= datetime.now(UTC)
    assert command("runs").splitlines()[2].endswith(str(tmp_path / "run.1.jsonl"))
    assert audited(tmp_path / "run.jsonl", tmp_path / "policy.json") == [("", "echo", "allowed")]


def test_a_call_that_the_host_asked_about_counts_as_run_only_with_its_result(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    agent = Agent(tmp_path)
    try:
        for line in ("git reset --hard", "git push --force", "git clean -fd"):
            agent.shell(line)
        agent.ran("git push --force", {"stdout": "pushed"})
    finally:
        agent.send("end")
    eventually(lambda: runs() == [("run.jsonl", "hook claude", "ended")])

    said = command("report", "--ledger", agent.ledger, "--summary")
    assert ": attempts 3, committed 1, refused 0, asked 2\n" in said
    assert "effect destructive: committed 1, asked 2\n" in said
    found = command_json("report", "--ledger", agent.ledger)
    assert (found["effects"], found["asked"]) == ({"destructive": 1}, {"destructive": 2})
    assert [row["used"] for row in found["budgets"]] == [3, 3, 0]  # all were charged
    command("report", "--ledger", agent.ledger, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    *_, overview = re.findall(r'^<script type="application/json">(.*)</script>', page, re.MULTILINE)
    ends = sorted((end["verdict"], end["outcome"], end["count"]) for end in json.loads(overview)["ends"])
    assert ends == [("asked", "", 2), ("asked", "ok", 1)]
    assert "committed 0 -> 0, refused 0 -> 0, asked 3 -> 3" in command("diff", agent.ledger, agent.ledger)

    command("init", "--ledger", agent.ledger, "--out", tmp_path / "draft.json")
    [rule] = json.loads((tmp_path / "draft.json").read_text())["rules"]
    assert rule["match"]["args"]["command"] == {"equals": "git push --force"}
