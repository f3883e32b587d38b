"""Budget windows under edits, holds and a clock that jumps."""

import itertools
import json
import random
from collections import Counter
from types import SimpleNamespace

import pytest
import trio
from trio.testing import wait_all_tasks_blocked as settled

from tests.support.door import open_door, said
from tests.support.policies import policy, rule
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.base import log
from wardn.core.history import Restorer
from wardn.run import budget_clock

DAY, YEAR = 86400, 365 * 86400


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=20_000 * DAY)
    monkeypatch.setattr(budget_clock, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def warnings(monkeypatch):
    heard = []
    monkeypatch.setattr(log, "warning", lambda message, **_: heard.append(message))
    return heard


@pytest.fixture
def site(tmp_path):
    edits = itertools.count()

    class Site:
        ledger, policy = tmp_path / "run.jsonl", tmp_path / "policy.json"

        def use(self, document):
            self.policy.write_text(json.dumps(document) + " " * next(edits))

        def limit(self, window, default="allow"):
            self.use(policy(default=default, budget={"max_writes": 2} | ({"window": window} if window else {})))

        def open(self, **settings):
            return open_door(self.policy, self.ledger, resume=True, **settings)

    yield Site()
    if Site.ledger.exists():
        replay(Ledger(Site.ledger))


async def room(door, tries=4):
    """How many more writes are let through."""
    return sum([not (await door.call("echo")).refusal for _ in range(tries)])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("first", "between", "last"), [("1d", "1s", "1d"), (None, "1s", None), ("1d", "1s", "1h"), ("1h", "1m", "1d")]
)
async def test_a_window_that_is_shortened_and_put_back_keeps_its_spend(site, clock, first, between, last, restart):
    site.limit(first)
    async with site.open() as door:
        assert await room(door, 1) == 1
        site.limit(between)
        await door.call("get")
        clock.now += 120
        assert await room(door, 1) == 1
        clock.now += 120
        await door.call("get")
        site.limit(last)
        assert restart or await room(door) == 0
    async with site.open() as door:
        assert await room(door) == 0
        clock.now += DAY
        assert await room(door) == (2 if last else 0)


async def test_a_window_goes_on_turning_while_a_shorter_one_is_in_force(site, clock):
    site.limit("1d")
    async with site.open() as door:
        assert await room(door) == 2
        site.limit("1h")
        await door.call("get")
        clock.now += DAY
        assert await room(door, 1) == 1
        site.limit("1d")
        assert await room(door) == 1


async def test_a_rename_starts_afresh_and_says_so(site, warnings, cli):
    def named(name):
        return policy(rule(name, charges=name, bound={"max_calls": 2}), budgets={name: {"max_writes": 2}})

    site.use(named("refunds"))
    async with site.open() as door:
        assert await room(door) == 2
        site.use(named("payouts"))
        assert await room(door) == 2
        site.use(named("refunds"))
        assert await room(door) == 0
    assert [text.partition(" starts at zero")[0] for text in warnings if "rename" in text] == [
        f"{kind} refunds has left the policy, and payouts" for kind in ("budget", "rule")
    ]
    assert "renaming one of these starts it afresh: refunds" in cli("check", "--policy", site.policy)


async def test_holds_from_three_windows_count_in_the_one_in_which_they_run(site, clock):
    site.limit("1m", default="quarantine")
    async with site.open() as door:
        tickets = []
        for _ in range(3):
            tickets += [await door.start("echo"), await door.start("echo")]
            await settled()
            clock.now += 60
        for seq in range(1, 7):
            await door.decide(seq, "approve")
            await settled()
        assert [ticket.forwarded for ticket in tickets] == [True] * 2 + [False] * 4
    async with site.open() as door:
        assert "max_writes=2" in (await door.call("echo")).refusal


@pytest.mark.parametrize("seed", range(40))
async def test_no_schedule_runs_more_than_the_limit_in_one_window(site, clock, autojump_clock, seed):
    rng, ran = random.Random(seed), Counter()
    limits = {"max_writes": 3, "window": "1m", "per_agent": {"max_writes": 2, "window": "2m"}}
    site.use(policy(rule("ask", "quarantine", tool="drop"), default="allow", budget=limits))

    async def server(_server, _tool, args):
        ran.update([clock.now // 60, (args["agent"], clock.now // 120)])
        return said("ok")

    async with site.open(server=server, rotate_mb=0.003) as door:
        for _ in range(60):
            if (step := rng.random()) < 0.2:
                clock.now += rng.choice([20, 60, 130])
            elif step < 0.5 and door.holds:
                hold = door.holds.pop(rng.randrange(len(door.holds)))
                await door.decide(hold.attempt.seq, rng.choice(["approve", "approve", "deny"]))
            else:
                agent = rng.choice("xy")
                await door.start(rng.choice(["echo", "drop"]), {"agent": agent}, agent=agent)
            await trio.sleep(0.01)
    assert ran and all(count <= (2 if isinstance(window, tuple) else 3) for window, count in ran.items())
    last, whole = Ledger(site.ledger, earlier=()), Ledger(site.ledger)
    states = [Restorer(last.header), Restorer(whole.header)]
    for past, source in zip(states, (last, whole), strict=True):
        past.feed(source.items())
    assert states[0].header() == states[1].header()


@pytest.mark.parametrize("restart", [False, True])
async def test_windows_follow_a_clock_that_was_a_year_ahead_back_without_a_refill(site, clock, warnings, restart):
    site.limit("1d")
    async with site.open() as door:
        assert await room(door, 1) == 1
        clock.now += YEAR
        assert await room(door, 1) == 1
        clock.now -= YEAR
        assert restart or await room(door) == 0
    async with site.open() as door:
        assert await room(door) == 0
        clock.now += DAY
        assert await room(door) == 2
    assert sum("the clock has gone back" in text for text in warnings) == 1


@pytest.mark.parametrize("back", [1, DAY, YEAR])
async def test_a_clock_that_is_set_back_and_then_right_earns_no_window_twice(site, clock, back):
    site.limit("1d")
    async with site.open() as door:
        assert await room(door) == 2
        for _ in range(2):
            clock.now -= back
            assert await room(door) == 0
            clock.now += back
            assert await room(door) == 0
        clock.now += DAY
        assert await room(door) == 2
