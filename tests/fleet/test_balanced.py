"""Three replicas, each with its own state folder, behind a real HAProxy. Any of them takes any request."""

import asyncio
import base64
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.fleet.test_replicas import SECRET, UNDO, kinds, stored_bytes
from tests.hooks import agent as hooks
from tests.support.balancer import running_balancer
from tests.support.client import LEGACY, PATIENCE_S, eventually, text_of
from tests.support.fleet import Fleet, Replica
from tests.support.openid import Provider
from tests.support.policies import policy, rule
from tests.support.sdk_client import WAYS, sdk_client
from tests.support.serve import Agent
from tests.support.server import IO, MODERN, received, scripted

AUDIENCE = "https://gate.example.com/mcp"
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
POLICY = policy(
    rule("deletes", "quarantine", tool="delete", reviewers={"from": "treasury"}),
    rule("pushes", "quarantine", command="git push"),
    rule("held", "quarantine", tool="put", args={"key": {"equals": "held"}}),
    rule("rooted", tool="put", agent="rooted", **UNDO),  # a call with an undo has its roots recorded
    rule("finance", tool="get", group="finance"),
    rule("others", "deny", tool="get"),
    default="allow",
)


class Front(Replica):
    """The balancer, for the helpers that take a gate."""

    def __init__(self, fleet, balancer):
        self.fleet, self.balancer, self.url, self.port = fleet, balancer, balancer.url, balancer.port
        self.folder, self.env, self.tls = fleet.folder, fleet.replicas[0].env, None
        self.tokens, self.database = fleet.tokens, fleet.url

    def review(self, *words, token="", **options):
        token = token or self.token("rita", "reviewer", groups=("treasury",))
        return self.wardn("review", *words, "--connect", self.url, token=token, **options)

    def the_hold(self):
        eventually(lambda: all(replica.metric("open_holds") == 1 for replica in self.fleet.replicas))
        return json.loads(self.review("list", "--json").stdout)[-1]["id"]


@pytest.fixture(scope="module")
def provider():
    groups = {"billing": ["finance"], "ada": ["reviewers", "treasury"], "bob": ["reviewers"]}
    with Provider({name: {"claims": {"groups": each}} for name, each in groups.items()}) as provider:
        yield provider


@pytest.fixture(scope="module")
def front(tmp_path_factory, postgres, provider):
    folder = tmp_path_factory.mktemp("balanced")
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE balanced")
    servers = {"kv": scripted("--log", folder / "kv.log", "--tasks")}
    flags = "--oidc-issuer", provider.issuer, "--oidc-audience", AUDIENCE, "--oidc-reviewers", "reviewers"
    with Fleet(folder, postgres.url("balanced"), servers, *flags, policy=POLICY) as fleet:
        with running_balancer(folder, [fleet.add(delay=2).port for _ in range(3)]) as balancer:
            yield Front(fleet, balancer)
            fleet.export()
        for replica in fleet.replicas:
            replica.kill()


def at(replica, agent):
    """The same agent and session, with the balancer's choice made for it."""
    agent.gate = replica
    return agent


@pytest.mark.parametrize("way", WAYS)
def test_the_official_sdk(front, way):
    steps = []
    before = [int(each["lbtot"]) for each in front.balancer.replicas()]

    async def note(progress, total, message):
        steps.append(progress)

    async def use():
        async with sdk_client(front.url, front.token("python"), way) as client:
            for _ in range(3):
                assert (await client.call_tool("echo", {"a": "x" * 20_000})).content[0].text.count("x") == 20_000
                await client.call_tool("progress", {}, progress_callback=note)
                assert "accept" in (await client.call_tool("ask", {"params": FORM})).content[0].text
            deleting = asyncio.create_task(client.call_tool("delete", {"key": way}))
            await asyncio.to_thread(lambda: front.review("approve", front.the_hold()))
            assert (await deleting).content[0].text == "deleted"

    asyncio.run(use())
    assert steps == [0, 1] * 3
    assert all(int(each["lbtot"]) >= old + 3 for each, old in zip(front.balancer.replicas(), before, strict=True))


