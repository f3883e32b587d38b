"""Who is measured, and how each is started. Peers live in environments of their own, under .cache/peers."""

import itertools
import json
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
PEERS = HERE.parents[1] / ".cache" / "peers"
SERVER = [sys.executable, "-I", "-S", str(HERE / "server.py")]
WARDN = [str(Path(sysconfig.get_path("scripts"), "wardn"))]
RELEASED = "7ff317e"  # 1.0.0, in this repository's history

FASTMCP_PROXY = """
import json, sys
from fastmcp.server import create_proxy
proxy = create_proxy(json.load(open(sys.argv[1])))
where = {"transport": "http", "port": int(sys.argv[2]), "log_level": "error"} if sys.argv[2:] else {}
proxy.run(show_banner=False, **where)
"""


def python_peer(name, requirement):
    folder = PEERS / name
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", requirement], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def wardn_peer(version, requirement):
    """Its interpreter is named, since a script's first line goes stale when the checkout moves."""
    programs = python_peer(f"wardn-{version}", requirement)
    return [str(programs / "python"), str(programs / "wardn")]


def old_wardn():
    return wardn_peer("0.3.0", "wardn==0.3.0")


def released_wardn():
    return wardn_peer("1.0.0", f"git+{HERE.parents[1].as_uri()}@{RELEASED}")


def fastmcp():
    return [str(python_peer("fastmcp", "fastmcp==4.2.12") / "python"), "-c", FASTMCP_PROXY]


def npm_peer(name, version):
    program = PEERS / "npm/node_modules/.bin" / name
    if not program.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", PEERS / "npm", f"{name}@{version}"], check=True)
    return [str(program)]


def safety_net():
    return npm_peer("cc-safety-net", "2.4.5")


def mcp_proxy(port):
    return [*npm_peer("mcp-proxy", "6.7.19"), "--host", "127.0.0.1", "--port", str(port)]


def supergateway(port):
    """It starts a server for each session."""
    flags = ["--outputTransport", "streamableHttp", "--stateful", "--sessionTimeout", "5000", "--logLevel", "none"]
    node = ["node", "--require", str(HERE / "loopback.cjs")]
    return [*node, *npm_peer("supergateway", "4.0.0"), *flags, "--port", str(port), "--stdio", shlex.join(SERVER)]


def rule(name, disposition, **match):
    return {"id": name, "match": match, "disposition": disposition, "reason": "benchmark"}


THREE_RULES = [
    rule("no-env", "deny", args={"path": {"glob": "*.env"}}),
    rule("puts", "allow", tool="*put", args={"path": {"path_prefix": "src/"}}),
    rule("rest", "allow", tool="*"),
]


def many_rules(count):
    """All stand before the rule that matches. Half are about other tools, and half test this tool's argument."""
    tests = itertools.cycle(
        [
            lambda n: {"tool": f"tool_{n}"},
            lambda n: {"tool": "get", "args": {"path": {"path_prefix": f"src/team{n}/"}}},
            lambda n: {"tool": f"group{n}_*"},
            lambda n: {"args": {"path": {"glob": f"*/vault{n}/*.key"}}},
        ]
    )
    return [rule(f"r{n}", "deny", **next(tests)(n)) for n in range(count - 3)] + THREE_RULES


class Setups:
    """Command lines, each with fresh files of its own."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def file(self, suffix, document=None):
        path = self.folder / f"{next(self._numbers)}{suffix}"
        if document is not None:
            path.write_text(json.dumps(document))
        return str(path)

    def policy(self, rules=THREE_RULES):
        budget = {"max_calls": 10**9, "max_writes": 10**9}
        return self.file(".json", {"format": "wardn-policy/1", "default": "deny", "budget": budget, "rules": rules})

    def servers(self, count=1):
        entries = {f"s{n}": {"command": SERVER[0], "args": [*SERVER[1:], f"s{n}_" * bool(n)]} for n in range(count)}
        return self.file(".json", {"mcpServers": entries})

    def gate_flags(self, rules=THREE_RULES, servers=1, ledger=None):
        ledger = ledger or self.file(".jsonl")
        return ["--policy", self.policy(rules), "--ledger", ledger, "--servers", self.servers(servers)]

    def command(self, name, **options):
        if name == "direct":
            return SERVER
        if name == "FastMCP":
            return [*fastmcp(), self.servers()]
        return [*(old_wardn() if name == "0.3.0" else WARDN), "proxy", *self.gate_flags(**options)]
