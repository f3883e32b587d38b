"""Review with a real `wardn proxy`, a real server and a client on its pipes."""

import json
import sys

from tests.review.stage import reviewer_of
from tests.support import kv_server
from tests.support.client import allow_all, eventually, proxy, text_of
from tests.support.command import wardn
from tests.support.npm import npm_server
from wardn.review.live import live_runs

SERVERS = {"kv": {"command": sys.executable, "args": [kv_server.__file__]}}
HOLD = {
    "match": {"tool": "put", "args": {"text": {"glob": "new*"}}},
    "disposition": "quarantine",
    "capture": {"tool": "get", "args_from": {"key": "key"}},
}


def test_a_hold_shows_its_diff_while_other_calls_go_on(tmp_path, cli):
    with proxy(tmp_path, SERVERS, policy=allow_all(HOLD)) as client:
        client.call("put", key="a", text="old\n")
        held = client.begin("put", key="a", text="new\n")
        assert text_of(client.call("get", key="a")) == "old\n"
        eventually(lambda: "q2" in cli("review", "list"))
        assert "  -old\n  +new\n" in cli("review", "show", "q2")
        assert json.loads(cli("status", "--json"))["runs"][0]["servers"] == {"kv": "up"}
        cli("review", "approve", "q2", "--by", "ana", "--queue", tmp_path / "run.jsonl.queue.json")
        assert text_of(client.reply(held)["result"]) == "ok"
    assert not (tmp_path / "run.jsonl.queue.json").exists()
    assert "q2 approved by ana" in cli("holds")


def test_a_jobs_grant_outlasts_its_process_and_replays(tmp_path, cli):
    with proxy(tmp_path, SERVERS, "--job", "nightly", policy=allow_all(HOLD)) as client:
        assert "escalation e1" in text_of(client.call("put", key="a", text="new"))
    cli("review", "approve", "e1", "--by", "ana")
    with proxy(tmp_path, SERVERS, "--job", "nightly", policy=allow_all(HOLD)) as client:
        assert text_of(client.call("put", text="new", key="a")) == "ok"
        assert "escalation e2" in text_of(client.call("put", key="a", text="new"))
    wardn("replay", "--policy", "policy.json", "--ledger", "run.jsonl", cwd=tmp_path)


def test_the_clients_own_prompt_decides(tmp_path):
    asked = []

    def answer(method, params):
        asked.append((method, params["message"].split("\n")[0]))
        return {"action": "decline"}

    policy = allow_all(HOLD, review={"elicit": True})
    with proxy(tmp_path, SERVERS, policy=policy, capabilities={"elicitation": {}}, answer=answer) as client:
        assert "quarantine verdict deny" in text_of(client.call("put", key="a", text="new"))
    assert asked == [("elicitation/create", "Allow kv/put?")]


def test_two_held_writes_to_one_real_file(tmp_path, cli):
    (file := tmp_path / "project/notes.txt").parent.mkdir()
    file.write_text("old\n")
    capture = {"tool": "read_text_file", "args_from": {"path": "path"}}
    policy = allow_all({"match": {"tool": "write_file"}, "disposition": "quarantine", "capture": capture})
    with proxy(tmp_path, {"files": npm_server("filesystem", file.parent)}, policy=policy) as client:
        calls = [client.begin("write_file", path=str(file), content=f"{n}\n") for n in (1, 2, 3)]
        eventually(lambda: "q3" in cli("review", "list"))
        ana = reviewer_of(live_runs()[0])
        assert all("-old" in ana.ask("show", f"q{n}")["preview"]["lines"] for n in (1, 2, 3))
        for id in ("q1", "q2"):  # at once, so that both may be checked before either has run
            ana.send({"type": "approve", "id": id, "by": "ana", "ref": id})
        for reply in [ana.until("reply") for _ in range(2)]:
            if not reply["ok"]:
                ana.ask("deny", reply["ref"])
        ran = [not client.reply(call)["result"].get("isError") for call in calls[:2]]
        assert sorted(ran) == [False, True] and file.read_text() == f"{ran.index(True) + 1}\n"
        assert "has changed" in ana.ask("approve", "q3")["message"]
    wardn("replay", "--ledger", "run.jsonl", cwd=tmp_path)
