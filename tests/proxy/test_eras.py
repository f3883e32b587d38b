"""Every part of MCP, for clients and servers of different revisions."""

import json

import pytest

from tests.support.client import LEGACY, allow_all, eventually, proxy, text_of
from tests.support.server import IO, MODERN, received, scripted

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN]
CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}}
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"name": "x"}},
    "sampling/createMessage": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}},
    "roots/list": {"roots": [{"uri": "file:///srv/project"}]},
}
NAMES = {revision: "v" + revision.replace("-", "") for revision in REVISIONS}
each_server = pytest.mark.parametrize("server", NAMES.values())


@pytest.fixture(scope="module", params=REVISIONS)
def client(request, lasting_proxy):
    """A client of one revision, with a server of each behind the gate."""

    def servers(folder):
        eras = {name: ["--era", "modern"] if to == MODERN else ["--version", to] for to, name in NAMES.items()}
        return {name: scripted(*era, "--tasks", "--name", name, "--log", f"{name}.log") for name, era in eras.items()}

    options = {"capabilities": CAPABILITIES, "answer": lambda method, params: ANSWERS[method]}
    with lasting_proxy(servers, version=request.param, **options) as client:
        yield client


def test_the_greeting_is_in_the_clients_era(client):
    assert client.version in client.hello.get("supportedVersions", [client.hello.get("protocolVersion")])
    assert client.hello["capabilities"].keys() >= {"tools", "prompts", "resources", "completions", "logging"}
    assert all(f"Use {name} kindly." in client.hello["instructions"] for name in NAMES.values())


@each_server
def test_results_have_the_marks_of_the_clients_era_and_requests_those_of_the_servers(client, server):
    result = client.call(f"{server}__echo", a=1)
    assert result.pop("resultType", None) == ("complete" if client.version == MODERN else None)
    assert result == {"content": [{"type": "text", "text": '{"a": 1}'}]}
    sent = received(client.folder / f"{server}.log", "tools/call")[-1]["params"]
    assert (IO + "protocolVersion" in sent.get("_meta", {})) == (server == NAMES[MODERN])


def test_newer_kinds_of_content_are_recast_for_older_clients(client):
    blocks = [{"type": "audio", "data": "AA==", "mimeType": "audio/wav"}, {"type": "resource_link", "uri": "x:y"}]
    result = client.call(f"{NAMES[MODERN]}__result", result={"content": blocks, "structuredContent": [1]})
    expected = {"2024-11-05": ["resource", "text"], "2025-03-26": ["audio", "text"]}
    assert [block["type"] for block in result["content"]] == expected.get(client.version, ["audio", "resource_link"])
    assert ("structuredContent" in result) == (client.version == MODERN)
    assert text_of({"content": client.request("resources/read", {"uri": "x:y"})["result"]["contents"]}).endswith("0728")


@each_server
def test_resources_prompts_and_completions_find_their_server(client, server):
    for uri in (f"note://{server}/today", f"day://{server}/monday"):
        result = client.request("resources/read", {"uri": uri})["result"]
        assert result["contents"] == [{"uri": uri, "text": f"read from {server}"}]
        assert result.get("cacheScope") == ("private" if client.version == MODERN else None)
    prompt = client.request("prompts/get", {"name": f"{server}__greet"})["result"]
    assert prompt["messages"][0]["content"]["text"] == f"{server} greet"
    refs = [
        {"type": "ref/prompt", "name": f"{server}__greet"},
        {"type": "ref/resource", "uri": f"day://{server}/{{day}}"},
    ]
    for ref in refs:
        owner, seen = client.request("completion/complete", {"ref": ref})["result"]["completion"]["values"]
        assert (owner, json.loads(seen).get("name", "greet")) == (server, "greet")


def test_lists_are_merged_and_unknown_entries_are_errors(client):
    for method, key in [("resources", "resources"), ("resources/templates", "resourceTemplates"), ("prompts",) * 2]:
        assert len(client.request(f"{method}/list")["result"][key]) == len(REVISIONS)
    assert client.request("prompts/get", {"name": "none"})["error"]["code"] == -32602
    missing = client.request("resources/read", {"uri": "nowhere:x"})["error"]
    assert missing["code"] == (-32602 if client.version == MODERN else -32002)


@each_server
@pytest.mark.parametrize("method", ANSWERS)
def test_questions_reach_the_client(client, server, method):
    assert json.loads(text_of(client.call(f"{server}__ask", method=method, times=2))) == [ANSWERS[method]] * 2


@each_server
def test_log_messages_respect_the_level(client, server):
    meta = {IO + "logLevel": "warning"} if client.version == MODERN else {}
    if not meta:
        client.request("logging/setLevel", {"level": "warning"})
    for level in ("info", "error"):
        client.request("tools/call", {"name": f"{server}__say", "arguments": {"level": level}, "_meta": meta})
    assert client.heard("notifications/message")["params"]["level"] == "error"
    assert '"warning"' in (client.folder / f"{server}.log").read_text()


