"""A scratch project, and a session in it whose commands really run."""

import itertools
import os
import stat
import subprocess
import time

from wardn.policy.calls import NO_HINTS, Call, Hints, Place
from wardn.policy.schema import Snapshots
from wardn.revert.snapshots import reverting
from wardn.revert.snapshots.attribution import Session
from wardn.revert.snapshots.coverage import OwnFiles
from wardn.revert.snapshots.recorder import Recorder
from wardn.revert.snapshots.store import folder_of
from wardn.revert.snapshots.targets import intent_of

GIT = {f"GIT_{who}_{what}": "t@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
REPOSITORY = r"""
git init -q -b main .; mkdir -p src/deep docs empty; printf '*.log\n.env\nnode_modules/\n__pycache__/\n' > .gitignore
echo one > src/a.py; echo two > src/deep/b.py; echo manual > docs/x.md; printf '#!/bin/sh\n' > run.sh; chmod 755 run.sh
seq 250000 | tr '1\n' '\377\0' > data.bin; ln -s src/a.py link
git add -A && git commit -qm first && git branch side && git tag -a v1 -m v1
echo stashed >> docs/x.md && git stash -q
echo staged >> src/a.py && git add src/a.py && echo unstaged >> src/a.py
echo notes > notes.txt; echo A=1 > .env; chmod 600 .env; echo old > app.log
"""


def sh(folder, script):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | GIT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def contents(folder):
    """Each path outside `.git`, with its mode and its bytes or target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(parent, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            data = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    data = file.read()
            found[os.path.relpath(path, folder)] = mode, data
    return found


def git_state(folder):
    sh(folder, "git fsck --full --no-dangling")
    return sh(folder, "git for-each-ref; cat .git/HEAD .git/config; git ls-files -s; git stash list --format=%H")


class Agent:
    """Drives a recorder as the actor does, but in this thread."""

    def __init__(self, folder, key="one", *, watch=True, copied=True, own=(), **settings):
        self.folder, self.seqs = folder, itertools.count(1)
        own = OwnFiles(settings=frozenset(os.fsencode(folder / name) for name in own))
        self.recorder = Recorder(os.fsencode(folder), Session(key, key, "claude"), own, watch=watch)
        self.recorder.settings = Snapshots(**settings)
        self.recorder.start_pass()
        if copied:
            self.catch_up()

    def catch_up(self):
        while self.recorder.has_work:
            self.recorder.work()

    def begin(self, command=None, *, write=None, asked=False, **args):
        place, seq = Place((str(self.folder),), os.path.expanduser("~")), next(self.seqs)
        hints = NO_HINTS if command else Hints(False, False)
        args |= {"command": command} if command else {"file_path": write}
        call = Call("claude", "Bash" if command else "Write", args, "", hints, place, hosted=True)
        self.recorder.begin(seq, intent_of(call, command and "command"), asked=asked)
        return seq

    def end(self, seq=None, ran_s=None):
        since = time.monotonic()
        while (records := self.recorder.end(seq, since, ran_s)) is None:
            pass
        return records[0] if records else None

    def run(self, command, says=None):
        """`says` is the line that wardn sees, if that is not what runs."""
        seq = self.begin(says or command)
        sh(self.folder, command)
        return self.end(seq)

    def script(self, command):
        return self.run(command, says="python tool.py")

    def close(self):
        self.recorder.close()


def revert(folder, **request):
    """What was left, and why, by path."""
    outcome = reverting.revert(folder_of(os.fsencode(folder)), reverting.Request(**request), None)
    if outcome is None:
        return {}
    if outcome.head_moved and not request.get("force"):
        return "head moved"
    left = outcome.plan.left.values()
    return {os.path.relpath(os.fsdecode(each.path), folder): each.why for each in left if not each.harmless}
