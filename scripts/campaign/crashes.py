"""`kill -9`, a full disk and a read-only folder."""

import os
import resource
import subprocess
import time

from tests.support.client import eventually, proxy, text_of
from tests.support.command import WARDN, wardn
from tests.support.policies import policy, rule
from tests.support.server import received, scripted
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.core.records import Attempt, Result

KILLS_PER_LEDGER = 5
UNDO = {
    "capture": {"tool": "get", "args_from": {"key": "key"}},
    "inverse": {"tool": "put", "args": {"key": "$args.key", "value": "$capture.value"}},
}


def servers(folder):
    return {name: scripted("--log", folder / f"{name}.log", "--only", "put", "get", prefix=name) for name in "abc"}


def arrived(folder):
    """The value, which is unique, of each write that any server saw."""
    calls = [message["params"] for name in "abc" for message in received(folder / f"{name}.log", "tools/call")]
    return [call["arguments"]["value"] for call in calls if call["name"] == "put"]


def check_ledger(folder, most):
    seen = arrived(folder)  # first: a server may still be reading what a dead gate sent it
    records = list(Ledger(folder / "run.jsonl"))
    allowed = {each.args["value"] for each in records if isinstance(each, Attempt) and not each.refusal}
    assert set(seen) <= allowed, f"unrecorded effects: {set(seen) - allowed}"
    assert len(seen) == len(set(seen)) <= most, f"{len(seen)} writes against a budget of {most}"
    replay(Ledger(folder / "run.jsonl"))
    return seen, records


def kills(root, rng, count, flags=()):
    effects = unknown = spent = parts = 0
    for number in range(count // KILLS_PER_LEDGER):
        folder, most = root / str(number), rng.randint(3, 60)
        folder.mkdir()
        document = policy(
            rule("held", "quarantine", args={"key": {"equals": "k0"}}),
            rule("fenced", args={"key": {"equals": "k1"}}, **UNDO),
            default="allow",
            budget={"max_writes": most},
            approval_timeout_s=0.01,
        )
        for life in range(KILLS_PER_LEDGER):
            starting = life and rng.random() < 0.15  # die while recovering from the last death
            with proxy(folder, servers(folder), *flags, policy=document, start=not starting) as client:
                tools = [] if starting else [name for name in client.tools() if name.endswith("put")]
                if number == life == 0:  # one kill finds a call running, however the others land
                    client.begin(tools[0], key="k2", value="running", seconds=3600)
                    eventually(lambda folder=folder: arrived(folder))
                if tools and life % 2:  # a first call is so slow that a kill would come before any reached its server
                    client.call(tools[0], key="k2", value=f"{life}.first")
                for call in range(rng.randint(1, 60) if tools else 0):
                    key, seconds = f"k{rng.randrange(12)}", rng.choice([0, 0, rng.random() / 100])
                    client.begin(rng.choice(tools), key=key, value=f"{life}.{call}", seconds=seconds)
                time.sleep(rng.uniform(0.1, 0.35) if starting else rng.choice([0.002, 0.02]) * rng.random())
                client.process.kill()
                client.process.wait()
            check_ledger(folder, most)
        with proxy(folder, servers(folder), *flags, policy=document) as client:
            client.tools()
        seen, records = check_ledger(folder, most)
        wardn("replay", "--policy", "policy.json", "--ledger", "run.jsonl", cwd=folder)
        assert not (folder / "run.jsonl.journal").exists() and not (folder / "run.1.jsonl").exists()
        for part in Ledger(folder / "run.jsonl").earlier:
            replay(Ledger(part, earlier=()))
            parts += 1
        effects += len(seen)
        unknown += sum(isinstance(each, Result) and each.outcome == "unknown" for each in records)
        spent += any(isinstance(each, Attempt) and "max_writes" in each.refusal for each in records)
    assert effects and unknown, "a call that was running must be marked unknown"
    assert parts or not flags, "the ledgers must be cut"
    cut = f", and so does each of {parts:,} parts alone" if parts else ""
    return (
        f"{count:,} kills; all {effects:,} effects on record, {unknown:,} calls marked unknown; "
        f"{spent} of {count // KILLS_PER_LEDGER} ledgers reached their budget, none passed it; all replay{cut}"
    )


def cuts(root, rng, count):
    """The same kills, of a gate that cuts its ledger after every few calls."""
    return kills(root, rng, count, ("--rotate-mb", "0.002"))


def full_disk(folder, rng, rounds):
    """A limit on file size makes the kernel cut a write short and fail the next, as a full disk does."""
    ledger, refused, values = folder / "run.jsonl", 0, map(str, range(10**9))
    with proxy(folder, servers(folder)) as client:
        tools = [name for name in client.tools() if name.endswith("put")]
        for _ in range(rounds):
            room = ledger.stat().st_size + rng.randrange(2000)
            resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            for _ in range(4):
                sent = [client.begin(rng.choice(tools), key="k", value=next(values)) for _ in range(10)]
                texts = [text_of(client.reply(id)["result"]) for id in sent]
                refused += sum("cannot be written" in text for text in texts)
            assert all("cannot be written" in text for text in texts), texts
            assert ledger.read_bytes().endswith(b"\n")
            check_ledger(folder, 10**9)
            resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert text_of(client.call(tools[0], key="k", value=next(values))) == "stored"
    seen, _ = check_ledger(folder, 10**9)
    return f"filled {rounds} times; {refused:,} calls refused, all {len(seen):,} effects on record; recovered each time"


def read_only(folder, _rng, _size):
    locked = folder / "locked"
    locked.mkdir(0o500)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # root may write anywhere
    server = scripted()
    for flags, home in ((["--ledger", locked / "run.jsonl"], folder / "state"), ([], locked)):
        command = [*as_user, *WARDN, "proxy", *flags, "--", server["command"], *server["args"]]
        environment = os.environ | {"WARDN_HOME": str(home)}
        done = subprocess.run(command, input="", capture_output=True, text=True, env=environment, timeout=60)
        assert done.returncode == 2 and "Permission denied" in done.stderr and "Traceback" not in done.stderr, done
    return "a read-only ledger folder, or state folder, is refused at the start with exit 2"
