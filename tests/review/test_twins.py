"""Identical holds of one agent run once."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import wardn
from tests.review.stage import eventually, reviewer
from tests.support import kv_server
from tests.support.client import allow_all, proxy, text_of


def test_approving_one_twin_runs_it_once_and_the_ledger_replays(start, cli):
    run = start({"budget": {"max_writes": 9}})
    first, second, third = (run.held(returns="paid") for _ in range(3))
    others = [run.held(args={"key": "b"}), run.held(agent="another")]
    client = reviewer(run)
    assert [item["twins"] for item in client.snapshot["items"]] == ["q1", "q1", "q1", "", ""]
    assert "twins q1" in cli("review", "list")
    assert client.ask("approve", second.qid)["message"] == "it runs once, also for q1, q3"
    for twin in (first, third):
        assert twin.result() == "ran" and not twin.ran
        assert twin.answer.text().startswith("paid") and "as call 2" in twin.answer.text()
    assert second.ran and second.answer.text() == "paid" and not any(one.reply.done() for one in others)
    assert client.ask("approve", first.qid)["message"] == "q1 was already approved as a twin of q2 by ana"
    assert reviewer(run).snapshot["status"]["budgets"][0]["used"] == 1
    verdicts = [(one["verdict"], one.get("ran_as")) for one in run.records("approval")[:3]]
    assert verdicts == [("twin", 2), ("approve", None), ("twin", 2)]
    for command in ("replay", "report"):
        assert not cli(command, "--ledger", run.ledger).startswith("error")


def test_approving_every_twin_at_once_runs_one(start):
    run = start()
    twins, client = [run.held() for _ in range(5)], reviewer(run)
    for twin in twins:
        client.send({"type": "approve", "id": twin.qid, "by": "bot"})
    assert sum(client.until("reply")["ok"] for _ in twins) == 1
    assert [twin.result() for twin in twins] == ["ran"] * 5 and sum(twin.ran for twin in twins) == 1


@pytest.mark.parametrize(("allow", "ran"), [(1, "1100 10"), (9, "1111 10"), ("run", "1000 10")])
def test_only_a_count_runs_twins_too(start, allow, ran):
    run = start()
    twins, others = [run.held() for _ in range(4)], [run.held(args={"key": "b"}) for _ in range(2)]
    client = reviewer(run)
    client.ask("approve", "q1", allow=allow)
    if allow == 1:
        client.ask("approve", others[0].qid)
    assert {call.result() for call in twins + others} == {"ran"}
    assert " ".join("".join(str(int(call.ran)) for call in calls) for calls in (twins, others)) == ran


def test_a_denial_is_for_one_twin(start):
    run = start()
    first, second, client = run.held(), run.held(), reviewer(run)
    assert client.ask("deny", first.qid)["ok"] and not client.ask("show", second.qid)["item"]["twins"]
    assert client.ask("approve", second.qid)["ok"]
    assert "refused" in first.result() and second.result() == "ran" and second.ran


def test_a_retry_that_comes_after_the_approval_is_pointed_out(start, cli):
    run = start()
    reviewer(run).ask("approve", run.held().qid)
    run.held()
    assert "The identical call q1 was approved" in cli("review", "list")


def test_a_hosted_twin_is_told_that_the_call_ran(start):
    run = start()
    first, second = run.held(hosted=True), run.held(hosted=True)
    reviewer(run).ask("approve", first.qid)
    assert "it ran once, as call 1" in second.result() and not second.ran


def test_a_client_that_retries_through_the_proxy_is_served_once(tmp_path, cli):
    servers = {"kv": {"command": sys.executable, "args": [kv_server.__file__]}}
    with proxy(tmp_path, servers, policy=allow_all({"match": {"tool": "drop"}, "disposition": "quarantine"})) as client:
        client.call("put", key="a")
        first, retry = client.begin("drop", key="a"), client.begin("drop", key="a")
        eventually(lambda: "q3" in cli("review", "list"))
        cli("review", "approve", "q2", "--by", "ana")
        assert text_of(client.reply(first)["result"]) == "ok"
        answer, notice = (block["text"] for block in client.reply(retry)["result"]["content"])
        assert answer == "ok" and "as call 2" in notice
    assert not cli("replay", "--ledger", tmp_path / "run.jsonl").startswith("error")


def test_python_twins_get_the_same_object(tmp_path, cli):
    @dataclass
    class Receipt:
        amount: int

    paid = []
    policy = {"format": "wardn-policy/1", "default": "quarantine", "rules": []}
    with ThreadPoolExecutor() as pool, wardn.Gate(policy, tmp_path / "run.jsonl") as gate:

        @gate.govern()
        def refund(amount):
            paid.append(amount)
            return Receipt(amount)

        calls = [pool.submit(refund, 120) for _ in range(2)]
        eventually(lambda: "q2" in cli("review", "list"))
        cli("review", "approve", "q2", "--by", "ana")
        assert [call.result(20) for call in calls] == [Receipt(120)] * 2 and paid == [120]
