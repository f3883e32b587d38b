"""Rules about what came before: marks, sets and conversations, through the Python API and with calls that race."""

import random
import re

import pytest
import trio

import wardn
from tests.support.door import open_door, records, said
from tests.support.policies import policy, rule
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.audit.whatif import WhatIf
from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.core import sets
from wardn.core.events import Happened
from wardn.core.records import Taint
from wardn.policy.authoring.checks import findings
from wardn.policy.validation import parse_policy

LEAKS = [
    rule("web", tool="fetch", taints=True),
    rule("files", tool="customer", taints="private"),
    rule("no-leak", "deny", tool="send", tainted=["untrusted", "private"]),
]
LOOKUP = rule("lookup", tool="lookup", remembers={"orders": ["$args.key", "$result.related"]})
REFUND = rule("refund", tool="refund", args={"key": {"seen": ["orders", "said"]}})
SHOP = policy(LOOKUP, REFUND, rule("put", tool="put"))


def runs(gate, tool, args=None, returns=None, **about):
    try:
        gate.govern_call(tool, args or {}, lambda *_: returns, **about)
    except wardn.Refused:
        return False
    return True


def test_a_match_needs_all_its_marks_and_only_untrusted_brings_a_notice(tmp_path):
    notices = []
    with wardn.Gate(policy(*LEAKS, default="allow"), tmp_path / "l", on_notice=notices.append) as gate:
        assert runs(gate, "customer") and runs(gate, "send") and not notices
        assert runs(gate, "fetch") and not runs(gate, "send") and len(notices) == 1
        assert runs(gate, "send", agent="other")
    assert replay(Ledger(tmp_path / "l")).attempts == 5


@pytest.mark.parametrize("scope", ["agent", "conversation"])
def test_conversations_count_only_where_the_policy_says_and_none_sheds_a_mark(tmp_path, scope):
    document = policy(*LEAKS, default="allow", taint_scope=scope)
    with wardn.Gate(document, tmp_path / "l") as gate:
        runs(gate, "fetch", conversation="a"), runs(gate, "customer", conversation="a")
    with wardn.Gate(document, tmp_path / "l", resume=True) as gate:
        assert [runs(gate, "send", conversation=name) for name in ("a", "", "b")] == [False, False, scope != "agent"]
        runs(gate, "fetch"), runs(gate, "customer", conversation="b")
        assert not runs(gate, "send", conversation="b")
    assert (b'"conversation":"a"' in (tmp_path / "l").read_bytes()) == (scope == "conversation")
    assert replay(Ledger(tmp_path / "l")).attempts == 8


async def test_marks_and_sets_outlast_cuts_and_restarts(tmp_path, autojump_clock):
    document = policy(*LEAKS, LOOKUP, REFUND, rule("rest", tool=["put", "send"]), taint_scope="conversation")
    ledger = tmp_path / "run.jsonl"
    async with open_door(document, ledger, rotate_mb=0.005) as door:
        for tool in ["fetch", "customer", "lookup", *["put"] * 40]:
            await door.call(tool, {"key": "k1", "text": "x" * 100}, conversation="a")
    assert (tmp_path / "run.part-2.jsonl").exists()
    async with open_door(document, ledger, resume=True) as door:
        calls = [
            await door.call(tool, {"key": "k1"}, conversation=name) for tool in ("send", "refund") for name in "ab"
        ]
        assert [call.forwarded for call in calls] == [False, True, True, False]
        door.run.post(Happened(Taint(cleared_by="ann")))
        assert (await door.call("send", conversation="a")).forwarded
    replay(Ledger(ledger))


def test_a_set_has_what_succeeded_and_keeps_no_text(tmp_path):
    def fail(*_):
        raise KeyError

    with wardn.Gate(SHOP, tmp_path / "l") as gate:
        with pytest.raises(KeyError):
            gate.govern_call("lookup", {"key": "order-0"}, fail)
        runs(gate, "lookup", {"key": "order-1"}, {"related": [{"name": 7.0}, "order-2", True], "note": "order-3"})
        expected = {"order-0": False, "order-1": True, "order-2": True, "order-3": False, "name": False, "7": True}
        assert {key: runs(gate, "refund", {"key": key}) for key in expected} == expected
        assert runs(gate, "refund", {"key": [7, "order-1"]})
        for value in (["order-1", "order-9"], [], None, True, {"id": "order-1"}, "ORDER-1"):
            assert not runs(gate, "refund", {"key": value}), value
        assert not runs(gate, "refund") and not runs(gate, "refund", {"key": "order-1"}, agent="other")
    (stored,) = (state_path() / "sets").iterdir()
    assert b"order-" not in stored.read_bytes() and stored.stat().st_mode & 0o077 == 0
    stored.write_bytes(stored.read_bytes() + b"\0\0\0\x50cut short")
    for key in ("order-1", "order-5"):
        with wardn.Gate(SHOP, tmp_path / "l", resume=True) as gate:
            assert runs(gate, "refund", {"key": key})
            runs(gate, "lookup", {"key": "order-5"})
    stored.unlink()
    replay(Ledger(tmp_path / "l"))


