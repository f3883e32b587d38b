"""Real clients of `wardn serve`: the official Python and TypeScript ones, and our own bridge."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from tests.support.client import allow_all, eventually, text_of
from tests.support.npm import npm_folder
from tests.support.sdk_client import WAYS, sdk_client
from tests.support.serve import Served
from tests.support.server import MODERN, received, scripted

TYPESCRIPT_SDK = "@modelcontextprotocol/sdk@1.32.3"
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
POLICY = allow_all(
    {"match": {"tool": "put"}, "disposition": "deny"}, {"match": {"tool": "delete"}, "disposition": "quarantine"}
)


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("serve"), {"kv": scripted()}, policy=POLICY) as gate:
        yield gate


@pytest.mark.parametrize("way", WAYS)
def test_the_python_sdk(gate, way):
    steps = []

    async def note(progress, total, message):
        steps.append(progress)

    async def use():
        async with sdk_client(gate.url, gate.token("python"), way) as client:
            assert (await client.call_tool("put", {})).is_error
            await client.call_tool("progress", {}, progress_callback=note)
            assert "accept" in (await client.call_tool("ask", {"params": FORM})).content[0].text
            assert (await client.read_resource("note://scripted/today")).contents[0].text == "read from scripted"

    asyncio.run(use())
    assert steps == [0, 1]


def test_the_typescript_sdk(gate):
    folder = npm_folder(TYPESCRIPT_SDK.rpartition("/")[2], TYPESCRIPT_SDK)
    script = Path(__file__).with_name("typescript_client.mjs").read_text()
    command = ["node", "--input-type=module", "-e", script, gate.url, gate.token("typescript")]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    seen = {"listed": True, "refused": True, "echo": '{"a": 1}', "answer": "accept"}
    assert [json.loads(line) for line in done.stdout.splitlines()] == [seen, seen], done.stderr


@pytest.mark.parametrize("version", ["2025-03-26", MODERN])
def test_the_bridge(gate, version):
    asking = {"capabilities": {"elicitation": {}}, "answer": lambda *_: {"action": "accept"}}
    with gate.bridge(gate.token("bridged"), version=version, **asking).start() as client:
        assert "echo" in client.tools()
        assert json.loads(text_of(client.call("echo", text="żółć\n😀"))) == {"text": "żółć\n😀"}
        assert "accept" in text_of(client.call("ask", params=FORM))
        client.write(b"{nonsense")
        assert client.reply(None)["error"]["code"] == -32700
        if version != MODERN:
            client.write([client.message("ping", id="a"), client.message("ping", id="b")])
            assert {reply["id"] for reply in client.take(lambda message: isinstance(message, list))} == {"a", "b"}
        held = client.begin("delete")
        eventually(lambda: gate.metric("open_holds") == 1)
        client.notify("cancelled", requestId=held)
        eventually(lambda: gate.metric("open_holds") == 0)
        client.begin("delete")
        eventually(lambda: gate.metric("open_holds") == 1)
        client.process.terminate()
        eventually(lambda: gate.metric("open_holds") == 0)


@pytest.mark.parametrize(("token", "complaint"), [("", "set WARDN_TOKEN"), ("wardn_wrong", "refused our token")])
def test_the_bridge_says_why_it_is_turned_away(gate, token, complaint):
    with gate.bridge(token) as client:
        assert complaint in client.request("initialize")["error"]["message"]
        assert client.process.wait(30) == 2
        assert complaint in client.stderr


def test_the_bridge_takes_no_policy_of_its_own(gate):
    assert "has its own" in gate.wardn("proxy", "--connect", gate.url, "--policy", "observe", expect=2).stderr


def test_the_bridge_outlives_a_restart_and_sends_no_call_twice(tmp_path):
    log = tmp_path / "kv.log"
    with Served(tmp_path, {"kv": scripted("--log", log)}) as gate, gate.bridge(gate.token("ada")).start() as client:
        running = client.begin("put", seconds=3600)
        eventually(lambda: received(log, "tools/call"))
        gate.kill()
        assert "outcome is unknown" in text_of(client.reply(running)["result"])
        assert "Nothing ran" in text_of(client.call("delete"))
        gate.start()
        assert text_of(client.call("echo")) == "{}"
        client.heard("notifications/tools/list_changed")
    assert [call["params"]["name"] for call in received(log, "tools/call")] == ["put", "echo"]
