"""An MCP server on the official SDK that runs SQL on PostgreSQL: `python sql_server.py URL`."""

import json
import sys

import psycopg
from mcp.server.mcpserver import MCPServer

server = MCPServer("postgres")


@server.tool()
def query(sql: str) -> str:
    """Run SQL on PostgreSQL. Returns the rows of each statement, as JSON."""
    with psycopg.connect(sys.argv[1]) as db:
        cursor = db.execute(sql)
        results = [each.fetchall() if each.description else each.statusmessage for each in cursor.results()]
    return json.dumps(results, default=str)


def entry(url):
    """The servers-file entry."""
    return {"command": sys.executable, "args": ["-P", __file__, url]}


if __name__ == "__main__":
    server.run()
