import json
import subprocess
import sys

from tests.hooks.agent import KEY, Agent, verdict
from tests.support.client import Client, allow_all, eventually, text_of
from tests.support.command import WARDN, wardn
from tests.support.secrets import jumble
from tests.support.serve import serving
from tests.support.server import scripted
from wardn.core.records import Attempt, GateResult, Result, Seal


def test_hooks_and_proxy_share_one_serve(project, home, monkeypatch):
    hold = {"match": {"command": "git push"}, "disposition": "quarantine"}
    (project / "policy.json").write_text(json.dumps(allow_all(hold, budget={"max_calls": 3})))
    (project / "servers.json").write_text(json.dumps({"mcpServers": {"kv": scripted()}}))
    (project / "SKILL.md").write_text('<!-- wardn:result "echo $SKILL_KEY; false" -->')
    monkeypatch.setenv("SKILL_KEY", KEY)
    token = wardn("token", "add", "coder").stdout.strip()
    with serving("--servers", "servers.json", "--policy", "policy.json") as url:
        agent = Agent(project, "codex", "--connect", url, ledger=None)
        agent.ledger = project / "run.jsonl"
        assert "WARDN_TOKEN" in agent.shell("ls")
        monkeypatch.setenv("WARDN_TOKEN", token)
        assert agent.shell("cat a") == ""
        relay = [sys.executable, "-m", "wardn.hooks.output.relay", agent.session, "-", "", "sh", "-c", "cat a"]
        (project / "a").write_text(KEY)
        assert subprocess.check_output(relay).endswith(b":1.1]")  # the number is that of serve's call
        assert KEY not in agent.ran("cat a", f"a {KEY}")["reason"]
        with Client([*WARDN, "proxy", "--connect", url]).start() as client:
            assert text_of(client.call("echo", a=1)) == '{"a": 1}'
        hook = agent.begin_shell("git push")
        eventually(lambda: len(agent.records(Attempt)) == 3)
        wardn("review", "approve", "q3", "--by", "tester")
        assert verdict(hook) == ""
        assert "max_calls=3" in agent.shell("ls")
        assert "wardn's own" in agent.shell(f"echo x > {home}/.codex/hooks.json")
        wardn("skill", "start", "SKILL.md")
        assert "[masked:" in agent.send("stop")["reason"]
        assert agent.send("end") == {} and not agent.records(Seal)
    assert {each.agent for each in agent.records(Attempt | GateResult)} == {"coder"}
    assert [result.seq for result in agent.records(Result)] == [1, 2]
    assert "check that `wardn serve` runs" in agent.shell("ls")
    assert agent.send("stop")["decision"] == "block"
    wardn("replay", "--ledger", agent.ledger)


def test_the_projects_env_values_are_masked_by_a_serve_that_cannot_see_them(project, home, monkeypatch):
    secret, remote = jumble(24), home / "remote"
    remote.mkdir(parents=True)
    (project / ".env").write_text(f"SHOP_KEY={secret}\n")
    (remote / "servers.json").write_text(json.dumps({"mcpServers": {"kv": scripted()}}))
    (remote / "policy.json").write_text(json.dumps(allow_all()))
    monkeypatch.setenv("WARDN_TOKEN", wardn("token", "add", "coder").stdout.strip())
    with serving("--servers", "servers.json", "--policy", "policy.json", cwd=remote) as url:
        agent = Agent(project, "codex", "--connect", url, ledger=None)
        assert agent.shell("cat a") == ""
        relay = [sys.executable, "-m", "wardn.hooks.output.relay", agent.session, "-", "", "sh", "-c", "cat a"]
        (project / "a").write_text(secret)
        assert subprocess.check_output(relay) == b"[masked:configured:1.1]"
        assert "using [masked:configured:1.1]" in agent.ran("cat a", f"using {secret}")["reason"]
        command = f"PGPASSWORD={jumble(20, seed=3)} deploy {secret}"
        assert agent.shell(command) == ""
        assert "as [masked:password:2." in agent.ran(command, f"as {jumble(20, seed=3)}")["reason"]
        subprocess.run(["git", "init", "-q"], check=True)
        (project / ".codex").mkdir()
        (project / ".codex/hooks.json").write_text("{}")
        assert "wardn's own" in agent.shell("git stash -u")
        agent.send("end")
    assert not any(secret.encode() in path.read_bytes() for path in remote.iterdir() if path.is_file())
