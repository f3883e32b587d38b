"""Review with a real `wardn proxy`, a real server and a client on its pipes."""

import json
import sys

from tests.support import kv_server
from tests.support.client import allow_all, eventually, proxy, text_of
from tests.support.command import wardn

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
