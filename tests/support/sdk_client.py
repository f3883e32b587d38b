"""The official Python SDK as the client of a gate over HTTP."""

import contextlib

from tests.support.client import LEGACY, PATIENCE_S
from tests.support.server import MODERN

WAYS = ("legacy", "auto", "sse")


@contextlib.asynccontextmanager
async def sdk_client(url, token, way):
    """It accepts whatever a server asks."""
    import httpx2
    import mcp
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    async def accept(context, params):
        return mcp.types.ElicitResult(action="accept", content={})

    headers = {"authorization": f"Bearer {token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=PATIENCE_S) as http:
        transport = streamable_http_client(url, http_client=http)
        if way == "sse":
            transport = sse_client(url.replace("/mcp", "/sse"), headers=headers)
        async with mcp.Client(transport, mode=way.replace("sse", "legacy"), elicitation_callback=accept) as client:
            assert client.protocol_version == (MODERN if way == "auto" else LEGACY)
            assert "echo" in [tool.name for tool in (await client.list_tools()).tools]
            yield client