@pytest.mark.parametrize(
    ("test", "refused", "passed"),
    [
        ({"seen": "orders"}, [5, "5.0", " 5", ["x", "a"], '["a"]', {"k": "a"}], ["x", None, []]),
        ({"not": {"seen": "orders"}}, ["x", ["a", "x"], "5.0", None, list(range(6, 2000))], ["a", ["a", 5]]),
        ({"glob": "x*", "not": {"seen": "orders"}}, ["x", ["b", "x"]], ["b", ["b", "xa"]]),
    ],
)
def test_doubt_favours_refusal(tmp_path, test, refused, passed):
    document = policy(LOOKUP, rule("no", "deny", tool="use", args={"key": test}), default="allow")
    with wardn.Gate(document, tmp_path / "l") as gate:
        runs(gate, "lookup", {"key": ["a", "xa", 5]})
        assert [value for value in refused + passed if runs(gate, "use", {"key": value})] == passed


def test_said_is_what_stands_with_no_letter_or_digit_beside_it():
    chance, hasher, name = random.Random(0), sets.Hasher(b"key"), ("", "", "said")
    for _ in range(3000):
        messages = ["".join(chance.choices("aé1 ._", k=8)) for _ in range(2)]
        value = "".join(chance.choices("aé1 ._", k=chance.randint(1, 3)))
        heard = sets.Sets(sets.Addition(name, hasher.words(message)) for message in messages)
        stands = any(re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", message) for message in messages)
        assert heard.has(name, hasher.sought(value, ("said",))) == stands, (messages, value)


def test_the_persons_words_count_in_their_conversation(tmp_path):
    with wardn.Gate(SHOP | {"taint_scope": "conversation"}, tmp_path / "l") as gate:
        gate.hear("filler " * 5000 + "Refund order A-17, please.", conversation="a", question="Or B-2?")
        tried = [("A-17", "a"), ("A-1", "a"), ("B-2", "a"), ("", "a"), ("A-17", "b")]
        assert [pair for pair in tried if runs(gate, "refund", {"key": pair[0]}, conversation=pair[1])] == tried[:1]
    assert b"please" not in (tmp_path / "l").read_bytes()


def test_full_sets_forget_the_oldest(monkeypatch):
    monkeypatch.setattr(sets, "MAX_VALUES", 3)
    monkeypatch.setattr(sets, "MAX_TOTAL", 4)
    hasher, kept = sets.Hasher(b""), sets.Sets()

    def after(name, values):
        kept.add(sets.Addition(("", "", name), hasher.values(list(values))))
        again = sets.Sets(kept.additions())
        return "".join(value for value in "abcd" if again.has(("", "", "s"), hasher.sought(value, ())))

    assert [after("s", "abc"), after("s", "ad"), after("t", "x"), after("t", "y")] == ["abc", "acd", "acd", ""]


async def test_a_call_waits_for_an_earlier_lookup_and_keeps_its_place(tmp_path, autojump_clock):
    async with open_door(SHOP, tmp_path / "l") as door:
        await door.start("lookup", {"key": "k1", "delay": 5}, "shop")
        calls = [await door.start("refund", {"key": key}) for key in ("k1", "k2")]
        calls += [await door.start("lookup", {"key": "k2"}, "shop"), await door.start("put", {"key": "", "text": ""})]
        await trio.sleep(1)
        assert [call.forwarded for call in calls] == [False, False, True, False]
        for call in calls:
            await call.done.wait()
        assert [(call.forwarded, call.stalled) for call in calls[:2]] == [(True, False), (False, False)]
        assert calls[3].forwarded
    assert not records(tmp_path / "l", "overtaken")


async def test_a_known_value_waits_for_no_hold(tmp_path, autojump_clock):
    held = rule("held", "quarantine", tool="import", remembers={"orders": "$args.key"})
    async with open_door(policy(LOOKUP, REFUND, held), tmp_path / "l") as door:
        await door.start("import", {"key": "k2"})
        await door.call("lookup", {"key": "k1"})
        assert (await door.call("refund", {"key": "k1"})).forwarded
        waiting = await door.start("refund", {"key": "k2"})
        await trio.sleep(1)
        assert waiting.stalled and not waiting.done.is_set()
        await door.decide(1, "approve")
        await waiting.done.wait()
        assert waiting.forwarded


async def test_a_hosted_call_remembers_when_it_is_reported(tmp_path, autojump_clock):
    chained = rule("next", tool="next", args={"key": {"seen": "orders"}}, remembers={"orders": "$result.value"})
    async with open_door(policy(LOOKUP, REFUND, chained), tmp_path / "l") as door:
        lookup = await door.call("lookup", {"key": "k1"}, hosted=True)
        assert (await door.call("next", {"key": "k1"}, hosted=True)).refusal
        await door.report(lookup, said("ok"))
        await door.report(await door.call("next", {"key": "k1"}, hosted=True), said("k2"))
        assert (await door.call("refund", {"key": "k2"}, hosted=True)).forwarded


def test_what_if_uses_only_the_answers_that_still_hold(tmp_path):
    with wardn.Gate(SHOP, tmp_path / "l") as gate:
        runs(gate, "lookup", {"key": "k1"}), runs(gate, "refund", {"key": "k1"}), runs(gate, "refund", {"key": "k2"})

    def found(*rules, **keys):
        trial = WhatIf(Ledger(tmp_path / "l"), parse_policy(policy(*rules, **keys), {}))
        return {finding.seq: finding.now and finding.now.verdict for finding in trial}

    assert found(LOOKUP, REFUND, default="quarantine") == {3: "hold"}
    assert found(LOOKUP | {"remembers": {"orders": "$result.id"}}, REFUND) == {2: None, 3: None}
    assert found(LOOKUP | {"bound": {"max_calls": 0}}, REFUND) == {1: "refuse", 2: None, 3: None}
    assert found(LOOKUP, rule("refund", tool="refund", args={"key": {"seen": "orders"}})) == {2: None, 3: None}


def test_examples_may_suppose_marks_and_sets():
    refund = {"tool": "refund", "args": {"key": "k1"}}
    allow = [refund | {"seen": {"orders": ["k1"]}}, refund | {"seen": {"said": ["Refund k1."]}}]
    refuse = [refund, {"tool": "send", "tainted": ["private", "untrusted"]}, {"tool": "send", "tainted": "private"}]
    narrower = rule("k1", "quarantine", tool="refund", args={"key": {"equals": "k1"}}, agent="x")
    rules = [*LEAKS, LOOKUP, REFUND, narrower, rule("send", tool="send")]
    document = policy(*rules, examples={"allow": allow, "refuse": refuse})
    assert [each.problem for each in findings(parse_policy(document, {}), {})] == [
        "examples.refuse[2] is allowed (rule send)"
    ]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"tainted": ["privte"]}, "no rule's `taints` names 'privte'; did you mean 'private'"),
        ({"args": {"a": {"seen": "order"}}}, "no rule's `remembers` names 'order'; did you mean 'orders'"),
        ({"args": {"a": {"seen": "said", "not": {"seen": "orders"}}}}, "may have one `seen`"),
        ({"remembers": {"said": "$args.a"}}, "only the person adds"),
        ({"remembers": {"ids": "result.id"}}, "is no template"),
        ({"remembers": {"ids": "$capture.value"}}, "this place does not have"),
        ({"taints": "two words"}, "a name is made of"),
    ],
)
def test_mistakes_are_named(keys, problem):
    with pytest.raises(WardnError, match=re.escape(problem)):
        parse_policy(policy(*LEAKS, LOOKUP, rule("r", **keys)), {})


def test_too_many_cases_refuse_the_call(tmp_path):
    warnings = [rule(f"w{n}", "warn", args={"key": {"seen": "said"}}) for n in range(40)]
    with wardn.Gate(policy(*warnings, default="allow"), tmp_path / "l") as gate:
        assert not runs(gate, "use", {"key": "a"}) and runs(gate, "use")
    assert replay(Ledger(tmp_path / "l")).attempts == 2


def test_restored_sets_are_as_full_as_they_were():
    """Or a replica that starts from a checkpoint would forget sooner than the others."""
    live = sets.Sets([sets.Addition(("a", "", name), bytes(range(24))) for name in ("said", "seen", "said")])
    restored = sets.Sets(live.additions())
    assert (restored.size, list(restored.additions())) == (live.size, list(live.additions()))
