"""Starting and stopping: budgets that last, the drain, TLS and the limits."""

import datetime
import http.client
import json
import os
import random
import re
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.client import LEGACY, allow_all, eventually, proxy, text_of
from tests.support.command import wardn
from tests.support.serve import Agent, Served
from tests.support.server import MODERN, received, scripted

DEPLOY = Path(__file__).parents[2] / "docs" / "deploy.md"


def ran(result):
    return not result.get("isError")


def test_200_agents_race_for_50_writes(tmp_path):
    servers = {"kv": scripted("--log", tmp_path / "kv.log")}
    with Served(tmp_path, servers, policy=allow_all(budget={"max_writes": 50})) as gate:
        agents = [gate.agent(f"agent-{number}", MODERN if number % 2 else LEGACY) for number in range(200)]
        with ThreadPoolExecutor(200) as pool:
            results = list(pool.map(lambda agent: agent.call("put", key="k"), agents))
    assert sum(map(ran, results)) == len(received(tmp_path / "kv.log", "tools/call")) == 50
    assert len({record["agent"] for record in gate.records() if record.get("kind") == "attempt"}) == 200
    assert "200" in gate.wardn("replay", "--ledger", gate.ledger).stdout


def test_a_service_whose_ledger_is_cut_deleted_and_killed_spends_its_budget_once(tmp_path):
    servers, rng = {"kv": scripted("--log", tmp_path / "kv.log")}, random.Random(1)
    policy = allow_all({"match": {"tool": "delete"}, "disposition": "quarantine"}, budget={"max_writes": 60})
    with Served(tmp_path, servers, "--rotate-mb", 0.002, policy=policy) as gate:
        for _ in range(4):
            agent = gate.agent("ada")
            assert all(ran(agent.call("put", key="k")) for _ in range(5))
            os.unlink(gate.ledger)
            assert ran(agent.call("put", key="k")) and "has been put back" in gate.log
            pending = [agent.begin(tool, key="k") for tool in ("put", "put", "put", "delete", "put", "put")]
            time.sleep(rng.random() / 50)
            gate.kill()
            for each in pending:
                each.close()
            gate.start()
        agent = gate.agent("ada")
        while ran(agent.call("put", key="k")):
            pass
    calls = [json.loads(line) for line in gate.wardn("log", "--json", "--verdict", "allowed").stdout.splitlines()]
    assert len(received(tmp_path / "kv.log", "tools/call")) <= len(calls) == 60
    assert len(list(tmp_path.glob("run.part-*.jsonl"))) > 10 and "every decision" in gate.wardn("replay").stdout


def test_the_documented_budgets_hold_across_restarts_clean_or_not(tmp_path):
    policy = json.loads(re.search(r"```json\n(\{\n.*?)```", DEPLOY.read_text(), re.DOTALL)[1])
    gate = Served(tmp_path, {"shop": scripted("--only", "refund", "echo")}, policy=policy, ledger=None).with_clock()
    gate.later(-time.time() % 3600)  # so that no window turns in the middle
    with gate:
        assert ran(gate.agent("ada").call("refund", amount=300))
        gate.stop()
        (tmp_path / "servers.json").rename(tmp_path / "release-2.json")
        (tmp_path / "servers.json").symlink_to("release-2.json")
        bob = gate.start().agent("bob")
        assert [ran(bob.call("refund", amount=amount)) for amount in (200.01, 199.9)] == [False, True]
        assert all(ran(bob.call("echo")) for _ in range(60))
        gate.kill()
        ada, bob = gate.start().agent("ada"), gate.agent("bob")
        assert [ran(ada.call("refund", amount=amount)) for amount in (0.11, 0.1, 0.01)] == [False, True, False]
        assert sum(ran(bob.call("echo")) for _ in range(45)) == 39
        assert ran(ada.call("echo"))
        second = gate.wardn("serve", "--servers", "servers.json", "--listen", "127.0.0.1:0", expect=2)
        assert "another run is writing" in second.stderr
    gate.wardn("replay", "--ledger", gate.ledger)


