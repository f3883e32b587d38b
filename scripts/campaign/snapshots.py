"""Snapshots and `wardn revert` under `kill -9`, a full disk, and two sessions at once. All through real hooks."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from tests.hooks.agent import Agent
from tests.revert.snapshots.project import REPOSITORY, contents, git_state, sh
from tests.support.command import WARDN, wardn
from tests.support.policies import policy
from wardn.core.records import Files

WRECK = """
git reset -q --hard; git branch -qD side; git stash drop -q; rm -rf bulk/0 bulk/1 src; echo file > src; mv bulk/2 moved
rm notes.txt; mkdir notes.txt; for f in bulk/3/*; do echo new >> $f; done; mkdir made; seq 300 | split -l1 - made/
"""


def make_project(folder, rng):
    (project := folder / "project").mkdir(parents=True)
    sh(project, REPOSITORY)
    for number in range(1500):
        (project / f"bulk/{number % 5}").mkdir(parents=True, exist_ok=True)
        (project / f"bulk/{number % 5}/{number}").write_bytes(rng.randbytes(rng.randrange(6000)))
    (folder / "policy.json").write_text(json.dumps(policy(default="allow")))
    return project


def session(project, name="one"):
    agent = Agent(
        project, "claude", "--policy", "../policy.json", session=f"{project}{name}", ledger=f"../{name}.jsonl"
    )
    agent.send("prompt", prompt="go")
    return agent


def state(project):
    return contents(project), git_state(project)


def kill_revert(project, rng, *flags):
    """Kill it once it has begun to write. Says whether it was caught half-way."""
    folders = [project, *(project / "bulk").iterdir(), project / "made"]

    def stamps():
        return [folder.exists() and folder.stat().st_mtime_ns for folder in folders]

    untouched, quiet = stamps(), subprocess.DEVNULL
    with subprocess.Popen([*WARDN, "revert", "--force", *flags], cwd=project, stdout=quiet, stderr=quiet) as revert:
        with contextlib.suppress(FileNotFoundError):
            while revert.poll() is None and stamps() == untouched:
                time.sleep(0.001)
        time.sleep(rng.random() ** 2 * 0.1)
        revert.kill()
    return revert.returncode == -signal.SIGKILL


def kills(root, rng, rounds):
    caught = 0
    for number in range(rounds):
        project = make_project(root / str(number), rng)
        agent = session(project)
        time.sleep(rng.random() * 0.1)
        for pid in pids_of(agent):  # during the first copy
            os.kill(pid, signal.SIGKILL)
        (project / "bulk/4/early").write_text("the person's")
        before = state(project)
        assert agent.shell("bash wreck.sh") == ""
        sh(project, WRECK)
        wrecked, [pid] = contents(project), pids_of(agent)
        call = {"tool_name": "Bash", "tool_input": {"command": "bash wreck.sh"}, "tool_response": ""}
        with agent.begin(agent.event("after", **call)):
            time.sleep(rng.random() * 0.25)  # while its changes are saved
            os.kill(pid, signal.SIGKILL)
        agent.ran("true", "")
        agent.shell("touch nothing; rm nothing"), agent.ran("touch nothing; rm nothing", "")
        (project / "bulk/4/late").write_text("the person's")
        for held in (before[0], wrecked):
            held["bulk/4/late"] = held["bulk/4/early"]
        caught += sum(kill_revert(project, rng) for _ in range(2))
        wardn("revert", "--force", cwd=project)
        assert state(project) == before
        caught += kill_revert(project, rng, "--redo")
        wardn("revert", "--redo", cwd=project, expect=None)
        assert contents(project) == wrecked, {path for path, _ in contents(project).items() ^ wrecked.items()}
        agent.send("end")
    assert caught, "the kills must land inside reverts"
    return f"{2 * rounds} kills of the session and {caught} of a revert or redo that had begun to write; nothing lost"


def pids_of(agent):
    """The session's process. Asking `wardn status` would take longer than the copy does."""
    found = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline") as file:
            words = file.read().split("\0")
            if "wardn.hooks.session.process" in words and json.loads(words[-2])["project"] == str(agent.folder):
                found[int(pid)] = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return [pid for pid, parent in found.items() if parent not in found]  # a child looks the same until it runs git


def full_disk(root, rng, rounds):
    """A limit on file size makes writes fail as on a full disk: the store's, and those of revert."""
    failed = 0
    for number in range(rounds):
        project = make_project(root / str(number), rng)
        before, agent = state(project), session(project)
        assert agent.shell("bash wreck.sh") == ""
        sh(project, WRECK + "rm data.bin")
        agent.ran("bash wreck.sh", "")
        [pid], grow = pids_of(agent), "head -c 5000000 /dev/urandom > bulk/4/large"
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (rng.randrange(500_000, 2_000_000), resource.RLIM_INFINITY))
        assert agent.shell(grow) == "" == agent.ran(grow, sh(project, grow)).get("blocked", "")
        assert "the snapshots failed" in agent.records(Files)[-1].uncovered
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        agent.shell("touch f; rm f"), agent.ran("touch f; rm f", "")
        (project / "bulk/4/large").unlink()
        for room in (0, rng.randrange(100_000), rng.randrange(800_000, 1_500_000)):
            limited = ["prlimit", f"--fsize={room}", *WARDN, "revert"]
            done = subprocess.run(limited, cwd=project, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            assert done.returncode == 2 and "Traceback" not in done.stderr, done
            failed += 1
        wardn("revert", cwd=project)
        assert state(project) == before
        agent.send("end")
    return f"the store ran out {rounds} times and {failed} reverts did; each said so, and the next restored everything"


def two_sessions(root, rng, rounds):
    doubted = 0
    for number in range(rounds):
        project = make_project(root / str(number), rng)
        before, agents = contents(project), [session(project, name) for name in "ab"]

        def work(agent, rng):
            for step in range(8):
                command = f"echo {agent.ledger.stem} > {agent.ledger.stem}{step}; rm {agent.ledger.stem}-gone{step}"
                says = command if rng.random() < 0.5 else f"bash step{step}.sh"
                assert agent.shell(says) == ""
                sh(agent.folder, f"sleep {rng.random() / 20}; {command}")
                agent.ran(says, "")

        sh(project, "touch {a,b}-gone{0..7}")
        with ThreadPoolExecutor() as pool:
            list(pool.map(work, agents, [Random(rng.random()) for _ in agents]))
        theirs = {path: entry for path, entry in contents(project).items() if path[0] == "b"}
        doubted += wardn("revert", "--ledger", "../a.jsonl", cwd=project, expect=None).stdout.count("another session")
        assert {path: entry for path, entry in contents(project).items() if path[0] == "b"} == theirs
        for name in "ab":
            wardn("revert", "--force", "--ledger", f"../{name}.jsonl", cwd=project)
        assert contents(project).keys() == before.keys() | {f"{name}-gone{n}" for name in "ab" for n in range(8)}
        for agent in agents:
            agent.send("end")
    return (
        f"{16 * rounds} calls of two sessions; no revert touched the other's work, and {doubted} paths needed --force"
    )


def snapshots(root, rng, rounds):
    parts = ((kills, rounds), (full_disk, max(rounds // 4, 1)), (two_sessions, max(rounds // 4, 1)))
    return ". ".join(part(root / part.__name__, rng, size) for part, size in parts)
