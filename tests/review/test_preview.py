import random
import re

import pytest

from wardn.audit.diff import alignment
from wardn.base.jsontext import dumps
from wardn.review import preview
from wardn.review.items import brief, summary
from wardn.review.protocol import Item


def patched(before, diff):
    old, new, at = before.splitlines(), [], 0
    for line in diff:
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - bool(int(hunk[2]))
            new, at = new + old[at:start], start
        elif line[0] == "+":
            new.append(line[1:])
        else:
            assert old[at] == line[1:]
            new, at = new + [old[at]] * (line[0] == " "), at + 1
    return "".join(f"{line}\n" for line in new + old[at:])


@pytest.mark.parametrize("most", [1, 1000])
def test_a_diff_turns_the_old_text_into_the_new(monkeypatch, most):
    monkeypatch.setattr(alignment, "MAX_EDITS", most)
    chance = random.Random(7)
    for _ in range(500):
        old = [f"{chance.randrange(6)}\n" for _ in range(chance.randrange(40))]
        new = list(old)
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(3)] = ["x\n"] * chance.randrange(3)
        before, after = "".join(old), "".join(new)
        assert patched(before, preview.compare(before, {"content": after}).lines) == after


@pytest.mark.parametrize(
    ("args", "kind", "lines"),
    [
        ({"edits": [{"oldText": "b", "newText": "c"}]}, "change", [" a", "-b", "+c"]),
        ({"old_string": "a", "new_string": "c"}, "change", ["-a", "+c", " b"]),
        ({"content": "a\nb"}, "change", [" a", "-b", "+b", "\\ No newline at end of file"]),
        ({"edits": [{"oldText": "missing", "newText": "c"}]}, "current", [" a", " b"]),
        ({"destination": "elsewhere"}, "current", [" a", " b"]),
    ],
)
def test_what_a_call_proposes(args, kind, lines):
    found = preview.compare("a\nb\n", args)
    assert (found.kind, [line for line in found.lines if line[0] != "@"]) == (kind, lines)


@pytest.mark.parametrize("args", [{"a": "x" * 10**6}, {str(n): n for n in range(9999)}, {"k" * 10**5: [[1]] * 9999}])
def test_a_listed_item_is_small_whatever_its_arguments(args):
    item = brief(Item(id="q1", seq=1, server="s", tool="t", args=args, rule="r", reason="", effect="write"))
    assert item.cut and len(dumps(item)) < 1500


@pytest.mark.parametrize(("length", "distinct"), [(4000, 4000), (4000, 3), (50_000, 50_000)])
def test_far_apart_changes_in_a_long_file_show_as_themselves(length, distinct):
    old = [f"line {n % distinct}\n" for n in range(length)]
    new = [*old[:4], "first\n", *old[5:-5], "second\n", *old[-4:]]
    lines = preview.compare("".join(old), {"content": "".join(new)}).lines
    assert sorted(line[0] for line in lines if line[0] in "+-") == list("++--")


def test_a_long_path_keeps_its_end():
    assert summary({"path": "/deep" * 100 + "/billing.yaml"}).endswith("/deep/billing.yaml")