def test_sigterm_lets_running_calls_end_and_nothing_new_begin(tmp_path):
    policy = allow_all({"match": {"tool": "delete"}, "disposition": "quarantine"})
    with Served(tmp_path, {"kv": scripted("--log", tmp_path / "kv.log")}, policy=policy) as gate:
        agent = gate.agent("ada", capabilities={"elicitation": {}})
        stream, held, running = agent.listen(), agent.begin("delete"), agent.begin("ask")
        held.next()
        question = running.next()
        gate.process.terminate()
        assert not ran(held.reply()["result"])
        assert gate.http("GET", "/healthz").status == 503
        assert not ran(agent.call("put"))
        agent.post({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}).next()
        assert "accept" in text_of(running.reply()["result"])
        assert stream.next() is None
        assert gate.process.wait(30) == 0
    assert [call["params"]["name"] for call in received(tmp_path / "kv.log", "tools/call")] == ["ask"]
    assert gate.records()[-1]["kind"] == "seal"


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_call_that_is_away_between_rounds_may_end_during_the_drain(tmp_path, era):
    with Served(tmp_path, {"kv": scripted("--era", era)}) as gate:
        agent = gate.agent("ada", MODERN, capabilities={"elicitation": {}})
        reply = agent.begin("ask", times=2).reply()["result"]
        gate.process.terminate()
        eventually(lambda: gate.http("GET", "/healthz").status == 503)
        for _ in range(2):
            answers = {key: {"action": "accept"} for key in reply["inputRequests"]}
            retry = {"requestState": reply["requestState"], "inputResponses": answers}
            reply = agent.send("tools/call", {"name": "ask", "arguments": {"times": 2}} | retry).reply()["result"]
        assert json.loads(text_of(reply)) == [{"action": "accept"}] * 2
        assert gate.process.wait(30) == 0


def test_taint_and_placeholders_stay_with_their_agent_across_a_crash(tmp_path):
    secret = "hunter2-and-then-some"
    policy = allow_all(
        {"match": {"tool": "get"}, "disposition": "allow", "taints": True},
        {"match": {"tool": "delete", "tainted": True}, "disposition": "deny"},
    )
    with Served(tmp_path, {"kv": scripted("--log", "kv.log", env={"TOKEN": secret})}, policy=policy) as gate:
        gate.agent("ada").call("get")
        placeholder = text_of(gate.agent("ada").call("env", name="TOKEN"))
        assert placeholder.startswith("[masked:")
        for restart in (True, False):
            ada, bob = gate.agent("ada", MODERN), gate.agent("bob")
            assert [ran(agent.call("delete")) for agent in (ada, bob)] == [False, True]
            assert json.loads(text_of(bob.call("echo", text=placeholder))) == {"text": placeholder}
            assert not ran(bob.call("put", value=placeholder))
            if restart:
                gate.kill()
                gate.start()
    assert secret not in (tmp_path / "kv.log").read_text()
    gate.wardn("replay", "--ledger", gate.ledger)


def test_a_window_turns_for_each_agent_and_the_ledger_replays(tmp_path):
    policy = allow_all(budget={"per_agent": {"max_calls": 1, "window": "1h"}})
    gate = Served(tmp_path, {"kv": scripted()}, policy=policy).with_clock()
    with gate:
        ada, bob, next_hour = gate.agent("ada"), gate.agent("bob"), -time.time() % 3600
        for hours in range(2):
            gate.later(next_hour + 3600 * hours)
            assert [ran(agent.call("echo")) for agent in (ada, ada, bob, bob)] == [True, False, True, False]
    assert "every decision reproduced" in gate.wardn("replay", "--ledger", gate.ledger).stdout


def test_a_connection_is_closed_when_idle_but_not_during_a_call(tmp_path):
    with Served(tmp_path, {"kv": scripted()}, limits={"IDLE_CONNECTION_S": 2}) as gate:
        slow = gate.agent("ada").begin("sleep", until="go")
        with socket.create_connection(("127.0.0.1", gate.port), timeout=30) as silent:
            assert silent.recv(1) == b""
        (tmp_path / "go").touch()
        assert text_of(slow.reply()["result"]) == "awake"
        assert slow.socket.recv(1) == b""


def test_neither_a_stuck_call_nor_a_stuck_reader_outlasts_the_drain(tmp_path):
    with Served(tmp_path, {"kv": scripted()}, "--drain-timeout", 0.1, "--no-auth") as gate:
        agent = Agent(gate, "").start()
        unread = agent.begin("big", size=20_000_000)
        assert unread.status == 200
        stuck = agent.begin("sleep")
        eventually(lambda: gate.metric("running_calls") == 1)
        assert "401" in gate.wardn("review", "list", "--connect", gate.url, expect=2).stderr
        gate.stop()
        assert "may or may not" in text_of(stuck.reply()["result"])


def test_limits(tmp_path):
    limits = {"CONNECTIONS": 12, "OPEN_REQUESTS": 3, "SESSIONS": 2, "STALL_S": 3, "BURST_S": 20, "JSON_WITHIN_S": 0.1}
    with Served(tmp_path, {"kv": scripted()}, "--max-rate", 1, limits=limits | {"SHOW_TOKEN_S": 600}) as gate:
        hasty = gate.agent("hasty", MODERN)
        statuses = [hasty.send("tools/list").status for _ in range(19)]
        assert set(statuses) == {200}
        assert any(hasty.send("server/discover").status == 429 for _ in range(200))

        oldest, newer, newest = (gate.agent("forgetful") for _ in range(3))
        assert [agent.send("ping").status for agent in (oldest, newer, newest)] == [404, 200, 200]

        wide = gate.agent("wide", MODERN)
        calls = [wide.begin("sleep") for _ in range(3)]
        assert {call.response.getheader("content-type") for call in calls} == {"text/event-stream"}
        assert wide.begin("echo").status == 429
        assert ran(gate.agent("other", MODERN).call("echo"))
        for call in calls:
            call.close()

        slow = gate.agent("slow", MODERN)
        unsent, unread = slow.post(b"{", {"content-length": "100"}), slow.begin("big", size=20_000_000)
        assert (unsent.status, unread.status) == (408, 200)
        unsent.close()
        eventually(lambda: gate.metric("http_connections") == 1)
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            unread.response.read()

        crowd = [socket.create_connection(("127.0.0.1", gate.port)) for _ in range(13)]
        assert crowd[-1].recv(100).startswith(b"HTTP/1.1 503")
        for connection in crowd:
            connection.close()


