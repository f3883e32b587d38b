"""Each statement of a replica fails once. That may stop its start, with the cause, but must not end it later."""

import contextlib
import json

from tests.fleet.test_replicas import POLICY, SECRET, review
from tests.support.client import eventually, text_of
from tests.support.fleet import Fleet
from tests.support.postgres import running_postgres
from tests.support.server import MODERN, scripted

# Each way through the code to a statement fails once, and only after the statement has taken effect.
EACH_FAILS_ONCE = """
import contextlib, os, traceback, zlib, psycopg
from wardn.fleet import database

def fail_once(statement=""):
    way = [(each.name, each.lineno) for each in traceback.extract_stack() if "/wardn/" in each.filename]
    way = [step for step in way if step[0] not in ("connected", "prepare", "_version")]
    with contextlib.suppress(FileExistsError):
        os.mkdir(f"{FOLDER}/{' '.join(name for name, _ in way[-6:])} {zlib.crc32(repr([way, statement]).encode())}")
        raise psycopg.OperationalError("a planned failure")

def execute(*arguments, real=psycopg.Connection.execute, **options):
    cursor = real(*arguments, **options)
    fail_once(arguments[1] if any(arguments[2:]) else "")
    return cursor

async def result(*arguments, real=database._result):
    answer = await real(*arguments)
    fail_once()
    return answer

psycopg.Connection.execute, database._result = execute, result
"""


def statements(folder, _rng, _size):
    (failed := folder / "failed").mkdir()
    tokens = {}  # they belong to the database, and not to a run
    with running_postgres() as postgres:
        for work, flags in (_live, ()), (_job, ("--presence", "job", "--job", "nightly")):
            (own := folder / work.__name__).mkdir()
            with Fleet(own, postgres.url(), {"kv": scripted()}, "--run-id", own.name, *flags, policy=POLICY) as fleet:
                fleet.setup, fleet.tokens = f"FOLDER = {str(failed)!r}{EACH_FAILS_ONCE}", tokens
                replica = _started(fleet)
                for step in work(fleet, replica, failed):
                    while eventually(lambda step=step: _try(step, failed)) != "done":
                        pass
                replica.stop()
                fleet.export("--run-id", own.name)
    expected = "join renew append keep save _listen _merge create written take_grant escalate open_items change_state"
    missed = [name for name in expected.split() if not list(failed.glob(f"*{name} *"))]
    assert not missed, f"no statement failed in {missed}"
    return f"{len(list(failed.iterdir()))} statements failed; no running replica ended, and no traceback was printed"


def _started(fleet):
    replica = fleet.prepare()
    while True:
        try:
            return fleet.enter_context(replica)
        except AssertionError:
            log = replica.log
            assert replica.process.poll() == 2 and "a planned failure" in log and "Traceback" not in log, log


def _try(step, failed):
    """A planned failure counts as progress."""
    before = len(list(failed.iterdir()))
    with contextlib.suppress(AssertionError, KeyError):
        if step():
            return "done"
    return len(list(failed.iterdir())) > before


def _put(replica, **args):
    return text_of(replica.agent("ada", MODERN).call("put", **args)) == "stored"


def _live(fleet, replica, failed):
    def hook(name, **fields):
        sent = {"hook_event_name": name, "tool_name": "Read", "tool_input": {"file_path": "/p/a"}, **fields}
        event = {"host": "claude", "event": sent, "project": "/p", "home": "/h", "wait_s": 30}
        headers = {"authorization": f"Bearer {replica.token('ada')}"}
        return replica.http("POST", "/hook", json.dumps(event), headers).next()["reply"]

    def session(first, second):
        agent = first.agent("ada")
        agent.gate = second
        assert "result" in agent.send("logging/setLevel", {"level": "error"}).reply()
        return second.http("DELETE", "/mcp", None, agent.headers).status == 200

    fleet.setup = "from wardn.serve import passing; passing.SILENCE_S = 0.3\n"
    other, token = fleet.add(), replica.token("rita", "reviewer")
    yield lambda: _put(replica, key="fenced", value=SECRET) and _put(replica, key="fenced", value=1)
    yield lambda: hook("PreToolUse") == {} and "[masked:" in str(hook("PostToolUse", tool_response=SECRET))
    yield lambda: session(replica, other) and list(failed.glob("_send rows*"))
    yield lambda: session(other, replica)
    yield lambda: replica.wardn("revert", "--connect", replica.url, "--dry-run", token=token, expect=None).stdout
    yield lambda: _put(replica, key="more") and list(failed.glob("tidy *"))


def _job(_fleet, replica, _failed):
    def granted():
        for item in json.loads(review(replica, "list", "--json").stdout):
            if item["state"] == "escalated":
                review(replica, "approve", item["id"])
        return _put(replica, key="held")

    yield granted