def test_groups_of_both_kinds_of_token_count_on_every_replica(front, provider):
    a, b, c = front.fleet.replicas
    billing = Agent(front, provider.token("billing", AUDIENCE)).start()
    grouped = Agent(
        front, front.wardn("token", "add", "ci", "--group", "finance", "--database", a.database).stdout[:-1]
    )
    for agent, allowed in (billing, True), (grouped.start(), True), (front.agent("intern"), False):
        assert [("not found" in text_of(at(each, agent).call("get", key="k"))) for each in (a, b, c)] == [allowed] * 3
    pending = at(a, billing).begin("delete", key="k")
    hold = front.the_hold()
    refused = b.wardn("review", "approve", hold, "--connect", b.url, token=provider.token("bob", AUDIENCE), expect=2)
    assert "treasury" in refused.stderr
    c.wardn("review", "approve", hold, "--connect", c.url, token=provider.token("ada", AUDIENCE))
    assert text_of(pending.reply()["result"]) == "deleted"
    assert [at(each, grouped).send("tools/list").status for each in (a, b, c)] == [200] * 3
    front.wardn("token", "revoke", "ci", "--database", a.database)
    eventually(lambda: all("the token of ci was revoked" in each.log for each in (a, b, c)))
    assert [at(each, grouped).send("tools/list").status for each in (a, b, c)] == [401] * 3


def test_a_legacy_session_is_cancelled_set_up_and_ended_from_anywhere(front):
    a, b, c = front.fleet.replicas
    agent = Agent(a, front.token("sessions")).start()
    assert at(b, agent).send("ping", headers={"authorization": f"Bearer {front.token('intern')}"}).status == 404

    held = at(b, agent).post({"jsonrpc": "2.0", "id": "h", "method": "tools/call", "params": {"name": "delete"}})
    front.the_hold()
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "h"}}
    assert at(a, agent).post(cancel).status == 202 and held.next() is None
    eventually(lambda: b.metric("open_holds") == 0)

    uri = "note://scripted/today"
    assert at(a, agent).send("logging/setLevel", {"level": "error"}).reply()["result"] == {}
    assert at(a, agent).send("resources/subscribe", {"uri": uri}).reply()["result"] == {}
    for replica in b, c:  # one had the session by then, and one takes it up now
        assert "result" in at(replica, agent).begin("say", level="info").next()
        stream = agent.listen()
        agent.call("touch", uri=uri)
        assert stream.next()["params"] == {"uri": uri}

    assert a.http("DELETE", "/mcp", None, agent.headers).status == 200
    assert [at(each, agent).send("ping").status for each in (a, b, c)] == [404] * 3 and stream.next() is None


def test_a_clients_roots_are_learnt_though_its_answer_goes_elsewhere(front):
    a, b, c = front.fleet.replicas
    agent = Agent(a, front.token("rooted"), capabilities={"roots": {"listChanged": True}}).start()
    for root in "file:///first", "file:///second":
        pending = at(b, agent).begin("put", key=root)
        question = pending.next()
        assert question["method"] == "roots/list"
        assert at(c, agent).post({"id": question["id"], "result": {"roots": [{"uri": root}]}}).status == 202
        pending.reply()
        assert at(a, agent).post({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}).status == 202
    attempts = [each for each in kinds(front.fleet.export(), "attempt") if each["agent"] == "rooted"]
    assert [each["roots"] for each in attempts] == [["file:///first"], ["file:///second"]]


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_a_task_is_followed_from_any_replica_and_only_by_its_agent(front, version):
    a, b, c = front.fleet.replicas
    agent = Agent(a, front.token("tasks"), version, {"extensions": {IO + "tasks": {}}}).start()
    begun = agent.send("tools/call", {"name": "job", "arguments": {"value": "ripe"}, "task": {}}).reply()["result"]
    task = {"taskId": begun.get("task", begun)["taskId"]}
    named = {"mcp-name": task["taskId"]}
    eventually(lambda: at(b, agent).send("tasks/get", task, named).reply()["result"]["status"] == "completed")
    assert "ripe" in json.dumps(
        at(c, agent).send("tasks/get" if version == MODERN else "tasks/result", task, named).reply()
    )
    assert b.agent("intern", version).send("tasks/get", task, named).reply()["error"]["message"] == "No such task."
    if version == LEGACY:
        assert [each["taskId"] for each in agent.send("tasks/list").reply()["result"]["tasks"]] == [task["taskId"]]
    lost = {"taskId": "999.0"}
    assert "has left" in agent.send("tasks/get", lost, {"mcp-name": "999.0"}).reply()["error"]["message"]


