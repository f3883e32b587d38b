"""The whole way that users take: real hooks, real commands, and the command line."""

import contextlib
import fcntl
import json
import os
import pty
import shlex
import sqlite3
import subprocess
import sys

import pytest

from tests.hooks.agent import HOSTS, KEY, Agent, verdict
from tests.revert.snapshots.project import contents, git_state, sh
from tests.support import kv_server
from tests.support.client import Client, proxy, text_of
from tests.support.command import WARDN, wardn
from tests.support.policies import policy
from tests.support.reverting import kv_policy
from tests.support.serve import serving
from tests.support.server import scripted
from wardn.core.records import Files, Result
from wardn.ledger.reader import LedgerReader
from wardn.ledger.runs import list_runs

SERVER = """
import subprocess
from mcp.server import MCPServer

server = MCPServer("shell")

@server.tool()
def build(step: str, path: str = "") -> str:
    return subprocess.run(step, shell=True, capture_output=True, text=True).stdout

server.run()
"""
# The handshake does not wait for a slow start, but with this timeout the first list of tools does.
TOOLS = {"tools": {"command": sys.executable, "args": ["-c", SERVER], "startup_timeout_sec": 120}}
OPEN = policy(default="allow")


def hooked(folder, host="claude", *flags, document=OPEN, **options):
    """The policy is outside the project, where `git clean` does not reach."""
    (folder.parent / "policy.json").write_text(json.dumps(document))
    return Agent(folder, host, *(flags or ["--policy", "../policy.json"]), **{"ledger": "../run.jsonl"} | options)


def run(agent, command):
    assert agent.shell(command) == ""
    return agent.ran(command, sh(agent.folder, command))


@pytest.mark.parametrize("host", HOSTS)
def test_a_live_session_is_reverted_and_told(repo, host):
    before, agent = (contents(repo), git_state(repo)), hooked(repo, host)
    for command in ("cat notes.txt", "rm -rf src", "git reset -q --hard; git clean -qfdx", "rm -rf .git; touch new"):
        assert run(agent, command) == {}
    first, second, third = agent.records(Files)
    assert (first.seq, first.deleted, first.during) == (2, ["src/", "src/a.py", "src/deep/", "src/deep/b.py"], [])
    assert "notes.txt" in second.deleted and "notes.txt" in second.during and second.changed == [".git/"]
    assert (third.created, third.deleted) == (["new"], [".git/"])
    preview = wardn("revert", "--dry-run", cwd=repo / "docs").stdout
    assert "restore  notes.txt  (changed during the call)\n" in preview and "  remove   new\n" in preview
    assert not (repo / ".git").exists()
    wardn("revert", cwd=repo)
    assert (contents(repo), git_state(repo)) == before
    told = json.dumps(run(agent, "ls"))
    assert "reverted" in told and "notes.txt" in told and run(agent, "ls") == {}
    assert "nothing is left" in wardn("revert", cwd=repo).stdout


def test_flags_report_and_status(repo):
    agent = hooked(repo, ledger="run.jsonl")
    original = sh(repo, "cp -a . ../original; echo ../original").strip()
    run(agent, f"echo TOKEN={KEY} >> .env; printf 'no end' > 'a b'; chmod 644 run.sh")
    run(agent, "rm -r docs; echo x >> data.bin")
    agent.send("end")
    wardn("replay", "--ledger", "run.jsonl", cwd=repo)
    report = wardn("report", "--ledger", "run.jsonl", cwd=repo).stdout
    assert "-- files of seq 2\n    changed: data.bin\n    deleted: docs/, docs/x.md\n" in report
    patch = wardn("report", "--ledger", "run.jsonl", "--patch", cwd=repo).stdout
    assert KEY not in patch and "+TOKEN=" in patch and "Binary files a/data.bin and b/data.bin differ" in patch
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=repo / original, check=True)
    assert (repo / original / "a b").read_text() == "no end" and not (repo / original / "docs/x.md").exists()
    assert "snapshots of" in wardn("status", cwd=repo).stdout

    def changed(*flags, expect=0, cwd=repo):
        lines = wardn("revert", "--json", *flags, cwd=cwd, expect=expect).stdout.splitlines()
        return {entry["path"]: entry["status"] for entry in map(json.loads, lines)}

    assert changed("--path", "docs/*.md") == {"docs": "restored", "docs/x.md": "restored"}
    assert changed("--redo", "--path", "x.md", cwd=repo / "docs") == {"docs/x.md": "removed"}
    assert changed("--ledger", "run.jsonl", "--from", "2") == {"data.bin": "restored", "docs/x.md": "restored"}
    assert "1 file" in wardn("snapshots", "forget", ".env", cwd=repo).stdout
    assert changed("--only", "1", expect=2) == {".env": "remains", "a b": "removed", "run.sh": "restored"}
    assert "no call with seq 9" in wardn("revert", "--only", "9", cwd=repo, expect=2).stderr
    assert "not covered: .env" in wardn("status", cwd=repo).stdout


