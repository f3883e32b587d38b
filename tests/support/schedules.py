"""Random policies, calls, delays, cancels and review answers, run at once and one at a time, through tiny channels."""

import random
from unittest import mock

import trio
import trio.testing

from tests.support.door import SimulatedWorkers, Store, open_door, records, said
from tests.support.policies import policy, rule
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.core.answers import LARGE_BYTES
from wardn.run import mailbox

TOOLS = ["get", "put", "drop", "pay", "fetch"]
UNDO = {
    "capture": {"tool": "get", "args_from": {"key": "key"}},
    "inverse": {
        "tool": "put",
        "args": {"key": "$args.key", "text": "$capture.value"},
        "when_absent": {"tool": "drop", "args": {"key": "$args.key"}},
    },
}


def random_limits(rng):
    choices = {"max_calls": rng.randint(3, 30), "max_writes": rng.randint(0, 12), "max_spend": rng.randint(1, 30) / 10}
    return {name: limit for name, limit in choices.items() if rng.random() < 0.4}


def random_policy(rng, history=True):
    """Without `history`, no rule uses `seen`, and conversations do not count."""
    rules = []
    for number in range(rng.randint(1, 6)):
        disposition = rng.choice(["allow", "allow", "quarantine", "quarantine", "deny", "warn"])
        tool = rng.choice([*TOOLS, "*"])
        conditions = {"tainted": rng.random() < 0.7, "server": "a", "args": {"key": {"in": ["k0", "k1"]}}}
        keys = {key: value for key, value in conditions.items() if rng.random() < 0.25}
        if rng.random() < 0.15:
            keys["tainted"] = rng.choice([["private"], ["private", "untrusted"]])
        if rng.random() < 0.3 and history:
            keys["args"] = {"key": rng.choice([{"seen": "keys"}, {"not": {"seen": ["keys", "others"]}}])}
        if disposition in ("allow", "quarantine"):
            extras = {"bound": {"max_calls": rng.randint(0, 4)}, "cost_per_call": 0.1, "cost_from": "amount"}
            extras |= {"charges": ["pool"], "taints": rng.choice([True, "private"])}
            extras |= {"remembers": {rng.choice(["keys", "others"]): "$args.key"}}
            keys |= {key: value for key, value in extras.items() if rng.random() < 0.3}
            keys |= UNDO if tool in ("put", "drop") and rng.random() < 0.6 else {}
        rules.append(rule(f"r{number}", disposition, tool=tool, **keys))
    remembers = {"keys": "$args.key", "others": "$args.text"}
    rules.insert(rng.choice([0, len(rules)]), rule("learn", tool="get", remembers=remembers, taints="private"))
    return policy(
        *rules,
        taint_scope=rng.choice(["agent", "conversation" if history else "agent"]),
        default=rng.choice(["allow", "allow", "quarantine", "deny"]),
        budget={**random_limits(rng), "per_agent": random_limits(rng)},
        budgets={"pool": {**random_limits(rng), "over": rng.choice(["deny", "quarantine"])}},
    )


def random_calls(rng):
    return [
        {
            "tool": rng.choice(TOOLS),
            "server": rng.choice("abc"),
            "agent": rng.choice(["x", "y"]),
            "conversation": rng.choice(["", "c", "c", "d"]),
            "args": {"key": f"k{rng.randint(0, 3)}", "text": f"t{number}", "amount": rng.randint(0, 5) / 10},
        }
        for number in range(rng.randint(1, 25))
    ]


class OrderedStore(Store):
    """Takes calls in the order in which they come, and answers each after a random time."""

    def __init__(self, rng):
        super().__init__()
        self.rng = rng

    async def __call__(self, server, tool, args):
        # Only captures see the data, and those are fenced: any other answer is the same in every schedule.
        answer = said("read") if tool == "get" and "text" in args else await super().__call__(server, tool, args)
        await trio.sleep(self.rng.choice([0, 0.01, self.rng.random() * 5]))
        return answer


