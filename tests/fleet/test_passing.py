"""What one replica passes to another, when one of them or the database goes away."""

import json
import re
import signal

from tests.fleet.test_replicas import SECRET, kinds
from tests.support.client import eventually, text_of
from tests.support.fleet import Fleet
from tests.support.postgres import running_postgres
from tests.support.server import received, scripted


def test_a_leaving_replica_brings_the_reply_that_it_waits_for_and_a_silent_one_is_given_up(tmp_path, url):
    def collect(seconds):
        agent.gate = a
        call = {"name": "job", "arguments": {"seconds": seconds}, "task": {}}
        task = agent.send("tools/call", call).reply()["result"]["task"]
        agent.gate = b
        pending = agent.send("tasks/result", {"taskId": task["taskId"]})
        assert agent.send("ping").status == 200
        return pending

    with Fleet(tmp_path, url, {"kv": scripted("--tasks", "--log", tmp_path / "kv.log")}) as fleet:
        a, b = fleet.add(), fleet.add()
        agent = a.agent("ada")
        pending = collect(1)
        b.stop()
        assert text_of(pending.reply()["result"]) == "finished"
        b.setup += "from wardn.serve import passing; passing.SILENCE_S = 1"
        b.start()
        pending = collect(600)
        eventually(lambda: len(received(tmp_path / "kv.log", "tools/call")) == 2)
        a.process.send_signal(signal.SIGSTOP)
        assert "The outcome is unknown" in pending.reply()["error"]["message"]
        a.kill()


def test_sessions_hooks_and_answers_go_on_after_the_databases_restart(tmp_path):
    def hook(replica, name, **fields):
        sent = {"hook_event_name": name, "tool_name": "Read", "tool_input": {"file_path": "/p/a"}, **fields}
        event = {"host": "claude", "event": sent, "project": "/p", "home": "/h", "wait_s": 30}
        return replica.http("POST", "/hook", json.dumps(event), {"authorization": f"Bearer {replica.token('ada')}"})

    def answered_elsewhere():
        agent.gate = a
        pending = agent.begin("ask")
        agent.gate = b
        assert agent.post({"id": pending.next()["id"], "result": {"action": "decline"}}).status == 202
        return "decline" in text_of(pending.reply()["result"])

    with running_postgres() as postgres, Fleet(tmp_path, postgres.url(), {"kv": scripted()}) as fleet:
        a, b = fleet.add(), fleet.add()
        agent = a.agent("ada", capabilities={"elicitation": {}})
        assert hook(a, "PreToolUse").next() == {"reply": {}} and answered_elsewhere()
        postgres.stop()
        reported = hook(b, "PostToolUse", tool_response=SECRET)
        refused = agent.send("initialize", {})
        assert (refused.status, "postgres" in refused.data().decode()) == (503, False)
        postgres.start()
        assert "[masked:" in json.dumps(reported.next()["reply"])
        eventually(lambda: all(each.http("GET", "/healthz").status == 200 for each in (a, b)))
        assert answered_elsewhere()
        assert [each["seq"] for each in kinds(fleet.export(), "result")] == [2, 1, 3]


def test_a_commands_output_is_masked_as_one_whichever_replicas_get_its_pieces(tmp_path, url):
    def printed(replica, output):
        sent = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "env"}}
        event = {"host": "claude", "event": sent, "project": "/p", "home": "/h", "wait_s": 30, "output": output}
        headers = {"authorization": f"Bearer {replica.token('ada')}"}
        return replica.http("POST", "/hook", json.dumps(event), headers).next()["reply"].get("output")

    def numbers(replica, *secrets):
        return re.findall(r":(1\.\d+)]", printed(replica, " ".join(secrets)))

    word, (one, two, three) = "q7Lm2Xv9Rt4Kp8Zw3Nb6", (SECRET[:-1] + last for last in "xyz")
    with Fleet(tmp_path, url, {"kv": scripted()}) as fleet:
        a, b, c = fleet.add(), fleet.add(), fleet.add()
        printed(a, "")
        assert numbers(b, f"DB_PASSWORD={word}") == ["1.1"]
        assert numbers(c, one, "and bare:", word) == numbers(a, one, word) == ["1.2", "1.1"]
        a.stop()
        assert (numbers(b, two), numbers(c, three)) == (["1.2000001"], ["1.3000001"])