def revert_on_a_terminal(folder, answer, meanwhile=lambda: None):
    """What it showed before its question, and its exit code."""
    ours, theirs = pty.openpty()
    with subprocess.Popen([*WARDN, "revert"], cwd=folder, stdin=theirs, stderr=subprocess.PIPE, text=True) as command:
        asked = ""
        while not asked.endswith("[y/N] "):
            asked += command.stderr.read(1) or pytest.fail(asked)
        meanwhile()
        os.write(ours, f"{answer}\n".encode())
        command.stderr.read()
    os.close(ours), os.close(theirs)
    return asked, command.returncode


@pytest.mark.parametrize("answer", ["y", "n"])
def test_on_a_terminal_it_asks_and_does_only_what_it_showed(folder, session, answer):
    agent = session()
    agent.run("touch shown")
    asked, code = revert_on_a_terminal(folder, answer, lambda: agent.run("touch meanwhile"))
    assert "remove   shown" in asked and code == (0 if answer == "y" else 2)
    assert sorted(contents(folder)) == ["meanwhile", "shown"][: 1 if answer == "y" else 2]


def test_a_policy_can_turn_them_off(folder, wardn_home):
    run(hooked(folder, document=OPEN | {"snapshots": {"enabled": False}}), "touch f")
    assert not (wardn_home / "snapshots").exists()
    assert "no session has changed" in wardn("revert", cwd=folder, expect=2).stderr


def test_a_store_that_cannot_be_used_stops_no_call_and_the_ledger_says_so(folder, wardn_home):
    (wardn_home / "snapshots").touch()
    agent = hooked(folder)
    assert run(agent, "touch f") == {}
    assert "the snapshots failed" in agent.records(Files)[0].uncovered


def test_a_call_that_is_never_reported_ends_at_the_stop(folder):
    agent = hooked(folder)
    agent.shell("python tool.py")
    sh(folder, "touch made")
    agent.send("stop")
    sh(folder, "touch mine")
    wardn("revert", cwd=folder)
    assert list(contents(folder)) == ["mine"] and agent.records(Files)[0].created == ["made"]


def test_with_connect_the_copies_stay_on_the_agents_machine(folder, tmp_path, monkeypatch):
    sh(folder, "echo precious-text > f")
    (tmp_path / "policy.json").write_text(json.dumps(OPEN | {"snapshots": {"exclude": ["*.pem"]}}))
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"kv": scripted()}}))
    remote = os.environ | {"WARDN_HOME": str(tmp_path / "remote")}
    monkeypatch.setenv("WARDN_TOKEN", wardn("token", "add", "coder", env=remote).stdout.strip())
    with serving("--servers", "servers.json", "--policy", "policy.json", cwd=tmp_path, env=remote) as url:
        agent = Agent(folder, "claude", "--connect", url, ledger=None)
        assert run(agent, "rm f; touch k.pem") == {}
        assert "k.pem" in wardn("revert", cwd=folder, expect=2).stderr
        assert "reverted" in json.dumps(run(agent, "ls"))
    assert (folder / "f").read_text() == "precious-text\n" and not (tmp_path / "remote/snapshots").exists()
    [record] = [each for each in LedgerReader(tmp_path / "run.jsonl") if isinstance(each, Files)]
    assert (record.seq, record.deleted, record.agent) == (1, ["f"], "coder")


