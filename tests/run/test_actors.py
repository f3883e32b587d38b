"""What the channels promise: order, a limit on running calls, and that slow work delays only those who wait for it."""

import json
import sys
import threading
from unittest import mock

import msgspec
import pytest
import trio
from trio.testing import wait_all_tasks_blocked as settled

import wardn
from tests.support import kv_server
from tests.support.client import allow_all, eventually, proxy, text_of
from tests.support.door import FakeTicket, SimulatedWorkers, Store, open_door, records, said
from tests.support.policies import policy, rule
from tests.support.server import received, scripted
from wardn.core import commands, events, machine
from wardn.core.answers import LARGE_BYTES
from wardn.core.events import Cancelled
from wardn.core.records import Approval
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.wire import messages
from wardn.policy.calls import Call
from wardn.proxy.clients.session import Session
from wardn.proxy.opening import open_gateway
from wardn.run.settings import RunSettings

ALLOW = policy(default="allow")
KEY = "ghp_" + "k9Xw2Lq8Zt4Vb7Nc1Rm5Yh3Df6Gs0JpAeUio"
LARGE = "x " * LARGE_BYTES

# `wardn proxy`, whose syncs wait for as long as the file `slow` exists.
SLOW_DISK = """
import os, sys, time
from wardn.base import posix
from wardn.__main__ import main
slow, real = sys.argv.pop(1), posix.sync_data
def sync(fd):
    while os.path.exists(slow):
        open(slow + "-syncing", "w").close()
        time.sleep(0.01)
    real(fd)
posix.sync_data = sync
main()
"""


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "run.jsonl"


def test_events_and_commands_are_plain_data():
    for kind in {*events.Event.__args__, *commands.Command.__args__} - {commands.Keep}:  # which stays in the governor
        assert "CustomType" not in repr(msgspec.inspect.type_info(kind)), "msgspec could not store and read it"


async def test_no_cancel_overtakes_its_call_in_a_full_channel(ledger):
    async def approve(_hold):
        return "approve"

    async with open_door(policy(default="quarantine"), ledger, reviewer=approve) as door:
        tickets = [FakeTicket(door, Call("s", "put", {"n": number})) for number in range(1500)]
        for ticket in tickets:
            door.run.submit(ticket, ticket.call)
            door.run.post(Cancelled(ticket.id))
        await tickets[-1].done.wait()
    assert [ticket.seq for ticket in tickets] == list(range(1, 1501))
    assert {record["verdict"] for record in records(ledger, "approval")} == {"cancelled"}
    assert not door.server.seen


async def test_calls_past_the_running_limit_wait_their_turn(ledger, monkeypatch, autojump_clock):
    monkeypatch.setattr(machine, "MAX_RUNNING", 3)
    async with open_door(ALLOW, ledger) as door:
        tickets = [await door.start("get", {"delay": 10}) for _ in range(7)]
        await door.cancel(tickets[4])
        await settled()
        assert (await door.run.status())["running"] == len(door.server.seen) == 3
        await tickets[-1].done.wait()
        assert trio.current_time() == 20
    assert [ticket.forwarded for ticket in tickets] == [True] * 4 + [False] + [True] * 2


