"""Remote servers behind `wardn proxy`: the official SDK's, and a mock for what goes wrong."""

import contextlib
import email.utils
import json
import stat
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from tests.support.client import LEGACY, eventually, proxy, text_of
from tests.support.command import WARDN, wardn
from tests.support.serve import Served
from tests.support.server import MODERN, scripted, text
from wardn.base.errors import WardnError
from wardn.mcp.client import open_server
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.oauth import store
from wardn.mcp.transports.oauth.login import log_in
from wardn.mcp.wire.http_headers import HEADER_MISMATCH


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_each_transport_with_its_own_headers(tmp_path, remote, version):
    servers = {
        "new": {"url": f"{remote}/open/mcp/", "headers": {"X-Team": "new"}},  # the SDK redirects from the slash
        "old": {"url": f"{remote}/old/sse", "headers": {"X-Team": "old"}, "type": "sse"},
        "guessed": {"url": f"{remote}/old/sse", "headers": {"X-Team": "guessed"}},
    }
    with proxy(tmp_path, servers, version=version) as client:
        eventually(lambda: len(client.tools()) == 6)
        for name in servers:
            call = {"name": f"{name}__count", "arguments": {"text": "żółć\u2028"}, "_meta": {"progressToken": name}}
            assert text_of(client.request("tools/call", call)["result"]) == "żółć\u2028 has 5"
            assert client.heard("notifications/progress")["params"]["progressToken"] == name
            headers = json.loads(text_of(client.call(f"{name}__headers")))
            assert headers["x-team"] == name
            assert headers.get("mcp-protocol-version") == (version if name == "new" else None)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_the_first_call_after_a_remote_server_is_back_reaches_it(tmp_path, version):
    (tmp_path / "far").mkdir()
    far = Served(tmp_path / "far", {"kv": scripted()}, "--no-auth")
    with far, proxy(tmp_path, {"far": {"url": far.url}}, version=version) as client:
        assert text_of(client.call("echo")) == "{}"
        far.kill()
        for _ in range(12):  # each failure doubles the pause
            assert client.call("echo")["isError"]
        far.start()
        assert text_of(client.call("echo")) == "{}"


def visit(url, _=None):
    httpx2.get(url, follow_redirects=True).raise_for_status()


def test_a_burst_of_calls_leaves_file_descriptors_for_the_rest(tmp_path):
    (far := tmp_path / "far").mkdir()
    with Served(far, {"kv": scripted()}, "--no-auth") as gate:
        few_files = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", *WARDN]
        with proxy(tmp_path, {"far": {"url": f"http://127.0.0.1:{gate.port}/mcp"}}, command=few_files) as agent:
            calls = [agent.message("tools/call", {"name": "echo", "arguments": {"n": n}}) for n in range(300)]
            agent.write("\n".join(map(json.dumps, calls)).encode())
            results = [agent.reply(call["id"])["result"] for call in calls]
    assert [text_of(result) for result in results if result.get("isError")] == []