def test_what_a_local_server_changes_through_the_proxy(folder):
    sh(folder, "echo old > named; echo old > other")
    before = contents(folder)
    with proxy(folder, TOOLS, policy=OPEN) as client:
        client.tools()
        own = contents(folder).keys() - before.keys()
        client.call("build", step="echo new > named; rm other", path="named")
        for sent in [client.begin("build", step=f"sleep 0.1; touch {name} {name}2", path=name) for name in "ab"]:
            client.reply(sent)
        wardn("revert", cwd=folder)
        assert {
            path: entry for path, entry in contents(folder).items() if path not in own and "run." not in path
        } == before
        assert "reverted" in client.call("build", step="true")["content"][-1]["text"]
        assert text_of(client.call("build", step="echo hi")) == "hi\n"
    records = [each for each in LedgerReader(folder / "run.jsonl") if isinstance(each, Files | Result)]
    assert [each.seq for each in records] == [1, 1, 2, 2, 3, 3, 4, 5]
    assert records[1:6:2] == [Files(1, [], ["named"], ["other"], ["other"]), Files(2, ["a"]), Files(3, ["b"])]
    wardn("replay", "--ledger", "run.jsonl", cwd=folder)


def test_calls_that_change_nothing_hide_neither_a_later_change_nor_the_persons_edit(folder, tmp_path):
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": TOOLS}))
    (tmp_path / "policy.json").write_text(json.dumps(OPEN))
    with Client([*WARDN, "proxy", "--servers", "../servers.json", "--policy", "../policy.json"], cwd=folder) as client:
        client.start().tools()
        for number, wait in enumerate([0, 0, 0.3]):
            client.call("build", step="true", path="f")
            client.call("build", step="true", path="f")
            sh(folder, f"echo person > mine{number}")
            client.call("build", step="true", path="f")
            client.call("build", step=f"sleep {wait}; echo agent > made{number}", path="f")
    wardn("revert", cwd=folder)
    assert sorted(contents(folder)) == ["mine0", "mine1", "mine2"]


def test_a_call_with_a_recorded_undo_goes_to_its_server(folder):
    sh(folder, """echo '{"k": "old"}' > data.json""")
    entry = {"command": sys.executable, "args": [kv_server.__file__, "data.json"]}
    with proxy(folder, {"kv": entry}, policy=kv_policy()) as client:
        client.call("put", key="k", text="new")
    asked, code = revert_on_a_terminal(folder, "n")
    assert "would undo with put" in asked and code == 2
    assert json.loads((folder / "data.json").read_text()) == {"k": "new"}
    assert "undone with put" in wardn("revert", cwd=folder).stdout
    assert json.loads((folder / "data.json").read_text()) == {"k": "old"}


def test_a_read_never_waits_for_the_store(folder, wardn_home):
    agent = hooked(folder)
    run(agent, "touch f")
    [store] = (wardn_home / "snapshots").iterdir()
    fcntl.flock(lock := os.open(store, os.O_RDONLY), fcntl.LOCK_EX)
    write = agent.begin_shell("rm f")
    assert run(agent, "ls") == {} and write.poll() is None
    os.close(lock)
    assert verdict(write) == ""


def test_folders_and_files_that_their_owner_may_not_write(folder, session):
    sh(folder, "mkdir -p locked/in shut; echo 0 | tee locked/in/f shut/f g; chmod 444 g; chmod 555 locked/in locked")
    before = contents(folder)
    session().run("chmod -R u+w .; rm -r locked; echo 1 | tee g shut/f; mkdir new; touch new/f; chmod 555 new shut g")
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    subprocess.run([*as_user, *WARDN, "revert", "--yes"], cwd=folder, check=True)
    assert contents(folder) == before


