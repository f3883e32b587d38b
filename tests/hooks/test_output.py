"""Masking at the source, in real shells that start as their hosts start them."""

import os
import random
import shlex
import shutil
import signal
import subprocess

import pytest

from tests.hooks.agent import KEY, Agent
from tests.hooks.test_install import read, save, wiring
from tests.support.command import wardn
from tests.support.secrets import jumble
from wardn.cli.install import install
from wardn.core.records import Result, Secret
from wardn.guards.placeholders import without_numbers
from wardn.guards.screen import Screen
from wardn.hooks.output.pieces import mask_piece

SHELLS = [
    pytest.param(name, marks=pytest.mark.skipif(not shutil.which(name), reason=f"no {name}"))
    for name in ("bash", "zsh")
]
PEM = "-----BEGIN RSA PRIVATE " + "KEY-----\n" + "".join(f"{jumble(64)}\n" for _ in range(3))


class Codex(Agent):
    def __init__(self, project, home, **options):
        super().__init__(project, "codex", **options)
        install("codex")
        self.env = os.environ | read(home / ".codex/config.toml")["shell_environment_policy"]["set"]
        self.env |= {"CODEX_SESSION_ID": self.session, "CODEX_TOOL_CALL_ID": "call-1"}
        save(project / "key", f"{KEY}\n")

    def start(self, command, shell="bash", **options):
        assert self.shell(command, tool_use_id="call-1") == ""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        return subprocess.Popen([shutil.which(shell), "-c", command], env=self.env, **options)

    def run(self, command, shell="bash"):
        with self.start(command, shell) as process:
            return process.stdout.read(), process.wait()

    def secrets(self):
        self.send("end")
        return [(each.seq, each.leaked) for each in self.records(Secret)]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_failed_command_in_claude_code_is_masked_and_keeps_its_code_and_folder(shell, project, monkeypatch):
    agent = Agent(project)
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(project / "env.sh"))
    assert agent.send("start") == {}
    save(project / "sub/key", KEY)
    commands = ["cd sub; cat 'key' >&2; (exit 3)", "cd sub"]
    for at, command in enumerate(commands):
        assert agent.shell(command, tool_use_id=f"call-{at}") == ""
    line = (
        f"true && {(project / 'env.sh').read_text()}\n: && eval {shlex.quote(commands[0])}; c=$?; pwd >../cwd; exit $c"
    )
    env = os.environ | {"CLAUDE_CODE_SESSION_ID": agent.session}
    done = subprocess.run([shutil.which(shell), "-c", line], env=env, capture_output=True, text=True)
    assert (without_numbers(done.stdout), done.stderr, done.returncode) == (
        without_numbers(Screen().masking(1).mask(KEY)),
        "",
        3,
    )
    assert (project / "cwd").read_text() == f"{project}/sub\n"
    failure = {"hook_event_name": "PostToolUseFailure", "error": f"Exit code 3\n{done.stdout}", "tool_use_id": "call-0"}
    assert agent.ran(commands[0], None, **failure).get("systemMessage") is None
    assert [(each.seq, each.placeholder, each.leaked) for each in agent.records(Secret)] == [(1, done.stdout, False)]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_slow_command_in_codex_is_masked_while_it_runs(shell, project, home):
    agent = Codex(project, home)
    with agent.start(
        "cat key; printf 'name: '; read -r name; echo $name; cat key", shell, stdin=subprocess.PIPE
    ) as slow:
        first = slow.stdout.readline()
        assert first.startswith(b"[masked:") and slow.stdout.read(6) == b"name: "
        assert slow.communicate(b"me\n")[0] == b"me\n" + first
    assert agent.secrets() == [(1, False)]


@pytest.mark.parametrize(("header", "row"), [("id,api_key,plan", "{},{},pro"), (" id | token\n---+---", " {} | {}")])
def test_a_tables_header_holds_for_rows_that_come_much_later(header, row, project, home):
    keys = [jumble(32, seed=seed) for seed in range(1501)]
    save(project / "rows", f"connected\n{header}\n" + "".join(f"{row.format(*each)}\n" for each in enumerate(keys[1:])))
    save(project / "other", f"\n{row.format(1, keys[0])}\n")
    parts = "head -500 rows; sleep .2; sed -n 501,1000p rows; sleep .2; tail -n +1001 rows; sleep .2; cat other"
    output = Codex(project, home).run(parts)[0].decode()
    assert [number for number, key in enumerate(keys) if key in output] == [0]
    assert output.count("[masked:") == 1500


