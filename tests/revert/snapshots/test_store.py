"""What is covered, the store's limits, and what a call would lose."""

import errno
import os
import shutil
import stat

import pytest

from tests.revert.snapshots.project import contents, revert, sh
from wardn.revert.snapshots import entries, recorder, tree, upkeep, watcher
from wardn.revert.snapshots.holdings import holdings


def stored(wardn_home):
    return b"".join(file.read_bytes() for file in (wardn_home / "snapshots").rglob("store.db*"))


def status(agent):
    with upkeep.opened(agent.recorder.store.folder) as store:
        return upkeep.status(store)


def test_only_build_folders_that_git_ignores_are_left_out(repo, session):
    sh(repo, "printf 'dist/\\nout/\\n' >> .gitignore; mkdir node_modules dist build out")
    sh(repo, "touch {node_modules,dist,build,out}/f; git add -f dist/f")
    agent = session()
    assert [(gap.why, gap.examples) for gap in status(agent).not_covered] == [(entries.REBUILDABLE, ["node_modules/"])]
    agent.run(
        "rm -r node_modules dist build out; mkdir -p src/__pycache__ made/target; touch {src/__pycache__,made/target}/f"
    )
    assert revert(repo) == {"node_modules": f"there is no copy: it {entries.REBUILDABLE}"}
    assert [path for path in sorted(contents(repo)) if path.endswith("/f")] == [
        *("build/f", "dist/f", "out/f", "src/__pycache__/f")
    ]


def test_a_named_file_in_a_folder_that_is_left_out_is_saved(repo, session):
    sh(repo, "mkdir node_modules; echo old > node_modules/f")
    session().run("echo new > node_modules/f")
    assert revert(repo) == {} and (repo / "node_modules/f").read_text() == "old\n"


def test_what_was_never_saved_is_named_and_never_removed(folder, session, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 1000)
    sh(folder, "seq 1000 > big; mkdir keys; echo k > keys/k; echo p > a.pem")
    session(exclude=["keys/", "*.pem"]).run("rm -r big keys a.pem; seq 2000 > output; echo n > b.pem")
    assert revert(folder, force=True) == {
        "big": f"there is no copy: it {entries.TOO_LARGE}",
        "keys": f"there is no copy: it {entries.EXCLUDED}",
        "a.pem": f"there is no copy: it {entries.EXCLUDED}",
        "output": f"it {entries.TOO_LARGE}, so it cannot be saved first",
        "b.pem": f"it {entries.EXCLUDED}, so it cannot be saved first",
    }
    assert sorted(contents(folder)) == ["b.pem", "output"]


def test_what_has_no_copy_is_still_moved_back(repo, session, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 100_000)
    sh(repo, "mkdir src/__pycache__; touch src/__pycache__/f; head -c 200000 /dev/zero > big")
    before = contents(repo)
    session().run("mv src lib; mv data.bin lib/moved.bin; chmod 600 big")
    moved = contents(repo)
    assert revert(repo) == {} and contents(repo) == before
    assert revert(repo, redo=True) == {} and contents(repo) == moved


def test_git_objects_are_saved_whatever_their_size(repo, session, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 50_000)
    session().run("rm -rf .git")
    assert revert(repo) == {}
    sh(repo, "git fsck --full")


def test_a_full_store_keeps_the_last_copy_and_takes_no_more(folder, session):
    sh(folder, "head -c 400000 /dev/urandom > first")
    first, agent = (folder / "first").read_bytes(), session(max_gb=0.001)
    agent.run("rm first")
    for number in range(4):
        agent.run(f"head -c 300000 /dev/urandom > {number}")
        agent.catch_up()
    agent.run("rm 3")
    with agent.recorder.locked():
        assert 700_000 < agent.recorder.store.size <= 1_000_000
    assert holdings(agent.recorder, [f"{folder}/2"], 10).why_unsaved == entries.NO_ROOM
    assert sorted(revert(folder)) == ["1", "2"]
    assert (folder / "first").read_bytes() == first


