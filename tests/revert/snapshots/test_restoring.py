"""What comes back, and what is never touched."""

import contextlib
import itertools
import os
import time

import pytest

from tests.revert.snapshots.project import contents, git_state, revert, sh
from wardn.revert.snapshots import attribution, restore, tree

both_ways = pytest.mark.parametrize("watch", [True, False], ids=["watcher", "scan"])

WRECKS = [
    "rm -rf src docs empty",
    "git reset -q --hard",
    "git clean -qfdx",
    "python3 -c \"import pathlib; [p.write_text('x') for p in pathlib.Path('.').glob('[!.]*/**/*.py')]\"",
    "for f in *.txt *.sh data.bin; do mv $f $f.old; done",
    "printf '\\x00\\xff' | dd of=data.bin bs=1 seek=1500000 conv=notrunc status=none",
    "rm -rf .git",
    "rm -rf .git && git init -q && git add -A && git commit -qm fresh",
    "rm -rf ../project",
    "chmod 700 src; chmod 444 run.sh; ln -sfn docs link; mkdir -p new/empty",
    "rm -r src; echo file > src; rm notes.txt; mkdir notes.txt; echo x > notes.txt/in; rm -r docs; ln -s empty docs",
    "mv src lib; echo more >> lib/deep/b.py; mkdir src; echo other > src/a.py",
    "git stash drop; git branch -D side; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now",
    "git checkout -qb work; git commit -qam work; git stash -qu; git commit -q --amend -m again",
    "git gc -q; git branch -qD side; git commit -qam more; git gc -q --prune=now",
    "git init -q nested; cd nested; touch f; git add f; git commit -qm f",
    "echo x > $'odd\\xff\\nname'; mv notes.txt '[a] *b'",
]


@both_ways
@pytest.mark.parametrize("command", WRECKS)
def test_everything_comes_back(repo, session, command, watch):
    before = contents(repo), git_state(repo)
    agent = session(watch=watch)
    assert agent.recorder.tree.watching == (watch and tree.can_watch(os.fsencode(repo)))
    agent.run(command)
    wrecked = contents(repo)
    assert revert(repo) == {}
    assert (contents(repo), git_state(repo)) == before
    assert revert(repo, redo=True) == {}
    assert contents(repo) == wrecked
    assert revert(repo) == {}
    assert (contents(repo), git_state(repo)) == before


def test_more_files_at_once_than_the_watcher_can_queue(repo, session):
    before, agent = contents(repo), session()
    record = agent.script("mkdir -p src/many; cd src; seq 20000 | xargs touch; rm a.py; echo x > many/y")
    assert (len(record.created), record.deleted) == (20_002, ["src/a.py"])
    assert revert(repo) == {}
    assert contents(repo) == before


@both_ways
def test_a_rewrite_of_the_same_size_and_time_is_seen(folder, session, watch):
    sh(folder, "echo aaa > f; touch -d 2020-01-01 f")
    agent = session(watch=watch)
    assert agent.script("echo bbb > f; touch -d 2020-01-01 f").changed == ["f"]


@both_ways
def test_a_write_through_one_name_of_a_file_is_undone_under_all(folder, session, watch):
    sh(folder, "mkdir d; echo old > a; ln a d/b")
    session(watch=watch).run("echo new > a")
    assert revert(folder) == {}
    assert (folder / "d/b").read_text() == "old\n" and (folder / "a").samefile(folder / "d/b")


def test_the_persons_edits_stay(repo, session):
    agent = session()
    agent.run("echo agent > notes.txt; echo agent > app.log; mkdir made; echo agent > made/f; echo agent > docs/x.md")
    sh(repo, "echo between > notes.txt; echo between > between.txt")
    agent.run("echo again > notes.txt")
    sh(repo, "echo later > app.log; echo later > made/mine")
    assert revert(repo, force=True) == {
        "notes.txt": "someone changed it between two calls, and their version stays",
        "app.log": "it has changed since",
        "made": "it holds mine",
    }
    assert sh(repo, "cat notes.txt between.txt app.log made/* docs/x.md") == "between\nbetween\nlater\nlater\nmanual\n"


@pytest.mark.parametrize("later", ["rm d/made d/mine", "rm -r d"])
def test_the_persons_work_comes_back_where_the_session_made_its_place_and_then_removed_it(folder, session, later):
    agent = session()
    agent.run("mkdir d; echo agent > d/made")
    sh(folder, "echo person | tee d/made d/mine")
    agent.run(later)
    assert sorted(revert(folder)) == ["d", "d/made"]
    assert sh(folder, "cat d/made d/mine") == "person\nperson\n"


