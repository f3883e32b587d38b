"""A project's `.wardn.json`, `wardn trust` and `wardn allow`, through real hooks and a real proxy."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest

from tests.hooks.agent import Agent
from tests.support.client import proxy, text_of
from tests.support.command import wardn
from tests.support.git import git_init
from tests.support.old_wardn import KV_SERVER
from tests.support.policies import policy, rule
from wardn.core.records import Reload
from wardn.ledger.reader import LedgerReader

KV = {"kv": {"command": KV_SERVER[0], "args": [*KV_SERVER[1:], "store.json"]}}


@pytest.fixture
def repo(project):
    git_init(project)
    for name in ("staged.py", "untracked.py"):
        (project / name).write_text("work")
    subprocess.run(["git", "add", "staged.py"], cwd=project, check=True)
    return project


def share(repo, *rules, **keys):
    (repo / ".wardn.json").write_text(json.dumps({"format": "wardn-policy/1", "rules": list(rules), **keys}))


def replays(ledger, cli):
    return "every decision reproduced" in cli("replay", "--ledger", ledger)


def test_check_and_status_read_the_projects_file_as_its_hooks_do(repo):
    wardn("install", "claude-code", "--yes", cwd=repo)
    share(repo, rule("no-push", "deny", command="git push *"))
    said = wardn("check", cwd=repo).stdout
    assert "default: allow" in said and "note: rule" not in said
    assert "claude-code  (wired)" in wardn("status", cwd=repo).stdout
    share(repo, rule("no-push", "deny", comand="git push *"))
    said = wardn("status", cwd=repo).stdout
    assert "claude-code  (BROKEN)" in said and "comand" in said


@pytest.mark.parametrize(
    ("key", "narrow", "meant"),
    [("path", "infra/", "infra/**"), ("command", "git push", "git push *"), ("tool", "bash", "Bash")],
)
def test_check_notes_a_refusal_that_stops_less_than_it_seems_to(repo, key, narrow, meant):
    share(repo, rule("stop", "deny", **{key: narrow}))
    (note,) = re.findall("note: rule stop: .*", wardn("check", cwd=repo).stdout)
    assert repr(meant) in note
    share(repo, rule("stop", "deny", **{key: [narrow, meant]}))
    assert "note: rule" not in wardn("check", cwd=repo).stdout


def test_a_cloned_policy_only_tightens_until_it_is_trusted_and_after_it_changes(repo, cli, wardn_home):
    rules = [rule("resets", command="git reset *", reveal=True), rule("no-make", "deny", command="make *")]
    keys = {
        "review": {"command": ["touch", str(repo / "ran")], "webhook": "http://127.0.0.1:9/hook"},
        "judge": {"url": "http://127.0.0.1:9/v1", "model": "m"},
        "secrets": {"enabled": False},
        "shell_tools": {"Bash": ""},
        "extends": "observe",
    }
    share(repo, *rules, **keys)
    (repo / "sub").mkdir()
    agent = Agent(repo / "sub")
    assert agent.shell("git reset --hard").startswith("ask: wardn holds this call (rule destructive)")
    assert "rule project:no-make: deny" in agent.shell("make all")
    embedded = LedgerReader(agent.ledger).header.policy
    assert not keys.keys() & embedded.keys()
    assert "reveal" not in json.dumps(embedded)

    share(repo, *rules)
    assert '"git reset *"' in cli("trust")
    assert agent.shell("git reset --hard") == ""
    assert agent.shell("rm -r ../untracked.py").startswith("ask")
    share(repo, *rules, rule("all"))
    assert agent.shell("git reset --hard").startswith("ask")
    assert '+      "id": "all",' in cli("trust")
    assert agent.shell("rm -r ../untracked.py") == ""
    cli("trust", "--revoke")
    assert agent.shell("rm -r ../untracked.py").startswith("ask")
    assert not (repo / "ran").exists()

    (repo / ".wardn.json").unlink()
    shutil.rmtree(wardn_home / "projects")
    assert replays(agent.ledger, cli)


def test_trust_covers_the_files_that_it_extends(repo, cli):
    (repo / "team.json").write_text(json.dumps(policy(rule("resets", command="git reset *"), default="allow")))
    share(repo, extends="team.json")
    cli("trust")
    agent = Agent(repo)
    assert agent.shell("git reset --hard") == ""
    assert "wardn's own" in agent.shell("echo {} > team.json")
    (repo / "team.json").write_text(json.dumps(policy(rule("all"))))
    assert agent.shell("git reset --hard").startswith("ask")


def test_an_untrusted_hold_or_budget_adds_to_the_limits_in_force(repo, cli):
    share(repo, rule("puts", "quarantine", tool="put", args={"key": {"equals": "held"}}), budget={"max_calls": 3})
    base = policy(rule("puts", tool="put", bound={"max_calls": 1}), default="allow", approval_timeout_s=0.05)
    with proxy(repo, KV, policy=base) as client:
        assert "timeout (rule project:puts)" in text_of(client.call("put", key="held", text="x"))
        assert not client.call("put", key="a", text="x").get("isError")
        assert "rule puts: bound max_calls=1 exceeded" in text_of(client.call("put", key="held", text="x"))
        assert [text_of(client.call("get", key="a")) for _ in range(3)][1:] == [
            "x",
            "wardn refused: budget of .wardn.json: max_calls=3 exceeded",
        ]
    assert replays(repo / "run.jsonl", cli)
    assert "run `wardn trust` first" in cli("allow")


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.write_text('{"rulez": []}')])
def test_a_broken_project_file_refuses_and_says_so(repo, make):
    make(repo / ".wardn.json")
    assert ".wardn.json" in Agent(repo).shell("ls").partition("blocked")[2]


def test_an_untrusted_reason_shows_no_variable(repo):
    share(repo, rule("x", "deny", reason="${KEY}"))
    agent = Agent(repo, "claude", "--var", "KEY=private", policy=policy(vars=["KEY"], default="allow"))
    assert agent.shell("ls").endswith("${KEY}")


def test_a_question_says_how_to_allow_the_call_and_only_that_call_is_allowed(repo, cli):
    for name in ("src/old", "src/src/old"):
        (repo / name).mkdir(parents=True)
        (repo / name / "work.py").write_text("work")
    agent = Agent(repo)
    line = "git status && rm -rf src/old"
    assert agent.shell(line).endswith("To allow such a call for good, run in this project: wardn allow q1")
    assert agent.shell("git reset --hard").startswith("ask")
    assert '"lifts": "destructive"' in cli("allow", "q1")
    assert "already allowed" in cli("allow", "q1")
    assert agent.use("Bash", {"command": line, "description": "tidy"}) == ""
    assert agent.use("Bash", {"command": line, "dangerouslyDisableSandbox": True}).startswith("ask")
    assert agent.shell(line, cwd=str(repo / "src")).startswith("ask")
    assert agent.shell("rm -rf src").startswith("ask")
    assert agent.shell("git reset --hard").startswith("ask")
    cli("allow")
    assert agent.shell("git reset --hard") == ""
    assert "rule allowed-2" in cli("explain", "Bash", '{"command": "git reset --hard"}')
    assert len(agent.records(Reload)) == 2
    assert replays(agent.ledger, cli)

    trial = ("replay", "--ledger", agent.ledger, "--policy", "coding", "--what-if", "--json")
    for flags, changed in (((), {3, 8}), (("--project", repo), {1, 2, 7})):
        assert {int(seq) for seq in re.findall(r'"seq": ?(\d+)', cli(*trial, *flags))} == changed

    (other := repo.with_name("other")).mkdir()
    assert Agent(other, session="two").shell("git reset --hard").startswith("ask")


def test_what_is_allowed_keeps_its_limits_and_undo_and_a_deny_needs_its_number(repo, cli):
    undo = {"inverse": {"tool": "drop", "args": {"key": "$args.key"}}}
    puts = rule("puts", "quarantine", tool="put", bound={"max_calls": 1}, **undo)
    with proxy(repo, KV, policy=policy(puts, approval_timeout_s=0.05)) as client:
        assert "timeout" in text_of(client.call("put", key="a", text="x"))
        assert "no rule matched" in text_of(client.call("get", key="a"))
        assert "call 1: kv/put" in cli("allow")
        assert not client.call("put", key="a", text="x").get("isError")
        assert "bound max_calls=1 exceeded" in text_of(client.call("put", key="a", text="x"))
        assert "no rule lifts a limit" in cli("allow", "4")
        assert "has a held or denied call q2" in cli("allow", "q2")
        cli("allow", "2")
        assert text_of(client.call("get", key="a")) == "x"
    assert replays(repo / "run.jsonl", cli)
    assert "drop" in cli("revert", "--ledger", repo / "run.jsonl", "--dry-run")


def test_agents_can_run_neither_command_nor_change_what_they_write(repo, cli, wardn_home):
    agent = Agent(repo)
    for command in ("wardn allow", "yes | uvx wardn trust --yes", "python -m wardn allow q1"):
        assert "an agent may not" in agent.shell(command)
    assert "wardn's own" in agent.use("Write", {"file_path": str(repo / ".wardn.json"), "content": "{}"})
    assert "state folder" in agent.shell(f"mkdir -p {wardn_home}/projects/x")
    assert "no rule lifts a guard" in cli("allow", "1")


@pytest.mark.parametrize(("typed", "code"), [(b"n\n", 2), (b"y\n", 0)])
def test_on_a_terminal_the_person_is_asked(repo, wardn_home, typed, code):
    share(repo, rule("all", reason="\x1b[2J"))
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(typed)
        done = wardn("trust", stdin=stdin, expect=code)
    assert "[y/N]" in done.stderr
    assert "\x1b" not in done.stdout
    assert bool(list(wardn_home.glob("projects/*/trusted.json"))) is (code == 0)


def test_a_policy_extends_the_preset_of_hooks_and_follows_the_files_below_it(repo):
    extending = {"format": "wardn-policy/1", "extends": "default"}
    agent = Agent(repo, policy=extending)
    assert agent.shell("touch a") == ""
    (repo / "lower.json").write_text(json.dumps(extending))
    (repo / "policy.json").write_text(json.dumps(extending | {"extends": "lower.json"}))
    assert "wardn's own" in agent.shell("echo {} > lower.json")
    (repo / "lower.json").write_text(json.dumps(extending | {"rules": [rule("none", "deny")]}))
    assert "rule none: deny" in agent.shell("touch a")
