"""What crosses the gate arrives as it was sent, and what is malformed costs one reply and nothing more."""

import json

import pytest

from tests.support.client import allow_all, eventually, text_of
from tests.support.server import received, scripted

SECRET = "hunter2-and-then-some"
DENY = {"match": {"tool": "delete"}, "disposition": "deny"}
FORBIDDEN = {"match": {"tool": "put", "args": {"key": {"equals": "forbidden"}}}, "disposition": "deny"}
TYPED = {
    "name": "typed",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
    "_meta": {"vendor/colour": "red"},
    "novel": [1],
}


@pytest.fixture(scope="module")
def client(lasting_proxy):
    def servers(folder):
        (folder / "tools.json").write_text(json.dumps([TYPED]))
        return {
            "a": scripted("--log", "a.log", "--banner", "--page", 7, "--define", "tools.json", env={"TOKEN": SECRET}),
            "b": scripted("--log", "b.log", "--only", "ask", "env", "sleep", prefix="b"),
        }

    with lasting_proxy(servers, policy=allow_all(DENY, FORBIDDEN), capabilities={"elicitation": {}}) as client:
        yield client
        assert SECRET not in client.stderr


def calls(client, server="a"):
    return [message["params"] for message in received(client.folder / f"{server}.log", "tools/call")]


def raw_reply(client, body, **more):
    return client.call("raw", latin1=(b'{"jsonrpc":"2.0","id":$ID,"result":%b}' % body).decode("latin-1"), **more)


def test_each_reply_has_its_own_id_and_type(client):
    ids = [1, "1", 0, "", -5, 2**70]
    client.write(
        b"\n".join(
            json.dumps(client.message("tools/call", {"name": "echo", "arguments": {"id": id}}, id)).encode()
            for id in ids
        )
    )
    for id in ids:
        assert json.loads(text_of(client.reply(id)["result"])) == {"id": id}


def test_all_pages_are_listed_with_unknown_fields_and_a_banner_is_skipped(client):
    tools = client.tools()
    assert {"echo", "freeze", "b__ask"} <= tools.keys()
    assert tools["typed"] == TYPED
    eventually(lambda: "[a] Welcome" in client.stderr)


def test_meta_and_unknown_fields_pass_both_ways(client):
    result = {"content": [], "_meta": {"vendor/x": 1}, "novel": {"deep": [None]}}
    params = {"name": "result", "arguments": {"result": result}, "_meta": {"traceparent": "00-ab"}, "extra": 5}
    assert client.request("tools/call", params)["result"] == result
    assert calls(client)[-1] == params


def test_a_flood_on_stderr_is_drained_and_masked(client):
    assert text_of(client.call("stderr", line="x" * 1000, times=1000)) == "written"
    client.call("raw", latin1='{"id":$ID,"result":{"content":[]}}')
    client.call("stderr", line=f"the token is {SECRET}")
    eventually(lambda: "[a] the token is [masked:" in client.stderr)


def test_a_huge_result_arrives_whole(client):
    assert text_of(client.call("big", size=24_000_000)) == "lorem ipsum " * 2_000_000


def test_text_written_one_byte_at_a_time(client):
    body = '{"content":[{"type":"text","text":"żółć 😀"}]}'.encode()
    assert text_of(raw_reply(client, body, slowly=True)) == "żółć 😀"
    eventually(lambda: "żółć 😀" in (client.folder / "run.jsonl").read_text())


@pytest.mark.parametrize(
    ("value", "expected"), [(rb'"\ud83d"', "\ud83d"), (b"NaN", None), (b'"\xff"', "\ufffd"), (b"[1,\r2]", [1, 2])]
)
def test_results_that_strict_parsers_refuse(client, value, expected):
    assert raw_reply(client, b'{"content":[],"odd":%b}' % value)["odd"] == expected


