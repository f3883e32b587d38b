import pytest

from tests.support.door import said
from tests.support.policies import policy, rule
from wardn.core import undo
from wardn.core.answers import Answer
from wardn.core.records import Step
from wardn.policy.schema import DEFAULT_ABSENT
from wardn.policy.validation import parse_policy


def planned(args, state=None, result=None, **keys):
    return undo.plan(parse_policy(policy(rule("r", **keys)), {}).rules[0], args, state, result)


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (said("text"), {"exists": True, "value": "text"}),
        (said("ENOENT: no such file", error=True), {"exists": False}),
        (Answer.of({"code": -32002, "message": "Resource not found"}, error=True), {"exists": False}),
        (said("a\ufffdb"), {"lossy": True}),
        (Answer.of({"content": [{"type": "image", "data": ""}]}), {"lossy": True}),
    ],
)
def test_what_a_capture_proves(answer, state):
    assert undo.read_state(answer, DEFAULT_ABSENT, {"path": "a"}) == state


@pytest.mark.parametrize(
    "message",
    [
        *("permission denied", "EACCES: open 'not found.txt'", "EACCES: open '/srv/no such thing/a'"),
        *("Tool read_text_file not found", "Method not found", "Session not found", "sh: psql: command not found"),
        *("dial tcp: lookup db: no such host", "spawn git ENOENT", "API key not found"),
    ],
)
def test_a_mere_failure_is_not_absence(message):
    assert "exists" not in undo.read_state(said(message, error=True), DEFAULT_ABSENT, {"path": "not found.txt"})


def test_templates_of_0_3_0_keep_their_meaning():
    inverse = {"tool": "put", "args": {"a": "$args.a.b", "b": "$args.dry-run", "c": {"price": "$5"}, "d": "$$x"}}
    plan = planned({"a.b": 1, "a": {"b": 2}, "dry-run": None}, inverse=inverse)
    assert plan.undo == Step("put", {"a": 1, "b": None, "c": {"price": "$5"}, "d": "$x"})


def test_an_inverse_may_be_steps_over_the_result():
    inverse = [{"tool": "a", "args": {"names": "$result.entities[*].name"}}, {"tool": "b", "args": {"x": ["$args.k"]}}]
    steps = [Step("a", {"names": ["n"]}), Step("b", {"x": [1]})]
    for result in (said('{"entities": [{"name": "n"}]}'), said("", structuredContent={"entities": [{"name": "n"}]})):
        assert planned({"k": 1}, result=result, inverse=inverse).undo == steps
    assert planned({"k": 1}, result=said("failed", error=True), inverse=inverse).undo is None