def test_the_last_tenth_of_the_disk_is_never_taken(folder, session, monkeypatch):
    usage = shutil.disk_usage(folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=usage.total // 10))
    sh(folder, "echo x > f")
    found = status(session())
    assert found.not_covered[0].why == entries.NO_ROOM and "tenth" in found.notes[0]


def test_copies_expire(folder, session, wardn_home):
    sh(folder, "echo expiring-text > f")
    agent = session()
    agent.run("rm f")
    agent.close()
    session("soon").close()
    assert b"expiring-text" in stored(wardn_home)
    session("later", keep_days=0).close()
    assert b"expiring-text" not in stored(wardn_home)


def test_the_store_of_a_project_that_is_no_longer_used_goes(folder, session, wardn_home, tmp_path):
    sh(tmp_path, "mkdir old; echo forgotten-project > old/f")
    session(at=tmp_path.resolve() / "old").close()
    for file in wardn_home.rglob("store.db*"):
        os.utime(file, (0, 0))
    session()
    assert b"forgotten-project" not in stored(wardn_home)


def test_forget_purges_every_byte_and_the_store_is_private(folder, session, wardn_home):
    sh(folder, "mkdir d; echo first-secret > d/.env; echo kept-text > f")
    agent = session()
    agent.run("echo second-secret > d/.env; rm f")
    for path in (wardn_home / "snapshots").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    with upkeep.opened(agent.recorder.store.folder) as store:
        assert upkeep.forget(store, [".env"]) == 1
    assert "forget" in revert(folder)["d/.env"] and (folder / "f").exists()
    assert b"-secret" not in stored(wardn_home).replace(b"echo second-secret", b"")


def test_with_the_home_folder_as_project_only_named_targets_are_saved(home, session, wardn_home):
    sh(home, "echo named-text > named; echo other-text > other")
    session(at=home.resolve()).run("rm named")
    assert b"other-text" not in stored(wardn_home)
    assert revert(home.resolve()) == {} and (home / "named").exists()


def test_a_store_inside_the_project_does_not_take_itself_in(folder, session, monkeypatch):
    monkeypatch.setenv("WARDN_HOME", str(folder / "state"))
    agent = session()
    assert agent.script("echo x > f").paths == ["f"] and status(agent).files == 1


def test_after_the_store_is_wiped_nothing_older_counts_as_new(folder, session, wardn_home):
    sh(folder, "echo 0 > mine; echo 0 > f")
    agent = session()
    seq = agent.begin("python tool.py")
    shutil.rmtree(wardn_home / "snapshots")
    assert agent.end(seq) is None
    agent.catch_up()
    agent.run("echo 1 > f")
    assert revert(folder) == {} and sh(folder, "cat mine f") == "0\n0\n"


@pytest.mark.parametrize("stale", [False, True], ids=["first copy", "later session"])
def test_a_write_that_cannot_wait_for_the_copy_has_its_named_targets_saved(folder, session, stale):
    sh(folder, "mkdir d e; echo old > d/named; echo old > e/other")
    if stale:
        session("earlier").close()
    sh(folder, "echo person > d/named; echo person > e/mine; mkdir d/build; echo person > d/build/f")
    agent = session(copied=False)
    seq = agent.begin("rm -r d; python tool.py")
    sh(folder, "rm -r d; echo agent > e/other")
    agent.catch_up()
    record = agent.end(seq)
    assert (record.paths, record.uncovered) == (["d/", "d/build/", "d/build/f", "d/named"], recorder.NOT_READY)
    assert revert(folder) == {}
    assert sh(folder, "cat d/named d/build/f e/mine e/other") == "person\nperson\nperson\nagent\n"


def test_it_scans_once_the_system_has_no_more_watches(folder, session, monkeypatch):
    def refuse(self, folder):
        raise OSError(errno.ENOSPC, "no more watches")

    agent = session()
    monkeypatch.setattr(watcher.Watcher, "watch", refuse)
    agent.script("mkdir d")
    assert agent.script("touch d/f").created == ["d/f"] and not agent.recorder.tree.watching


def test_what_some_paths_hold(repo, session, tmp_path):
    sh(repo, "mkdir node_modules; touch node_modules/f a.pem; echo far > ../far")
    agent = session(exclude=["*.pem"])
    agent.run("mkdir new; echo 1 > new/a; echo 1 > new/b; mv notes.txt new/moved; echo edit >> run.sh")
    agent.run("echo 2 > new/a; echo edit >> new/moved")
    sh(repo, "echo person > new/b")

    def groups(*targets):
        found = holdings(agent.recorder, [f"{repo}/{target}" for target in targets], 10)
        names = ("created", "in_git", "work", "rebuildable", "unsaved")
        return {name: paths for name in names if (paths := getattr(found, name).paths)}

    assert groups("new") == {"created": ["new/a"], "work": ["new/b", "new/moved"]}
    assert groups("src/**/*.py", "link", "run.sh") == {
        "in_git": ["link", "src/deep/b.py"],
        "work": ["run.sh", "src/a.py"],
    }
    assert groups("missing", "empty") == {}
    assert groups("*.pem", "node_modules/f") == {"unsaved": ["a.pem"], "rebuildable": ["node_modules/f"]}
    assert groups("../far") == {"work": [str(tmp_path.resolve() / "far")]}
