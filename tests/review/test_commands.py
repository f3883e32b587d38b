import json
import stat
import subprocess
import sys

import pytest

from tests.review.stage import eventually, running
from tests.support.command import wardn
from wardn.base.errors import WardnError
from wardn.ledger.runs import run_of

SECRET = "ghp_" + "k3Jd8sLq0ZxVb7Nm2Rt5Wy9Ac4Ef6Gh1IoPu"


def test_a_rule_with_no_reason_is_listed_without_a_dash(start, cli):
    start().held("other")
    assert "rule=default  [" in cli("review", "list")


def test_the_command_lines_of_0_3_0(start):
    run = start()
    queue = f"{run.ledger}.queue.json"
    call = run.held("put", {"path": "a"})
    listed = wardn("review", "list", "--queue", queue).stdout
    assert listed.startswith('q1  put  {"path":"a"}  rule=writes  — files are shared')
    assert "--by NAME" in wardn("review", "approve", "q1", "--queue", queue, expect=2).stderr
    assert wardn("review", "approve", "q1", "--queue", queue, "--by", "ana").stdout == "q1: approve by ana\n"
    assert call.result() == "ran"
    assert "already approved by ana" in wardn("review", "--queue", queue, "--by=bo", "deny", "q1", expect=2).stderr
    assert [(one["verdict"], one["by"]) for one in run.records("approval")] == [("approve", "ana")]


def test_nothing_pending_and_unknown_ids(start, cli, tmp_path):
    assert cli("review", "list", "--queue", tmp_path / "missing.json") == "nothing pending\n"
    assert cli("review", "approve", "q9", "--by", "ana") == "error: no live run has q9"
    start()
    assert cli("review", "list") == "nothing pending\n"
    assert cli("review", "approve", "q9", "--by", "ana") == "error: there is no hold q9"
    assert cli("review", "deny", "e9", "--by", "ana") == "error: there is no escalation e9"
    assert "no live run is called other" in cli("review", "list", "--run", "other")
    assert "write it as http://" in cli("review", "list", "--connect", "nonsense")


def test_a_denial_tells_the_agent_why(start, cli):
    call = start().held()
    assert cli("review", "deny", "q1", "--by", "ana", "--reason", "keep it") == "q1: deny by ana\n"
    assert call.result().startswith("wardn refused: quarantine verdict deny (rule ask)")
    assert "keep it" in call.result() and not call.ran


def test_an_id_in_two_runs_must_be_chosen(start, cli):
    first, second = start(), start(run_id="other")
    mine, theirs = first.held(), second.held()
    assert cli("review", "list").count("[run ") == 2
    error = cli("review", "approve", "q1", "--by", "ana")
    assert all(f"--run {run_of(run.ledger).key}" in error for run in (first, second))
    cli("review", "approve", "q1", "--by", "ana", "--run", "other")
    assert theirs.result() == "ran" and not mine.reply.done()


def test_the_queue_file_has_no_token_and_goes_at_the_end(start, tmp_path, wardn_home):
    queue = tmp_path / "deep" / "q.json"
    run = start(queue=queue)
    assert json.loads(queue.read_text()) == {"format": "wardn-queue/2", "run": run.entry.key, "url": run.entry.url}
    [entry] = (wardn_home / "live").iterdir()
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600 and stat.S_IMODE(entry.parent.stat().st_mode) == 0o700
    run.end()
    assert not queue.exists() and not entry.exists()


def test_an_edited_queue_file_cannot_redirect_a_reviewer(start, cli, tmp_path):
    run = start(queue=tmp_path / "q.json")
    run.held()
    (tmp_path / "q.json").write_text(json.dumps({"format": "wardn-queue/2", "run": "x", "url": "nonsense"}))
    assert cli("review", "list", "--queue", tmp_path / "q.json").startswith("q1  drop")


def test_queue_never_overwrites_another_file(start, cli, tmp_path):
    precious = tmp_path / "notes.json"
    precious.write_text('{"mine": 1}')
    with pytest.RaisesGroup(pytest.RaisesExc(WardnError, match="not a queue file"), flatten_subgroups=True):
        start(queue=precious)
    assert precious.read_text() == '{"mine": 1}'
    assert "not a queue file" in cli("review", "list", "--queue", precious)