async def play(seed, ledger, manner):
    """In the "stormy" manner, agents also cancel at any moment, and send texts that a worker must screen."""
    rng, timing = random.Random(seed), random.Random(f"{seed}-{manner}")
    document, calls = random_policy(rng), random_calls(rng)
    verdicts = [rng.choice(["approve", "approve", "deny", "timeout", "cancel"]) for _ in calls]
    for call in calls:  # what a capture finds must not hang on the order of unfenced writes
        if not any(each["match"]["tool"] == call["tool"] and "capture" in each for each in document["rules"]):
            call["args"]["key"] += "-own" * (call["tool"] in ("put", "drop"))
        if manner == "stormy" and timing.random() < 0.2:
            call["args"]["say"] = "x" * (LARGE_BYTES + 1)

    async def reviewer(hold):
        await trio.sleep(timing.choice([0, timing.random() * 20]))
        return verdicts[hold.attempt.seq - 1]

    async def cancel_later(ticket):
        await trio.sleep(timing.random() * 5)
        await door.cancel(ticket)

    store, workers = OrderedStore(timing), SimulatedWorkers(lambda: timing.choice([0, timing.random()]))
    with trio.fail_after(5000):
        async with open_door(document, ledger, store, reviewer, workers) as door:
            tickets = []
            for call in calls:
                tickets.append(ticket := await door.start(**call))
                ticket.cancelled_at_once = manner == "stormy" and timing.random() < 0.2
                if ticket.cancelled_at_once:
                    await door.cancel(ticket)
                elif manner == "stormy" and timing.random() < 0.2:
                    door.nursery.start_soon(cancel_later, ticket)
                if manner == "serial":
                    await ticket.done.wait()
                elif timing.random() < 0.4:
                    await trio.sleep(timing.choice([0, timing.random()]))
            for ticket in tickets:
                await ticket.done.wait()
    return document, tickets


def check_schedule(seed, folder):
    """Raises AssertionError if a promise is broken. Returns whether a hold was overtaken."""
    trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING = True  # as pytest-trio does: a seed must fix trio's choices too
    trio._core._run._r.seed(seed)
    ledgers = serial, racing, stormy = [folder / f"{manner}-{seed}.jsonl" for manner in ("serial", "racing", "stormy")]
    sizes = random.Random(seed).choice([(1, 1), (2, 1), (3, 2), (mailbox.BATCH, mailbox.BATCHES)])
    with mock.patch.multiple(mailbox, BATCH=sizes[0], BATCHES=sizes[1]):
        for ledger in ledgers:
            clock = trio.testing.MockClock(autojump_threshold=0)
            document, tickets = trio.run(play, seed, ledger, ledger.name.partition("-")[0], clock=clock)
            check_run(seed, ledger, document["budget"], tickets)
    for ledger in (racing, stormy):
        assert replay(Ledger(ledger)).attempts == len(tickets), f"seed {seed}"

    def verdicts(ledger):
        return [{**record, "hash": ""} for record in records(ledger) if record["kind"] in ("attempt", "approval")]

    assert verdicts(racing) == verdicts(serial), f"seed {seed}"
    overtaken = bool(records(racing, "overtaken"))
    assert not overtaken or records(racing, "approval"), f"seed {seed}"
    assert overtaken or racing.read_bytes() == serial.read_bytes(), f"seed {seed}"
    for path in folder.glob(f"*-{seed}.jsonl*"):
        path.unlink()
    return overtaken


def check_run(seed, ledger, budget, tickets):
    attempts = {record["seq"]: record for record in records(ledger, "attempt")}
    for agent in "xy":
        order = [ticket.seq for ticket in tickets if ticket.call.agent == agent]
        assert order == sorted(order), f"seed {seed}"
    for ticket in tickets:
        assert attempts[ticket.seq]["args"] == ticket.call.args, f"seed {seed}"
        held = attempts[ticket.seq]["disposition"] == "quarantine"
        assert not (held and ticket.cancelled_at_once and ticket.forwarded), f"seed {seed}"
    ran = [attempts[ticket.seq] for ticket in tickets if ticket.forwarded]
    by_agent = [[attempt for attempt in ran if attempt["agent"] == agent] for agent in "xy"]
    for limits, calls in [(budget, ran), *((budget["per_agent"], calls) for calls in by_agent)]:
        assert len(calls) <= limits.get("max_calls", 99), f"seed {seed}"
        assert sum(call["effect"] != "read" for call in calls) <= limits.get("max_writes", 99), f"seed {seed}"
        assert sum(round(call["cost"] * 10) for call in calls) <= round(limits.get("max_spend", 99) * 10), (
            f"seed {seed}"
        )
