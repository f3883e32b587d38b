"""Snapshots of a project of 100,000 files, in a real session process, beside a shadow git repository."""

import contextlib
import json
import os
import random
import socket
import subprocess
import time
from pathlib import Path

from benchmarks import clients, server
from benchmarks.contenders import WARDN
from benchmarks.measuring import Row, in_turns, timed
from wardn.core.records import Files
from wardn.ledger.reader import LedgerReader

FILES = int(os.environ.get("BENCH_FILES", "100000"))


def make_project(folder):
    """Twenty files to a folder, each different, of 2.9 kB on average."""
    rng, text = random.Random(1), server.megabyte("source")
    for number in range(FILES):
        path = folder / f"p{number // 2000}" / f"m{number // 20}" / f"f{number}.py"
        if number % 20 == 0:
            path.parent.mkdir(parents=True)
        start = rng.randrange(len(text) - 6000)
        path.write_text(f"# {number}\n{text[start : start + rng.randrange(5800)]}")
    os.sync()


def stat_scan(folder):
    started, folders = time.perf_counter(), [folder]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return time.perf_counter() - started


class Session:
    """A real hook starts it. Later events go straight to its socket, so that no interpreter's start blurs the time."""

    def __init__(self, setups, project, enabled):
        self.project, self.ledger, policy = project, setups.file(".jsonl"), setups.file(".json")
        document = {"format": "wardn-policy/1", "default": "allow", "rules": [], "snapshots": {"enabled": enabled}}
        Path(policy).write_text(json.dumps(document))
        self.base, self.calls = {"session_id": str(self.ledger), "cwd": str(project)}, 0
        sockets = Path(os.environ["WARDN_HOME"], "sockets")
        others, started = set(sockets.glob("*.sock")), time.perf_counter()
        prompt = json.dumps(self.base | {"hook_event_name": "UserPromptSubmit", "prompt": "go"})
        timed([*WARDN, "hook", "claude", "--policy", policy, "--ledger", self.ledger], input=prompt, cwd=project)
        [self.socket] = set(sockets.glob("*.sock")) - others
        self.call()
        while enabled and self.last_record().uncovered:
            self.call()
        self.start_s = time.perf_counter() - started  # until a write is covered

    def send(self, name, **fields):
        event = {"host": "claude", "event": self.base | {"hook_event_name": name} | fields}
        event |= {"project": str(self.project), "home": os.path.expanduser("~"), "until": time.time() + 60}
        started = time.perf_counter()
        with socket.socket(socket.AF_UNIX) as connection, contextlib.chdir(self.socket.parent):
            connection.connect(self.socket.name)
            connection.sendall(json.dumps(event).encode() + b"\n")
            assert json.loads(connection.makefile().readline()) == {"reply": {}}
        return time.perf_counter() - started

    def call(self):
        """The time in both hooks of a script that changes one file."""
        self.calls += 1
        call = {"tool_name": "Bash", "tool_input": {"command": "python tool.py"}, "tool_use_id": str(self.calls)}
        seconds = self.send("PreToolUse", **call)
        edit(self.project)
        return seconds + self.send("PostToolUse", **call, tool_response={"stdout": ""})

    def last_record(self):
        return [record for record in LedgerReader(Path(self.ledger)) if isinstance(record, Files)][-1]


def edit(project):
    with open(project / "p0/m0/f0.py", "a") as file:
        file.write("# more\n")


def snapshots(setups, rounds):
    make_project(project := setups.folder / "project")
    git = ["git", f"--git-dir={setups.folder}/shadow", f"--work-tree={project}", "-c", "gc.auto=0"]
    git += ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)

    def git_step():
        edit(project)
        return timed([*git, "add", "-A"], cwd=project)[0] + timed([*git, "commit", "-qm", "step"], cwd=project)[0]

    first_commit = git_step()
    os.sync()
    on, off = Session(setups, project, True), Session(setups, project, False)
    figures = {"wardn": on.start_s, "shadow git": first_commit}
    yield Row(f"snapshots: the first copy of {FILES:,} files", "s", figures, [("shadow git", "≤", 1)])
    calls = {name: lambda s=session: [s.call() for _ in range(10)] for name, session in (("on", on), ("off", off))}
    times = in_turns(calls | {"git": git_step}, rounds)
    assert on.last_record().changed == ["p0/m0/f0.py"] and on.last_record().seq == on.calls
    figures = {"wardn": (times["on"] - times["off"]) * 1e3, "shadow git": times["git"] * 1e3}
    yield Row("snapshots, added to a call", "ms", figures, [("shadow git", "≤", 1 / 50)])
    runs = json.loads(timed([*WARDN, "status", "--json"], cwd=project)[1])["runs"]
    [pid] = [run["pid"] for run in runs if run["ledger"] == str(on.ledger)]
    yield Row("the session process's peak memory", "MB", {"wardn": clients.memory_mb(pid)}, [(None, "≤", 150)])

    def start(enabled):
        session = Session(setups, project, enabled)
        session.send("SessionEnd")
        return session.start_s

    for session in (on, off):
        session.send("SessionEnd")
    times = in_turns(
        {"on": lambda: start(True), "off": lambda: start(False), "scan": lambda: stat_scan(project)}, rounds
    )
    figures = {"wardn": (times["on"] - times["off"]) * 1e3, "a stat scan": times["scan"] * 1e3}
    yield Row("snapshots, added to a later session's start", "ms", figures, [("a stat scan", "≤", 2)])


ROWS = {"snapshots": snapshots}
