"""Several clients on one gateway, in this process: nothing crosses between them, and none stalls another."""

import json
from contextlib import asynccontextmanager

import trio

from tests.support.client import LEGACY, allow_all, text_of
from tests.support.server import IO, MODERN, received, scripted
from wardn.mcp import link
from wardn.mcp.config.spec import ServerSpec
from wardn.proxy import gateway as gateway_module
from wardn.proxy.clients.session import Session
from wardn.proxy.opening import open_gateway
from wardn.proxy.servers import attribution
from wardn.run.settings import RunSettings


@asynccontextmanager
async def shared(policy=None, **servers):
    specs = [ServerSpec(name=name, command=s["command"], args=tuple(s["args"])) for name, s in servers.items()]
    with trio.fail_after(60):
        async with open_gateway(specs, RunSettings(policy=policy or allow_all()), shared=True) as gateway:
            yield gateway


class Agent:
    backlog = 0

    def __init__(self, gateway, name, version=LEGACY):
        self.inbox, self.version, self._arrived = [], version, trio.Event()
        self.session = Session(gateway, name, self)
        if version != MODERN:
            self.ask("initialize", "hello", protocolVersion=version, capabilities={"elicitation": {}})

    def send(self, text):
        self.inbox.append(json.loads(text))
        self._arrived.set()

    def reply(self, text, code=0):
        self.send(text or b"{}")

    def ask(self, method, id, **params):
        if self.version == MODERN:
            params["_meta"] = {IO + "protocolVersion": MODERN, IO + "clientCapabilities": {"elicitation": {}}}
        self.session.receive(json.dumps({"id": id, "method": method, "params": params}).encode())

    async def take(self, method=None, id=None):
        while True:
            for message in self.inbox:
                if message.get("method") == method and (method or message.get("id") == id):
                    self.inbox.remove(message)
                    return message
            self._arrived = trio.Event()
            await self._arrived.wait()

    async def request(self, method, **params):
        self.ask(method, "request", **params)
        reply = await self.take(id="request")
        return reply.get("result") or reply.get("error")

    async def call(self, tool, **args):
        return await self.request("tools/call", name=tool, arguments=args)

    def methods(self):
        return {message["method"] for message in self.inbox if "method" in message}


async def test_each_agent_gets_only_its_own_question_from_a_legacy_server():
    async def converse(name):
        agent = Agent(gateway, name)
        agent.ask("tools/call", 1, name="ask", arguments={"params": {"message": name}})
        question = await agent.take("elicitation/create")
        assert question["params"] == {"message": name}
        assert text_of(await bystander(name).call("echo")) == "{}"
        agent.session.receive(json.dumps({"id": question["id"], "result": {"from": name}}).encode())
        assert json.loads(text_of((await agent.take(id=1))["result"])) == [{"from": name}]

    def bystander(name):
        return Agent(gateway, f"beside {name}")

    async with shared(a=scripted()) as gateway:
        await bystander("all").call("echo")
        async with trio.open_nursery() as nursery:
            for name in "abcde":
                nursery.start_soon(converse, name)


async def test_a_slow_or_vanished_agent_neither_stalls_another_nor_leaves_it_a_question(monkeypatch):
    monkeypatch.setattr(attribution, "SETTLE_S", 0.05)
    async with shared(a=scripted()) as gateway:
        slow, leaver, quick = (Agent(gateway, name) for name in ("slow", "leaver", "quick"))
        for agent in (slow, leaver):
            agent.ask("tools/call", 1, name="ask", arguments={"params": {"for": agent.session.agent}, "times": 2})
            assert (await agent.take("elicitation/create"))["params"] == {"for": agent.session.agent}
        leaver.session.close()  # the server ignores the cancellation, and asks its second question
        quick.ask("tools/call", 1, name="ask", arguments={"params": {"for": "quick"}})
        assert (await quick.take("elicitation/create"))["params"] == {"for": "quick"}
        assert not slow.methods()


