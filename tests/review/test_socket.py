import json
import subprocess
import sys

import pytest
import trio

from tests.review.stage import Reviewer, Sent, eventually, reviewer, text_answer
from tests.test_docs import ROOT, blocks
from wardn.policy.calls import Call
from wardn.review import board, handshake, loopback


def test_who_may_connect(start):
    entry = start().entry
    token = {"Authorization": f"Bearer {entry.token}"}
    own = entry.url.replace("ws:", "http:").removesuffix("/review")
    assert Reviewer(entry.url, {}).status == 401
    assert Reviewer(entry.url, {"Authorization": "Bearer " + "0" * 64}).status == 401
    assert Reviewer(entry.url, token, host="example.test").status == 403
    assert Reviewer(entry.url + "s", token).status == 404
    for origin in ("https://example.test", "null", "http://127.0.0.1:1", own + ".example.test"):
        assert Reviewer(entry.url, token | {"Origin": origin}).status == 403
    assert Reviewer(entry.url, token | {"Origin": own}).status == 101
    assert Reviewer(entry.url, token).status == 101


def test_a_snapshot_then_changes(start):
    run = start({"budget": {"max_calls": 9}})
    run.held()
    client = reviewer(run)
    assert client.snapshot["protocol"] == "wardn-review/1"
    assert [(item["id"], item["effect"], item["undoable"]) for item in client.snapshot["items"]] == [
        ("q1", "destructive", False)
    ]
    run.held("put", {"path": "a", "content": "x"}, note="its description changed")
    item = client.until("item")["item"]
    assert (item["id"], item["undoable"], item["notes"]) == ("q2", True, ["its description changed"])
    assert float(client.until("status")["status"]["budgets"][0]["reserved"]) == 2
    client.send({"type": "deny", "id": "q1", "by": "ana"})
    order = []
    while "reply" not in order:
        order.append(client.receive()["type"])
    assert [kind for kind in order if kind != "status"] == ["feed", "removed", "reply"]


def test_the_first_decision_wins(start):
    run = start()
    yes, no = reviewer(run), reviewer(run)
    for turn in range(20):
        call = run.held(args={"key": turn})
        for client, kind in [(yes, "approve"), (no, "deny")][:: 1 if turn % 2 else -1]:
            client.send({"type": kind, "id": call.qid, "by": kind})
        approved, denied = yes.until("reply"), no.until("reply")
        assert approved["ok"] != denied["ok"] and approved["ok"] == (call.result() == "ran")
        assert "was already" in (denied if approved["ok"] else approved)["message"]
    assert len(run.records("approval")) == 20


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        "[" * 20_000,
        '{"type": "launch"}',
        '{"type": "approve", "id": "q1"}',
        '{"type": "approve", "id": "q1", "by": " "}',
        '{"type": "approve", "id": 1, "by": "a"}',
        '{"type": "approve", "id": "q1", "by": "a", "allow": -1}',
        '{"type": "approve", "id": "q1", "by": "a", "alow": 1}',
        '{"type": "approve", "id": "q1", "by": "a", "run": "an earlier one"}',
        '{"type": "revoke", "id": "q1", "by": "a"}',
        '{"type": "clear_taint", "by": "a"}',
    ],
    ids=lambda text: text[:70],
)
def test_a_bad_request_gets_a_reply_and_releases_nothing(start, text):
    run = start()
    call, client = run.held(), reviewer(run)
    client.send(text)
    reply = client.until("reply")
    assert not reply["ok"] and reply["message"]
    assert client.ask("deny", "q1", ref="r")["ref"] == "r" and not call.ran


def test_garbage_and_oversized_messages_end_only_their_connection(start):
    run = start()
    call, rude, large = run.held(), reviewer(run), reviewer(run)
    rude.socket.sendall(b"\xff" * 100)
    large.send("x" * 70_000)
    assert rude.until("closed") and large.until("closed")["code"] == 1009
    assert reviewer(run).ask("approve", "q1")["ok"] and call.result() == "ran"


def test_a_reviewer_that_stops_reading_stalls_nobody_and_catches_up(start, monkeypatch):
    monkeypatch.setattr(board, "BACKLOG", 10)
    run = start()
    reading, heard = trio.Event(), []

    async def send(text):
        heard.append(json.loads(text))
        await reading.wait()

    run.inside(run.nursery.start_soon, run.board.converse, send, trio.sleep_forever)
    eventually(lambda: heard)
    calls = [Sent(run, Call("kv", "drop", {"key": n})) for n in range(50)]
    run.post(*calls)
    eventually(lambda: len(run.board.items) == 50)
    assert reviewer(run).ask("approve", "q1")["ok"] and calls[0].result() == "ran"
    run.inside(reading.set)
    eventually(lambda: len(heard) > 1)
    assert heard[1]["type"] == "snapshot" and len(heard[1]["items"]) == 49


def test_connect_reaches_a_mounted_queue_whose_name_overrides_by(start, cli, monkeypatch):
    run = start()

    class Named:
        async def converse(self, send, receive):
            await run.board.converse(send, receive, "token-holder")

    listener = run.inside(loopback.listen)
    run.inside(run.nursery.start_soon, loopback.serve, listener, lambda s: handshake.serve_reviewer(Named(), "t", s))
    address = f"http://127.0.0.1:{loopback.port_of(listener)}/mcp"
    call = run.held()
    assert "WARDN_TOKEN" in cli("review", "list", "--connect", address)
    monkeypatch.setenv("WARDN_TOKEN", "t")
    assert cli("review", "list", "--connect", address).startswith("q1  drop")
    assert cli("review", "approve", "q1", "--connect", address, "--by", "boss") == "q1: approve by token-holder\n"
    assert call.result() == "ran" and run.records("approval")[0]["by"] == "token-holder"


@pytest.mark.parametrize(
    ("there", "kind", "lines"),
    [
        ("old\n", "change", ["@@ -1,1 +1,1 @@", "-old", "+new"]),
        ("new\n", "change", []),
        (text_answer("ENOENT", failed=True), "new", ["@@ -0,0 +1,1 @@", "+new"]),
        (text_answer("EACCES", failed=True), "failed", []),
        (None, "failed", []),
    ],
)
def test_previews(start, there, kind, lines):
    run = start()
    run.files["a"] = there
    run.held("put", {"path": "a", "content": "new\n"})
    preview = reviewer(run).ask("show", "q1")["preview"]
    assert (preview["kind"], preview["lines"]) == (kind, lines)


def test_the_client_in_the_manual(start, wardn_home):
    run = start()
    [program] = blocks(ROOT / "docs/review-protocol.md", "python")
    with subprocess.Popen([sys.executable, "-c", program, wardn_home / f"live/{run.entry.key}.json"]) as client:
        try:
            assert [run.call("move_file").result() for _ in range(2)] == ["ran", "ran"]
        finally:
            client.kill()