def test_a_killed_run_is_ignored_and_cleaned_up(cli, tmp_path, wardn_home):
    script = (
        "import pathlib, sys, os; from tests.review.stage import Run;"
        "Run(pathlib.Path(sys.argv[1])).held(); from wardn.review import hold_log;"
        "from tests.review.stage import eventually; eventually(lambda: hold_log.read_log(1)); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "run.jsonl"]).returncode == 9
    assert (tmp_path / "run.jsonl.queue.json").exists()
    assert cli("review", "list") == "nothing pending\n"
    assert not (tmp_path / "run.jsonl.queue.json").exists() and not list((wardn_home / "live").iterdir())
    assert "q1 run ended" in cli("holds")


def test_text_from_agents_is_masked_and_inert(start, cli, wardn_home):
    run = start()
    run.files["a"] = f"token={SECRET}\n"
    run.held("put", {"path": "a", "content": f"token={SECRET}\n\x1b[2J\u202e\ud83d\n"}, note=f"\x07{SECRET}")
    run.held("x\x1b]0;", {"command": f"curl -H {SECRET} \x9b"}, agent="\x1b[1m")
    eventually(lambda: "q2" in cli("holds"))
    for words in (["review", "list"], ["review", "show", "q1"], ["review", "show", "q2"], ["holds"], ["status"]):
        printed = cli(*words)
        assert "[masked:" in printed and SECRET not in printed
        assert all(line.isprintable() for line in printed.split("\n"))
        assert SECRET not in cli(*words, "--json")
    assert SECRET.encode() not in (wardn_home / "review.sqlite").read_bytes()


def test_a_reviewers_own_words_are_masked(start, cli):
    live, job = start(), start(presence="job", job="nightly")
    live.held(), job.call("drop").result()
    for item_id in ("q1", "e1"):
        cli("review", "deny", item_id, "--by", "ana", "--reason", f"use {SECRET}")
    live.end(), job.end()
    assert cli("holds").count("use [masked:") == 2


def test_show_gives_large_arguments_whole_and_a_diff(start, cli):
    run = start()
    old = "".join(f"line {n}\n" for n in range(20_000))
    run.files["a"] = old
    run.held("put", {"path": "a", "content": old.replace("line 777\n", "changed\n")})
    assert len(listed := cli("review", "list")) < 1000 and "wardn review show q1" in listed
    shown = cli("review", "show", "q1")
    assert "  line 19999\n" in shown and "  -line 777\n  +changed\n" in shown and "@@ -775,7 +775,7 @@" in shown


def test_status_shows_servers_budgets_and_holds(start, cli):
    assert cli("status") == "no live runs\n"
    run = start({"budget": {"max_writes": 5}}, run_id="nightly")
    run.run.server_health["kv"] = "up"
    run.held()
    printed = cli("status")
    assert "nightly" in printed and "kv: up" in printed and "4 of 5 left" in printed and "q1  drop  a" in printed
    [document] = json.loads(cli("status", "--json"))["runs"]
    assert document["ledger"] == str(run.ledger) and [hold["id"] for hold in document["holds"]] == ["q1"]


def test_watch_into_a_pipe_prints_each_change(start, cli):
    run = start()
    run.held()
    with running("review", "watch") as watch:
        assert watch.stdout.readline().startswith('q1  drop  {"key":"a"}')
        cli("review", "deny", "q1", "--by", "ana", "--reason", "no")
        assert "denied by ana: no  q1 drop a" in watch.stdout.readline()
        start().held("put", {"path": "later"})
        assert "later" in watch.stdout.readline()


def test_a_run_starts_without_the_heavy_imports(tmp_path):
    script = (
        "import sys, trio; from wardn.run.supervisor import open_run, RunSettings\n"
        "from wardn.base import log; log.start()\n"
        "async def main():\n async with open_run(RunSettings()): pass\n"
        "trio.run(main); print({'trio_websocket', 'wsproto', 'h11', 'sqlite3', 'rich', 'httpx2'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
