import codecs
import json

import pytest

from tests.support.policies import policy, rule
from wardn.base.errors import WardnError
from wardn.policy.loading import load_policy

CAPTURE = {"tool": "get", "args_from": {"key": "key"}}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "top level: expected `object`"),
        ({"format": "wardn-policy/1", "rules": []}, "missing the key `default`"),
        ({**policy(), "format": "x"}, "format: 'x' is not one of wardn-policy/1"),
        (policy(budjet={}), "unknown key 'budjet'; did you mean 'budget'?"),
        (policy(budget={"max_write": 1}), "budget: unknown key 'max_write'; did you mean 'max_writes'?"),
        (policy(budget={"max_calls": -1}), "budget.max_calls: expected `int` >= 0"),
        (policy(budget={"max_spend": float("nan")}), "budget.max_spend"),
        (policy(budgets={"b": {"window": "0h"}}), "budgets.b.window: '0h' is not a number above 0"),
        (policy(rule("a", "permit")), "rules[0] (a).disposition: 'permit' is not one of allow, deny"),
        (policy(rule("a", reason=" ")), "rules[0] (a).reason: must not be blank"),
        (policy(rule("a"), rule("a")), "rules[1] (a).id: is a duplicate"),
        (policy(rule("default")), "is reserved"),
        (
            policy(rule("a", args={"k": {"glob": 5}})),
            "rules[0] (a).match.args.k.glob: expected `str | array`, got `int`",
        ),
        (policy(rule("a", args={"k": {"not": {"globb": ""}}})), "k.not: unknown key 'globb'; did you mean 'glob'?"),
        (policy(rule("a", args={"k": {}})), "an empty constraint"),
        (policy(rule("a", args={"k": {"regex": "(?=x)"}})), "match.args.k.regex: not an RE2 pattern"),
        (policy(rule("a", "deny", bound={"max_calls": 1})), "bound: means nothing on a deny rule"),
        (policy(rule("a", charges=["pool"]), budgets={"pools": {}}), "did you mean 'pools'?"),
        (policy(rule("a", inverse={"tool": "t", "args": {"k": "$capture.value"}})), "uses `capture`"),
        (policy(rule("a", capture=CAPTURE, inverse={"tool": "t", "args": {"k": "$arg.k"}})), "unknown template"),
        (policy(rule("a", inverse={"tool": "t", "args": {"k": ["$args.k[*"]}})), "JMESPath"),
        (policy(secrets={"patterns": {"k": "("}}), "secrets.patterns.k: not an RE2 pattern"),
        (policy(judge={"url": "http://localhost"}), "judge: needs both"),
        (policy(budget={"per_agent": {"over": "deny"}}), "unknown key 'over'; see docs/policy.md"),
        (policy(examples={"deny": []}), "unknown key 'deny'; see docs/policy.md"),
        (policy(rule("a", "deny", host=".example.com")), "write *.example.com"),
        (policy(rule("a", "deny", host=["*", "!example.com"])), "an exception as a rule of its own"),
        (policy(rule("a", "deny", column="users.ssn, users.born")), "match.column: 'users.ssn, users.born' must be"),
        (policy(rule("a", "deny", column='"Users".ssn')), "one name without quotes"),
        (policy(rule("a", "deny", table="hr.")), "match.table: 'hr.' must be"),
        (policy(rule("a", "deny", column="!users.id")), "has only exceptions"),
        (policy(secrets={"allow": ["*@example.com"]}), "secrets.allow: takes whole values"),
        (policy(rule("a", unmask=["mail.to"]), secrets={"personal": ["email"]}), "'mail.to' is a path"),
        (policy(vars=["ROOT"]), "pass --var ROOT=VALUE"),
    ],
)
def test_an_error_names_its_place(tmp_path, document, message):
    path = tmp_path / "p.json"
    path.write_text(json.dumps(document))
    with pytest.raises(WardnError) as error:
        load_policy(path, {})
    assert message in str(error.value)
    assert str(path) in str(error.value)


def test_the_hash_is_that_of_0_3_0():
    assert load_policy(policy(), {}).hash == "sha256:a6fa9c5cd2cb5cf6e9ecb0661e6b346bc48f3eff2f1009880652d296340f4b8a"


@pytest.mark.parametrize("encode", [lambda text: codecs.BOM_UTF8 + text.encode(), lambda text: text.encode("utf-16")])
def test_a_policy_reads_as_editors_save_it(tmp_path, encode):
    path = tmp_path / "p.json"
    path.write_bytes(encode('// ours\r\n{"format": "wardn-policy/1", /* é */ "default": "deny",\r\n"rules": [],}\r\n'))
    assert load_policy(path, {}).hash == load_policy(policy(), {}).hash


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('// a\n/* b\nc */\n{"format": 1\n"default": 2}', "line 5: not valid JSON"),
        ('{"regex":\n"\\d"}', "line 2: not valid JSON (Invalid \\escape)"),
        ("", "line 1: not valid JSON"),
        ("[" * 5000 + "]" * 5000, "nested more than"),
    ],
)
def test_broken_json_names_its_line(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(WardnError) as error:
        load_policy(tmp_path / "p.json", {})
    assert message in str(error.value)


def test_a_mistyped_preset_lists_the_presets():
    with pytest.raises(WardnError, match="careful, coding, observe, unattended"):
        load_policy("carefull", {})