def test_an_earlier_version_that_the_person_went_back_to_is_theirs(folder, session):
    agent = session()
    agent.run("echo 1 > f")
    agent.run("echo 2 > f")
    sh(folder, "echo 1 > f")
    assert revert(folder) == {"f": "it has changed since"}


def test_an_edit_tool_owns_only_its_own_file(folder, session):
    agent = session()
    seq = agent.begin(write="new/deep/f")
    sh(folder, "mkdir -p new/deep; echo agent > new/deep/f; echo person > mine")
    record = agent.end(seq)
    assert (record.created, record.during) == (["new/", "new/deep/", "new/deep/f"], [])
    assert revert(folder) == {}
    assert list(contents(folder)) == ["mine"]


def test_narrowing(folder, session):
    sh(folder, "mkdir d; echo 0 > a; echo 0 > d/b; echo 0 > d/c")
    agent = session()
    for command in ("echo 1 > a", "echo 2 > a", "rm -r d", "echo 4 > e"):
        agent.run(command)
    assert revert(folder, only=(1,)) == {"a": "it has changed since"}
    assert revert(folder, paths=("./d/b",)) == {}
    assert sorted(contents(folder)) == ["a", "d", "d/b", "e"]
    assert revert(folder, first=2) == {}
    assert sorted(contents(folder)) == ["a", "d", "d/b", "d/c"] and (folder / "a").read_text() == "1\n"


def test_a_repeated_revert_never_moves_on_to_an_older_session(repo, session):
    session("old").run("echo old > old.txt")
    session("new").run("echo new > new.txt")
    session("idle").script("touch run.sh; git status >/dev/null; mkdir __pycache__")
    assert revert(repo) == revert(repo) == {}
    assert (repo / "old.txt").exists() and not (repo / "new.txt").exists()


@both_ways
def test_another_sessions_work_stays(folder, session, watch):
    one, other = session("one", watch=watch), session("other", watch=watch)
    other.run("echo b > before")
    slow = one.begin("python slow.py")
    other.run("echo b > named")
    other.script("echo b > unnamed")
    sh(folder, "echo a > alone")
    one.end(slow)
    assert revert(folder) == {"unnamed": f"it changed {attribution.OVERLAP}"}
    assert sorted(contents(folder)) == ["before", "named", "unnamed"]
    assert revert(folder, force=True) == {}
    assert sorted(contents(folder)) == ["before", "named"]


@pytest.mark.parametrize(
    ("command", "args", "runs_on"),
    [
        ("./serve > log &", {}, True),
        ("./serve", {"run_in_background": True}, True),
        ("./a & ./b & wait", {}, False),
        ("./build 2>&1 && ./x 'a & b' <<EOF\nc & d\nEOF", {}, False),
    ],
)
def test_what_changes_while_a_command_runs_on_needs_force(folder, session, command, args, runs_on):
    agent = session()
    agent.end(agent.begin(command, **args))
    sh(folder, "echo late > late")
    agent.run("echo x > later")
    assert revert(folder) == ({"late": f"it changed {attribution.BACKGROUND}"} if runs_on else {})
    assert list(contents(folder)) == ["late"]
    assert revert(folder, force=True) == {}
    assert (folder / "late").exists() != runs_on


@pytest.mark.parametrize("how", ["still open", "declined", "killed"])
@pytest.mark.parametrize("question", ["rm notes", "rm cart"])
def test_a_question_that_nobody_answered_does_not_hide_a_later_session(folder, session, how, question):
    sh(folder, "echo 0 > notes; echo 0 > cart")
    forgotten = session("forgotten")
    forgotten.begin(question, asked=True)
    sh(folder, "echo person > mine")
    session("later").run("echo agent > cart")
    {"killed": forgotten.close, "declined": forgotten.end}.get(how, lambda: None)()
    assert revert(folder) == {}
    assert sh(folder, "cat mine cart") == "person\n0\n"


def test_a_call_that_is_never_reported_ends_at_the_next_prompt(folder, session):
    agent = session()
    agent.begin("python tool.py")
    sh(folder, "echo agent > made")
    assert agent.end().created == ["made"]
    sh(folder, "echo person > mine")
    assert revert(folder) == {}
    assert list(contents(folder)) == ["mine"]


@pytest.mark.parametrize("how", ["declined", "declined in the host", "killed", "still open"])
def test_edits_after_a_call_that_may_not_have_run_need_force(folder, session, how, monkeypatch):
    sh(folder, "echo 0 > mine; echo 0 > gone")
    agent = session()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 60 * (how == "declined in the host"))
        agent.begin("python tool.py", asked=how == "declined")
    sh(folder, "echo person > mine; rm gone")
    {"killed": agent.close, "still open": lambda: None}.get(how, agent.end)()
    assert revert(folder) == {"mine": f"it changed {attribution.UNREPORTED}"}
    assert sh(folder, "cat mine gone") == "person\n0\n"


