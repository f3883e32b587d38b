"""Random policies, calls, delays and review answers, run both at once and one at a time."""

import random

import trio
import trio.testing

from tests.support.door import Store, open_door, records, said
from tests.support.policies import policy, rule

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


def random_policy(rng):
    rules = []
    for number in range(rng.randint(1, 6)):
        disposition = rng.choice(["allow", "allow", "quarantine", "quarantine", "deny", "warn"])
        tool = rng.choice([*TOOLS, "*"])
        conditions = {"tainted": rng.random() < 0.7, "server": "a", "args": {"key": {"in": ["k0", "k1"]}}}
        keys = {key: value for key, value in conditions.items() if rng.random() < 0.25}
        if disposition in ("allow", "quarantine"):
            extras = {"bound": {"max_calls": rng.randint(0, 4)}, "cost_per_call": 0.1, "cost_from": "amount"}
            extras |= {"charges": ["pool"], "taints": True}
            keys |= {key: value for key, value in extras.items() if rng.random() < 0.3}
            keys |= UNDO if tool in ("put", "drop") and rng.random() < 0.6 else {}
        rules.append(rule(f"r{number}", disposition, tool=tool, **keys))
    return policy(
        *rules,
        default=rng.choice(["allow", "allow", "quarantine", "deny"]),
        budget={**random_limits(rng), "per_agent": random_limits(rng)},
        budgets={"pool": random_limits(rng)},
    )


def random_calls(rng):
    return [
        {
            "tool": rng.choice(TOOLS),
            "server": rng.choice("abc"),
            "agent": rng.choice(["x", "y"]),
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


async def play(seed, ledger, one_at_a_time):
    rng, timing = random.Random(seed), random.Random(f"{seed}-{one_at_a_time}")
    document, calls = random_policy(rng), random_calls(rng)
    verdicts = [rng.choice(["approve", "approve", "deny", "timeout"]) for _ in calls]
    for call in calls:  # what a capture finds must not hang on the order of unfenced writes
        if not any(each["match"]["tool"] == call["tool"] and "capture" in each for each in document["rules"]):
            call["args"]["key"] += "-own" * (call["tool"] in ("put", "drop"))

    async def reviewer(hold):
        await trio.sleep(timing.choice([0, timing.random() * 20]))
        return verdicts[hold.attempt.seq - 1]

    store = OrderedStore(timing)
    with trio.fail_after(5000):
        async with open_door(document, ledger, store, reviewer) as door:
            tickets = []
            for call in calls:
                tickets.append(await door.start(**call))
                await (tickets[-1].done.wait() if one_at_a_time else trio.sleep(timing.choice([0, 0, timing.random()])))
            for ticket in tickets:
                await ticket.done.wait()
    return document, tickets


def check_schedule(seed, folder):
    """Raises AssertionError if a promise is broken. Returns whether a hold was overtaken."""
    trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING = True  # as pytest-trio does: a seed must fix trio's choices too
    trio._core._run._r.seed(seed)
    serial, racing = folder / f"serial-{seed}.jsonl", folder / f"racing-{seed}.jsonl"
    trio.run(play, seed, serial, True, clock=trio.testing.MockClock(autojump_threshold=0))
    document, tickets = trio.run(play, seed, racing, False, clock=trio.testing.MockClock(autojump_threshold=0))

    def verdicts(ledger):
        return [{**record, "hash": ""} for record in records(ledger) if record["kind"] in ("attempt", "approval")]

    assert verdicts(racing) == verdicts(serial), f"seed {seed}"
    overtaken = bool(records(racing, "overtaken"))
    assert overtaken or racing.read_bytes() == serial.read_bytes(), f"seed {seed}"

    attempts = {record["seq"]: record for record in records(racing, "attempt")}
    ran = [attempts[ticket.seq] for ticket in tickets if ticket.forwarded]
    budget = document["budget"]
    by_agent = [[attempt for attempt in ran if attempt["agent"] == agent] for agent in "xy"]
    for limits, calls in [(budget, ran), *((budget["per_agent"], calls) for calls in by_agent)]:
        assert len(calls) <= limits.get("max_calls", 99), f"seed {seed}"
        assert sum(call["effect"] != "read" for call in calls) <= limits.get("max_writes", 99), f"seed {seed}"
        assert sum(round(call["cost"] * 10) for call in calls) <= round(limits.get("max_spend", 99) * 10), (
            f"seed {seed}"
        )
    serial.unlink()
    racing.unlink()
    return overtaken