@pytest.mark.parametrize(
    "body",
    [
        b'{"x":%b}' % (b"[" * 200 + b"]" * 200),
        b'{"x":%b}' % (b"[" * 200_000 + b"]" * 200_000),
        b'{"broken',
        b"7",
    ],
    ids=["deep", "very deep", "broken", "no object"],
)
def test_an_unusable_result_fails_its_call_alone(client, body):
    assert raw_reply(client, body)["isError"]
    assert text_of(client.call("echo")) == "{}"


@pytest.mark.parametrize("stray", ['saved user {"name":"a","id":$ID}', '{"level":"error","id":$ID,"msg":"saved"}'])
def test_a_stray_print_with_an_id_in_it_is_no_reply(client, stray):
    reply = '{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}'
    assert client.call("raw", latin1=f"{stray}\n{reply}") == {"content": []}
    eventually(lambda: stray[:12] in client.stderr)


@pytest.mark.parametrize("code", ["9" * 5000, '"E42"', "null"], ids=["huge", "text", "null"])
def test_an_error_with_an_unusable_code_is_still_answered(client, code):
    line = f'{{"id":$ID,"error":{{"code":{code},"message":"no"}}}}'
    reply = client.request("tools/call", {"name": "raw", "arguments": {"latin1": line}})
    assert reply["error"] == {"code": -32603, "message": "no"}


def test_a_large_result_nested_just_short_of_the_parsers_limit_gets_an_answer(client):
    for depth in (300, 900, 960):
        nested = b"[" * depth + b'"%b"' % SECRET.encode() + b"]" * depth
        body = b'{"content":[],"padding":"%b","structuredContent":{"x":%b}}' % (b"x" * 70_000, nested)
        assert raw_reply(client, body)["isError"]


def test_messages_over_the_size_limit(client):
    client.write(b'{"jsonrpc":"2.0","method":"tools/call","params":{"x":"%b"},"id":"huge"}' % (b"x" * (64 << 20)))
    assert "larger than 64 MB" in client.reply("huge")["error"]["message"]
    assert "larger than 64 MB" in text_of(client.call("big", size=65 << 20))


@pytest.mark.parametrize(
    ("line", "id", "code"),
    [
        (b"not json", None, -32700),
        (b'{"id":7,"method":"tools/call","params":{', 7, -32700),
        (b"[]", None, -32600),
        (b'"text"', None, -32600),
        (b'{"id":7}', 7, -32600),
        (b'{"id":null,"method":"tools/call","params":{"name":"put"}}', None, -32600),
        (b'{"id":true,"method":"tools/call","params":{"name":"put"}}', None, -32600),
        (b'{"id":7,"Method":"tools/call","params":{"name":"put"}}', 7, -32600),
        (b'{"id":7,"method":"Tools/Call","params":{"name":"put"}}', 7, -32601),
        (b'{"id":7,"method":"tools/call","params":["put"]}', 7, -32602),
        (b'{"id":7,"method":"tools/call","params":{"name":["put"]}}', 7, -32602),
        (b'{"id":7,"method":"tools/call","params":{"name":"put","arguments":"{}"}}', 7, -32602),
        (b'{"id":7,"method":"tools/call","params":{"name":"echo","Name":"delete"}}', 7, -32602),
        ('{"id":7,"method":"tools/call","params":{"name":"put","argumentſ":{}}}'.encode(), 7, -32602),
        (b'{"id":7,"method":"tools/call","params":{"name":"put","requestState":"made up"}}', 7, -32602),
        (b'{"id":7,"method":"tools/list","params":{"cursor":"made up"}}', 7, -32602),
        pytest.param(b'{"id":7,"method":"tools/call","params":%b}' % (b"[" * 200 + b"]" * 200), 7, -32600, id="deep"),
        pytest.param(b'{"id":7,"method":"tools/call","params":%b}' % (b"[" * 10**6), 7, -32600, id="very deep"),
    ],
)
def test_a_malformed_message_gets_an_error_and_reaches_no_server(client, line, id, code):
    before = len(calls(client))
    client.write(line)
    assert client.reply(id)["error"]["code"] == code
    client.call("echo")
    assert len(calls(client)) == before + 1


