"""Presence, escalations, grants, the hold log, and the other ways to be asked."""

import contextlib
import http.server
import json
import sqlite3
import subprocess
import sys
import threading
import time

import pytest

from tests.review.stage import Sent, eventually, reviewer
from wardn.core.events import Happened
from wardn.core.records import Taint
from wardn.policy.calls import Call
from wardn.review import database, hold_log, store
from wardn.review.protocol import Item


def job(start, name="nightly", policy=None):
    return start(policy, presence="job", job=name)


def test_a_grant_is_good_for_one_run_of_exactly_that_call(start, cli):
    first = job(start)
    for _ in range(2):
        refusal = first.call("drop", {"key": "a"}).result()
        assert refusal.startswith("wardn refused: quarantine verdict deny (rule ask)") and "escalation e1" in refusal
    first.end()
    listed = cli("review", "list")
    assert listed.startswith('e1  drop  {"key":"a"}  rule=ask  — deletes  [job nightly, tried 2 times]')
    assert cli("review", "approve", "e1", "--by", "ana").startswith("e1: approve by ana\n")
    assert "already approved by ana" in cli("review", "approve", "e1", "--by", "bo")
    assert "granted by ana" in cli("review", "list")

    start().held()
    assert "e2" in job(start, "weekly").call("drop", {"key": "a"}).result()
    second = job(start)
    assert "e3" in second.call("drop", {"key": "b"}).result()
    assert second.call("drop", {"key": "a"}).result() == "ran"
    assert "e4" in second.call("drop", {"key": "a"}).result()
    assert [(one["by"], one["via"], one.get("proved")) for one in second.records("approval")][1] == (
        "ana",
        "grant",
        False,
    )


def test_a_grant_never_beats_a_deny_rule(start, cli):
    job(start).call("drop").result()
    cli("review", "approve", "e1", "--by", "ana")
    assert "no rule matched" in job(start, policy={"default": "deny", "rules": []}).call("drop").result()
    assert "granted" in cli("review", "list")


def test_denying_and_revoking(start, cli):
    run = job(start)
    run.call("drop").result()
    assert "one call only" in cli("review", "approve", "e1", "--by", "ana", "--calls", 3)
    cli("review", "deny", "e1", "--by", "ana", "--reason", "not that one")
    assert cli("review", "list") == "nothing pending\n"
    assert "ana denied this call as e1: not that one; escalation e2" in run.call("drop").result()
    cli("review", "approve", "e2", "--by", "ana")
    cli("review", "revoke", "e2", "--by", "ana")
    assert "e3" in run.call("drop").result()


def test_a_job_offers_its_own_escalations_on_its_socket(start, cli):
    job(start, "other").call("drop").result()
    run = job(start)
    client = reviewer(run)
    run.call("drop").result()
    assert client.until("item")["item"]["id"] == "e2"
    assert cli("review", "list").count("e2 ") == 1
    assert "another job" in client.ask("approve", "e1")["message"]
    assert client.ask("approve", "e2")["ok"] and run.call("drop").result() == "ran"


RACER = """
import sys
from wardn.review import store
for turn in sys.stdin:
    print(*store.take_grant("nightly", turn.strip()) or (), flush=True)
"""


def test_processes_racing_for_a_grant():
    item = Item(id="", seq=1, server="kv", tool="drop", args={}, rule="ask", reason="", effect="write")
    for turn in range(20):
        store.change_state(store.escalate("nightly", str(turn), "", item).id, "escalated", "granted", "ana")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen([sys.executable, "-c", RACER], **pipes)) for _ in range(3)]
        for turn in range(20):
            for racer in racers:
                print(turn, file=racer.stdin, flush=True)
            assert sorted(racer.stdout.readline() for racer in racers) == ["\n", "\n", f"e{turn + 1} ana None\n"]


def test_internal_refuses_without_an_escalation(start, cli):
    run = start(presence="internal")
    assert "quarantine verdict deny" in run.call("drop").result()
    assert "rule never: deny" in run.call("wipe").result() and run.call("get").result() == "ran"
    assert cli("review", "list") == "nothing pending\n"


def test_a_broken_store_refuses_and_says_so(start, cli, wardn_home):
    (wardn_home / database.FILE).write_text("not a database, and long enough to be told from one" * 9)
    assert "no escalation could be saved" in job(start).call("drop").result()
    assert "cannot use the review store" in cli("holds")
    call = start().held()
    assert cli("review", "approve", "q1", "--by", "ana") == "q1: approve by ana\n" and call.result() == "ran"


