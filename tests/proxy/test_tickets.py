"""What the governor asks of the MCP door besides forwarding: captures, approval at the client, and timeouts."""

import json

import pytest

from tests.support.client import LEGACY, allow_all, eventually, proxy, text_of
from tests.support.server import MODERN, received, scripted

RULES = [
    {"match": {"tool": "progress"}, "disposition": "quarantine"},
    {"match": {"path": "/srv/project/private/**"}, "disposition": "deny"},
    {
        "match": {"tool": "put"},
        "disposition": "allow",
        "capture": {"tool": "get", "args_from": {"key": "key"}},
        "inverse": {"tool": "delete", "args": {"key": "$args.key"}},
    },
]


@pytest.fixture(scope="module", params=[LEGACY, MODERN])
def client(request, lasting_proxy):
    def answer(method, params):
        return {"roots": [{"uri": "file:///srv/project"}]} if method == "roots/list" else client.verdict

    options = {"capabilities": {"elicitation": {}, "roots": {}}, "answer": answer, "version": request.param}
    policy = allow_all(*RULES, review={"elicit": True})
    with lasting_proxy(lambda _: {"a": scripted("--era", "both", "--log", "log")}, policy=policy, **options) as client:
        yield client


def test_a_relative_path_is_read_against_the_clients_roots_from_the_first_call(client):
    assert client.call("echo", path="private/key")["isError"]
    assert json.loads(text_of(client.call("echo", path="public/key"))) == {"path": "public/key"}


def test_a_capture_reads_from_the_same_server(client):
    assert text_of(client.call("put", key="k", value="v")) == "stored"
    sent = [message["params"] for message in received(client.folder / "log", "tools/call")[-3:]]
    assert [(call["name"], call["arguments"]["key"]) for call in sent] == [("get", "k"), ("put", "k"), ("get", "k")]


def test_the_person_at_the_client_decides_a_hold_and_progress_keeps_rising(client):
    for client.verdict in ({"action": "decline"}, {"action": "accept", "content": {"approve": False}}):
        assert client.call("progress")["isError"]
    client.verdict = {"action": "accept", "content": {"approve": True}}
    assert (
        text_of(client.request("tools/call", {"name": "progress", "_meta": {"progressToken": 7}})["result"]) == "done"
    )
    steps = [m["params"]["progress"] for m in client.inbox if m.get("method") == "notifications/progress"]
    assert len(steps) >= 3
    assert client.version == MODERN or steps == sorted(set(steps))  # each modern round counts afresh


def test_a_silent_call_times_out_and_its_server_is_told(tmp_path):
    with proxy(tmp_path, {"a": scripted("--log", "log")}, policy=allow_all(call_timeout_s=0.2)) as client:
        assert "timed out" in text_of(client.call("sleep"))
        eventually(lambda: received(tmp_path / "log", "notifications/cancelled"))