def test_no_shape_reaches_a_tool_unjudged(client):
    before = len(calls(client))
    client.write({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "delete"}})
    client.write(b'{"id":1,"method":"tools/call","params":{"name":"echo","name":"delete"}}')
    client.write(b'{"id":2,"method":"tools/call","params":{"name":"put","arguments":{"key":"a","key":"forbidden"}}}')
    client.write(b'{"id":3,"method":"tools/call","params":{"name":"put","arguments":{"key":"forbidden","key":"a"}}}')
    client.write(b'{"id":4,"method":"ping","Method":"tools/call","params":{"name":"delete"}}')
    assert [client.reply(id)["result"].get("isError") for id in (1, 2, 3, 4)] == [True, True, None, None]
    assert client.call("put", key="a", KEY="forbidden")["isError"]
    assert client.call("typed", Path="/etc")["isError"]
    assert client.call("no such tool")["isError"]
    assert calls(client)[before:] == [{"name": "put", "arguments": {"key": "a"}}]
    assert b"forbidden" not in (client.folder / "a.log").read_bytes()


def test_a_batch_is_judged_call_by_call(client):
    batch = [client.message("tools/call", {"name": name}, name) for name in ("echo", "delete")]
    client.write([*batch, {"method": "notifications/unknown"}, 5])
    replies = {reply["id"]: reply for reply in client.take(lambda message: isinstance(message, list))}
    assert text_of(replies["echo"]["result"]) == "{}"
    assert replies["delete"]["result"]["isError"]
    assert replies[None]["error"]["code"] == -32600


def test_progress_logs_questions_and_errors_come_back_masked(client):
    client.request(
        "tools/call", {"name": "progress", "arguments": {"message": SECRET}, "_meta": {"progressToken": "t"}}
    )
    seen = [client.heard("notifications/progress")["params"] for _ in range(2)]
    assert [(note["progressToken"], note["progress"]) for note in seen] == [("t", 0), ("t", 1)]
    client.call("say", data={"token": SECRET})
    id = client.begin("ask", params={"message": SECRET})
    seen += [client.heard("notifications/message"), question := client.heard("elicitation/create")]
    client.write({"id": question["id"], "result": {}})
    client.reply(id)
    seen.append(client.request("tools/call", {"name": "fail", "arguments": {"message": SECRET}})["error"])
    assert seen[-1]["code"] == -32000
    assert all("[masked:" in json.dumps(message) and SECRET not in json.dumps(message) for message in seen)


def test_a_cancellation_reaches_only_its_server_under_that_servers_id(client):
    id = client.begin("b__sleep")
    [sent] = eventually(lambda: received(client.folder / "b.log", "tools/call")[-1:] if calls(client, "b") else None)
    client.notify("cancelled", requestId=id)
    [heard] = eventually(lambda: received(client.folder / "b.log", "notifications/cancelled"))
    assert heard["params"]["requestId"] == sent["id"] != id
    assert not received(client.folder / "a.log", "notifications/cancelled")


def test_two_servers_questions_each_get_their_own_answer(client):
    ids = {name: client.begin(name, params={"message": name}) for name in ("ask", "b__ask")}
    questions = [client.heard("elicitation/create") for _ in ids]
    for question in reversed(questions):
        client.write({"id": question["id"], "result": {"for": question["params"]["message"]}})
    for name, id in ids.items():
        assert json.loads(text_of(client.reply(id)["result"])) == [{"for": name}]


def test_each_server_has_its_own_environment(client):
    assert text_of(client.call("env", name="TOKEN")).startswith("[masked:")
    assert text_of(client.call("env", name="PATH"))
    assert text_of(client.call("b__env", name="TOKEN")) == ""
