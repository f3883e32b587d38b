"""Servers that fail, clients that leave, and what is left running afterwards."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.client import Client, allow_all, eventually, proxy, text_of
from tests.support.command import WARDN, wardn
from tests.support.server import received, scripted


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def records(folder):
    return [json.loads(line) for line in (folder / "run.jsonl").read_text().splitlines()]


def test_a_missing_or_crashing_server_costs_only_its_own_calls(tmp_path):
    servers = {"gone": {"command": "no-such-program"}, "quits": {"command": "false"}, "a": scripted("--log", "a.log")}
    with proxy(tmp_path, servers) as client:
        for _ in range(3):
            sleeping = client.begin("sleep")
            assert "server a exited with code 3" in text_of(client.call("crash"))
            assert client.reply(sleeping)["result"]["isError"]
            assert text_of(client.call("echo")) == "{}"
    sent = [message["params"]["name"] for message in received(tmp_path / "a.log", "tools/call")]
    assert sent == ["sleep", "crash", "echo"] * 3
    assert client.stderr.count("server gone cannot be started: No such file or directory") == 1
    assert "server quits exited with code 1" in client.stderr


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_descendant_outlives_the_proxy(tmp_path, ending):
    with proxy(tmp_path, {"a": scripted("--log", "a.log")}) as client:
        detaching = [False, True] if Path("/proc/self/environ").exists() else [False]
        pids = {pid for detach in detaching for pid in json.loads(text_of(client.call("spawn", detach=detach)))}
        assert all(map(is_running, pids))
        if ending == "end of input":
            assert client.close() == 0
        else:
            client.begin("freeze")
            eventually(lambda: "freeze" in (tmp_path / "a.log").read_text())
            client.process.send_signal(ending)
            assert client.process.wait() == (-ending if ending == signal.SIGKILL else 0)
    if ending == signal.SIGKILL:
        eventually(lambda: not any(map(is_running, pids)))
    else:
        assert not any(map(is_running, pids))
        assert records(tmp_path)[-1]["kind"] == "seal"


def test_piped_calls_keep_their_order_and_annotations_and_are_all_answered(tmp_path):
    """No handshake, no tool list, and the input ends before the server has even started."""
    rules = [{"match": {"effect": "read"}, "disposition": "allow"}, {"match": {"server": "kv"}, "disposition": "deny"}]
    (tmp_path / "policy.json").write_text(json.dumps(allow_all(*rules)))
    calls = [("sleep", {"seconds": 0.2}), ("put", {}), *(("echo", {"n": n}) for n in range(1500))]
    lines = [
        {"id": id, "method": "tools/call", "params": {"name": n, "arguments": a}} for id, (n, a) in enumerate(calls)
    ]
    (tmp_path / "input").write_text("\r\n".join(map(json.dumps, lines)))
    server = scripted("--log", "kv.log")
    with open(tmp_path / "input") as file:
        words = ["--policy", "policy.json", "--ledger", "run.jsonl", "--", server["command"], *server["args"]]
        done = wardn("proxy", *words, stdin=file, cwd=tmp_path)
    replies = {reply["id"]: reply["result"] for reply in map(json.loads, done.stdout.splitlines())}
    assert [id for id in range(len(calls)) if replies[id].get("isError")] == [1]
    sent = [(m["params"]["name"], m["params"]["arguments"]) for m in received(tmp_path / "kv.log", "tools/call")]
    assert sent == [calls[0], *calls[2:]]


def test_a_server_that_stops_reading_or_floods_stalls_no_other(tmp_path):
    servers = {"stuck": scripted("--only", "freeze", "put"), "a": scripted("--only", "echo", "say")}
    with proxy(tmp_path, servers) as client:
        open_calls = [client.begin("freeze"), *(client.begin("put", value="lorem " * 200_000) for _ in range(3))]
        assert text_of(client.call("echo")) == "{}"
        client.reading.clear()
        flood = client.begin("say", data="lorem " * 2000, times=2000)
        eventually(lambda: "said" in "".join(path.read_text() for path in tmp_path.glob("run.jsonl*")))
        client.reading.set()
        assert text_of(client.reply(flood)["result"]) == "said"
        assert 0 < len(client.inbox) < 1000
        for id in open_calls:
            client.notify("cancelled", requestId=id)


def test_a_call_is_refused_rather_than_queued_without_end_for_a_server_that_does_not_read(tmp_path):
    with proxy(tmp_path, {"stuck": scripted("--only", "freeze", "echo")}) as client:
        client.begin("freeze")
        ids = [client.begin("echo", value="lorem " * 4_000_000) for _ in range(4)]
        assert "is not reading its input" in text_of(client.reply(ids[-1])["result"])
        client.process.terminate()


def test_a_held_call_sends_progress_and_is_cancelled_at_the_end_of_input(tmp_path):
    server = scripted("--log", tmp_path / "a.log")
    with Client([*WARDN, "proxy", "--", server["command"], *server["args"]]).start() as client:
        client.send("tools/call", {"name": "put", "_meta": {"progressToken": 5}})
        beats = [client.heard("notifications/progress")["params"] for _ in range(2)]
        assert [(beat["progressToken"], beat["progress"]) for beat in beats] == [(5, 1), (5, 2)]
        assert text_of(client.call("echo")) == "{}"
    assert [message["params"]["name"] for message in received(tmp_path / "a.log", "tools/call")] == ["echo"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "name the servers"),
        (["--servers", "a.json", "--", "cat"], "not both"),
        (["--policy", "no", "--", "cat"], "policy"),
        (["--", "no-such-program"], "cannot be started"),
    ],
)
def test_bad_command_lines(words, complaint):
    assert complaint in wardn("proxy", *words, expect=2, stdin=subprocess.DEVNULL).stderr


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_closed_stream_is_not_mistaken_for_another_file(tmp_path, closed):
    server = scripted()
    calls = [("stderr", {"line": "hello"}), ("sleep", {"seconds": 0.3})]
    lines = [{"id": name, "method": "tools/call", "params": {"name": name, "arguments": args}} for name, args in calls]
    words = [*WARDN, "proxy", "--policy", "observe", "--ledger", "run.jsonl", "--", server["command"], *server["args"]]
    text = "\n".join(map(json.dumps, lines))
    subprocess.run(["sh", "-c", f'exec "$@" {closed}', "sh", *words], input=text, text=True, cwd=tmp_path, check=True)
    results = [record["is_error"] for record in records(tmp_path) if record.get("kind") == "result"]
    assert results == ([] if closed == "<&-" else [False, False])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_folder_whose_name_is_not_utf_8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    with proxy(
        folder, {"a": scripted()}, policy=allow_all({"match": {"path": "/*/x"}, "disposition": "quarantine"})
    ) as client:
        held = client.begin("echo", path="x")
        eventually(lambda: "q1" in wardn("review", "list").stdout)
        wardn("review", "approve", "q1", "--by", "ana")
        assert text_of(client.reply(held)["result"]) == '{"path": "x"}'
    wardn("replay", "--ledger", "run.jsonl", cwd=folder)


def test_a_tool_that_a_server_adds_is_announced_listed_and_callable(tmp_path):
    with proxy(tmp_path, {"a": scripted()}) as client:
        assert "fresh" not in client.tools()
        client.call("define", tool={"name": "fresh", "inputSchema": {"type": "object"}})
        client.heard("notifications/tools/list_changed")
        assert "fresh" in client.tools()
        assert text_of(client.call("fresh", a=1)) == '{"a": 1}'


def test_an_editors_servers_file_runs_as_saved(tmp_path):
    entries = {
        "my notes v1.2": scripted("--only", "env", env={"WHERE": "${env:HOME}"}),
        "other": scripted("--only", "env"),
        "off": {"command": "touch", "args": ["started"], "disabled": True},
    }
    text = '\ufeff{\r\n// mine\r\n"servers": {' + "".join(
        f'"{name}": {json.dumps(entry)},' for name, entry in entries.items()
    )
    (tmp_path / "mcp.json").write_text(text + "},\r\n}")
    env = os.environ | {"HOME": str(tmp_path)}
    with Client([*WARDN, "proxy", "--servers", "mcp.json"], cwd=tmp_path, env=env).start() as client:
        found = [text_of(client.call(name, name="WHERE")) for name in client.tools()]
    assert found == [str(tmp_path), ""]
    assert not (tmp_path / "started").exists()
