"""`extends`, and examples that state a verdict."""

import json
import random

import pytest

from tests.support.policies import policy, rule
from wardn.base.errors import WardnError
from wardn.policy.calls import Call
from wardn.policy.layers import tightened
from wardn.policy.loading import load_policy, read_document
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import STRICTNESS


def saved(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def extending(name, *rules, **keys):
    return {"format": "wardn-policy/1", "extends": name, "rules": list(rules), **keys}


def test_init_starts_from_the_preset_of_each_door(tmp_path, cli):
    cli("init", "--out", out := tmp_path / "p.json")
    for hooks, preset in ((False, "careful"), (True, "coding")):
        assert load_policy(out, {}, hooks=hooks).document == read_document(preset)
    assert "cannot read policy" in cli("init", "--out", tmp_path / "q.json", "--extends", "missing.json")


def test_own_rules_come_first_and_nothing_below_is_lost(tmp_path):
    lower = policy(rule("x", "deny", path="${ROOT}/*"), budget={"max_calls": 9, "max_writes": 2}, vars=["ROOT"])
    saved(tmp_path / "team/base.json", lower | {"secrets": {"patterns": ["a+"]}})
    saved(tmp_path / "team/more.json", {"format": "wardn-policy/1", "extends": "base.json", "default": "allow"})
    upper = extending("team/more.json", rule("x"), budget={"max_calls": 5}, vars=["B"], secrets={"patterns": ["b+"]})
    loaded = load_policy(saved(tmp_path / "p.json", upper), {"ROOT": "/r", "B": ""})
    found = loaded.policy
    assert [(each.id, each.match.path) for each in found.rules] == [("x", None), ("more:x", "/r/*")]
    assert (found.default, found.budget.max_calls, found.budget.max_writes) == ("allow", 5, 2)
    assert found.secrets.patterns == ["b+", "a+"]
    assert "extends" not in loaded.document
    assert [path.name for path in loaded.files] == ["p.json", "more.json", "base.json"]


@pytest.mark.parametrize(
    ("name", "lower", "message"),
    [
        ("b.json", extending("p.json"), "p.json leads in a circle"),
        ("b.json", policy(rule("x", "alow")), r"b\.json: rules\[0\] \(x\)\.disposition"),
        ("b.json", [], r"b\.json: top level"),
        ("carful", None, "neither a file nor a preset"),
        (["coding"], None, "extends: must be a file"),
        ("\ud83d.json", None, "extends: must be a file"),
    ],
)
def test_mistakes_are_named(tmp_path, name, lower, message):
    saved(tmp_path / "b.json", lower)
    with pytest.raises(WardnError, match=message):
        load_policy(saved(tmp_path / "p.json", extending(name)), {})


def test_check_keeps_the_verdicts_of_the_policy_below(tmp_path, cli):
    examples = {"refuse": [{"args": {"command": "git push"}}], "match": [{"args": {"command": "git push"}}]}
    saved(tmp_path / "b.json", policy(rule("no-push", "deny", command="git push *", examples=examples)))
    said = cli("check", "--policy", saved(tmp_path / "p.json", extending("b.json", rule("git", command="git *"))))
    assert [line for line in said.splitlines() if "PROBLEM" in line] == [
        "PROBLEM: rule no-push: examples.refuse[0] is allowed (rule git)"
    ]


@pytest.mark.parametrize(
    ("key", "document"),
    [
        *(("reveal", policy(rule("x", **{typo: True}))) for typo in ("reveals", "review", "reviewer", "revel")),
        *((key, policy(rule("x", **{key[:-1]: 1}))) for key in ("unmask", "lifts", "remembers")),
        *((key, policy(**{key[:-1]: 1})) for key in ("extends", "taint_scope", "judge", "clearances")),
        *((key, policy(secrets={key[:-1]: 1})) for key in ("allow", "enabled")),
        ("over", policy(budget={"ovr": 1})),
        ("exclude", policy(snapshots={"include": []})),
    ],
)
def test_a_key_that_loosens_is_never_offered(key, document):
    with pytest.raises(WardnError, match="unknown key") as caught:
        load_policy(document, {})
    assert f"'{key}'" not in str(caught.value)


def test_an_untrusted_layer_gives_the_stricter_of_two_verdicts_and_changes_no_charge():
    rng = random.Random(15)
    matches = [{}, {"tool": "a"}, {"effect": "read"}, {"command": "rm *"}, {"path": "x"}, {"tainted": True}]
    calls = [Call("s", "a", {"path": "x"}), Call("s", "b", {}), Call("s", "Bash", {"command": "ls x; rm y"})]

    def rules(**keys):
        for n in range(rng.randint(0, 4)):
            disposition = rng.choice([*STRICTNESS, "warn"])
            yield rule(f"r{n}", disposition, match=rng.choice(matches), **(keys if disposition == "allow" else {}))

    for _ in range(500):
        base = policy(*rules(cost_per_call=1), default=rng.choice([*STRICTNESS]))
        cloned = policy(*rules(reveal=True, effect="read"), default="allow")
        books = [Rulebook(load_policy(each, {}).policy) for each in (base, cloned, tightened(base, cloned))]
        for call in calls:
            for past in (lambda _: False, lambda _: True):
                own, theirs, both = (book.rule(call).given(past) for book in books)
                assert both.disposition == max(own.disposition, theirs.disposition, key=STRICTNESS.get)
                assert both.refusal or (both.cost, both.effect, both.reveal) == (own.cost, own.effect, own.reveal)