def test_a_secret_that_is_printed_in_two_parts_is_not_given_away(project, home):
    save(project / "pem", PEM + "-----END RSA PRIVATE KEY-----\n")
    output, _ = Codex(project, home).run(
        "head -c 20 key; sleep .2; tail -c +21 key; head -2 pem; sleep .2; tail -n +3 pem"
    )
    assert output.startswith(b"[masked:")
    assert not any(part.encode() in output for part in (KEY[4:20], KEY[20:], *PEM.split("\n")[1:4]))


def test_all_else_about_a_command_stays(project, home):
    agent = Codex(project, home)
    assert agent.run(r"printf 'a\377'; echo b >&2; yes | head -1; exec sh -c 'exit 7'") == (b"a\377b\ny\n", 7)
    assert agent.run("echo $(bash -c 'cat key' | wc -c); kill $$") == (b"%d\n" % (len(KEY) + 1), -signal.SIGTERM)
    assert agent.run("seq 400000")[0] == subprocess.check_output(["seq", "400000"])
    with agent.start("exec 3<&0; (read -r _ <&3; cat key) & echo started", stdin=subprocess.PIPE) as background:
        assert background.wait() == 0
        assert background.communicate(b"\n")[0].startswith(b"started\n[masked:")
    ours, theirs = os.openpty()
    with agent.start("test -t 1 && echo yes", stdout=theirs) as terminal:
        assert (terminal.wait(), os.read(ours, 9)) == (0, b"yes\r\n")
    os.close(ours), os.close(theirs)


def test_the_policy_says_what_is_secret_and_without_a_governor_the_detectors_do(project, home):
    reveal = {
        "id": "show",
        "match": {"command": "head key"},
        "disposition": "allow",
        "reveal": True,
        "reason": "to pass on",
    }
    policy = {
        "format": "wardn-policy/1",
        "default": "allow",
        "rules": [reveal],
        "secrets": {"patterns": {"card": r"\d{16}"}},
    }
    agent = Codex(project, home, policy=policy)
    assert agent.run("echo 41111111$((11111111))")[0] == b"[masked:card:1.1]\n"
    assert agent.run("head key")[0] == f"{KEY}\n".encode()
    agent.env["CODEX_SESSION_ID"] = "another"
    assert agent.run("cat key")[0].endswith(b":0.1]\n")


def test_codex_commands_that_fail_are_known_to_have_failed(project, home):
    agent = Codex(project, home)
    assert agent.run("false") == (b"", 1)
    agent.ran("false", "", tool_use_id="call-1")
    assert [each.is_error for each in agent.records(Result)] == [True]


def test_the_persons_own_startup_files_still_run_or_status_says_what_is_missing(project, home, monkeypatch):
    monkeypatch.setenv("BASH_ENV", str(save(home / "mine.sh", "MINE=yes")))
    assert Codex(project, home).run("echo $MINE")[0] == b"yes\n"
    (home / ".codex/wardn/.zshenv").unlink()
    assert "unmasked: run `wardn install codex`" in wiring()[0].problems[0]
    save(home / ".codex/config.toml", '[shell_environment_policy]\nset = { BASH_ENV = "/theirs" }\n')
    install("codex")
    assert read(home / ".codex/config.toml")["shell_environment_policy"]["set"]["BASH_ENV"] == "/theirs"
    assert "has its own BASH_ENV" in wiring()[0].problems[0]


@pytest.mark.parametrize("seed", range(20))
def test_pieces_that_end_at_a_space_add_up_to_the_whole(seed):
    chance, masking = random.Random(seed), Screen().masking(1)
    words = chance.choices([KEY, "żółć", "a\n", "[masked:x:9.9]", f"password: {jumble(20)}\n", "plain"], k=30)
    text, cuts = " ".join(words), [0]
    cuts += sorted(chance.sample([at for at, char in enumerate(text) if char == " "], 8))
    pieces = [mask_piece(masking, text[:a], text[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    assert "".join(pieces) == Screen().masking(1).mask(text)


def test_a_secret_that_got_through_is_in_holds_and_report(project):
    agent = Agent(project)
    agent.use("mcp__db__get", {})
    call = {"hook_event_name": "PostToolUseFailure", "tool_name": "mcp__db__get", "tool_input": {}}
    told = agent.send("after", **call, error=f"denied\nbad token {KEY}")["systemMessage"]
    agent.send("end")
    wardn("report", "--ledger", agent.ledger, "--html", "report.html")
    reports = [wardn("report", "--ledger", agent.ledger, *flag).stdout for flag in ([], ["--summary"], ["--json"])]
    for text in (told, wardn("holds", "--json").stdout, (project / "report.html").read_text(), *reports):
        assert "rotate this secret, which the model read: bad token [masked:" in text and KEY not in text
        assert "call 1 (mcp__db__get)" in text
    wardn("replay", "--ledger", agent.ledger)
