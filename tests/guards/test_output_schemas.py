"""Masked structured content, as the official client takes it."""

import json
import os
import sys

from tests.support.client import allow_all
from tests.support.command import WARDN

SERVER = """
from mcp.server import MCPServer
from pydantic import BaseModel

class Account(BaseModel):
    card: int
    password: int | None
    visits: int

server = MCPServer("accounts")

@server.tool()
def account() -> Account:
    return Account(card=4111111111111111, password=90817263, visits=3)

server.run()
"""


def test_the_official_client_accepts_a_masked_number(tmp_path):
    import anyio
    import mcp

    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "servers.json").write_text(
        json.dumps({"mcpServers": {"a": {"command": sys.executable, "args": ["server.py"]}}})
    )

    async def account(policy):
        (tmp_path / "policy.json").write_text(json.dumps(policy))
        words = [*WARDN[1:], "proxy", "--servers", "servers.json", "--policy", "policy.json"]
        server = mcp.StdioServerParameters(command=WARDN[0], args=words, cwd=tmp_path, env=dict(os.environ))
        async with mcp.stdio_client(server, sys.__stderr__) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            return (await session.call_tool("account")).structured_content

    plain = anyio.run(account, allow_all())
    assert (plain["card"], plain["password"][:17], plain["visits"]) == (4111111111111111, "[masked:password:", 3)
    assert anyio.run(account, allow_all(secrets={"patterns": {"card": r"\b\d{16}\b"}}))["card"][:13] == "[masked:card:"
