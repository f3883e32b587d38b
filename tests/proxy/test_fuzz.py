"""Valid messages with parts swapped for values of the wrong kind, from either side. The run must go on."""

import json
import random

import pytest

from tests.support.client import LEGACY, eventually, proxy, text_of
from tests.support.server import IO, MODERN, scripted

ODD = [None, True, 0, -1, 1.5, 10**30, "", "x", "\ud83d", [], [[]], [{}], {}, {"x": {}}, "task", "input_required"]
META = {"progressToken": 1, IO + "logLevel": "info", IO + "related-task": {"taskId": "t"}, IO + "subscriptionId": 1}
ROUNDS = 400
URI = "note://scripted/today"
FROM_CLIENT = {
    "initialize": {"protocolVersion": LEGACY, "capabilities": {"elicitation": {}}, "clientInfo": {"name": "x"}},
    "tools/call": {"name": "echo", "arguments": {"a": 1}, "task": {}, "inputResponses": {}, "requestState": None},
    "tools/list": {"cursor": None},
    "resources/read": {"uri": URI},
    "resources/subscribe": {"uri": URI},
    "resources/unsubscribe": {"uri": URI},
    "prompts/get": {"name": "greet", "arguments": {}},
    "completion/complete": {"ref": {"type": "ref/prompt", "name": "greet", "uri": URI}},
    "logging/setLevel": {"level": "info"},
    "subscriptions/listen": {"notifications": {"resourceSubscriptions": [URI], "taskIds": ["t"]}},
    "tasks/get": {"taskId": "t"},
    "notifications/cancelled": {"requestId": 1},
    "notifications/progress": {"progressToken": 1},
}
QUESTION = {"method": "elicitation/create", "params": {"mode": "url", "elicitationId": "e", "_meta": META}}
TOOL = {"name": "t", "inputSchema": {"properties": {"a": {}}}, "annotations": {"readOnlyHint": True}, "execution": {}}
FROM_SERVER = [
    {"result": {"content": [{"type": "resource_link", "uri": URI}], "structuredContent": {}, "isError": False}},
    {"result": {"resultType": "input_required", "inputRequests": {"q": QUESTION}, "requestState": "s"}},
    {"result": {"resultType": "task", "taskId": "t", "task": {"taskId": "t"}}},
    {"error": {"code": -32042, "message": "m", "data": {"elicitations": [{"elicitationId": "e"}]}}},
    QUESTION,
    *(
        {"id": None, "method": f"notifications/{name}", "params": {"level": "info", "uri": URI, "_meta": META} | more}
        for name in ("message", "progress", "cancelled", "resources/updated", "subscriptions/acknowledged")
        for more in [{"progressToken": 3, "progress": 1, "requestId": 0}]
    ),
]


def spoiled(value, chance):
    if chance.random() < 0.08:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {key: spoiled(item, chance) for key, item in value.items() if chance.random() > 0.04}
    return [spoiled(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("version", ["2024-11-05", MODERN])
def test_nothing_that_a_peer_sends_ends_the_run(tmp_path, version):
    chance = random.Random(version)
    servers = {era: scripted("--era", era, "--tasks") for era in ("legacy", "modern")}
    capabilities = {"elicitation": {"url": {}}, "extensions": {IO + "tasks": {}}}
    options = {"version": version, "capabilities": capabilities, "answer": lambda *_: chance.choice(ODD)}
    with proxy(tmp_path, servers, "--presence", "internal", **options) as client:
        for _ in range(ROUNDS):
            server = chance.choice(list(servers))
            body = json.dumps(spoiled({"id": "$ID"} | chance.choice(FROM_SERVER), chance)).replace('"$ID"', "$ID")
            client.begin(f"{server}__raw", latin1=body + '\n{"id":$ID,"result":{}}')
            if chance.random() < 0.05:
                client.begin(
                    f"{server}__define", tool={key: spoiled(part, chance) for key, part in TOOL.items()} | {"name": "t"}
                )
            method = chance.choice(list(FROM_CLIENT))
            message = client.message(method, FROM_CLIENT[method] | {"_meta": META})
            if method.startswith("notifications/"):
                del message["id"]
            if method != "initialize" or version != MODERN:
                client.write(spoiled(message, chance))

        def echoed():
            """While the server still asks questions of its own, a call may be answered with one."""
            reply = client.send("tools/call", {"name": "legacy__echo"})
            result = client.take(lambda m: isinstance(m, dict) and m.get("id") == reply)["result"]
            return "content" in result and result

        assert text_of(eventually(echoed)) == "{}"
        client.process.terminate()