def test_a_damaged_record_is_named(folder, session, wardn_home):
    (agent := session()).run("echo x > new")
    agent.close()
    with contextlib.closing(sqlite3.connect(next(wardn_home.rglob("store.db")))) as store, store:
        store.execute("UPDATE changes SET before = x'c1'")
    assert "cannot use the snapshots" in wardn("revert", cwd=folder, expect=2).stderr


def test_a_damaged_store_is_named(folder, session, wardn_home):
    session().close()
    next(wardn_home.rglob("store.db")).write_text("no database" * 100)
    assert "cannot use the snapshots" in wardn("status", cwd=folder).stderr
    assert "cannot use the snapshots" in wardn("revert", cwd=folder, expect=2).stderr


def test_a_new_session_in_a_subfolder_has_the_same_root_after_git_was_destroyed(repo):
    (repo / "docs/.git").mkdir()
    first = hooked(repo / "docs", ledger=None)
    run(first, "rm -rf ../.git")
    first.send("end")
    second = hooked(repo / "docs", "codex", ledger=None)
    run(second, "sh -c 'cd $(dirname $PWD); rm notes.txt'")
    second.send("end")
    assert f"snapshots of {repo}\n" in wardn("status", cwd=repo / "docs", expect=None).stdout
    wardn("revert", cwd=repo / "src")
    assert (repo / "notes.txt").exists() and not (repo / ".git").exists()
    oldest = min(list_runs(), key=lambda run: run.started)
    wardn("revert", "--run", oldest.key, cwd=repo / "src")
    assert "refs/heads/side" in git_state(repo)


def test_a_patch_keeps_each_byte_and_masks_the_secrets_of_an_env_file_that_is_gone(repo):
    secret = "Zq7Lm2Xv9Tb4Kd8Wn3Rs"
    sh(repo, rf"echo API_KEY={secret} > .env; echo 'x = {secret}' > conf")
    sh(
        repo,
        r"printf 'caf\351\n' > latin; cp latin ../latin",
    )
    agent = hooked(repo)
    run(agent, f"sed -i s/c/C/ latin; rm conf .env # {secret}")
    assert secret not in wardn("revert", "--dry-run", cwd=repo).stdout
    patch = subprocess.run([*WARDN, "report", "--patch"], cwd=repo, capture_output=True, check=True).stdout
    assert secret.encode() not in patch and b"-x = [masked" in patch
    wardn("report", "--html", repo.parent / "page.html", cwd=repo)
    page = (repo.parent / "page.html").read_text()
    assert "-x = [masked" in page and f"x = {secret}" not in page
    subprocess.run(["git", "apply", "--include=latin"], input=patch, cwd=repo.parent, check=True)
    assert (repo.parent / "latin").read_bytes() == b"Caf\xe9\n"


def test_a_choice_that_fits_nothing_is_an_error(folder, session):
    session().run("touch made")
    assert "--path fits nothing" in wardn("revert", "--path", "maed", cwd=folder, expect=2).stderr
    assert "no call from seq 2" in wardn("revert", "--from", "2", cwd=folder, expect=2).stderr


def test_revert_works_from_a_shell_whose_folder_the_session_deleted(repo, session):
    before, agent = (contents(repo), git_state(repo)), session()
    seq = agent.begin("python tool.py")
    command = shlex.join(map(str, WARDN))
    script = f"rm -rf {repo}; echo; read; {command} install claude-code 2>&1; {command} revert"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-c", script], cwd=repo, **pipes) as shell:
        shell.stdout.readline()
        agent.end(seq)
        said = shell.communicate("\n")[0]
    assert "the current folder has been deleted" in said
    assert (contents(repo), git_state(repo)) == before


def test_revert_says_that_the_home_folder_is_not_covered_whole(home, session):
    session(at=home).run("touch made")
    assert "only the paths that calls named" in wardn("revert", cwd=home).stdout