def test_an_edit_while_the_host_asked_for_permission_needs_force(folder, session, monkeypatch):
    monkeypatch.setattr("wardn.revert.snapshots.recorder._CLOCK_SLACK_S", 0)
    agent = session()
    seq = agent.begin("python tool.py")
    sh(folder, "sleep 0.05; echo person > mine; sleep 0.05")
    started = time.time()
    sh(folder, "sleep 0.1; echo agent > made")
    agent.end(seq, ran_s=time.time() - started)
    assert revert(folder) == {"mine": f"it changed {attribution.WAITING}"}


def test_a_call_outlasts_its_process(folder, session):
    sh(folder, "echo 0 > f")
    first = session()
    seq = first.begin("python slow.py")
    first.close()
    sh(folder, "echo 1 > f")
    assert session().end(seq).changed == ["f"]
    assert revert(folder) == {}
    assert (folder / "f").read_text() == "0\n"


def test_nothing_is_written_through_a_link(folder, session, tmp_path):
    sh(folder, "mkdir d ../elsewhere; echo 0 > d/f")
    session().run("rm d/f")
    sh(folder, "rmdir d; ln -s ../elsewhere d")
    assert revert(folder) == {"d/f": "its folder is gone"}
    assert contents(tmp_path / "elsewhere") == {}


def test_named_targets_outside_the_project(folder, session, tmp_path):
    sh(tmp_path, "mkdir -p out/d; echo 0 > out/f; echo 0 > out/d/g; echo 0 > out/real; ln -s ../out/real project/l")
    before, agent = contents(tmp_path / "out"), session()
    for command in ("echo 1 > ../out/f", "rm -r ../out/d", "echo 1 > l", "mkdir -p ../out/a/b", "cp l ../out"):
        record = agent.run(command)
    assert record.created == [str(tmp_path / "out/l")]
    seq = agent.begin("cp l ../out/")
    sh(tmp_path, "echo person > out/mine")
    agent.end(seq)
    assert revert(folder) == {}
    (tmp_path / "out/mine").unlink()
    assert contents(tmp_path / "out") == before


def test_an_outside_file_that_changed_between_two_calls_keeps_that_change(folder, session, tmp_path):
    agent = session()
    agent.run("echo 1 > ../f")
    sh(tmp_path, "echo person > f")
    agent.run("echo 2 > ../f")
    assert list(revert(folder)) == ["../f"]
    assert (tmp_path / "f").read_text() == "person\n"


def test_own_files_are_never_restored(folder, session):
    sh(folder, "echo loose > policy.json")
    session(own=["policy.json"]).script("echo strict > policy.json")
    assert "own files" in revert(folder, force=True)["policy.json"]
    assert (folder / "policy.json").read_text() == "strict\n"


def test_a_moved_file_that_cannot_go_back_is_not_removed(folder, session):
    sh(folder, "echo precious > a")
    session().run("mv a b")
    assert revert(folder, paths=("./b",)) == {"b": "it was moved here from a, which is not put back"}
    sh(folder, "echo new > a")
    assert sorted(revert(folder)) == ["a", "b"]
    assert sh(folder, "cat a b") == "new\nprecious\n"


@pytest.mark.parametrize("redo", [False, True], ids=["revert", "redo"])
def test_it_can_be_run_again_wherever_it_was_killed(tmp_path, session, monkeypatch, redo):
    expect = restore._expect
    for point in itertools.count():
        (folder := tmp_path.resolve() / str(point)).mkdir()
        sh(folder, "mkdir d; echo 0 > d/f; echo 0 > g; echo 0 > h; echo 0 > m")
        before, steps = contents(folder), itertools.count()
        session(at=folder).run("rm -r d g; echo 1 > d; mkdir g; echo 1 > g/f; echo 1 > h; mv m n")
        wrecked = contents(folder)
        assert not redo or revert(folder) == {}

        def die(*words, point=point, steps=steps):
            if next(steps) == point:
                raise KeyboardInterrupt
            expect(*words)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(restore, "_expect", die)
            revert(folder, redo=redo)
            break
        assert revert(folder, redo=redo) == {} and contents(folder) == (wrecked if redo else before)
        assert revert(folder, redo=not redo) == {} and contents(folder) == (before if redo else wrecked)
    assert point > 5
