"""Random calls mixed with a person's edits, with the watcher and with the scan."""

import os
import random

import pytest

from tests.revert.snapshots.project import contents, revert
from tests.revert.snapshots.random_work import operate

SEEDS = int(os.environ.get("SNAPSHOT_SEEDS", "50"))


def related(one, other):
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


@pytest.mark.parametrize("watch", [True, False], ids=["watcher", "scan"])
@pytest.mark.parametrize("person", [0, 0.3], ids=["alone", "with a person"])
def test_each_path_ends_as_the_person_left_it_or_is_named(tmp_path, session, watch, person):
    exact = 0
    for seed in range(SEEDS):
        rng = random.Random(seed)
        (folder := tmp_path.resolve() / str(seed)).mkdir()
        for _ in range(20):
            operate(folder, rng)
        original, wanted, theirs = contents(folder), contents(folder), set()
        agent = session(at=folder, watch=watch)
        for turn in range(8):
            by_person, before = turn and rng.random() < person, contents(folder)
            seq = None if by_person else agent.begin("python tool.py")
            for _ in range(rng.randint(1, 2 if by_person else 8)):
                operate(folder, rng)
            after = contents(folder)
            touched = {path for path in before | after if before.get(path) != after.get(path)}
            if by_person:
                theirs |= touched
                wanted |= {path: after.get(path) for path in touched}
                continue
            theirs -= touched
            record = agent.end(seq)
            assert {path.rstrip("/") for path in (record.paths if record else ())} == touched, seed
        agent.close()
        wrecked, left = contents(folder), revert(folder)
        now = contents(folder)
        for path in now | wanted:
            if path in theirs and path in wrecked and wrecked[path][1] is not None:
                assert now.get(path) == wrecked[path], (seed, path, "the person's file was touched")
            # If the person removed what a call had made, what that call replaced may come back. It overwrites nothing.
            came_back = person and not wanted.get(path) and path in original and now.get(path) == original[path]
            if now.get(path) != wanted.get(path) and not came_back:
                assert person and any(related(path, name) for name in left), (seed, path, left)
                blocked = any(path.startswith(f"{name}/") for name in left) or path in left
                assert blocked or now.get(path), (seed, path, "it is missing, and nothing says so")
        exact += not left
        assert bool(revert(folder)) == bool(left) and contents(folder) == now, seed
        if now != wrecked:
            assert revert(folder, redo=True) == {} and contents(folder) == wrecked, seed
    assert exact == SEEDS if not person else 0 < exact < SEEDS