def test_connections_without_a_token_keep_no_agent_out(tmp_path):
    with Served(tmp_path, {"kv": scripted()}, limits={"CONNECTIONS": 4, "SHOW_TOKEN_S": 0, "JSON_WITHIN_S": 0}) as gate:
        running = gate.agent("first", MODERN).begin("sleep")
        assert running.status == 200
        crowd = [socket.create_connection(("127.0.0.1", gate.port)) for _ in range(8)]
        assert ran(gate.agent("second", MODERN).call("echo"))
        assert crowd[0].recv(100) == b"" and gate.metric("running_calls") == 1
        for connection in (*crowd, running):
            connection.close()


def test_a_gate_says_when_its_budgets_start_afresh(tmp_path):
    with Served(tmp_path, {"kv": scripted()}, ledger=None) as first:
        assert "start from zero" not in first.log
    with Served(tmp_path, {"kv": scripted()}, "--run-id", "other", ledger=None) as second:
        assert f"start from zero; to carry on, give --ledger {first.ledger}" in second.log


def test_the_stdio_proxy_loads_nothing_of_http(tmp_path):
    with proxy(tmp_path, {"kv": scripted()}, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as client:
        client.call("echo")
        loaded = re.findall(r"^import time:.*\| +(\S+)$", client.stderr, re.MULTILINE)
    assert "wardn.proxy.gateway" in loaded
    assert not [
        name for name in loaded if re.match(r"httptools|httpx|authlib|dotenv|wardn.*\.(serve\b|http_|oauth)", name)
    ]


def certificate(folder):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.DNSName("gate.example")])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


def test_tls(tmp_path):
    certificate(tmp_path)
    with Served(tmp_path, {"kv": scripted()}, "--tls-cert", "cert.pem", "--tls-key", "key.pem") as gate:
        with pytest.raises(ConnectionError):
            gate.http("GET", "/healthz").next()
        gate.tls = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        agent, url = gate.agent("ada"), f"https://localhost:{gate.port}"
        assert len(text_of(agent.call("big", size=1_200_000))) == 1_200_000
        assert agent.send("ping", headers={"host": "gate.example"}).status == 200
        hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}})
        untrusted = gate.wardn("proxy", "--connect", url, token=gate.token("ada"), input=hello, expect=2)
        assert "certificate" in untrusted.stderr
        gate.env["SSL_CERT_FILE"] = str(tmp_path / "cert.pem")
        assert "serverInfo" in gate.wardn("proxy", "--connect", url, token=gate.token("ada"), input=hello).stdout
        gate.wardn("review", "list", "--connect", url, token=gate.token("rita", "reviewer"))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--no-auth", "--listen", "0.0.0.0:0"], "loopback only"),
        (["--listen", "localhost"], "HOST:PORT"),
        (["--listen", "127.0.0.1:TAKEN"], "cannot listen on 127.0.0.1"),
        (["--tls-cert", "servers.json"], "go together"),
        (["--tls-cert", "servers.json", "--tls-key", "servers.json"], "PEM"),
    ],
)
def test_bad_flags(tmp_path, flags, complaint):
    (tmp_path / "servers.json").write_text(json.dumps({"kv": scripted()}))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.replace("TAKEN", str(taken.getsockname()[1])) for flag in flags]
        assert complaint in wardn("serve", "--servers", "servers.json", *flags, cwd=tmp_path, expect=2).stderr


def test_a_modern_agents_roots_count_in_its_verdict(tmp_path):
    policy = allow_all({"match": {"path": "/vault/**"}, "disposition": "deny"})
    with Served(tmp_path, {"kv": scripted()}, policy=policy) as gate:
        for root, runs in (("/vault", False), ("/public", True)):
            agent = gate.agent("ada", MODERN, capabilities={"roots": {}})
            call = {"name": "echo", "arguments": {"path": "keys.txt"}}
            asked = agent.send("tools/call", call).reply()["result"]
            answers = {key: {"roots": [{"uri": f"file://{root}"}]} for key in asked["inputRequests"]}
            retry = {"requestState": asked["requestState"], "inputResponses": answers}
            assert ran(agent.send("tools/call", call | retry).reply()["result"]) == runs
