"""The rules for `.git`."""

import pytest

from tests.revert.snapshots.project import contents, git_state, revert, sh
from wardn.revert.snapshots import git


@pytest.mark.parametrize("act", ["git commit -qam mine", "git checkout -q side", "git commit -qam mine; git gc -q"])
@pytest.mark.parametrize("between", [False, True])
def test_a_commit_or_switch_of_the_persons_needs_force(repo, session, act, between):
    agent = session()
    agent.run("rm notes.txt")
    sh(repo, act)
    if between:
        agent.run("echo x > later")
    theirs = git_state(repo)
    assert revert(repo) == "head moved" and not (repo / "notes.txt").exists()
    assert revert(repo, force=True) == {}
    assert (repo / "notes.txt").exists() and git_state(repo) == theirs


@pytest.mark.parametrize("agents", ["git commit -qam agent", "git commit -qam agent; git gc -q", "git gc -q"])
@pytest.mark.parametrize("persons", ["", "git gc -q --prune=now"])
def test_force_never_loses_the_persons_commit(repo, session, agents, persons):
    session().run(f"{agents}; echo x > f")
    mine = sh(repo, f"echo p > p; git add p; git commit -qm mine; git rev-parse HEAD; {persons}")
    revert(repo, force=True)
    assert sh(repo, "git rev-parse main") == mine and "refs/heads/side" in git_state(repo)


def test_the_branch_that_the_person_is_on_is_not_deleted(repo, session):
    session().run("git branch new; echo x > f")
    sh(repo, "git checkout -q new")
    assert revert(repo, force=True) == {".git/refs/heads/new": "it is the branch that is checked out"}


def test_a_refreshed_index_is_unchanged_and_staged_work_stays(repo, session):
    before, agent = git_state(repo), session()
    agent.run("git reset -q --hard")
    index = (repo / ".git/index").read_bytes()
    sh(repo, "touch -d 2020-01-01 run.sh; git status")
    assert index != (repo / ".git/index").read_bytes()
    assert revert(repo) == {} and git_state(repo) == before
    agent.run("git add notes.txt")
    staged = sh(repo, "git add -f app.log; git ls-files -s")
    assert revert(repo) == {".git/index": "it has changed since"}
    assert sh(repo, "git ls-files -s") == staged


@pytest.mark.parametrize("then", ["true", "git gc -q"])
def test_remote_tracking_refs_never_rewind(repo, session, then):
    sh(repo, "git clone -q . ../remote; git remote add origin ../remote; git fetch -q origin; git gc -q")
    newer = sh(repo, "cd ../remote; git commit -q --allow-empty -m newer; git rev-parse HEAD")
    session().run(f"git fetch -q origin; git branch -qD side; {then}")
    assert revert(repo) == {}
    assert sh(repo, "git rev-parse origin/main") == newer and "refs/heads/side" in git_state(repo)


def test_each_packed_ref_is_restored_by_itself(repo, session):
    sh(repo, "git gc -q")
    session().run("git branch -qD side")
    sh(repo, "git branch mine; git tag -d v1; git pack-refs --all")
    assert revert(repo) == {}
    assert sh(repo, "git for-each-ref --format='%(refname:short)'").split() == ["main", "mine", "side", "stash"]


def test_a_ref_is_not_restored_without_its_commit(repo, session):
    sh(repo, "git update-ref refs/heads/lone $(git commit-tree -m lone HEAD^{tree})")
    session().run("git branch -qD lone")
    sh(repo, "git prune")
    assert revert(repo) == {".git/refs/heads/lone": "git has since pruned its commit"}
    git_state(repo)


def test_the_persons_stash_stays(repo, session):
    session().run("git stash drop -q")
    stashes = sh(repo, "git stash -q; git stash list --format=%H")
    assert ".git/refs/stash" in revert(repo)
    assert sh(repo, "git stash list --format=%H") == stashes


