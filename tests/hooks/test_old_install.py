"""A home folder in which wardn 1.0.0 was installed for three clients. The fixture maps each file's name to its text."""

import hashlib
import json
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.hooks.agent import Agent, verdict
from tests.support.command import wardn

FILES = json.loads((Path(__file__).with_name("fixtures") / "installed-by-1.0.0.json").read_text())
OLD_HOME, OLD_PROGRAM = "/tmp/wardn-1.0/home", "/tmp/wardn-1.0/bin/wardn"
CLIENTS = {
    "claude-code": ("claude", ".claude/settings.json", "PreToolUse", ".claude.json"),
    "codex": ("codex", ".codex/hooks.json", "PreToolUse", ".codex/config.toml"),
    "gemini": ("gemini", ".gemini/settings.json", "BeforeTool", ".gemini/settings.json"),
}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(autouse=True)
def installed(home, monkeypatch):
    """Names in the state folder hold hashes of paths, and its files hold hashes of texts, so those move too."""
    changes = {OLD_HOME: str(home), OLD_PROGRAM: str(Path(sysconfig.get_path("scripts"), "wardn"))}

    def moved(text):
        for old, new in changes.items():
            text = text.replace(old, new)
        return text

    for name in sorted(FILES["after"], key=lambda name: name.startswith(".local")):
        for key in ("", "\0mcpServers", "\0mcp_servers"):
            changes[digest(f"{OLD_HOME}/{name}{key}")[:8]] = digest(f"{home}/{moved(name)}{key}")[:8]
    changes |= {digest(text): digest(moved(text)) for text in FILES["after"].values()}
    for name, text in FILES["after"].items():
        (path := home / moved(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(moved(text))
    (home / "shop").mkdir()
    monkeypatch.chdir(home / "shop")
    monkeypatch.setenv("WARDN_HOME", str(home / ".local/state/wardn"))
    yield
    shutil.rmtree(home / ".local/state/wardn/sockets", ignore_errors=True)  # a governor leaves once its socket is gone


@pytest.mark.parametrize("client", CLIENTS)
def test_its_hooks_still_govern(home, client):
    host, settings, before, _ = CLIENTS[client]
    command = json.loads((home / settings).read_text())["hooks"][before][0]["hooks"][0]["command"]
    agent = Agent(home / "shop", host)

    def run(line):
        hook = subprocess.Popen(shlex.split(command), stdin=-1, stdout=-1, stderr=-1, text=True)
        hook.stdin.write(json.dumps(agent.event("before", tool_name=agent.shell_tool, tool_input={"command": line})))
        hook.stdin.close()
        return verdict(hook)

    assert not run("ls").startswith(("deny", "blocked"))
    assert run(f"wardn uninstall {client}").startswith("deny: ")


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_uninstall_gives_back_the_persons_files(home, client, upgraded):
    _, hooks, _, servers = CLIENTS[client]
    if upgraded:
        assert wardn("install", client).returncode == 0
        assert "notes-server" not in (home / servers).read_text()
        assert (home / hooks).read_text().count(" hook ") >= FILES["after"][hooks].count(" hook ")
    assert wardn("uninstall", client).returncode == 0
    for name in (hooks, servers):
        assert ((home / name).read_text() if (home / name).exists() else None) == FILES["before"].get(name)
