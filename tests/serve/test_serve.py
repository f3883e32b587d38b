"""One gate that many tests share: who comes in, what is on the wire, and that agents stay apart."""

import json
import socket
import stat

import pytest

from tests.support.client import LEGACY, allow_all, eventually, text_of
from tests.support.serve import Agent, Served
from tests.support.server import MODERN, received, scripted

both_eras = pytest.mark.parametrize("version", [LEGACY, MODERN])
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    (folder / "tools.json").write_text(json.dumps([{"name": "routed", "inputSchema": REGION}]))
    policy = allow_all(
        {"match": {"tool": "delete"}, "disposition": "quarantine"},
        {"match": {"tool": "put", "agent": "intern"}, "disposition": "deny", "hide": True},
        budget={"max_calls": 100_000},
    )
    servers = {"kv": scripted("--era", "both", "--log", folder / "kv.log", "--define", folder / "tools.json")}
    flags = ["--allow-host", "gate.example", "--allow-origin", "https://app.example"]
    with Served(folder, servers, *flags, policy=policy) as gate:
        yield gate


def arrived(gate, key):
    return [call for call in received(gate.folder / "kv.log", "tools/call") if key in json.dumps(call)]


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN])
def test_a_quick_call_gets_plain_json_and_progress_gets_a_stream(gate, version):
    agent = gate.agent("ada", version)
    quick = agent.begin("echo", text="żółć 😀")
    assert quick.response.getheader("content-type") == "application/json"
    assert json.loads(text_of(quick.reply()["result"])) == {"text": "żółć 😀"}
    slow = agent.begin("progress")
    assert [slow.next()["params"]["progress"] for _ in range(2)] == [0, 1]
    assert text_of(slow.next()["result"]) == "done"
    assert slow.next() is None


def test_a_batch_is_judged_call_by_call(gate):
    calls = [
        {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {"name": name}} for name in ("echo", "put")
    ]
    replies = gate.agent("intern", "2025-03-26").post(calls).next()
    assert {reply["id"]: reply["result"].get("isError", False) for reply in replies} == {"echo": False, "put": True}


def test_a_token_is_printed_alone_stored_as_a_hash_and_works_at_once(gate):
    printed = gate.wardn("token", "add", "fresh").stdout
    token = printed.removesuffix("\n")
    assert token.split() == [token]
    assert Agent(gate, token, MODERN).start().call("put", key="by-fresh")
    for file in (gate.folder / "state" / "tokens").iterdir():
        assert token not in file.name + file.read_text()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    listed = json.loads(gate.wardn("token", "list", "--json").stdout)
    assert ("fresh", "agent") in [(holder["name"], holder["role"]) for holder in listed]
    assert "already has a token" in gate.wardn("token", "add", "fresh", expect=2).stderr
    record = eventually(lambda: [record for record in gate.records() if "by-fresh" in json.dumps(record)])[0]
    assert record["agent"] == "fresh"


@pytest.mark.parametrize("token", ["", "wardn_unknown", "ż".encode().decode("latin-1")])
def test_nobody_comes_in_without_a_token(gate, token):
    refused = Agent(gate, token, MODERN).start().begin("put", key="unwelcome")
    assert refused.status == 401
    assert refused.response.getheader("www-authenticate").startswith("Bearer")
    assert not arrived(gate, "unwelcome")


@both_eras
def test_revoking_ends_streams_and_holds(gate, version):
    agent = gate.agent(f"leaver-{version}", version)
    stream, held = agent.listen(), agent.begin("delete", key="revoked")
    assert held.next()["method"] == "notifications/progress"
    gate.wardn("token", "revoke", f"leaver-{version}")
    assert agent.begin("echo").status == 401
    assert stream.next() is None
    eventually(lambda: gate.metric("open_holds") == 0)
    assert not arrived(gate, "revoked")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.example"}, 421),
        ({"host": "localhost.other.example"}, 421),
        ({"host": "other.example@localhost"}, 421),
        ({"host": "GATE.example:443"}, 200),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "http://other.example", "host": "other.example"}, 421),
        ({"origin": "http://localhost:PORT"}, 200),
        ({"origin": "https://app.example"}, 200),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "application/json; charset=utf-8", "accept": "application/json"}, 200),
    ],
)
def test_host_origin_and_type(gate, headers, status):
    headers = {name: value.replace("PORT", str(gate.port)) for name, value in headers.items()}
    assert gate.agent("ada", MODERN).send("tools/list", headers=headers).status == status