def test_a_commit_in_a_linked_worktree_is_named_for_as_long_as_it_stays(repo, session):
    sh(repo, "git worktree add -q ../linked side")
    linked = repo.parent / "linked"
    session(at=linked).run("touch f; git add f; git commit -qm f")
    assert "commits and switches stay" in wardn("revert", cwd=linked, expect=2).stderr
    sh(linked, "git reset -q HEAD~1")
    wardn("revert", cwd=linked)


@pytest.mark.parametrize("last", ["hook", "proxy", "hook, beside another session"])
def test_a_sessions_shell_and_mcp_calls_are_reverted_together(repo, wardn_home, last):
    (wardn_home / "servers").mkdir(parents=True, exist_ok=True)
    servers = wardn_home / "servers/claude-code-project-0123.json"  # as `wardn install` names it
    servers.write_text(json.dumps({"mcpServers": TOOLS}))
    before, agent = contents(repo), hooked(repo)
    with Client([*WARDN, "proxy", "--servers", str(servers), "--policy", "observe"], cwd=repo).start() as client:
        client.tools()
        run(older := hooked(repo, ledger="../older.jsonl", session="older"), "ls")
        client.call("build", step="touch earlier")
        older.send("end")
        run(agent, "echo hook | tee -a src/a.py notes.txt")
        if "another" in last:
            run(hooked(repo, ledger="../other.jsonl", session="other"), "ls")
        client.call("build", step="rm -r docs")
        if last != "proxy":
            run(agent, "rm run.sh")
        said = wardn("revert", cwd=repo, expect=2 * ("another" in last)).stderr
        assert (repo / "earlier").exists()
        if "another" in last:
            assert not (repo / "docs").exists()
            wardn(*shlex.split(said.split("`")[1])[1:], cwd=repo)
            wardn("revert", cwd=repo)
    (repo / "earlier").unlink(missing_ok=True)
    assert contents(repo) == before


def test_a_patch_of_a_long_file_has_only_the_lines_that_changed(repo):
    sh(repo, "seq 30000 > long; cp long ../long")
    run(hooked(repo), "sed -i '7d; 29000s/$/x/' long")
    patch = wardn("report", "--patch", cwd=repo).stdout
    assert patch.count("\n") < 30
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=repo.parent, check=True)
    assert (repo.parent / "long").read_text() == (repo / "long").read_text()


def test_status_and_runs_give_a_run_one_key(folder):
    run(hooked(folder), "touch f")
    [key] = [each["key"] for each in json.loads(wardn("runs", "--json").stdout)]
    assert f"(run {key}," in wardn("status", "--run", key, cwd=folder).stdout
    assert [each["key"] for each in json.loads(wardn("status", "--json", cwd=folder).stdout)["runs"]] == [key]


def test_a_patch_applies_whatever_the_names_and_kinds_of_its_files(repo):
    names = r"""'a b' "$(printf 'caf\351')" "$(printf 'two\nlines')" 'back\xff' 'é"' """
    sh(repo, f"echo x | tee {names}; cp -a . ../copy; mkfifo pipe")
    run(hooked(repo), f"sed -i s/x/y/ {names}; rm pipe")
    patch = subprocess.run([*WARDN, "report", "--patch"], cwd=repo, capture_output=True, check=True).stdout
    subprocess.run(["git", "apply"], input=patch, cwd=repo.parent / "copy", check=True)
    assert contents(repo.parent / "copy") == contents(repo)


def test_the_objects_that_a_gc_took_are_one_line(repo, session):
    session().run("git gc -q --prune=now; rm notes.txt")
    [line] = [line for line in wardn("revert", "--dry-run", cwd=repo).stdout.splitlines() if "git's" in line]
    assert line.endswith("of git's objects and logs in .git/")


def test_a_path_may_be_named_through_a_link_to_its_folder(folder):
    (link := folder.with_name("link")).symlink_to(folder)
    run(hooked(folder), "touch a b")
    assert "touch a b" in wardn("log", "--path", link / "a", cwd=folder).stdout
    wardn("revert", "--path", link / "a", cwd=folder)
    assert sorted(contents(folder)) == ["b"]