def test_what_replicas_pass_on_is_hidden_from_the_database_and_cannot_be_forged(front):
    a, b, _ = front.fleet.replicas
    agent = a.agent("asked", capabilities={"elicitation": {}})
    number = next(line["replica"] for line in a.lines() if "replica" in line)
    pending = agent.begin("ask", params=FORM)
    answer = {"id": pending.next()["id"], "result": {"action": "accept", "content": {"word": "swordfish" * 2000}}}
    with psycopg.connect(a.database, autocommit=True) as connection:
        connection.execute(f"LISTEN wardn_{number}")
        assert at(b, agent).post(answer).status == 202
        assert "swordfish" in text_of(pending.reply()["result"])
        pieces = [notice.payload for notice in connection.notifies(timeout=PATIENCE_S, stop_after=4)]
        assert len(pieces) == 4 and b"swordfish" not in base64.b64decode("".join(each.split()[-1] for each in pieces))
        for piece in (*pieces, "nonsense"):
            connection.execute("SELECT pg_notify(%s, %s)", [f"wardn_{number}", piece])
    eventually(lambda: "it came before" in a.log and a.log.count("from no replica") == 2)


def test_hooks(front, tmp_path, monkeypatch, wardn_home):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WARDN_TOKEN", front.token("coder"))
    (project := tmp_path / "project").mkdir()
    (project / ".env").write_text(f"SHOP_KEY={(known := 'q7Lm2Xv9Rt4Kp8Zw3Nb6')}\n")
    agent, command = hooks.Agent(project, "codex", "--connect", front.url, ledger=None), f"cat a # {SECRET} {known}"
    try:  # nothing else uses the balancer, so each event goes to another replica than the one before
        assert agent.shell(command) == ""
        (project / "a").write_text(hooks.KEY)
        relay = [sys.executable, "-m", "wardn.hooks.output.relay", agent.session, "-", "", "sh", "-c", command]
        printed = subprocess.check_output(relay, cwd=project, text=True)
        assert hooks.KEY not in agent.ran(command, f"a {hooks.KEY}")["reason"]
        pushing = agent.begin_shell("git push")
        front.review("approve", front.the_hold())
        assert hooks.verdict(pushing) == ""
        agent.ran("git push", "done")
        agent.send("end")
    finally:
        shutil.rmtree(wardn_home / "sockets", ignore_errors=True)  # a session's process leaves once its socket is gone
    records = front.fleet.export()
    seqs = [each["seq"] for each in kinds(records, "attempt") if each["agent"] == "coder"]
    assert [each["seq"] for each in kinds(records, "result")][-2:] == seqs and f":{seqs[0]}." in printed
    assert not any(each.encode() in stored_bytes(front.database) for each in (SECRET, known))


def test_a_rolling_restart_fails_no_call_and_a_leaving_replicas_hold_is_approved_for_the_retry(front):
    first, over = front.fleet.replicas[0], threading.Event()
    holder = first.agent("holder")
    held = holder.begin("put", key="held")
    hold = front.the_hold()

    def call_on(agent):
        count = 0
        while not over.is_set():
            assert text_of(agent.call("put", key="rolling", seconds=0.2)) == "stored"
            count += 1
        return count

    with ThreadPoolExecutor(4) as pool:
        calling = [pool.submit(call_on, front.agent("roller", era)) for era in (LEGACY, MODERN, LEGACY, MODERN)]
        try:
            for replica in front.fleet.replicas:
                slow = replica.agent("slow").begin("sleep", seconds=2.5)
                replica.stop()
                assert text_of(slow.reply()["result"]) == "awake"
                replica.start()
                front.balancer.wait_until_up(3)
        finally:
            over.set()
    made = sum(each.result() for each in calling)
    sent = [each["params"].get("arguments", {}).get("key") for each in received(front.folder / "kv.log", "tools/call")]
    assert sent.count("rolling") == made > 12 and "held" not in sent
    assert "cancelled" in text_of(held.reply()["result"])
    front.review("approve", hold)
    assert text_of(at(front, holder).call("put", key="held")) == "stored"  # in a session older than every replica