def test_the_python_door_keeps_to_the_running_limit(ledger, monkeypatch):
    monkeypatch.setattr(machine, "MAX_RUNNING", 2)
    running, most, pair = [], [], threading.Barrier(2)

    def work(_tool, _args):
        running.append(0)
        pair.wait(20)
        most.append(len(running))
        running.pop()

    with wardn.Gate(ALLOW, ledger) as gate:
        threads = [threading.Thread(target=gate.govern_call, args=("t", {}, work)) for _ in range(12)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert (len(most), max(most)) == (12, 2)


def test_a_call_made_by_a_running_call_does_not_wait_for_it_in_a_serial_run(ledger):
    with wardn.Gate(ALLOW, ledger, serial=True) as gate:
        assert gate.govern_call("outer", {}, lambda *_: gate.govern_call("inner", {}, lambda *_: "done")) == "done"


async def test_a_slow_sync_delays_only_the_write_and_what_follows_it_on_its_server(ledger, autojump_clock):
    document = policy(rule("ask", "quarantine", tool="drop"), default="allow")
    async with open_door(document, ledger, workers=SimulatedWorkers(lambda: 1.5)) as door:
        held, write = await door.start("drop"), await door.start("put", {"text": ""})
        behind, dropped = await door.start("get"), await door.start("put", {"text": "never"})
        await door.call("get", server="other")
        await door.cancel(dropped)
        await door.decide(held.seq, "deny")
        await held.done.wait()
        assert (trio.current_time(), write.forwarded, behind.forwarded) == (0, False, False)
        await behind.done.wait()
        assert (trio.current_time(), write.forwarded, dropped.forwarded) == (1.5, True, False)


def test_the_proxy_answers_a_ping_during_a_sync_and_sends_the_write_after_it(tmp_path):
    slow, log = tmp_path / "slow", tmp_path / "log"
    command = [sys.executable, "-c", SLOW_DISK, str(slow)]
    with proxy(tmp_path, {"a": scripted("--log", log)}, policy=allow_all(), command=command) as client:
        client.request("tools/list")
        slow.touch()
        write = client.begin("put", key="k", value="v")
        eventually((tmp_path / "slow-syncing").exists)
        assert client.request("ping")["result"] == {}
        assert "tools/call" not in json.dumps(received(log))
        slow.unlink()
        assert "isError" not in client.reply(write)["result"]
        assert text_of(client.call("echo")) == "{}"


@pytest.mark.parametrize("edited", [".env", "policy.json"])
async def test_reading_an_edited_file_does_not_make_the_governor_wait_for_a_sync(ledger, autojump_clock, edited):
    folder, workers = ledger.parent, SimulatedWorkers(lambda: 1.5)
    (folder / "policy.json").write_text(json.dumps(ALLOW))
    async with open_door(folder / "policy.json", ledger, workers=workers, project_folders=(str(folder),)) as door:
        write = await door.start("put", {"text": ""})
        await settled()
        with (folder / edited).open("a") as file:
            file.write("\n")
        await door.call("get", server="other")
        assert (trio.current_time(), write.forwarded) == (0, False)


async def test_a_slow_sync_of_what_rules_remember_delays_no_call(ledger, autojump_clock):
    document = policy(rule("r", "allow", tool="put") | {"remembers": {"keys": "$args.key"}}, default="allow")
    async with open_door(document, ledger, workers=SimulatedWorkers(lambda: 1.5)) as door:
        for key in "ab":  # the first makes the file, and the second is appended
            await door.call("put", {"key": key, "text": ""})
        for _ in range(30):
            with trio.fail_after(0.01):
                await door.call("get", server="other")
            await trio.sleep(0.1)


async def test_the_proxy_forgets_a_hold_that_ended_as_a_twin(ledger, monkeypatch):
    monkeypatch.setattr("wardn.proxy.gateway.HEARTBEAT_S", 0.01)
    spec = ServerSpec(name="kv", command=sys.executable, args=(kv_server.__file__,))
    async with open_gateway([spec], RunSettings(policy=policy(default="quarantine"), ledger=ledger)) as gateway:
        session = Session(gateway, "", mock.Mock(backlog=0))
        for id in (1, 2):
            session.receive(messages.request(id, "tools/call", {"name": "get"}))
        with trio.fail_after(30):
            while len(gateway.held) < 2:
                await trio.sleep(0.01)
            gateway.run.post(events.Decided(Approval(1, "approve", "ada"), twins=(2,)))
            await session.all_answered()
            while gateway.held:
                await trio.sleep(0.01)
    assert [record["verdict"] for record in records(ledger, "approval")] == ["approve", "twin"]


async def test_a_large_text_delays_only_its_own_agent(ledger, autojump_clock):
    async with open_door(ALLOW, ledger, workers=SimulatedWorkers(lambda: 9)) as door:
        large = await door.start("get", {"key": LARGE}, agent="a")
        after = await door.start("get", agent="a")
        other = await door.call("get", agent="b")
        assert trio.current_time() == 0
        await after.done.wait()
    assert (other.seq, large.seq, after.seq) == (1, 2, 3)


async def test_a_large_result_delays_no_other_and_is_recorded_even_if_the_run_ends(ledger, autojump_clock):
    async def server(_server, tool, args):
        return said(f"{LARGE} {KEY}" if args else "small")

    async with open_door(ALLOW, ledger, server, workers=SimulatedWorkers(lambda: 9)) as door:
        large = await door.start("get", {"key": "large"})
        await door.call("get")
        assert trio.current_time() == 0 and not large.done.is_set()
    assert ":1.1]" in large.text and KEY not in large.text
    assert [record.get("outcome") for record in records(ledger, "result")] == [None, None]


@pytest.mark.parametrize("padding", ["", LARGE], ids=["small", "large"])
async def test_secrets_in_arguments_are_numbered_by_the_calls_seq(ledger, padding):
    async with open_door(ALLOW, ledger, Store()) as door:
        await door.call("echo")
        reply = await door.call("echo", {"say": f"{KEY} {padding}", "other": ":2."})
    shown = records(ledger, "attempt")[1]["args"]
    assert shown == {"say": reply.answer.get("content")[0]["text"], "other": ":2."}
    assert shown["say"].split()[0].endswith(":2.1]")
