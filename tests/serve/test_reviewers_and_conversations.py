"""What only `wardn serve` can prove: who a reviewer is, and which conversation a call belongs to."""

import json
from pathlib import Path

import pytest

from tests.support.client import LEGACY, eventually
from tests.support.policies import policy, rule
from tests.support.serve import Served
from tests.support.server import MODERN, scripted
from wardn import Gate, Refused
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.core.records import Approval, Reviewer
from wardn.core.reviewers import falls_short
from wardn.policy.schema import Reviewers

TWO = {"count": 2, "from": "*@finance"}
REFUNDS = policy(
    rule("refunds", tool="echo", cost_from="amount", charges="refunds", reviewers=TWO),
    budgets={"refunds": {"max_spend": 100, "over": "quarantine"}},
    budget={"max_spend": 1000},
)
HISTORY = policy(
    rule("web", tool="echo", taints=True),
    rule("no-leak", "deny", tool="put", tainted=True),
    rule("unsaid", "deny", tool="Write", args={"content": {"not": {"seen": "said"}}}),
    default="allow",
    taint_scope="conversation",
)


def review(gate, name, *words, **options):
    done = gate.wardn("review", *words, "--connect", gate.url, token=gate.token(name, "reviewer"), **options)
    return done.stdout + done.stderr


def held(gate, agent, amount):
    pending = agent.begin("echo", amount=amount)
    eventually(lambda: gate.metric("open_holds") == 1)
    return pending


def test_a_call_past_a_limit_needs_two_proved_people(tmp_path):
    with Served(tmp_path, {"s": scripted()}, policy=REFUNDS) as gate:
        bot = gate.agent("bot")
        assert not bot.call("echo", amount=100).get("isError")
        assert "max_spend=1000 exceeded" in bot.call("echo", amount=901)["content"][0]["text"]
        pending = held(gate, bot, 30)
        assert "token proves" in gate.wardn("review", "approve", "q3", "--by", "ann@finance", expect=2).stderr
        assert "is not one" in review(gate, "eve@sales", "approve", "q3", expect=2)
        assert "only once" in review(gate, "ann@finance", "approve", "q3", "--rest-of-run", expect=2)
        assert "still needs 1 more reviewer from *@finance" in review(gate, "ann@finance", "approve", "q3")
        for same in "ann@finance", "Ann@finance":
            assert "already agreed" in review(gate, same, "approve", "q3", expect=2)
        shown = review(gate, "bob@finance", "show", "q3")
        assert "Agreed: ann@finance" in shown and "max_spend=100 exceeded" in shown
        review(gate, "bob@finance", "approve", "q3")
        assert not pending.reply()["result"].get("isError")
        pending = held(gate, bot, 30)
        review(gate, "ann@finance", "approve", "q4")
        review(gate, "bob@finance", "deny", "q4")
        assert "it would pass a limit" in pending.reply()["result"]["content"][0]["text"]
    attempt, approval = (record for record in gate.records()[1:] if record.get("seq") == 3 and "content" not in record)
    assert attempt["over"] == "budget refunds: max_spend=100 exceeded"
    assert approval["agreed"] == [{"name": "ann@finance"}, {"name": "bob@finance"}]
    assert replay(Ledger(Path(gate.ledger))).attempts == 4
    for listing in ("log", "--grep", "ann@"), ("report", "--ledger", gate.ledger):
        assert "by ann@finance, bob@finance [proved by a token]" in gate.wardn(*listing).stdout


def test_a_lapsed_hold_needs_both_before_its_retry_runs(tmp_path):
    with Served(tmp_path, {"s": scripted()}, policy=REFUNDS | {"approval_timeout_s": 0.05}) as gate:
        bot = gate.agent("bot")
        for name in ("ann@finance", "bob@finance"):
            assert bot.call("echo", amount=200)["isError"]
            review(gate, name, "approve", "q1")
        assert [bool(bot.call("echo", amount=200).get("isError")) for _ in range(2)] == [False, True]
    assert replay(Ledger(Path(gate.ledger))).attempts == 4


def test_groups_count_and_the_agent_itself_does_not():
    needs, ann, bob = (
        [Reviewers(count=2, from_="finance")],
        Reviewer("ann", ("finance",)),
        Reviewer("bob", ("finance",)),
    )
    cases = [((ann, bob), "bot"), ((ann, ann), "bot"), ((ann, Reviewer("bob")), "bot"), ((ann, bob), "bob")]
    cases += [((ann, Reviewer("oidc:Ann", ("finance",))), "bot"), ((ann, bob), "oidc:Bob")]
    short = [falls_short(needs, Approval(1, "approve", "", agreed=agreed), agent) for agreed, agent in cases]
    assert short == [False, True, True, True, True, True]


def test_a_job_refuses_at_once(tmp_path):
    with Gate(REFUNDS, tmp_path / "l", job="nightly") as gate, pytest.raises(Refused, match="needs 2 reviewers"):
        gate.govern_call("echo", {"amount": 200}, lambda *_: None)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_conversations_count_only_for_a_token_that_vouches_for_them(tmp_path, version):
    def runs(agent, tool, conversation):
        call = {"name": tool, "arguments": {"key": "k", "value": "hi"}}
        return not agent.send("tools/call", call, {"wardn-conversation": conversation}).reply()["result"].get("isError")

    def hook(name, **event):
        sent = {"host": "claude", "event": {"session_id": "s", "cwd": "/p", **event}, "project": "/p", "home": "/h"}
        headers = {"authorization": f"Bearer {gate.token(name)}", "content-type": "application/json"}
        return gate.http("POST", "/hook", json.dumps(sent), headers).next()["reply"]

    with Served(tmp_path, {"s": scripted()}, policy=HISTORY) as gate:
        gate.tokens["app"] = gate.wardn("token", "add", "app", "--conversations").stdout.strip()
        for name in ("app", "plain"):
            agent = gate.agent(name, version)
            assert runs(agent, "echo", "a") and not runs(gate.agent(name, version), "put", "a")
            assert runs(agent, "put", "b") == (name == "app")
            hook(name, hook_event_name="UserPromptSubmit", prompt="Write hello there.")
            write = {"tool_name": "Write", "tool_input": {"file_path": "/p/a", "content": "hello"}}
            assert ("unsaid" in str(hook(name, hook_event_name="PreToolUse", **write))) == (name == "plain")
        assert gate.agent("app", version).send("tools/list", {}, {"wardn-conversation": "x" * 201}).status == 400
