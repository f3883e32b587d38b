"""Tokens that expire, have groups, and are replaced without a gap."""

import json
from datetime import datetime, timedelta

import pytest

from tests.support.client import eventually
from tests.support.policies import policy, rule
from tests.support.serve import Agent, Served
from tests.support.server import scripted

POLICY = policy(
    rule("ops", tool=["put", "Write"], group="ops"),
    rule("deletes", "quarantine", tool="delete", reviewers={"from": "ops"}),
    rule("reads", tool="echo"),
    default="deny",
)


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("tokens"), {"s": scripted()}, policy=POLICY).with_clock() as gate:
        yield gate
    gate.wardn("replay", "--ledger", gate.ledger)


def add(gate, *words):
    return gate.wardn("token", "add", *words).stdout.strip()


def test_a_rotated_token_takes_over_the_session_and_its_holds(gate):
    old = add(gate, "bot", "--group", "ops", "--expires", "30d")
    agent = Agent(gate, old).start()
    new = add(gate, "bot", "--rotate")
    assert "already has two" in gate.wardn("token", "add", "bot", "--rotate", expect=2).stderr
    for holder in json.loads(gate.wardn("token", "list", "--json").stdout):
        life = datetime.fromisoformat(holder["expires"]) - datetime.fromisoformat(holder["created"])
        assert (holder["groups"], life) == (["ops"], timedelta(days=30))
    assert not agent.call("put").get("isError")
    agent.headers["authorization"] = f"Bearer {new}"
    held = agent.begin("delete")
    eventually(lambda: gate.metric("open_holds") == 1)
    gate.wardn("token", "revoke", "bot", "--old")
    eventually(lambda: "was revoked" in gate.log)
    assert agent.send("ping", headers={"authorization": f"Bearer {old}"}).status == 401
    gate.wardn("review", "approve", "q2", "--connect", gate.url, token=add(gate, "ada", "--reviewer", "--group", "ops"))
    assert not held.reply()["result"].get("isError")


def test_an_expired_token_is_refused_and_frees_its_name(gate):
    agent = Agent(gate, add(gate, "hourly", "--expires", "1h")).start()
    gate.later(3600)
    assert agent.send("ping").status == 401
    gate.later(0)
    add(gate, "brief", "--expires", "1s")
    eventually(lambda: "expired 20" in gate.wardn("token", "list").stdout)
    assert Agent(gate, add(gate, "brief")).start().call("put")["isError"]
    assert "expired" not in gate.wardn("token", "list").stdout


def test_a_hook_has_its_tokens_groups_whatever_it_says(gate):
    def refused(token):
        sent = {"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": "/p/a"}}
        event = {"host": "claude", "event": sent, "project": "/p", "home": "/h", "wait_s": 9, "groups": ["ops"]}
        reply = gate.http("POST", "/hook", json.dumps(event), {"authorization": f"Bearer {token}"}).next()["reply"]
        return "deny" in json.dumps(reply)

    assert refused(add(gate, "laptop")) and not refused(add(gate, "runner", "--group", "ops"))


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["--expires", "soon"], "takes a length"),
        (["--expires", "99999999999d"], "takes a length"),
        (["--expires", "2020-01-01"], "not in the future"),
        (["--group", "oidc:ada"], "cannot name a group"),
        (["--rotate"], "no token is named"),
    ],
)
def test_wrong_flags(gate, words, why):
    assert why in gate.wardn("token", "add", "new", *words, expect=2).stderr


def test_explain_and_check_know_groups(gate):
    def explain(*flags):
        return gate.wardn("explain", "put", "--server", "s", "--policy", "groups.json", *flags).stdout

    wide = rule("wide", tool="put", group="op*", examples={"match": [{"groups": ["ops"]}], "no_match": [{}]})
    rules = wide, rule("narrow", "deny", tool="put", group="ops"), rule("rest", "quarantine", tool="put")
    (gate.folder / "groups.json").write_text(json.dumps(policy(*rules)))
    assert "has no group that is" in explain() and "has no group" not in explain("--group", "ops")
    [finding] = json.loads(gate.wardn("check", "--policy", "groups.json", "--json", expect=None).stdout)["policy"][
        "problems"
    ]
    assert finding["rule"] == "narrow"