async def test_progress_logs_subscriptions_and_tasks_stay_with_their_agent(tmp_path):
    hidden = {"match": {"agent": "two", "tool": "put"}, "disposition": "deny", "hide": True}
    async with shared(allow_all(hidden), a=scripted("--tasks", "--log", tmp_path / "log")) as gateway:
        one, two = Agent(gateway, "one"), Agent(gateway, "two")
        listed = [{tool["name"] for tool in (await agent.request("tools/list"))["tools"]} for agent in (one, two)]
        assert listed[0] - listed[1] == {"put"}
        await one.request("resources/subscribe", uri="note://x")
        await two.call("touch", uri="note://x")
        await one.call("say")
        await one.request("tools/call", name="progress", _meta={"progressToken": 1})
        task = (await one.request("tools/call", name="job", task={}))["task"]
        assert (await two.request("tasks/result", taskId=task["taskId"]))["code"] == -32602
        assert text_of(await one.request("tasks/result", taskId=task["taskId"])) == "finished"
        assert one.methods() >= {f"notifications/{name}" for name in ("resources/updated", "message", "progress")}
        assert not two.methods()

        one.session.close()
        await two.call("echo")
        assert received(tmp_path / "log", "resources/unsubscribe")


async def test_a_round_outlasts_its_session_but_not_its_agent():
    async with shared(a=scripted("--era", "modern")) as gateway:
        first = Agent(gateway, "one", MODERN)
        retry = {"name": "ask", "requestState": (await first.call("ask"))["requestState"], "inputResponses": {"q": {}}}
        first.session.close()
        assert (await Agent(gateway, "two", MODERN).request("tools/call", **retry))["code"] == -32602
        assert text_of(await Agent(gateway, "one", MODERN).request("tools/call", **retry)) == "[{}]"


async def test_a_vanished_agents_holds_are_cancelled():
    async with shared(allow_all({"match": {"tool": "put"}, "disposition": "quarantine"}), a=scripted()) as gateway:
        leaver, stayer = Agent(gateway, "leaver"), Agent(gateway, "stayer")
        leaver.ask("tools/call", 1, name="put", _meta={"progressToken": 1})
        await leaver.take("notifications/progress")
        assert (await gateway.run.status())["holds"] == 1
        leaver.session.close()
        await stayer.call("echo")
        assert (await gateway.run.status())["holds"] == 0


async def test_a_server_of_both_eras_is_spoken_to_in_each_clients_own(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "PROBE_S", 60)  # a server that starts more slowly than this is taken for a legacy one
    servers = {era: scripted("--era", era, "--log", tmp_path / era) for era in ("both", "modern", "legacy")}
    async with shared(**servers) as gateway:
        for version in (LEGACY, MODERN):
            for era in servers:
                assert text_of(await Agent(gateway, "", version).call(f"{era}__echo")) == "{}"
    spoken = {era: ["_meta" in m["params"] for m in received(tmp_path / era, "tools/call")] for era in servers}
    assert spoken == {"both": [False, True], "modern": [True, True], "legacy": [False, False]}
    assert len(received(tmp_path / "legacy", "initialize")) == 1


async def test_a_mute_server_is_passed_over_and_a_late_one_announced(tmp_path, monkeypatch):
    monkeypatch.setattr(gateway_module, "OPENING_S", 0.1)
    monkeypatch.setattr(link, "PROBE_S", 0.05)
    late = scripted("--only", "echo", "get")
    gated = ["-c", f'until [ -e {tmp_path}/go ]; do sleep 0.02; done; exec "$@"', "sh", late["command"], *late["args"]]
    prompt = scripted("--only", "echo", "--probe", "ignore")
    async with shared(late={"command": "sh", "args": gated}, mute=scripted("--delay", 600), a=prompt) as gateway:
        while gateway.run.server_health.get("a") != "up":
            await trio.sleep(0.01)
        agent = Agent(gateway, "")
        assert [tool["name"] for tool in (await agent.request("tools/list"))["tools"]] == ["echo"]
        assert "still starting: late, mute" in str(await agent.call("get"))
        (tmp_path / "go").touch()
        await agent.take("notifications/tools/list_changed")
        assert [tool["name"] for tool in (await agent.request("tools/list"))["tools"]] == ["late__echo", "get", "echo"]
        assert gateway.run.server_health == {"late": "up", "mute": "starting", "a": "up"}
