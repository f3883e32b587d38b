"""A project's root is git's, and outlasts the repository."""

import os
import subprocess
import time

import pytest

from tests.revert.snapshots.project import sh
from wardn.base.project import possible_roots, project_root, root_kept
from wardn.hooks.config_locations import project_folders


@pytest.fixture
def outer(tmp_path, wardn_home):
    sh(tmp_path, "git init -q outer; cd outer; git commit -q --allow-empty -m first; mkdir -p a/b")
    return tmp_path.resolve() / "outer"


@pytest.mark.parametrize(
    "made",
    [
        "true",
        "mkdir a/.git",
        "mkdir a/.git; echo 'ref: refs/heads/main' > a/.git/HEAD",
        "git init -q a",
        "git init -q a; echo nonsense > a/.git/HEAD",
        "git init -q a; rm -r a/.git/objects",
        "git init -q a; rm -r a/.git/refs",
        "git init -q a; git rev-parse HEAD > a/.git/HEAD",
        "git init -q --separate-git-dir ../apart a",
        "git init -q ../other; ln -s ../../other/.git a/.git",
        "ln -s nowhere a/.git",
        "rm -r a; git worktree add -q a; mkdir a/b",
        "git init -q ../other; mkdir ../other/c; rmdir a/b; ln -s ../../other/c a/b",
    ],
)
def test_the_root_is_the_one_that_git_finds(outer, made):
    sh(outer, made)
    expected = sh(outer / "a/b", "git rev-parse --show-toplevel").strip()
    assert str(project_root(outer / "a/b")) == str(project_folders(outer / "a/b")[0]) == expected


@pytest.mark.parametrize("stray", ["mkdir .git", "touch .git", "mkfifo .git"])
def test_a_stray_entry_makes_no_root(tmp_path, wardn_home, stray):
    sh(tmp_path, f"mkdir a; {stray}")
    assert project_root(tmp_path / "a") == tmp_path.resolve() / "a"


def test_a_repository_at_home_or_in_a_shared_folder_is_no_root(outer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(outer))
        assert possible_roots(outer / "a/b") == [outer / "a/b", outer / "a"]
    outer.chmod(0o1777)
    assert project_root(outer / "a") == outer / "a"
    assert outer not in possible_roots(outer / "a")


def test_a_root_outlasts_a_repository_that_a_session_destroyed(outer, wardn_home):
    sh(outer, "git init -q a")
    with root_kept(outer / "a"):
        with root_kept(outer / "a"):
            pass
        sh(outer, "rm -rf a/.git")
        assert project_root(outer / "a/b") == outer / "a"
    assert project_root(outer / "a/b") == outer / "a"
    [mark] = (wardn_home / "roots").iterdir()
    os.utime(mark, (0, time.time() - 15 * 24 * 3600))
    assert project_root(outer / "a/b") == outer
    with root_kept(outer):
        assert not mark.exists()


def test_a_repository_that_the_person_removes_is_forgotten(outer):
    with root_kept(outer):
        pass
    subprocess.run(["rm", "-rf", outer / ".git"], check=True)
    assert project_root(outer / "a") == outer / "a"
