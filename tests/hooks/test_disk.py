"""Links and scripts through the real doors. The scripts are only read, never run."""

import json
import shutil

import pytest

import wardn as api
from tests.hooks.agent import KEY, Agent
from tests.support.client import allow_all, proxy, text_of
from tests.support.command import wardn
from tests.support.secrets import jumble
from tests.support.serve import serving
from tests.support.server import scripted
from wardn.core.records import Attempt

NO_ENV = allow_all({"match": {"path": "**/.env"}, "disposition": "deny"})


@pytest.fixture
def files(project):
    (project / ".env").write_text("A=1")
    (project / "notes.txt").symlink_to(".env")
    (project / "clean.sh").write_text(f'export GH_TOKEN={KEY}\nrm -rf "$HOME/work"\n')
    (project / "package.json").write_text(json.dumps({"scripts": {"clean": "rm -rf ~/work", "test": "vitest"}}))
    return project


def replays_without_the_files(folder):
    for name in ("notes.txt", "clean.sh", "package.json"):
        (folder / name).unlink()
    wardn("replay", "--ledger", folder / "run.jsonl")


def test_a_hook_reads_scripts_and_follows_links(files):
    agent = Agent(files)
    assert "rule destructive" in agent.shell("bash clean.sh")
    assert "rule destructive" in agent.shell("npm run clean")
    assert "rule secret-files" in agent.shell("cat notes.txt")
    assert "rule secret-files" in agent.use("Read", {"file_path": str(files / "notes.txt")})
    assert agent.shell("npm test") == agent.shell("ls") == ""
    assert "rule destructive" in wardn("explain", "Bash", '{"command": "npm run clean"}').stdout
    agent.send("end")
    first, second, *_, last = agent.records(Attempt)
    assert first.disk.masked and "rm -rf" in first.disk.answers[0].text and KEY not in agent.ledger.read_text()
    assert (second.disk.masked, last.disk) == (False, None)
    replays_without_the_files(files)
    wardn("replay", "--what-if", "--policy", "coding", "--ledger", agent.ledger)
    (files / "p.json").write_text(json.dumps(allow_all({"match": {"command": "rm *"}, "disposition": "deny"})))
    said = wardn("replay", "--what-if", "--policy", "p.json", "--ledger", agent.ledger, "--json", expect=4).stdout
    masked, plain, *_ = json.loads(said)["calls"]
    assert masked["now"] is None and plain["now"]["verdict"] == "refuse"


def test_running_a_file_does_not_copy_it_into_the_ledger(files):
    words = jumble(12)
    (files / "private").mkdir()
    for name in ("diary", "private/a.sh"):
        (files / name).write_text(f"echo {words}")
    agent = Agent(files, policy=allow_all({"match": {"path": "private/*"}, "disposition": "deny"}))
    assert agent.shell("source diary") == "" and agent.shell("bash private/a.sh").startswith("deny")
    agent.send("end")
    assert words not in agent.ledger.read_text()
    replays_without_the_files(files)


def test_a_padded_line_is_refused_even_under_observe(files):
    (files / "clean.sh").write_text("env " * 50 + "true")
    agent = Agent(files, "claude", "--policy", "observe")
    assert "48 levels" in agent.shell("env " * 50 + "true; echo x > run.jsonl")
    assert "48 levels" in agent.shell("sh clean.sh")
    agent.send("end")
    replays_without_the_files(files)


def test_with_connect_the_agents_machine_looks(files, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "server").mkdir()
    rules = allow_all({"match": {"effect": "destructive"}, "disposition": "deny"})
    (elsewhere / "policy.json").write_text(json.dumps(rules))
    (elsewhere / "servers.json").write_text(json.dumps({"mcpServers": {"kv": scripted()}}))
    monkeypatch.setenv("WARDN_TOKEN", wardn("token", "add", "coder").stdout.strip())
    with serving("--servers", "servers.json", "--policy", "policy.json", cwd=elsewhere) as url:
        agent = Agent(files, "codex", "--connect", url, ledger=None)
        assert agent.shell("bash clean.sh").startswith("deny") and agent.shell("npm test") == ""
        agent.send("end")
    assert KEY not in (elsewhere / "run.jsonl").read_text()
    shutil.move(elsewhere / "run.jsonl", files)
    replays_without_the_files(files)


def test_the_proxy_follows_links_for_a_local_server(files):
    with proxy(files, {"a": scripted()}, policy=NO_ENV) as client:
        assert "deny" in text_of(client.call("echo", path="notes.txt"))
        assert text_of(client.call("echo", path="clean.sh")) == '{"path": "clean.sh"}'
    replays_without_the_files(files)


def test_the_python_api_follows_links(files):
    with api.Gate(policy=NO_ENV, ledger="run.jsonl") as gate:
        for tool, args in (("read", {"path": "notes.txt"}), ("run", {"command": "cat *.txt"})):
            with pytest.raises(api.Refused):
                gate.govern_call(tool, args, lambda *_: "ran")
        assert gate.govern_call("run", {"command": "cat *.sh"}, lambda *_: "ran") == "ran"
    replays_without_the_files(files)