def test_a_repository_that_the_person_has_used_since_is_not_taken_apart(folder, session):
    session().run("git init -q nested; cd nested; touch f; git add f; git commit -qm f")
    theirs = sh(folder / "nested", "git commit -q --allow-empty -m mine; git log")
    assert "nested/.git" in revert(folder)
    assert sh(folder / "nested", "git log") == theirs and git_state(folder / "nested")


def test_nested_repositories_and_submodules(repo, session):
    sh(repo, "git init -q hollow; git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib")
    before = contents(repo), git_state(repo), sh(repo, "git -C lib log")
    agent = session()
    agent.run("cd lib; git commit -q --allow-empty -m more; git gc -q")
    agent.run("rm -rf lib hollow .git/modules")
    assert revert(repo) == {}
    assert (contents(repo), git_state(repo), sh(repo, "git -C lib log")) == before
    assert (repo / "hollow/.git/HEAD").exists()


def test_an_older_gitignore_removes_nothing(repo, session):
    session().run("echo 'out/' >> .gitignore")
    sh(repo, "mkdir out; echo mine > out/f")
    assert revert(repo) == {}
    assert (repo / "out/f").exists()


def test_snapshots_run_nothing_of_the_repositorys_and_write_nothing_to_it(repo, session, monkeypatch, tmp_path):
    trap = f"printf '#!/bin/sh\\ntouch {tmp_path}/ran' | tee .git/hooks/{{pre-commit,post-index-change,spy}}"
    sh(repo, f"mkdir node_modules; {trap}; chmod +x .git/hooks/*; git config core.fsmonitor .git/hooks/spy")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other"))
    before = contents(repo / ".git")
    assert session().run("rm -r notes.txt node_modules").deleted == ["node_modules/", "notes.txt"]
    assert list(revert(repo)) == ["node_modules"]
    assert contents(repo / ".git") == before and sorted(path.name for path in tmp_path.iterdir()) == ["home", "project"]


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_an_index_is_read_as_git_reads_it(folder, version, hashing):
    long = "d" * 200
    sh(folder, f"git init -q --object-format={hashing}; mkdir {long}; seq 9 | tee {long}/a {long}/ab e é; git add .")
    sh(folder, f"{'touch n; git add -N n;' * (version > 2)} git update-index --index-version {version}")
    rows = [line.split() for line in sh(folder, "git -c core.quotepath=off ls-files -s").splitlines()]
    entries = git.index_entries((folder / ".git/index").read_bytes())
    assert [(each.path.decode(), each.digest.hex()) for each in entries] == [(row[3], row[1]) for row in rows]


@pytest.mark.parametrize(
    "agents, persons, holder",
    [
        ("git stash -uq", "echo later >> src/a.py", "stash"),
        ("git stash -uq", "echo later > notes.txt", "stash"),
        ("git stash -q; echo x > run.sh; git stash -q", "echo later >> src/a.py", "stash"),
        ("git switch -qc wip; git commit -qam wip; git switch -q main", "echo later >> src/a.py", "heads/wip"),
        ("git switch -qc wip; git commit -qam wip; touch f", "git switch -q main", "heads/wip"),
        ("git commit -qam wip; touch f", "git switch -q side", "heads/main"),
    ],
)
def test_a_stash_or_branch_stays_while_it_alone_holds_the_persons_work(repo, session, agents, persons, holder):
    work = sh(repo, "git hash-object " + ("notes.txt" if "notes" in persons else "src/a.py")).strip()
    session().run(agents)
    sh(repo, persons)
    assert "holds the earlier" in revert(repo, force=True)[f".git/refs/{holder}"]
    assert work in sh(repo, "git rev-list --objects --all $(git stash list --format=%H)")


def test_a_commit_of_only_the_sessions_work_goes_though_its_file_stays(repo, session):
    before, agent = sh(repo, "git rev-parse main"), session()
    agent.run("echo 1 > run.sh; git commit -qm one run.sh")
    agent.run("echo 2 > run.sh; git commit -qm two run.sh")
    sh(repo, "echo mine >> run.sh")
    assert revert(repo) == {"run.sh": "it has changed since"} and sh(repo, "git rev-parse main") == before
