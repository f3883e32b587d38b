"""Real MCP servers from npm."""

import shutil

import pytest

from tests.support.cache import CACHE, install_once

VERSIONS = {"filesystem": "2026.8.31", "memory": "2026.8.31"}


def npm_folder(name, *packages):
    """A folder with these packages. Skips the test where there is no npm."""
    if not shutil.which("npm"):
        pytest.skip("needs Node.js and npm")
    folder = CACHE / "npm" / name.replace("@", "-")  # npm would install a folder of the package's name in its place
    install_once(
        folder, ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "--ignore-scripts", *packages]
    )
    return folder


def npm_server(name, *args, **entry):
    """The servers-file entry for `@modelcontextprotocol/server-<name>`."""
    packages = [f"@modelcontextprotocol/server-{name}@{version}" for name, version in VERSIONS.items()]
    folder = npm_folder("-".join(f"{name}-{version}" for name, version in VERSIONS.items()), *packages)
    script = folder / "node_modules" / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    return {"command": "node", "args": [str(script), *map(str, args)], **entry}