def test_only_an_allowed_origin_passes_a_preflight(gate):
    def allowed(origin):
        return gate.http("OPTIONS", "/mcp", None, {"origin": origin}).response.getheader("access-control-allow-origin")

    assert allowed("https://app.example") == "https://app.example"
    assert allowed("https://other.example") is None


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"mcp-param-region": "=?base64?xbxvbmE=?="}, 200),
        ({"mcp-param-region": "west"}, 400),
        ({"mcp-param-region": "=?base64?%%?="}, 400),
        ({}, 400),
        ({"mcp-param-region": "=?base64?xbxvbmE=?=", "mcp-name": "echo"}, 400),
        ({"mcp-param-region": "=?base64?xbxvbmE=?=", "mcp-method": None}, 400),
    ],
)
def test_routing_headers_must_say_what_the_body_does(gate, headers, status):
    sent = gate.agent("ada", MODERN).send("tools/call", {"name": "routed", "arguments": {"region": "żona"}}, headers)
    assert sent.status == status
    assert sent.next().get("error", {}).get("code") == (None if status == 200 else -32020)


@both_eras
@pytest.mark.parametrize(
    "body", [b"", b"{", b"7", b"[]", b'{"id":1}', b"[" * 100_000, b"\xff"], ids=lambda body: str(body[:9])
)
def test_a_malformed_message_gets_an_error_and_the_session_goes_on(gate, version, body):
    agent = gate.agent("ada", version)
    refused = agent.post(body)
    assert (refused.status, refused.next()["error"]["code"]) in ((400, -32700), (400, -32600))
    assert text_of(agent.call("echo")) == "{}"


def test_what_is_not_http_or_too_large_is_refused(gate):
    with socket.create_connection(("127.0.0.1", gate.port)) as raw:
        raw.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 400")
    assert gate.http("GET", "/healthz", None, {"x-long": "a" * 140_000}).status == 431
    large = gate.agent("ada").post(b" " * (65 << 20))
    assert (large.status, large.next()["error"]["message"]) == (413, "a request may be at most 64 MB")


def test_a_session_is_its_tokens_alone_and_can_be_ended(gate):
    ada, bob = gate.agent("ada"), gate.agent("bob")
    assert bob.send("ping", headers={"mcp-session-id": ada.headers["mcp-session-id"]}).status == 404
    assert ada.send("ping", headers={"mcp-session-id": None}).status == 400
    assert ada.send("ping", headers={"mcp-protocol-version": "1999-01-01"}).status == 400
    stream = ada.listen()
    assert gate.http("DELETE", "/mcp", None, ada.headers).status == 200
    assert stream.next() is None
    assert ada.send("ping").status == 404


@both_eras
def test_each_agent_sees_its_own_tools(gate, version):
    assert "put" in gate.agent("ada", version).tools()
    assert "put" not in gate.agent("intern", version).tools()


def test_equal_ids_and_tokens_stay_with_their_agents(gate):
    agents = {name: gate.agent(name) for name in ("ada", "bob")}
    calls = {name: agent.begin("progress", message=name) for name, agent in agents.items()}
    for name, call in calls.items():
        assert [message["params"]["message"] for message in iter(call.next, None) if "params" in message] == [name] * 2


def test_a_question_goes_to_the_agent_whose_call_asked(gate):
    ada, bob = (gate.agent(name, capabilities={"elicitation": {}}) for name in ("ada", "bob"))
    asked = ada.begin("ask", params={"message": "for ada"})
    question = asked.next()
    assert question["params"]["message"] == "for ada"
    for agent, action in ((bob, "decline"), (ada, "accept")):
        assert agent.post({"jsonrpc": "2.0", "id": question["id"], "result": {"action": action}}).status == 202
    assert json.loads(text_of(asked.reply()["result"])) == [{"action": "accept"}]


@both_eras
def test_a_list_change_reaches_listeners(gate, version):
    agent = gate.agent("ada", version)
    stream = agent.listen()
    agent.call("define", tool={"name": f"new-{version}", "inputSchema": {"type": "object"}})
    assert stream.next()["method"] == "notifications/tools/list_changed"
    stream.close()


@both_eras
def test_the_hold_of_an_agent_that_vanished_is_cancelled(gate, version):
    held = gate.agent("ada", version).begin("delete", key="vanished")
    held.next()
    assert gate.metric("open_holds") == 1
    held.close()
    eventually(lambda: gate.metric("open_holds") == 0)
    assert not arrived(gate, "vanished")


