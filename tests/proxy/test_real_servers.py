"""The official SDK as the client, with real servers behind the gate."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, ListRootsResult, Root

from tests.support import npm
from tests.support.client import allow_all, eventually, proxy, text_of
from tests.support.command import WARDN, wardn
from tests.support.npm import npm_server
from tests.support.server import scripted

SDK_SERVER = {"command": sys.executable, "args": ["-P", str(Path(npm.__file__).with_name("sdk_server.py"))]}
FORM = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_with_real_servers(tmp_path, mode):
    project = tmp_path / "project"
    (project / "private").mkdir(parents=True)
    servers = {
        "files": npm_server("filesystem"),  # it has no folder but the client's roots
        "memory": npm_server("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}),
        "official": SDK_SERVER,
        "old": scripted("--only", "ask"),
    }
    private = {"match": {"path": f"{project}/private/**"}, "disposition": "deny"}
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "policy.json").write_text(json.dumps(allow_all(private)))
    files = ["--servers", "servers.json", "--policy", "policy.json"]
    if mode == "auto":  # pins are taken in the legacy era, and must hold in the modern one
        wardn("pin", *files, cwd=tmp_path)
    command = [*WARDN, "proxy", *files, "--presence", "internal"]
    gate = StdioServerParameters(command=command[0], args=command[1:], cwd=tmp_path, env=dict(os.environ))
    progress = []

    async def roots(context):
        return ListRootsResult(roots=[Root(uri=project.as_uri())])

    async def elicit(context, params):
        return ElicitResult(action="accept", content={"name": params.message})

    async def note(*report):
        progress.append(report[:2])

    async def story():
        async with Client(gate, mode=mode, list_roots_callback=roots, elicitation_callback=elicit) as client:
            assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
            assert {"write_file", "read_graph", "add"} <= {tool.name for tool in (await client.list_tools()).tools}
            assert (await client.call_tool("write_file", {"path": "private/a.txt", "content": "x"})).is_error
            written = await client.call_tool("write_file", {"path": "a.txt", "content": "żółć"})
            assert not written.is_error, written
            entity = {"name": "wardn", "entityType": "gate", "observations": []}
            await client.call_tool("create_entities", {"entities": [entity]})
            assert (await client.call_tool("read_graph", {})).structured_content["entities"] == [entity]
            added = await client.call_tool("add", {"a": 2, "b": 3}, progress_callback=note)
            assert added.structured_content == {"result": 5}
            assert (await client.read_resource("greeting://you")).contents[0].text == "Hello, you"
            assert (await client.get_prompt("review", {"code": "this"})).messages[0].content.text == "Review this"
            assert '"name": "Name?"' in (await client.call_tool("ask", {"params": FORM})).content[0].text

    asyncio.run(story())
    assert progress == [(1, 2)]
    assert [path.name for path in project.rglob("*.txt")] == ["a.txt"]
    assert (project / "a.txt").read_text() == "żółć"


def test_the_demos_story_on_real_servers_twice_gives_the_same_ledger(tmp_path):
    rules = [
        {"match": {"effect": "read"}, "disposition": "allow"},
        {"match": {"tool": "write_file"}, "disposition": "allow", "bound": {"max_calls": 2}},
        {"match": {"server": "memory"}, "disposition": "allow"},
        {"match": {"tool": "move_file"}, "disposition": "quarantine"},
    ]
    entity = {"name": "wardn", "entityType": "gate", "observations": []}

    async def story(folder):
        words = ["proxy", "--servers", "servers.json", "--policy", "policy.json", "--ledger", "run.jsonl"]
        gate = StdioServerParameters(command=WARDN[0], args=[*WARDN[1:], *words], cwd=folder, env=dict(os.environ))

        def approve():
            eventually(lambda: "q7" in wardn("review", "list").stdout)
            wardn("review", "approve", "q7", "--by", "ana", "--queue", folder / "run.jsonl.queue.json")

        async with Client(gate) as client:
            together = [("read_text_file", {"path": "notes.txt"}), ("read_graph", {})]
            results = await asyncio.gather(*(client.call_tool(*call) for call in together))
            results += [await client.call_tool("write_file", {"path": name, "content": name}) for name in "abc"]
            results.append(await client.call_tool("create_entities", {"entities": [entity]}))
            move = client.call_tool("move_file", {"source": "a", "destination": "moved"})
            results.append((await asyncio.gather(move, asyncio.to_thread(approve)))[0])
        return [bool(result.is_error) for result in results]

    for folder in (tmp_path / "first", tmp_path / "second"):
        (folder / "files").mkdir(parents=True)
        (folder / "files" / "notes.txt").write_text("żółć")
        memory = npm_server("memory", env={"MEMORY_FILE_PATH": str(folder / "memory.jsonl")})
        servers = {"files": npm_server("filesystem", "files"), "memory": memory}
        (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
        (folder / "policy.json").write_text(json.dumps(allow_all(*rules, default="deny")))
        assert asyncio.run(story(folder)) == [False, False, False, False, True, False, False]
        assert sorted(path.name for path in (folder / "files").iterdir()) == ["b", "moved", "notes.txt"]
    assert (tmp_path / "first" / "run.jsonl").read_bytes() == (tmp_path / "second" / "run.jsonl").read_bytes()
    assert (
        "replayed 7 attempt(s)"
        in wardn("replay", "--policy", "policy.json", "--ledger", "run.jsonl", cwd=folder).stdout
    )


def test_no_spelling_that_the_filesystem_server_accepts_gets_past_a_deny(tmp_path):
    project = tmp_path / "project"
    for name in ("café", "private"):
        (project / name).mkdir(parents=True)
        (project / name / "a").write_text("hidden")
    spellings = ["cafe\u0301/a", "private/a", "x/../private//a", f"{project}/./private/a", "~/private/a"]
    deny = {"match": {"path": [f"{project}/café/*", "**/project/private/*"]}, "disposition": "deny"}
    servers = {"files": npm_server("filesystem", project, env={"HOME": str(project)})}
    for policy, expected in [(allow_all(), "hidden"), (allow_all(deny), "wardn refused")]:
        with proxy(tmp_path, servers, policy=policy) as client:
            for path in spellings:
                assert expected in text_of(client.call("read_text_file", path=path)), path
                assert expected in text_of(client.call("read_multiple_files", paths=[path])), path


def test_a_root_that_the_client_withdraws_and_the_server_keeps_still_counts(tmp_path):
    (tmp_path / "project").mkdir()
    for name in ("public", "private"):
        (tmp_path / "project" / name).write_text(name)
    roots = [{"uri": (tmp_path / "project").as_uri()}]
    deny = {"match": {"path": f"{tmp_path}/project/private"}, "disposition": "deny"}
    options = {"capabilities": {"roots": {"listChanged": True}}, "answer": lambda *_: {"roots": roots}}
    with proxy(tmp_path, {"files": npm_server("filesystem")}, policy=allow_all(deny), **options) as client:
        eventually(lambda: text_of(client.call("read_text_file", path="public")) == "public")
        roots.clear()
        client.notify("roots/list_changed")
        assert text_of(client.call("read_text_file", path="public")) == "public"
        assert "wardn refused" in text_of(client.call("read_text_file", path="private"))


def test_the_example_file_names_the_versions_that_are_tested():
    servers = json.loads((Path(__file__).parents[2] / "servers.example.json").read_text())["mcpServers"]
    tested = {f"@modelcontextprotocol/server-{name}@{version}" for name, version in npm.VERSIONS.items()}
    assert {server["args"][1] for server in servers.values()} == tested
