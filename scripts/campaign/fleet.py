"""Three replicas under load, while they are killed, frozen and restarted, and their database crashes or is cut off."""

import contextlib
import http.client
import itertools
import json
import random
import select
import signal
import socket
import threading
import time
from collections import Counter

import trio
import trio_websocket

from campaign.crashes import UNDO
from tests.support.client import eventually, text_of
from tests.support.fleet import Fleet
from tests.support.policies import policy, rule
from tests.support.postgres import running_postgres
from tests.support.serve import Agent, Served
from tests.support.server import MODERN, received, scripted
from wardn.audit.calls import Ledger
from wardn.fleet.stored import LEASE_S

AGENTS = 6
LIMITS = 12  # rules with a bound; the calls reach them one after another
GONE = (OSError, http.client.HTTPException, StopIteration, ValueError, KeyError)  # how a dead replica looks to an agent


class CuttingProxy:
    """Stands between the replicas and PostgreSQL, and on request cuts the connection of the next commit."""

    def __init__(self, port):
        self.to_cut, self._target = [], port  # "before" or "after" the database gets it
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            threading.Thread(target=self._pass_on, args=self._listener.accept()[:1], daemon=True).start()

    def _pass_on(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                when = None
                if source is client and b'[{"type":' in data:
                    with contextlib.suppress(IndexError):
                        when = self.to_cut.pop()
                if when != "before":
                    other[source].sendall(data)
                if when:
                    return


class Load:
    """Agents that call any replica that a balancer would choose, and a reviewer on each replica."""

    def __init__(self, replicas, rng, calls=None, pause_s=0):
        self.replicas, self.healthy, self.answers = replicas, set(replicas), {}  # what each call's agent was told
        self._numbers, self._ending, self._calls, self._pause_s = itertools.count(), threading.Event(), calls, pause_s
        for replica in replicas:
            replica.token("rita", "reviewer")  # made now, before the threads use them
            for number in range(AGENTS):
                replica.token(f"agent{number}")
        seeds = [random.Random(rng.random()) for _ in range(AGENTS if calls else 0)]
        self._agents = [threading.Thread(target=self._call, args=pair) for pair in enumerate(seeds)]
        self._reviewed = threading.Event()
        self._reviewer = threading.Thread(target=trio.run, args=(self._review, replicas), daemon=True)

    def __enter__(self):
        for thread in (*self._agents, self._reviewer):
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for thread in self._agents:
            thread.join()
        self._reviewed.set()
        self._reviewer.join()

    def _call(self, number, rng):
        while not self._ending.wait(rng.random() * self._pause_s):
            replica, value = rng.choice(list(self.healthy) or self.replicas), next(self._numbers)
            tool, args = self._calls(rng, value)
            try:
                with contextlib.closing(
                    Agent(replica, replica.token(f"agent{number}"), MODERN).start().begin(tool, **args)
                ) as sent:
                    self.answers[value] = text_of(sent.reply()["result"])
            except GONE as error:
                self.answers[value] = f"no answer: {error!r}"

    async def _review(self, replicas):
        async with trio.open_nursery() as nursery:
            for replica in replicas:
                nursery.start_soon(self._review_at, replica)
            await trio.to_thread.run_sync(self._reviewed.wait)
            nursery.cancel_scope.cancel()

    async def _review_at(self, replica):
        """All of them answer every hold, so they race. A third of the holds are denied."""
        headers = [(b"authorization", f"Bearer {replica.token('rita')}".encode())]
        while True:
            try:
                async with trio_websocket.open_websocket_url(
                    f"ws://127.0.0.1:{replica.port}/review", extra_headers=headers
                ) as connection:
                    while True:
                        update = json.loads(await connection.get_message())
                        for item in update.get("items") or ([update["item"]] if update["type"] == "item" else []):
                            if item["state"] == "open":
                                verdict = "approve" if item["args"]["value"] % 3 else "deny"
                                await connection.send_message(json.dumps({"type": verdict, "id": item["id"]}))
            except* (OSError, trio_websocket.HandshakeError, trio_websocket.ConnectionClosed):
                await trio.sleep(0.2)


def keyed(name, disposition="allow", **keys):
    return rule(name, disposition, args={"key": {"glob": f"{name}-*"}}, **keys)


def bounded_policy(step, *rules):
    limits = [keyed(f"limit{n}", bound={"max_calls": (n + 1) * step}) for n in range(LIMITS)]
    others = keyed("fenced", **UNDO), keyed("paid", charges=["money"], cost_from="value")
    budgets = {"money": {"max_spend": step * 500}}
    return policy(*rules, *limits, *others, default="allow", budgets=budgets, approval_timeout_s=20)


def writes(rng, value):
    kind = rng.choice(["held", "fenced", "plain", "paid", *(f"limit{rng.randrange(LIMITS)}" for _ in range(3))])
    return "put", {"key": f"{kind}-{value}", "value": value, "seconds": rng.choice([0, 0, rng.random() / 20])}


def servers(folder):
    return {"kv": scripted("--log", folder / "kv.log", "--only", "put", "get", "echo")}


def check(fleet, load):
    """Returns the recorded calls, and the values that a server saw."""
    calls = [message["params"] for message in received(fleet.folder / "kv.log", "tools/call")]
    seen = [call["arguments"]["value"] for call in calls if call["name"] != "get"]
    fleet.export()  # which also replays it
    recorded = {call.attempt.args["value"]: call for call in Ledger(fleet.folder / "export.jsonl").calls()}
    assert len(seen) == len(set(seen)), "a call was sent twice"
    for value in seen:
        call = recorded[value]
        assert call.committed and call.result.outcome != "unsent", f"an effect is not on record: {call}"
        told = load.answers[value]
        assert not told.startswith("wardn refused") and "Nothing ran" not in told, f"{call} ran, but: {told}"
    for value, told in load.answers.items():
        assert told != "stored" or recorded[value].executed, f"an answer is not on record: {recorded[value]}"
    charged = Counter(call.attempt.matched_rule for call in recorded.values() if call.committed)
    for each in fleet.policy["rules"]:
        assert charged[each["id"]] <= each.get("bound", {}).get("max_calls", len(recorded)), f"{each} was passed"
    paid = sum(value for value in seen if recorded[value].attempt.matched_rule == "paid")
    assert paid <= fleet.policy["budgets"]["money"]["max_spend"], f"the servers paid out {paid}"
    _check_health(fleet.replicas)
    return list(recorded.values()), seen


def _check_health(replicas):
    for replica in replicas:
        log = replica.log
        assert replica.process.poll() is None and "Traceback" not in log and "lost commits" not in log, log


def faults(folder, rng, kills):
    freezes, crashes, cuts = max(kills // 10, 1), max(kills // 10, 1), kills * 2
    plan = ["kill"] * kills + ["freeze"] * freezes + ["crash"] * crashes
    rng.shuffle(plan)
    document = bounded_policy(max(kills // 8, 1), keyed("held", "quarantine", **UNDO))
    with running_postgres() as postgres:
        cutter = CuttingProxy(postgres.port)
        url = postgres.url().replace(str(postgres.port), str(cutter.port))
        with Fleet(folder, url, servers(folder), policy=document) as fleet:
            fleet.checkpoint_s = 1
            with Load([fleet.add() for _ in range(3)], rng, writes, 0.1) as load:
                for number, fault in enumerate(plan):
                    cutter.to_cut += rng.choices(["before", "after"], k=(cuts - number + len(plan) - 1) // len(plan))
                    done = len(load.answers) + AGENTS
                    eventually(lambda done=done: not cutter.to_cut and len(load.answers) > done)
                    time.sleep(rng.random() / 5)
                    _break(fault, rng.choice(load.replicas), postgres, load, rng)
            found = outcome(fleet, load)
    return f"{kills} kills, {freezes} freezes, {crashes} crashes of PostgreSQL and {cuts} cut commits; {found}"


def outcome(fleet, load):
    """Check a run that had holds, captures and budgets, once its load has ended."""
    eventually(lambda: not any(load.replicas[0].metric(name) for name in ("running_calls", "open_holds")))
    calls, seen = check(fleet, load)
    unknown = sum(call.committed and call.result.outcome == "unknown" for call in calls)
    reached = {call.attempt.matched_rule for call in calls if "exceeded" in call.attempt.refusal}
    assert reached and any(call.approval for call in calls) and any(call.capture for call in calls)
    return (
        f"{len(calls):,} calls, all {len(seen):,} effects on record and none twice, {unknown} calls marked unknown; "
        f"{len(reached)} of {LIMITS + 1} budgets reached, none passed; the export replays"
    )


def _break(fault, replica, postgres, load, rng):
    _check_health(load.replicas)
    if fault == "crash":
        postgres.stop()
        time.sleep(rng.random())
        postgres.start()
        eventually(lambda: all(each.http("GET", "/healthz").status == 200 for each in load.replicas))
        return
    if fault == "kill":
        replica.kill()
        load.healthy.discard(replica)
        replica.start()
    else:
        replica.process.send_signal(signal.SIGSTOP)
        load.healthy.discard(replica)
        time.sleep(LEASE_S * rng.choice([0.5, 1, 1.5]))
        replica.process.send_signal(signal.SIGCONT)
    load.healthy.add(replica)


def rolling(folder, rng, rounds):
    """No call is held here: a hold on a replica that leaves is cancelled."""
    with (
        running_postgres() as postgres,
        Fleet(folder, postgres.url(), servers(folder), policy=bounded_policy(10**6)) as fleet,
    ):
        with Load([fleet.add(delay=3) for _ in range(3)], rng, writes, 0.02) as load:
            for replica in load.replicas * rounds:
                replica.process.terminate()
                eventually(lambda replica=replica: replica.http("GET", "/healthz").status == 503)
                load.healthy.discard(replica)
                assert replica.process.wait(30) == 0, replica.log
                load.healthy.add(replica.start())
        calls, _ = check(fleet, load)
    assert set(load.answers.values()) == {"stored"}, Counter(load.answers.values())
    return f"{3 * rounds} restarts under load; all {len(calls):,} calls ran and were answered"


def as_one(folder, rng, count):
    """Only reads are held, since a held write that others overtake has a record of its own."""

    def calls(rng, value):
        return ("echo", {"key": f"held-{value}", "value": value}) if rng.random() < 0.2 else unheld(rng, value)

    def unheld(rng, value):
        return next(call for call in (writes(rng, value) for _ in itertools.count()) if "held" not in call[1]["key"])

    document = bounded_policy(max(count // 200, 1), keyed("held", "quarantine", bound={"max_calls": count // 10}))
    with running_postgres() as postgres, Fleet(folder, postgres.url(), servers(folder), policy=document) as fleet:
        with Load([fleet.add() for _ in range(3)], rng, calls, 0) as load:
            while len(load.answers) < count:
                time.sleep(0.05)
        recorded, _ = check(fleet, load)
    (folder / "alone").mkdir()
    with Served(folder / "alone", servers(folder / "alone"), policy=document) as alone, Load([alone], rng):
        for call in recorded:
            Agent(alone, alone.token(call.attempt.agent), MODERN).start().call(call.attempt.tool, **call.attempt.args)
    assert (folder / "export.jsonl").read_bytes() == (folder / "alone" / "run.jsonl").read_bytes()
    held = sum(bool(call.approval) for call in recorded)
    return f"{len(recorded):,} calls, {held} of them held, on three replicas; one process wrote the same bytes"
