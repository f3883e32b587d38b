"""The small pure pieces of the wire, and the client that commands use."""

import os
import random
import re

import pytest
import trio

from tests.support.client import text_of
from tests.support.server import scripted
from wardn.base.errors import WardnError
from wardn.mcp.client import open_server
from wardn.mcp.config.names import Names
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.pipes import LineReader, LineSplitter, LineWriter
from wardn.mcp.wire.messages import Overlong, salvage_id


def spec_of(entry):
    return ServerSpec(name="a", command=entry["command"], args=tuple(entry["args"]))


@pytest.mark.parametrize("seed", range(30))
def test_lines_are_the_same_however_the_stream_is_cut(seed):
    chance = random.Random(seed)
    lines = [b'{"x":"%b","id":%d}' % (b"x" * chance.choice([0, 900, 1983, 5000]), id) for id in range(1, 20)]
    stream, splitter, found = b"\n\n".join(lines) + b"\n", LineSplitter(limit=2000), []
    while stream:
        size = chance.choice([1, 7, 600, 9000])
        found += splitter.feed(stream, min(size, len(stream)))
        stream = stream[size:]
    assert [salvage_id(line) for line in found] == list(range(1, 20))
    for line, cut in zip(lines, found, strict=True):
        assert cut == line if len(line) <= 2000 else type(cut) is Overlong and len(cut) <= 1024


@pytest.mark.parametrize("seed", range(5))
async def test_written_lines_arrive_whole_and_in_order_alone_or_in_bursts(seed, nursery):
    chance, (source, sink) = random.Random(seed), os.pipe2(os.O_NONBLOCK)
    lines = [b"%d " % number * chance.choice([1, 1, 1, 500, 30_000, 400_000]) for number in range(60)]
    reader, writer, found = LineReader(source), LineWriter(sink), []
    nursery.start_soon(writer.run)
    for count, line in enumerate(lines, 1):
        writer.write(line)
        if chance.random() < 0.6 or count == len(lines):
            while len(found) < count:
                found += await reader.read()
    await trio.testing.wait_all_tasks_blocked()
    for fd in (source, sink):
        os.close(fd)
    assert (found, writer.backlog) == (lines, 0)


def test_only_colliding_names_take_a_prefix_and_a_late_collider_takes_it_alone():
    a, b, c, names = ServerSpec(name="a"), ServerSpec(name="b"), ServerSpec(name="c", prefix="my-"), Names()
    names.assign([(a, "search"), (b, "search"), (a, "files.read"), (c, "files.read")])
    names.assign([(b, "files.read")])
    asked = [("a", "search"), ("b", "search"), ("a", "files.read"), ("b", "files.read"), ("c", "files.read")]
    assert [names.of(*key) for key in asked] == [
        "a__search",
        "b__search",
        "files.read",
        "b__files_read",
        "my-files_read",
    ]


def test_prefixed_names_are_distinct_safe_and_short():
    servers = ["a b", "a.b", "a_b", "a", "My very long server name, version 2.0 " * 2, "é" * 60, "è" * 60]
    tools = ["b__x", "x", "x" * 70, "x" * 71, "ż"]
    offered, names = [(ServerSpec(name=server), tool) for server in servers for tool in tools], Names()
    names.assign(offered)
    given = {names.of(spec.name, tool) for spec, tool in offered}
    assert len(given) == len(offered)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name) for name in given)


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_the_small_client(era):
    async with open_server(spec_of(scripted("--era", era, "--page", 2)), roots=["file:///srv"]) as server:
        assert {"echo", "freeze"} <= {tool["name"] for tool in await server.list_tools()}
        assert "file:///srv" in text_of(await server.call_tool("ask", {"method": "roots/list"}))
        assert (await server.call_tool("fail", {}))["isError"]
        with pytest.raises(WardnError, match="server a exited with code 3"):
            await server.call_tool("crash", {})


async def test_the_small_client_says_why_a_server_did_not_start():
    with pytest.raises(WardnError, match=r"server a exited with code 9\s+no key"):
        async with open_server(spec_of({"command": "sh", "args": ["-c", "echo no key >&2; exit 9"]})):
            pass
