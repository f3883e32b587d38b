"""A server written with the official Python SDK, which speaks both eras."""

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("official")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def add(a: int, b: int, context: Context) -> int:
    """Add two numbers."""
    await context.report_progress(1, 2)
    return a + b


@server.resource("greeting://{name}")
def greeting(name: str) -> str:
    return f"Hello, {name}"


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


if __name__ == "__main__":
    server.run()