@each_server
def test_subscriptions(client, server):
    uri, modern = f"note://{server}/today", client.version == MODERN
    if modern:
        wanted = {"resourceSubscriptions": [uri], "toolsListChanged": True}
        stream = client.send("subscriptions/listen", {"notifications": wanted})
        assert client.heard("notifications/subscriptions/acknowledged")["params"]["notifications"] == wanted
    else:
        assert client.request("resources/subscribe", {"uri": uri})["result"] == {}
    meta = {"_meta": {IO + "subscriptionId": stream}} if modern else {}
    client.call(f"{server}__touch", uri=uri)
    assert client.heard("notifications/resources/updated")["params"] == {"uri": uri} | meta
    client.call(f"{server}__define", tool={"name": f"new-{server}", "inputSchema": {"type": "object"}})
    assert client.heard("notifications/tools/list_changed").get("params", {}) == meta
    assert f"new-{server}" in client.tools()
    if modern:
        client.notify("cancelled", requestId=stream)
    else:
        client.request("resources/unsubscribe", {"uri": uri})
    client.call(f"{server}__touch", uri=uri)
    assert not [message for message in client.inbox if message.get("method") == "notifications/resources/updated"]


@pytest.mark.parametrize("server", [NAMES[LEGACY], NAMES[MODERN]])
def test_a_tool_that_runs_only_as_a_task_works_for_any_client(client, server):
    question = {"method": "elicitation/create", "params": {"message": "?"}}
    if client.version == MODERN and server == NAMES[MODERN]:  # the client could have said that it takes tasks
        assert client.request("tools/call", {"name": f"{server}__job"})["error"]["code"] == -32021
        return
    assert json.loads(text_of(client.call(f"{server}__job", question=question))) == ANSWERS["elicitation/create"]


@pytest.mark.parametrize("server", [NAMES[LEGACY], NAMES[MODERN]])
def test_tasks(client, server):
    def start(**args):
        call = {"name": f"{server}__job", "arguments": args}
        if client.version != MODERN:
            return {"taskId": client.request("tools/call", call | {"task": {}})["result"]["task"]["taskId"]}
        capable = {IO + "clientCapabilities": CAPABILITIES | {"extensions": {IO + "tasks": {}}}}
        return {"taskId": client.request("tools/call", call | {"_meta": capable})["result"]["taskId"]}

    def reaches(task, status):
        return eventually(lambda: (state := client.request("tasks/get", task)["result"])["status"] == status and state)

    task = start(question={"method": "elicitation/create", "params": {"message": "?"}})
    if client.version == MODERN:
        [key] = reaches(task, "input_required")["inputRequests"]
        client.request("tasks/update", task | {"inputResponses": {key: ANSWERS["elicitation/create"]}})
        result = reaches(task, "completed")["result"]
    else:
        result = client.request("tasks/result", task)["result"]
        assert result["_meta"] == {IO + "related-task": task}
        assert task["taskId"] in [listed["taskId"] for listed in client.request("tasks/list")["result"]["tasks"]]
    assert json.loads(text_of(result)) == ANSWERS["elicitation/create"]

    task = start(seconds=3600)
    client.request("tasks/cancel", task)
    reaches(task, "cancelled")
    eventually(lambda: received(client.folder / f"{server}.log", "tasks/cancel"))
    assert client.request("tasks/get", {"taskId": "task-0"})["error"]["code"] == -32602


def test_rounds_are_charged_once_and_cannot_change_their_call(tmp_path):
    servers = {
        "new": scripted("--era", "modern", "--only", "ask"),
        "old": scripted("--only", "ask", "--probe", "crash"),
    }
    options = {"version": MODERN, "capabilities": {"elicitation": {}}}
    with proxy(tmp_path, servers, policy=allow_all(budget={"max_calls": 2}), **options) as client:
        for name in ("new__ask", "old__ask"):
            call = {"name": name, "arguments": {"times": 1}}
            asked = client.request("tools/call", call)["result"]
            more = {
                "requestState": asked["requestState"],
                "inputResponses": {key: {} for key in asked["inputRequests"]},
            }
            for swap in ({"arguments": {"times": 9}}, {"name": "other"}, {"requestState": "[]"}):
                assert client.request("tools/call", call | more | swap)["error"]["code"] == -32602
            assert text_of(client.request("tools/call", call | more)["result"]) == "[{}]"
            assert client.request("tools/call", call | more)["error"]["code"] == -32602
        assert "max_calls" in text_of(client.request("tools/call", call | {"inputResponses": {"q": {}}})["result"])

        wrong = client.request("tools/list", {"_meta": {IO + "protocolVersion": "2099-01-01"}})["error"]
        assert (wrong["code"], wrong["data"]) == (-32022, {"supported": [MODERN], "requested": "2099-01-01"})
        client.write({"id": "bare", "method": "tools/list"})
        assert client.reply("bare")["error"]["code"] == -32602
