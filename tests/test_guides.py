"""The two guides, followed as they are written, in a scratch home."""

import json
import os
import re
import shutil
import subprocess
import sysconfig

import pytest

from tests.support.client import eventually
from tests.support.npm import npm_server
from tests.support.ports import reserved_port
from tests.test_docs import ROOT, blocks


@pytest.fixture(autouse=True)
def fresh_user(tmp_path, monkeypatch, wardn_home):
    (home := tmp_path / "home").mkdir()
    (home / ".gitconfig").write_text("[user]\nname = dev\nemail = dev@example.com\n")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "XDG_CONFIG_HOME", "WARDN_TOKEN", "BASH_ENV"):
        monkeypatch.delenv(name, raising=False)
    yield
    shutil.rmtree(wardn_home / "sockets", ignore_errors=True)  # a governor leaves once its socket is gone


def bash(script, folder, home, stdin=""):
    env, words = os.environ | {"HOME": str(home)}, ["bash", "-ec", script]
    done = subprocess.run(words, cwd=folder, env=env, input=stdin, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_shows(printed, shown):
    assert [line for line in shown.splitlines() if line not in printed] == [], printed


def test_a_developer_gets_from_install_to_an_undo(tmp_path):
    def hook(name, **fields):
        """Claude Code's part: it runs the command that install put in its settings."""
        command = json.loads(settings.read_text())["hooks"][name][0]["hooks"][0]["command"]
        event = {"session_id": "one", "cwd": str(shop), "hook_event_name": name, **fields}
        return json.loads(bash(command, shop, home, json.dumps(event)) or "{}").get("hookSpecificOutput", {})

    def shell(command):
        return {"tool_name": "Bash", "tool_input": {"command": command}}

    def work():
        return {file.name: file.read_text() for file in shop.glob("[!.]*")}

    page, home, shop = ROOT / "docs/coding-agent.md", tmp_path / "home", tmp_path / "shop"
    settings = home / ".claude/settings.json"
    install, make, undo, allow, explain, leave = blocks(page, "sh")
    question, restored = blocks(page, "text")
    wreck = re.search(r"tell it to run `(.*?)`", page.read_text())[1]

    assert "(wired)" in bash(install + make, tmp_path, home)
    before = work()
    hook("SessionStart", source="startup")
    asked = hook("PreToolUse", **shell(wreck))
    assert asked["permissionDecision"] == "ask"
    assert_shows(asked["permissionDecisionReason"], question)
    bash(wreck, shop, home)
    hook("PostToolUse", **shell(wreck), tool_response={"stdout": ""})
    assert work() == {"cart.py": "total = 1\n"}
    assert_shows(bash(undo, shop, home), restored)
    assert work() == before

    bash(allow, shop, home)
    assert "permissionDecision" not in hook("PreToolUse", **shell(wreck))
    (shop / ".wardn.json").write_text(blocks(page, "json")[0])
    assert "verdict: deny" in bash(explain, shop, home)
    assert hook("PreToolUse", **shell("git push origin main"))["permissionDecision"] == "deny"
    assert "hooks: unattended" in bash(leave, shop, home)
    assert not settings.exists()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_team_gets_from_install_to_an_undo(tmp_path):
    page, home = ROOT / "docs/service.md", tmp_path / "home"
    make, start, tokens, call, review, undo, replay = blocks(page, "sh")
    servers, policy = blocks(page, "json")
    _, package, folder = json.loads(servers)["mcpServers"]["files"]["args"]
    assert package == "@modelcontextprotocol/server-filesystem"
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"files": npm_server("filesystem", folder)}}))
    (tmp_path / "policy.json").write_text(policy)
    check, serve = start.splitlines()
    bash(make + check, tmp_path, home)

    address = f"127.0.0.1:{reserved_port()}"
    with subprocess.Popen([*serve.split(), "--listen", address], cwd=tmp_path) as gate:
        try:
            eventually(lambda: subprocess.run(["curl", "-sf", f"http://{address}/healthz"]).returncode == 0)
            # A reader is slower than the gate, so the script waits where they would not have to.
            held = "for _ in $(seq 100); do wardn review list --connect $GATE | grep -q q1 && break; done\n"
            written = "wait; grep today shared/plan.md\n"
            script = tokens.replace("127.0.0.1:8848", address) + call + held + review + written + undo + replay
            printed = bash(script, tmp_path, home)
        finally:
            gate.terminate()
    assert_shows(printed, "".join(blocks(page, "text")))
    assert "every decision reproduced" in printed
    assert (tmp_path / "shared/plan.md").read_text() == "Ship on Friday.\n"