@both_eras
def test_a_closed_response_cancels_a_running_call_only_in_the_modern_era(gate, version):
    before = len(received(gate.folder / "kv.log", "notifications/cancelled"))
    running = gate.agent("ada", version).begin("put", key=f"left-{version}", until=f"go-{version}")
    eventually(lambda: arrived(gate, f"left-{version}"))
    running.close()
    if version != MODERN:
        gate.agent("ada").call("echo")  # by then the gate has seen the close
        assert gate.metric("running_calls") == 1
        (gate.folder / f"go-{version}").touch()
    eventually(lambda: gate.metric("running_calls") == 0)
    eventually(lambda: len(received(gate.folder / "kv.log", "notifications/cancelled")) - before == (version == MODERN))


def test_an_agent_that_does_not_read_stalls_nobody(gate):
    stuck = gate.agent("sleeper").begin("big", size=20_000_000)
    assert stuck.status == 200
    assert text_of(gate.agent("ada").call("echo")) == "{}"
    assert len(text_of(stuck.reply()["result"])) == 20_000_000 // 12 * 12


def test_only_a_reviewers_token_reviews_and_it_names_the_reviewer(gate):
    held = gate.agent("ada").begin("delete", key="reviewed")
    held.next()
    reviewer, connect = gate.token("rita", "reviewer"), ["--connect", gate.url]
    assert "403" in gate.wardn("review", "list", *connect, token=gate.token("ada"), expect=2).stderr
    assert Agent(gate, reviewer, MODERN).start().begin("echo").status == 403
    id = f"q{gate.metric('attempts_total'):.0f}"
    gate.wardn("review", "approve", id, "--by", "someone-else", *connect, token=reviewer)
    assert text_of(held.reply()["result"]) == "deleted"
    eventually(lambda: any((record.get("by"), record.get("proved")) == ("rita", True) for record in gate.records()))
    assert "someone-else" not in json.dumps(gate.records())


@both_eras
def test_trace_context_reaches_the_server_and_the_token_does_not(gate, version):
    trace = {"traceparent": f"00-{'4' * 32}-{'1' * 16}-01", "tracestate": "a=b"}
    agent = gate.agent("ada", version)
    agent.send("tools/call", {"name": "echo", "arguments": {"key": f"in-header-{version}"}}, trace).reply()
    in_body = {"name": "echo", "arguments": {"key": f"in-body-{version}"}, "_meta": trace}
    agent.send("tools/call", in_body, {"traceparent": f"00-{'9' * 32}-{'9' * 16}-01"}).reply()
    for way in ("header", "body"):
        assert trace.items() <= arrived(gate, f"in-{way}-{version}")[0]["params"]["_meta"].items()
    assert gate.token("ada") not in (gate.folder / "kv.log").read_text() + gate.log


def test_health_metrics_and_logs(gate):
    before = gate.metric('calls_total{verdict="refused"}'), gate.metric("call_seconds_count")
    gate.agent("intern").call("put")
    assert gate.metric('calls_total{verdict="refused"}') == before[0] + 1
    assert gate.metric("call_seconds_count") == before[1] + 1
    assert gate.metric('budget_max{budget="run",limit="max_calls"}') == 100_000
    assert gate.metric('server_up{server="kv"}') == 1
    assert gate.http("GET", "/healthz", None, {"host": "probe"}).next() == {
        "status": "ok",
        "servers": 1,
        "servers_up": 1,
    }
    assert all({"level", "event", "timestamp"} <= line.keys() for line in gate.lines())


def test_metrics_need_a_token_from_afar(gate):
    afar = {"host": "gate.example"}
    assert gate.http("GET", "/metrics", None, afar).status == 401
    for header in ("x-forwarded-for", "x-real-ip", "via"):
        assert gate.http("GET", "/metrics", None, {header: "192.0.2.1"}).status == 401
    with socket.create_connection(("127.0.0.1", gate.port)) as plain_nginx:
        plain_nginx.sendall(b"GET /metrics HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 401 " in plain_nginx.recv(20)
    assert gate.http("GET", "/metrics", None, afar | {"authorization": f"Bearer {gate.token('ada')}"}).status == 200


def test_status_shows_servers_budgets_and_holds_here_and_from_afar(gate):
    held = gate.agent("ada").begin("delete", key="shown")
    held.next()
    afar = gate.wardn("status", "--connect", gate.url, token=gate.token("rita", "reviewer")).stdout
    assert all(part in afar for part in ("kv: up", "of 100000 left", "shown"))
    [run] = json.loads(gate.wardn("status", "--json").stdout)["runs"]
    assert (run["door"], run["servers"], run["holds"][0]["agent"]) == ("serve", {"kv": "up"}, "ada")
    held.close()
    eventually(lambda: gate.metric("open_holds") == 0)