def test_login_refresh_and_logging_in_again(tmp_path, remote):
    def login(paste):
        command = [*WARDN, "login", "guarded", "--no-browser"]
        with subprocess.Popen(
            command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            url = next(line.strip() for line in process.stdout if line.startswith("http"))
            if paste:
                print(httpx2.get(url).headers["location"], file=process.stdin, flush=True)
            else:
                visit(url)
            assert "Logged in to guarded" in process.stdout.read()
        assert process.returncode == 0

    url = f"{remote}/mcp"
    with proxy(tmp_path, {"guarded": {"url": url}}) as client:
        eventually(lambda: "wardn login guarded --servers" in client.stderr)
        login(paste=False)
        assert stat.S_IMODE(store.login_path(url).stat().st_mode) == 0o600
        eventually(client.tools)
        first = store.load(url)
        client.call("expire")
        calls = [client.begin("count", text="ab") for _ in range(8)]  # one refresh must serve them all
        assert {text_of(client.reply(id)["result"]) for id in calls} == {"ab has 2"}
        assert store.load(url).refresh_token != first.refresh_token
        client.call("expire", refresh_tokens_too=True)
        assert "wardn login guarded" in text_of(client.call("count", text="ab"))
        login(paste=True)
        eventually(lambda: text_of(client.call("count", text="ab")) == "ab has 2")
        token = store.load(url).access_token
        assert token not in text_of(client.call("headers"))
    assert token not in client.stderr + (tmp_path / "run.jsonl").read_text()
    wardn("login", "guarded", "--forget", cwd=tmp_path)
    assert store.load(url) is None


def spec_of(url):
    return ServerSpec(name="remote", transport="http", url=url)


async def test_a_token_is_refreshed_before_it_runs_out(remote):
    spec = spec_of(f"{remote}/mcp")
    login = log_in(spec, visit)
    login.stale_at = 0
    store.save(spec.url, login)
    async with open_server(spec) as server:
        sent = json.loads(text_of(await server.call_tool("headers", {})))["authorization"]
    assert sent == f"Bearer {store.load(spec.url).access_token}" != f"Bearer {login.access_token}"


def test_a_login_takes_only_its_own_answer(remote):
    def invite(url, arrived):
        answer = httpx2.get(url).headers["location"]
        assert httpx2.get(answer.replace("state=", "state=x")).status_code == 400
        assert arrived(f"{answer}&iss=https://other.example")

    with pytest.raises(WardnError, match="does not come from"):
        log_in(spec_of(f"{remote}/mcp"), invite)
    assert store.load(f"{remote}/mcp") is None


class Faulty(BaseHTTPRequestHandler):
    """A legacy server. Each tool names a way to go wrong."""

    def do_POST(self):
        state = self.server
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, tool = message["method"], message.get("params", {}).get("name")
        if self.path != "/mcp":
            return self.answer(state.redirect, "", {"location": "/mcp"})
        if state.upset.get(tool or method):
            state.seen.append((tool or method, time.monotonic()))
            return self.answer(*state.upset[tool or method].pop())
        if method == "initialize":
            state.session += 1
        elif self.headers["mcp-session-id"] != str(state.session):
            return self.answer(*state.forgotten)
        state.seen.append(tool or method)
        results = {
            "initialize": {"protocolVersion": LEGACY, "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "fine", "inputSchema": {"type": "object"}}]},
        }
        reply = {"jsonrpc": "2.0", "id": message.get("id"), "result": results.get(method, text("done"))}
        stream = {"content-type": "text/event-stream"}
        state.rest = f"data: {json.dumps(reply)}\n\n"
        if tool == "pretty":
            lines = "".join(f"data:{line}\r\n" for line in json.dumps(reply, indent=1).split("\n"))
            return self.answer(200, f"\ufeff: hello\r\n\r\nevent: other\r\ndata: 1\r\n\r\n{lines}\r\n", stream)
        faults = {
            "cut": (200, ": wait\n\n", stream),
            "poll": (200, "id: 7\nretry: 10\ndata:\n\n", stream),
            "proxy": (502, "<html>Bad gateway</html>"),
            "busy": (429, ""),
            "invalid": (400, "Server not initialized"),
            "absent": (404, ""),
            "seen": (302, "", {"location": "/mcp"}),
            "empty": (202, ""),
            "page": (200, "<html>Welcome</html>"),
            "moved": (307, "", {"location": f"http://localhost:{state.server_port}/mcp"}),
        }
        if tool != "drop":
            return self.answer(*faults.get(tool, (200, json.dumps(reply)) if "id" in message else (202, "")))
        return None

    def do_GET(self):
        if self.headers["last-event-id"] == "7":
            return self.answer(200, self.server.rest, {"content-type": "text/event-stream"})
        return self.answer(404, "")

    def do_DELETE(self):
        self.server.seen.append("DELETE")
        self.answer(200, "")

    def answer(self, status, body, headers=None):
        self.send_response(status)
        usual = {"content-type": "application/json", "mcp-session-id": self.server.session}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def faulty():
    with ThreadingHTTPServer(("127.0.0.1", 0), Faulty) as server:
        server.session, server.seen, server.forgotten = 0, [], (404, "")
        server.upset = {}  # by tool or method: the answers that it gets first, the last first
        server.spec = spec_of(f"http://127.0.0.1:{server.server_port}/mcp")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("tool", "complaint"),
    [
        ("drop", "lost its connection"),
        ("cut", "without an answer"),
        ("empty", "without an answer"),
        ("page", "without an answer"),
        ("proxy", "HTTP 502"),
        ("busy", "HTTP 429"),
        ("invalid", "HTTP 400"),
        ("absent", "HTTP 404"),
        ("seen", "HTTP 302"),
        ("moved", "points to http://localhost"),
    ],
)
async def test_a_call_that_gets_no_answer_fails_and_is_never_sent_again(faulty, tool, complaint):
    async with open_server(faulty.spec) as server:
        with pytest.raises(WardnError, match=complaint):
            await server.call_tool(tool, {})
        assert text_of(await server.call_tool("fine", {})) == "done"
    assert faulty.seen.count(tool) == 1


@pytest.mark.parametrize("tool", ["poll", "pretty"])
async def test_an_event_stream_is_resumed_and_read_in_any_spelling(faulty, tool):
    async with open_server(faulty.spec) as server:
        assert text_of(await server.call_tool(tool, {})) == "done"
    assert faulty.seen[-2:] == [tool, "DELETE"]


@pytest.mark.parametrize(
    "answer",
    [
        (404, ""),
        (400, '{"error":{"message":"Bad Request: No valid session ID provided"}}'),
        (400, '{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: Server not initialized"},"id":null}'),
        (401, "Unauthorized: Session not found"),
        (403, ""),
        (410, "Gone"),
        (422, "Unexpected message, expect initialize request"),
        (200, '{"jsonrpc":"2.0","error":{"code":-32001,"message":"Session expired"},"id":null}'),
        (200, 'event: message\ndata: {"error":"Session not found"}\n\n', {"content-type": "text/event-stream"}),
    ],
)
async def test_a_forgotten_session_is_made_again_with_its_subscriptions(faulty, answer):
    async with open_server(faulty.spec) as server:
        await server.link.call("resources/subscribe", {"uri": "a:b"})
        faulty.session, faulty.seen, faulty.forgotten = 100, [], answer
        assert text_of(await server.call_tool("fine", {})) == "done"
        assert faulty.seen == ["initialize", "notifications/initialized", "resources/subscribe", "fine"]


async def test_a_ping_may_be_refused_in_other_words_than_the_call(faulty):
    async with open_server(faulty.spec) as server:
        faulty.upset = {"fine": [(400, "Server not initialized")], "ping": [(404, "Session not found")]}
        assert text_of(await server.call_tool("fine", {})) == "done"


@pytest.mark.parametrize("status", [500, 503])
async def test_a_call_that_may_have_run_is_not_sent_to_the_new_session(faulty, status):
    async with open_server(faulty.spec) as server:
        faulty.session, faulty.seen, faulty.forgotten = 100, [], (status, "no such session")
        with pytest.raises(WardnError, match=f"HTTP {status}"):
            await server.call_tool("write", {})
        assert text_of(await server.call_tool("fine", {})) == "done"
        assert faulty.seen == ["initialize", "notifications/initialized", "fine"]


async def test_a_tool_s_own_error_about_a_session_is_its_answer(faulty):
    async with open_server(faulty.spec) as server:
        error = {"jsonrpc": "2.0", "id": 3, "error": {"code": -32000, "message": "no browser session"}}
        faulty.seen, faulty.upset = [], {"click": [(200, json.dumps(error))]}
        assert text_of(await server.call_tool("click", {})) == "no browser session"
        assert faulty.seen[1:] == ["ping"]


@pytest.mark.parametrize(("status", "again"), [(429, True), (503, False)])
async def test_retry_after_is_waited_out(faulty, status, again):
    async with open_server(faulty.spec) as server:
        faulty.seen, faulty.upset = [], {"write": [(status, "", {"retry-after": "0.3"})]}
        with contextlib.nullcontext() if again else pytest.raises(WardnError, match="HTTP 503"):
            await server.call_tool("write", {})
        await server.call_tool("fine", {})
        assert time.monotonic() - faulty.seen[0][1] >= 0.3
        assert faulty.seen[1:] == ["write", "fine"][not again :]


async def test_a_long_retry_after_fails_calls_unsent_also_on_a_new_connection(faulty):
    async with open_server(faulty.spec) as server:
        later = email.utils.formatdate(time.time() + 600, usegmt=True)
        faulty.seen, faulty.upset = [], {"write": [(429, "", {"retry-after": later})]}
        with pytest.raises(WardnError, match=r"no calls in the next (59\d|600) s"):
            await server.call_tool("write", {})
    with pytest.raises(WardnError, match="is busy"):
        async with open_server(faulty.spec):
            pass
    assert faulty.seen[1:] == ["DELETE"]


@pytest.mark.parametrize("status", [401, 403, 500, 502])
def test_a_legacy_server_may_refuse_discovery_in_any_way(tmp_path, faulty, status):
    faulty.upset = {"server/discover": [(status, "")] * 9}
    with proxy(tmp_path, {"old": {"url": faulty.spec.url}}, version=MODERN) as client:
        assert text_of(client.call("fine")) == "done"


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_a_modern_server_that_wants_a_login_says_so_though_it_refuses_initialize(tmp_path, faulty, version):
    refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": HEADER_MISMATCH, "message": "Missing header"}}
    faulty.upset = {"server/discover": [(401, "")] * 99, "initialize": [(400, json.dumps(refusal))] * 99}
    with proxy(tmp_path, {"new": {"url": faulty.spec.url}}, version=version) as client:
        eventually(lambda: "wardn login new" in client.stderr)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_within_the_origin_is_followed(faulty, status):
    faulty.redirect = status
    async with open_server(spec_of(f"{faulty.spec.url}/old")) as server:
        assert text_of(await server.call_tool("fine", {})) == "done"


def test_a_login_follows_a_redirect(remote):
    assert httpx2.post(f"{remote}/mcp/").status_code == 307
    assert log_in(spec_of(f"{remote}/mcp/"), visit).access_token


async def test_an_address_where_nothing_answers_is_named(faulty):
    faulty.shutdown()
    faulty.server_close()
    with pytest.raises(WardnError, match="server remote cannot be reached"):
        async with open_server(faulty.spec):
            pass


def test_a_server_that_wants_no_login_says_so(faulty):
    assert "asks for no login" in wardn("login", faulty.spec.url, expect=2).stderr


def test_a_login_to_a_malformed_address_is_refused():
    assert "no address of a server" in wardn("login", "http://127.0.0.1:99999/mcp", expect=2).stderr