def test_the_hold_log(start, cli):
    assert cli("holds") == "no holds yet\n"
    live, nightly = start(name="chat"), job(start)
    live.held()
    cli("review", "deny", "q1", "--by", "ana", "--reason", "no")
    live.call("peek", {"path": "/etc/hosts"}).result()
    live.call("get").result()
    live.held(args={"key": "b"})
    nightly.call("drop", {"key": "c"}).result()
    cli("review", "approve", "e1", "--by", "bo")
    live.end(), nightly.end()
    assert [line.split()[2:] for line in cli("holds").splitlines()[1:]] == [
        ["nightly", "drop", "c", "e1", "granted", "by", "bo"],
        ["chat", "drop", "b", "q4", "cancelled"],
        ["chat", "peek", "/etc/hosts", "warned", "(rule", "odd)"],
        ["chat", "drop", "a", "q1", "denied", "by", "ana:", "no"],
    ]
    assert [row["kind"] for row in json.loads(cli("holds", 2, "--json"))] == ["escalation", "hold"]


def test_the_log_also_has_repeats_taint_and_what_a_host_asked(start):
    run = start()
    for _ in range(6):
        run.call("wipe").result()
    run.post(Happened(Taint(1, "planted instructions")))
    asked = Sent(run, Call("host", "drop", {}, hosted=True))
    asked.host_asks = True
    run.post(asked)
    eventually(lambda: asked.ran)
    run.end()
    assert {row.outcome for row in hold_log.read_log(20)} == {"repeating", "tainted", "asked by the host"}


@pytest.mark.parametrize(
    ("retention", "days", "kept"),
    [({}, 89, {"hold", "warning"}), ({}, 91, {"hold"}), ({}, 366, set()), ({"calls": 9, "holds": 2}, 3, {"warning"})],
)
def test_retention_prunes_the_log_only(start, monkeypatch, retention, days, kept):
    run = start({"retention_days": retention})
    run.call("peek").result()
    run.held()
    run.end()
    ledger, then = run.ledger.read_bytes(), time.time() + days * 86400
    monkeypatch.setattr(time, "time", lambda: then)
    assert {row.kind for row in hold_log.read_log(20)} == kept and run.ledger.read_bytes() == ledger


@pytest.mark.parametrize(("presence", "event"), [("live", "hold"), ("job", "escalation")])
def test_the_command_and_the_webhook_hear_of_it(start, tmp_path, presence, event):
    posted, told = [], tmp_path / "told $(x).json"

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        review = {"command": ["tee", str(told)], "webhook": f"http://127.0.0.1:{server.server_port}/"}
        run = start({"review": review}, presence=presence, job="nightly")
        call = run.call("drop", {"key": "<!channel>"})
        if presence == "job":
            call.result()
            run.end()  # as a job may, straight after its refusal
            assert posted and told.read_text()
        eventually(lambda: posted and told.exists() and told.read_text())
    assert json.loads(told.read_text()) == posted[0]
    assert posted[0]["event"] == event and posted[0]["item"]["args"] == {"key": "<!channel>"}
    assert "<" not in posted[0]["text"]


@pytest.mark.parametrize(
    "command", [["no-such-program"], ["false"], [sys.executable, "-c", "import time; time.sleep(99)"]]
)
def test_a_broken_notifier_changes_nothing(start, command):
    run = start({"review": {"command": command}})
    call = run.held()
    assert reviewer(run).ask("approve", "q1")["ok"] and call.result() == "ran"


@pytest.mark.parametrize(("answer", "outcome"), [(True, "ran"), (False, "verdict deny"), (None, "verdict timeout")])
def test_elicitation(start, answer, outcome):
    run = start({"review": {"elicit": True}, "approval_timeout_s": 0.05 if answer is None else 300})
    run.elicited = answer
    assert outcome in run.call("drop", {"key": "a"}).result()
    assert run.questions == ["Allow kv/drop?\nHeld by rule ask: deletes\nkey: a\nThis call cannot be undone."]


def test_a_store_from_before_the_table_of_decisions_opens_whole(start, cli, wardn_home):
    run = start(presence="job", job="nightly")
    run.call("drop").result()
    run.end()
    with contextlib.closing(sqlite3.connect(wardn_home / "review.sqlite")) as db:
        db.executescript("DROP TABLE decisions; PRAGMA user_version = 1;")
    assert "may make this exact call" in cli("review", "approve", "e1", "--by", "ana")
    assert start(presence="job", job="nightly").call("drop").result() == "ran"
