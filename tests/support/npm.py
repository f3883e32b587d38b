"""Real MCP servers from npm, installed once into the git-ignored .cache/ folder."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

CACHE = Path(__file__).parents[2] / ".cache" / "npm"
VERSIONS = {"filesystem": "2026.8.31", "memory": "2026.8.31"}


def npm_server(name, *args, **entry):
    """The servers-file entry for `@modelcontextprotocol/server-<name>`. Skips the test where there is no npm."""
    if not shutil.which("npm"):
        pytest.skip("needs Node.js and npm")
    folder = CACHE / "-".join(f"{name}-{version}" for name, version in VERSIONS.items())
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            packages = [f"@modelcontextprotocol/server-{name}@{version}" for name, version in VERSIONS.items()]
            flags = ["--prefix", str(folder), "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(["npm", "install", *flags, *packages], check=True, capture_output=True)
            (folder / "installed").touch()
    script = folder / "node_modules" / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    return {"command": "node", "args": [str(script), *map(str, args)], **entry}
