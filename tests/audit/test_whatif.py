"""`wardn replay --what-if`."""

import json
import random

import pytest

from tests.audit.ledgers import HOSTILE, SECRET, command, get, inert, lines_of, put, record, saved
from tests.support.policies import policy, rule
from tests.support.schedules import random_calls, random_policy
from wardn.core.events import Happened
from wardn.core.records import Taint
from wardn.policy.calls import Place

OPEN = policy(default="allow")


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "run.jsonl"


def what_if(ledger, document, *flags, expect=4):
    new = saved(ledger.with_name("new.json"), document)
    return command("replay", "--what-if", "--policy", new, "--ledger", ledger, *flags, expect=expect)


def findings(ledger, document, *flags, expect=4):
    found = json.loads(what_if(ledger, document, "--json", *flags, expect=expect))
    return {call["seq"]: call["now"]["verdict"] if call["now"] else call["doubt"] for call in found["calls"]}


@pytest.mark.parametrize("seed", range(60))
def test_it_says_what_a_real_run_under_the_new_policy_does(seed, ledger, tmp_path):
    def verdicts(path):
        attempts = [each for each in lines_of(path) if each.get("kind") == "attempt"]
        names = {"allow": "allow", "quarantine": "hold"}
        return {each["seq"]: "refuse" if each["refusal"] else names[each["disposition"]] for each in attempts}

    rng = random.Random(seed)
    history = seed % 3 == 0
    old, new, calls = random_policy(rng, history), random_policy(rng, history), random_calls(rng)
    answers = {seq: rng.choice(["approve", "deny"]) for seq in range(1, len(calls) + 1)}
    for call in calls:
        call["args"] |= {"token": SECRET} if rng.random() < 0.3 else {}
    was = verdicts(record(ledger, old, calls, answers.get))
    now = verdicts(record(tmp_path / "real", new, calls, lambda seq: answers[seq] if was[seq] == "hold" else "approve"))
    changed = {seq: verdict for seq, verdict in now.items() if verdict != was[seq]}
    found = findings(ledger, new, expect=None if history else 4 if changed else 0)
    # After a verdict that cannot be known, what has been spent is a guess too.
    sure = min((seq for seq, text in found.items() if history and text.startswith("it depends")), default=99)
    assert [found.get(seq) for seq in range(sure)] == [changed.get(seq) for seq in range(sure)]
    assert findings(ledger, old, expect=0) == {}


def test_it_lists_each_call_with_both_verdicts(ledger):
    record(ledger, OPEN, [put("a"), get("a"), put("b"), ("drop", {"key": HOSTILE})])
    said = what_if(ledger, policy(rule("ask", "quarantine", tool="get"), default="allow", budget={"max_writes": 1}))
    assert said.splitlines()[:4] == [
        'seq 2  s/get  {"key":"a"}',
        "    allow (rule default) -> hold (rule ask)",
        'seq 3  s/put  {"key":"b","text":"x"}',
        "    allow (rule default) -> refuse (budget: max_writes=1 exceeded)",
    ]
    assert "what-if: 3 of 4 verdict(s) would change\nnote: 1 new hold(s)" in said
    assert inert(said)


def test_a_changed_rule_on_masked_text_is_undecidable_and_an_unchanged_one_is_not(ledger):
    tokens = rule("tokens", "deny", args={"text": {"glob": "ghp_*"}})
    record(ledger, policy(tokens, default="allow"), [put("a", SECRET), put("b")])
    assert findings(ledger, policy(tokens | {"id": "renamed"}, default="allow"), expect=0) == {}
    assert findings(ledger, policy(tokens | {"disposition": "quarantine"}, default="allow")) == {1: "hold"}
    other = rule("other", "deny", args={"text": {"glob": "sk-*"}})
    assert findings(ledger, policy(other, default="allow")) == {1: "rule other tests text that is masked in the ledger"}
    assert findings(ledger, policy(rule("keys", "deny", args={"key": {"equals": "b"}}), default="allow")) == {
        1: "allow",
        2: "refuse",
    }


def test_a_relative_path_needs_its_base(ledger):
    record(ledger, OPEN, [{"tool": "echo", "args": {"path": "a.env"}, "place": Place(("/srv/app",), "/home/user")}])
    new = policy(rule("env", "deny", path="/srv/app/*.env"), default="allow")
    assert "give it with --base" in findings(ledger, new)[1]
    assert findings(ledger, new, "--base", "/srv/app") == {1: "refuse"}
    assert findings(ledger, new, "--base", "/elsewhere", expect=0) == {}


def test_a_shell_command_is_judged_again_part_by_part(ledger):
    record(ledger, OPEN, [("Bash", {"command": "ls && git push"}), ("Bash", {"command": "ls"})])
    assert findings(ledger, policy(rule("push", "deny", command="git push *"), default="allow")) == {1: "refuse"}


def test_taint_counts_unless_its_source_would_not_have_run(ledger):
    record(ledger, OPEN, [get("a"), Happened(Taint(1, "planted")), put("a")])
    wary = rule("wary", "deny", tainted=True)
    assert findings(ledger, policy(wary, default="allow")) == {2: "refuse"}
    assert findings(ledger, policy(wary, rule("no", "deny", tool="get"), default="allow")) == {1: "refuse"}


def test_a_new_window_is_undecidable_only_where_it_would_refuse(ledger):
    record(ledger, OPEN, [put("a"), put("b")])
    found = findings(ledger, OPEN | {"budget": {"max_calls": 1, "window": "1h"}})
    assert list(found) == [2]
    assert "the ledger holds no times" in found[2]


def test_variables_come_from_the_run_unless_given(ledger):
    document = policy(rule("own", args={"key": {"equals": "${KEY}"}}), vars=["KEY"])
    record(ledger, document, [put("a")], vars={"KEY": "a"})
    assert findings(ledger, document, expect=0) == {}
    assert findings(ledger, document, "--var", "KEY=b") == {1: "refuse"}
    assert "needs the --policy" in command("replay", "--what-if", "--ledger", ledger, expect=2)
