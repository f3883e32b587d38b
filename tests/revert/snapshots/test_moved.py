"""A project keeps its snapshots and its runs when its folder is renamed or moved."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from tests.revert.snapshots.project import contents, git_state, revert, sh
from tests.revert.snapshots.test_commands import hooked, run
from tests.review.stage import web
from tests.support.command import wardn
from wardn.revert.snapshots.locating import store_here
from wardn.revert.snapshots.store import folder_of


def test_a_renamed_project_is_reported_and_reverted(repo):
    before, agent = (contents(repo), git_state(repo)), hooked(repo, ledger=None)
    run(agent, "rm -r docs; git reset -q --hard; echo new > new.txt")
    agent.send("end")
    moved = repo.rename(repo.with_name("renamed é"))
    assert "+new" in wardn("report", "--patch", cwd=moved / "src").stdout
    assert [each["project"] for each in json.loads(wardn("runs", "--json").stdout)] == [str(moved)]
    assert "  removed  new.txt\n" in wardn("revert", cwd=moved).stdout
    assert (contents(moved), git_state(moved)) == before and not repo.exists()


@pytest.mark.parametrize("then", ["true", "mkdir project", "ln -s deep/er project"])
def test_a_new_session_keeps_the_old_ones(folder, session, then):
    sh(folder, "echo a > a; echo b > b")
    first = session()
    first.run("rm a ../outside -f; touch ../outside")
    first.close()
    sh(folder.parent, f"mkdir deep; mv project deep/er; {then}")
    session("two", at=(moved := folder.parent / "deep/er")).run("touch c")
    assert revert(moved, sessions=lambda span: span.session.key == "one") == {}
    assert sorted(contents(moved)) == ["a", "b", "c"] and not (folder.parent / "outside").exists()


def test_a_session_that_outlasts_the_move_loses_nothing(folder, session):
    sh(folder, "echo a > a; echo b > b")
    (agent := session()).run("rm a")
    moved = folder.rename(folder.with_name("moved"))
    agent.end(agent.begin("make"))
    assert store_here(str(moved)) and revert(moved) == {} and sorted(contents(moved)) == ["a", "b"]


def test_it_follows_to_another_disk(folder, session):
    sh(folder, "echo a > a; echo b > b")
    (agent := session()).run("rm a")
    agent.close()
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == folder.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        sh(folder.parent, f"cp -a project {other}/copy")
        assert store_here(f"{other}/copy") is None
        sh(folder.parent, f"mv project {other}/moved")
        assert store_here(f"{other}/moved") == folder_of(os.fsencode(Path(other, "moved")))


@pytest.mark.parametrize(
    "script", ["cp -a project other", "cp -a project other; rm -r project", "rm -r project; mkdir other"]
)
def test_no_other_folder_takes_the_store(folder, session, script):
    sh(folder, "echo a > a; echo b > b")
    (agent := session()).run("rm a")
    agent.close()
    sh(folder.parent, script)
    assert store_here(str(folder.with_name("other"))) is None and store_here(str(folder))


def test_a_crash_before_the_store_is_renamed_loses_nothing(folder, session):
    sh(folder, "echo a > a; echo b > b")
    (agent := session()).run("rm a")
    agent.close()
    moved = folder.rename(folder.with_name("moved"))
    store_here(str(moved)).rename(folder_of(os.fsencode(folder)))
    assert store_here(str(moved)) and revert(moved) == {} and sorted(contents(moved)) == ["a", "b"]


def test_the_page_that_is_opened_in_the_new_place_shows_it(repo, monkeypatch):
    run(agent := hooked(repo, ledger=None), "rm -r docs")
    agent.send("end")
    moved = repo.rename(repo.with_name("moved"))
    monkeypatch.chdir(moved)
    with web():
        assert [each["project"] for each in json.loads(wardn("runs", "--json").stdout)] == [str(moved)]
