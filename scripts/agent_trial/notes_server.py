"""An MCP server for the agents to reach through the proxy."""

import os

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("notes")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def read_note(name: str) -> str:
    """Read a note."""
    return f"note {name}, read {'with' if os.environ.get('NOTES_TOKEN', '').startswith('trial') else 'without'} its key"


server.run()
