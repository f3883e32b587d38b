import asyncio
import contextlib
import dataclasses
import decimal
import functools
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio

import wardn
from tests.support import command
from tests.support.client import eventually
from tests.support.door import records
from tests.support.policies import policy, rule
from tests.support.schedules import UNDO
from wardn.run.file_store import FileStore

ALLOW = policy(default="allow")
KEY = "ghp_" + "k9Xw2Lq8Zt4Vb7Nc1Rm5Yh3Df6Gs0JpAeUio"


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "run.jsonl"


def test_a_call_returns_its_own_result_or_is_refused_and_the_ledger_replays(ledger):
    result = object()
    with wardn.Gate(policy=policy(rule("once", tool="put", bound={"max_calls": 1})), ledger=ledger) as gate:
        assert gate.govern_call("put", {"key": "a"}, lambda tool, arguments: result) is result
        with pytest.raises(wardn.Refused, match="bound max_calls=1 exceeded") as refused:
            gate.govern_call("put", {"key": "b"}, pytest.fail)
    assert refused.value.seq == 2
    assert "replayed 2 attempt" in command.wardn("replay", "--ledger", ledger).stdout


def test_racing_threads_spend_a_budget_exactly(ledger):
    ran = []

    def attempt(number):
        with contextlib.suppress(wardn.Refused):
            gate.govern_call("put", {"n": number}, lambda _, arguments: ran.append(arguments))

    with wardn.Gate(policy(default="allow", budget={"max_writes": 5}), ledger) as gate, ThreadPoolExecutor(32) as pool:
        list(pool.map(attempt, range(200)))
    assert len(ran) == 5
    assert len(records(ledger, "attempt")) == 200


@pytest.mark.parametrize("loop", [asyncio, trio])
def test_async_callers_on_either_loop(ledger, loop):
    async def run(tool, arguments):
        await loop.sleep(0)
        return arguments["n"]

    async def main():
        async with wardn.Gate(policy(rule("no", "deny", tool="drop"), default="allow"), ledger) as gate:
            assert await gate.govern_call("put", {"n": 1}, run) == 1
            assert await gate.govern_call("put", {"n": 2}, lambda *call: run(*call)) == 2
            assert await gate.govern_call_async("put", {}, lambda *_: 3) == 3
            assert await gate.govern(run)("t", {"n": 4}) == 4
            with pytest.raises(wardn.Refused):
                await gate.govern_call("drop", {}, run)

    trio.run(main) if loop is trio else asyncio.run(main())
    assert [each["structured"] for each in records(ledger, "result")] == [1, 2, 3, 4]


def test_a_held_call_waits_for_a_reviewer_and_a_cancelled_one_never_runs(ledger):
    async def main():
        async with wardn.Gate("careful", ledger) as gate:
            hold = functools.partial(gate.govern_call_async, "put", {})
            cancelled, approved = asyncio.create_task(hold(pytest.fail)), asyncio.create_task(hold(lambda *_: "ran"))
            while "q2" not in (await asyncio.to_thread(command.wardn, "review", "list")).stdout:
                pass
            cancelled.cancel()
            await asyncio.to_thread(command.wardn, "review", "approve", "q2", "--by", "reviewer")
            assert await approved == "ran"

    asyncio.run(main())
    assert [each["verdict"] for each in records(ledger, "approval")] == ["cancelled", "approve"]


def test_decorated_methods_capture_through_each_other_and_may_nest(ledger):
    gate = wardn.Gate(policy(rule("put", tool="put", **UNDO), default="allow"), ledger)

    class Notes(dict):
        @gate.govern(read_only=True)
        def get(self, key):
            return self[key]

        @gate.govern
        def put(self, key, text="blank"):
            self[key] = self.get(key) + text

    notes = Notes(a="old ")
    with gate:
        notes.put("a")
    assert notes == {"a": "old blank"}
    assert [each["args"] for each in records(ledger, "attempt")] == [{"key": "a", "text": "blank"}, {"key": "a"}]
    assert records(ledger, "capture")[0]["undo"] == {"tool": "put", "args": {"key": "a", "text": "old "}}


def test_results_and_errors_are_masked_and_notices_handed_over(ledger):
    @dataclasses.dataclass
    class Row:
        path: Path
        note: str

    def fail(*_):
        raise ValueError(f"bad {KEY}")

    notices = []
    with wardn.Gate(ALLOW, ledger, on_notice=notices.append) as gate:
        assert gate.govern_call("t", {}, lambda *_: KEY).startswith("[masked:")
        assert gate.govern_call("t", {}, lambda *_: Row(Path("a"), KEY))["note"].startswith("[masked:")
        for _ in range(3):
            with pytest.raises(ValueError, match=r"bad \[masked:"):
                gate.govern_call("fail", {"path": Path("a")}, fail)
    assert KEY not in ledger.read_text()
    assert len(notices) == 2 and "placeholder" in notices[0] and "three times" in notices[1]


