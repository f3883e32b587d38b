import random

from tests.support.policies import policy, rule
from tests.support.schedules import random_calls, random_policy
from wardn.core.decider import Decider
from wardn.core.records import Taint, Turn
from wardn.policy.calls import READ_ONLY, Call
from wardn.policy.validation import parse_policy


class Run:
    def __init__(self, document):
        self.decider = Decider(parse_policy(document, {}))
        self.seq = 0

    def ask(self, tool="put", args=None, **fields):
        """The refusal, "" if there is none, or None if the call waits."""
        self.seq += 1
        call = Call("s", tool, args or {}, **fields)
        decision = self.decider.decide(self.seq, call, self.decider.book.rule(call))
        return decision and decision[1]


def verdicts(document, calls, answers, rng):
    """With an `rng`, holds end at random later moments; without, each ends before the next call."""
    decider, found, held = Decider(parse_policy(document, {})), {}, []

    def note(seq, decision):
        found[seq] = (decision[0].rule_id, decision[0].disposition, decision[1])
        if found[seq][1:] == ("quarantine", ""):
            held.append(seq)

    def end_one():
        seq = held.pop(rng.randrange(len(held)) if rng else 0)
        for later, decision in decider.settle(seq, answers[seq]):
            note(later, decision)

    for seq, call in enumerate(calls):
        if decision := decider.decide(seq, call, decider.book.rule(call)):
            note(seq, decision)
        while held and (not rng or rng.random() < 0.15):
            end_one()
    while held:
        end_one()
    return found, decider.budgets.usage()


def test_verdicts_equal_the_serial_runs_whenever_holds_end():
    for seed in range(1500):
        rng = random.Random(seed)
        document, calls = random_policy(rng), [Call(**call) for call in random_calls(rng)]
        answers = [rng.random() < 0.5 for _ in calls]
        racing, usage = verdicts(document, calls, answers, rng)
        assert (racing, usage) == verdicts(document, calls, answers, None), seed
        assert len(racing) == len(calls)
        assert all(not row["reserved"] for row in usage), seed
        passable = "pool" if document["budgets"]["pool"]["over"] == "quarantine" else ""
        assert all(row["used"] <= row["max"] for row in usage if row["name"] != passable), seed


def test_only_a_call_that_depends_on_a_hold_waits():
    run = Run(policy(rule("ask", "quarantine", tool="drop"), default="allow", budget={"max_writes": 2}))
    assert [run.ask("drop"), run.ask("put"), run.ask("get", hints=READ_ONLY), run.ask("put")] == ["", "", "", None]
    assert [(seq, refusal) for seq, (_, refusal) in run.decider.settle(1, ran=False)] == [(4, "")]
    assert run.ask("put") == "budget: max_writes=2 exceeded"


def test_money_is_decimal():
    run = Run(policy(rule("pay", cost_per_call=0.1), budget={"max_spend": 0.3}))
    assert [run.ask() for _ in range(4)] == ["", "", "", "budget: max_spend=0.3 exceeded"]


def test_limits_are_tried_in_order_and_an_exhausted_rule_never_falls_through():
    run = Run(policy(rule("once", bound={"max_calls": 1}), rule("rest"), budget={"max_calls": 1, "max_writes": 1}))
    assert [run.ask(), run.ask()] == ["", "rule once: bound max_calls=1 exceeded"]


def test_a_cost_that_is_no_number_refuses():
    run = Run(policy(rule("pay", cost_from="order.amount"), budget={"max_spend": 10}))
    for amount in (-1, "5", True, None, [], [1, "2"], 10**40):
        assert "missing, negative or not a number" in run.ask(args={"order": {"amount": amount}})
    assert "missing" in run.ask()
    assert run.ask(args={"order": [{"amount": 4}, {"amount": 6}]}) == ""
    assert run.ask(args={"order": {"amount": 1e-30}}) == "budget: max_spend=10 exceeded"


def test_each_agent_has_its_own_share_and_windows_turn_apart():
    budgets = {"refunds": {"max_spend": 5, "window": "1d"}}
    refund = rule("refund", charges=["refunds"], cost_per_call=2)
    run = Run(policy(refund, budgets=budgets, budget={"per_agent": {"max_calls": 1, "window": "1h"}}))
    assert run.ask(agent="a") == run.ask(agent="b") == ""
    assert run.ask(agent="a") == "budget: per_agent max_calls=1 exceeded in this 1h window"
    run.decider.apply(Turn(3600))
    assert run.ask(agent="a") == "budget refunds: max_spend=5 exceeded in this 1d window"
    run.decider.apply(Turn(86400))
    assert run.ask(agent="a") == ""


def test_a_refund_does_not_land_in_the_next_window():
    run = Run(policy(rule("ask", "quarantine", tool="drop"), default="allow", budget={"max_calls": 1, "window": "1m"}))
    run.ask("drop")
    run.decider.apply(Turn(60))
    assert run.ask() == ""
    run.decider.settle(1, ran=False)
    assert "exceeded" in run.ask()


def test_a_limit_that_is_added_later_counts_what_came_before():
    run = Run(policy(default="allow"))
    run.ask()
    run.decider.follow(parse_policy(policy(default="allow", budget={"max_writes": 1}), {}))
    assert run.ask() == "budget: max_writes=1 exceeded"


def test_taint_stays_with_its_agent_until_a_reviewer_clears_it():
    run = Run(policy(rule("web", tool="fetch", taints=True), rule("after", "deny", tainted=True), default="allow"))
    run.ask("fetch", agent="a")
    assert [run.ask(agent="a"), run.ask(agent="b")] == ["rule after: deny", ""]
    run.decider.apply(Taint(agent="a", cleared_by="reviewer"))
    assert run.ask(agent="a") == ""


def test_a_compound_command_is_charged_to_every_rule_that_it_uses():
    run = Run(policy(rule("push", command="git push *", bound={"max_calls": 1}), rule("rest")))
    assert run.ask("Bash", {"command": "mkdir x && git push origin"}) == ""
    assert run.ask("Bash", {"command": "mkdir y && git push origin"}) == "rule push: bound max_calls=1 exceeded"
