"""What the official git server lacks for an undo, on the official SDK: `python git_admin_server.py`."""

import subprocess

from mcp.server.mcpserver import MCPServer

server = MCPServer("git-admin")


@server.tool()
def uncommit(repo_path: str) -> str:
    subprocess.run(["git", "reset", "--soft", "HEAD~1"], cwd=repo_path, check=True)
    return "the last commit is taken back"


if __name__ == "__main__":
    server.run()