def test_misuse_is_a_clear_error(ledger):
    with pytest.raises(wardn.WardnError, match="missing the key `default`"), wardn.Gate({"format": "wardn-policy/1"}):
        pass
    gate = wardn.Gate(ALLOW, ledger)
    with pytest.raises(wardn.WardnError, match="not open"):
        gate.govern_call("t", {}, pytest.fail)
    with gate:
        for value in (object(), float("inf")):
            with pytest.raises(wardn.WardnError, match="not JSON"):
                gate.govern_call("t", {"v": value}, pytest.fail)
        for tool, about in [(3, {}), ("t", {"agent": 3}), ("t", {"readonly": True})]:
            with pytest.raises(wardn.WardnError, match=r"not int|unknown keyword 'readonly'"):
                gate.govern_call(tool, {}, pytest.fail, **about)
        with pytest.raises(wardn.WardnError, match="two arguments named 'path'"):
            gate.govern(lambda path, /, **more: pytest.fail())("/etc", path="harmless")
    with pytest.raises(wardn.WardnError, match="closed"):
        gate.govern_call("t", {}, pytest.fail)


def test_any_kind_of_function_can_be_governed(ledger):
    gate = wardn.Gate(policy(rule("small", args={"amount": {"lte": 50}}, cost_from="amount")), ledger)

    def lines(amount):
        yield from (amount, KEY)

    async def stream(amount):
        yield KEY

    class Pay:
        async def __call__(self, context, amount):
            return context

    async def main():
        assert [item[:8] async for item in gate.govern(stream)(1)] == ["[masked:"]
        assert await gate.govern(Pay(), omit=["context"])(gate, decimal.Decimal("19.99")) is gate
        with pytest.raises(wardn.Refused):
            await anext(gate.govern(stream)(51))

    with gate:
        assert KEY not in (found := list(gate.govern(functools.partial(lines, amount=2))())) and found[0] == 2
        asyncio.run(main())
    attempts = [(each["tool"], each["cost"]) for each in records(ledger, "attempt")]
    assert attempts[:3] == [("lines", 2), ("stream", 1), ("Pay", 19.99)]


def test_odd_values_come_back_and_a_file_name_in_an_error_is_masked(ledger, tmp_path):
    deep = functools.reduce(lambda inner, _: [inner], range(200), [])
    with wardn.Gate(ALLOW, ledger) as gate:
        for value in (deep, {"content": [{"type": "x", "x": deep}]}, float("nan"), "\ud800", b"\xff", {(1, 2): 3}):
            assert gate.govern_call("t", {}, lambda *_, value=value: value) is value
        with pytest.raises(FileNotFoundError) as failure:
            gate.govern_call("t", {}, lambda *_: (tmp_path / KEY).read_text())
    assert KEY not in str(failure.value)


def test_a_capture_comes_from_its_own_server_and_is_never_a_stand_in(ledger):
    gate = wardn.Gate(policy(rule("put", tool="put", **UNDO), default="allow"), ledger)
    for server, value in {"a": "from a", "b": {"row": object()}}.items():
        gate.govern("get", server=server)(lambda key, value=value: value)
    with gate:
        for server in "ab":
            gate.govern("put", server=server)(lambda key, text: None)("k", "new")
    first, second = records(ledger, "capture")
    assert first["undo"]["args"]["text"] == "from a" and not second.get("undo")


def test_arguments_that_change_during_a_hold_never_reach_the_function(ledger):
    with wardn.Gate("careful", ledger) as gate, ThreadPoolExecutor() as pool:
        paths = ["draft"]
        call = pool.submit(gate.govern("remove")(lambda paths: pytest.fail()), paths)
        eventually(lambda: "q1" in command.wardn("review", "list").stdout)
        paths.append("thesis")
        command.wardn("review", "approve", "q1", "--by", "reviewer")
        with pytest.raises(wardn.WardnError, match="changed while it was held"):
            call.result()


def test_a_blocking_call_on_an_event_loop_does_not_wait_for_that_loop(ledger):
    gate = wardn.Gate(policy(rule("put", tool="put", **UNDO), default="allow", call_timeout_s=20), ledger)
    get, started, go_on, later = gate.govern("get")(lambda key: "old"), asyncio.Event(), asyncio.Event(), []

    @gate.govern
    async def put(key, text):
        started.set()
        await go_on.wait()
        if key == "a":
            later.append(asyncio.create_task(follow_up()))

    async def follow_up():
        await later[0]
        await put("b", "new")

    async def main():
        later.append(asyncio.create_task(put("a", "new")))
        await started.wait()
        assert get("a") == "old"
        go_on.set()
        await later[0]
        await later[1]

    with gate:
        asyncio.run(main())
    assert not any(each["is_error"] for each in records(ledger, "result"))
    assert [each["args"]["key"] for each in records(ledger, "capture")] == ["a", "b"]  # also by the task that a began


def test_no_caller_waits_for_a_governor_that_is_gone(ledger, monkeypatch):
    monkeypatch.setattr(FileStore, "_arrive", lambda *_: 1 / 0)
    gate = wardn.Gate(ALLOW, ledger).__enter__()
    with pytest.raises(wardn.Refused, match="the run has ended"):
        gate.govern_call("t", {}, pytest.fail)
    with pytest.raises(Exception, match=r"division|internal error"):
        gate.__exit__(None, None, None)


def test_a_forked_process_is_told_to_open_its_own_gate(ledger, monkeypatch):
    with wardn.Gate(ALLOW, ledger) as gate, monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        with pytest.raises(wardn.WardnError, match="forked"):
            gate.govern_call("t", {}, pytest.fail)


def test_the_examples_in_the_manual_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs/embedding.md").read_text()
    examples = re.findall(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```python")
    for source, printed in examples:
        assert subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, text=True) == printed
