"""Runs to revert. The real governor records them against real servers; only the client's wire is left out."""

import contextlib
import json

import trio

from tests.support.command import wardn
from tests.support.door import open_door
from tests.support.old_wardn import KV_SERVER
from tests.support.policies import policy, rule
from wardn.core.answers import Answer
from wardn.mcp.client import open_server
from wardn.mcp.config.servers_file import load_servers
from wardn.policy.loading import read_document
from wardn.revert import run

READ = {"tool": "get", "args_from": {"key": "key"}}
PUT_BACK = {"tool": "put", "args": {"key": "$args.key", "text": "$capture.value"}}
DROP = {"tool": "drop", "args": {"key": "$args.key"}}


def kv_policy(**inverse):
    put = rule("put", tool="put", capture=READ, inverse=PUT_BACK | {"when_absent": DROP} | inverse)
    drop = rule("drop", tool="drop", capture=READ, inverse=PUT_BACK | {"expect": "$absent"})
    return policy(put, drop, rule("get", tool="get", effect="read"), default="allow")


def careful_approved():
    """The `careful` preset, as if a person approved every hold."""
    document = read_document("careful")
    return document | {"rules": [each | {"disposition": "allow"} for each in document["rules"]]}


def put(key, text, server="s"):
    return "put", {"key": key, "text": text}, server


class Site:
    """A folder with a servers file, and the ledger `run.jsonl`."""

    def __init__(self, folder, servers):
        self.folder, self.ledger, self.servers = folder, folder / "run.jsonl", folder / "servers.json"
        self.out = folder / "run.jsonl.revert.jsonl"
        self.servers.write_text(json.dumps({"mcpServers": servers}))

    def record(self, document, calls, **options):
        """Each call is (tool, args) or (tool, args, server); or an async function, which gets the door."""

        async def play():
            async with contextlib.AsyncExitStack() as stack:
                specs = load_servers(self.servers)
                clients = {spec.name: await stack.enter_async_context(open_server(spec)) for spec in specs}

                async def answer(server, tool, args):
                    return Answer.of(await clients[server].call_tool(tool, args))

                async with open_door(document, self.ledger, answer, **options) as door:
                    for call in calls:
                        await (call(door) if callable(call) else door.call(*call))

        trio.run(play)

    def command(self, *flags, expect=0):
        return wardn("revert", "--ledger", self.ledger, "--servers", self.servers, *flags, expect=expect)

    def revert(self, **request):
        """Each call's outcome by seq, without starting another Python."""
        outcomes = []
        request = run.Request(**{"ledger": self.ledger, "out": self.out} | request)
        run.revert(request, lambda _: load_servers(self.servers), outcomes.append)
        return {outcome.seq: outcome for outcome in outcomes}

    def foresee_and_revert(self, **request):
        """The statuses by seq, after checking that a dry run foretells each outcome to the letter."""
        foreseen = self.revert(dry_run=True, **request)
        self.outcomes = self.revert(**request)
        assert foreseen == self.outcomes
        return {seq: outcome.status for seq, outcome in self.outcomes.items()}


class KvSite(Site):
    """Key-value servers that keep their data in files, where a person may change it."""

    def __init__(self, folder, **data):
        self.files = {name: folder / f"{name}.data" for name in data}
        command, *args = KV_SERVER
        super().__init__(folder, {name: {"command": command, "args": [*args, str(self.files[name])]} for name in data})
        for name, values in data.items():
            self.files[name].write_text(json.dumps(values))

    def data(self, server="s"):
        return json.loads(self.files[server].read_text())

    def edit(self, server="s", **values):
        self.files[server].write_text(json.dumps(self.data(server) | values))
