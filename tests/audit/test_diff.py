"""`wardn diff`."""

import itertools
import random
from collections import Counter

import pytest

from tests.audit.ledgers import EVERY_KIND, HOSTILE, SECRET, command, command_json, get, inert, put, record
from tests.support.door import Store, said
from tests.support.policies import policy, rule
from wardn.audit.diff import alignment

POLICY = policy(rule("ask", "quarantine", tool="drop"), rule("no", "deny", tool="mail"), default="allow")
CALLS = [put("a"), get("a"), put("b"), get("a"), ("drop", {"key": "a"}), ("mail", {})]


@pytest.fixture
def run(tmp_path):
    numbers = itertools.count()
    return lambda calls, document=POLICY, **more: record(tmp_path / f"{next(numbers)}.jsonl", document, calls, **more)


def changes(a, b, *flags):
    found = command_json("diff", a, b, *flags, expect=4)
    return [(each["change"], *(each[side] and each[side]["seq"] for side in "ab")) for each in found["differences"]]


def test_the_same_calls_match_whatever_the_run_is_named(run):
    said = command("diff", run(CALLS), run(CALLS, run_id="later"), "--order", "--results")
    assert "note: run_id differs: 'run' vs 'later'" in said
    assert said.endswith("ledgers match: same policy, same attempts, same decisions\n")
    assert command_json("diff", EVERY_KIND, EVERY_KIND, "--results")["match"]


@pytest.mark.parametrize("flags", [(), ("--order",)])
def test_one_inserted_call_is_one_difference(run, flags):
    a, b = run(CALLS), run([*CALLS[:2], put("new"), *CALLS[2:]])
    assert changes(a, b, *flags) == [("added", None, 3)]
    assert changes(b, a, *flags) == [("dropped", 3, None)]
    assert '+ added (B seq 3)  s/put  {"key":"new","text":"x"}  -> allow (rule default)' in command(
        "diff", a, b, expect=4
    )


def test_one_more_of_a_repeated_call_is_drift(run):
    assert changes(run(CALLS), run([*CALLS, get("a")])) == [("added", None, 7)]


def test_a_call_decided_differently_is_one_difference_with_its_fields(run):
    a, b = run(CALLS), run(CALLS, verdict="deny")
    assert changes(a, b) == [("changed", 5, 5)]
    said = command("diff", a, b, "--show-attempts", 1, expect=4)
    assert "verdict: approve -> deny" in said
    assert "attempts only in A: 1; only in B: 1" in said
    assert '"verdict":"deny"' in said.split("only in B: {")[1]


def test_another_policy_is_drift_even_with_the_same_decisions(run):
    found = command_json("diff", run(CALLS), run(CALLS, POLICY | {"budget": {"max_calls": 99}}), expect=4)
    assert (found["policy_drift"], found["differences"]) == (True, [])


def test_order_counts_only_on_request(run):
    a, b = run(CALLS), run([*CALLS[1:], CALLS[0]])
    command("diff", a, b)
    assert changes(a, b, "--order") == [("moved", 1, 6)]


def test_results_count_only_on_request_late_ones_too(run):
    def hosted(text):
        async def call(door):
            await door.report(await door.call("Read", hosted=True), said(text))

        return call

    full = Store()
    full.data["s", "z"] = "other"
    a, b = run([get("z"), hosted("one"), put("a")]), run([get("z"), hosted("two"), put("a")], server=full)
    command("diff", a, b)
    assert changes(a, b, "--results") == [("changed", 1, 1), ("changed", 2, 2)]


def test_named_arguments_can_be_ignored_at_any_depth(run):
    a, b = (run([put("a", at=n, rows=[{"id": n, "name": "x"}])]) for n in (1, 2))
    assert changes(a, b, "--ignore-arg", "at") == [("dropped", 1, None), ("added", None, 1)]
    command("diff", a, b, "--ignore-arg", "at", "--ignore-arg", "rows.id")


def test_writes_only_leaves_reads_out(run):
    command("diff", run(CALLS), run([get("q"), *CALLS]), "--writes-only")
    assert changes(run(CALLS), run([get("q"), put("q"), *CALLS]), "--writes-only") == [("added", None, 2)]


def test_a_baseline_made_with_other_variables_matches(run):
    inside = rule("inside", reason="under ${ROOT}", args={"key": {"path_prefix": "${ROOT}"}})
    document = policy(inside, vars=["ROOT"])
    a, b, c = (
        run([put(f"{root}/{name}", say=f"wrote {root}/{name}")], document, vars={"ROOT": root})
        for root, name in (("/home/dev/app", "x"), ("/ci/work", "x"), ("/ci/work", "y"))
    )
    command("diff", a, b, "--results")
    assert '"key":"${ROOT}/y"' in command("diff", a, c, expect=4)


def test_placeholder_numbers_do_not_count(run):
    command("diff", run([put("a", SECRET), get("b")]), run([get("b"), put("a", SECRET)]))


def test_an_agents_text_stays_text_in_every_form(run):
    a, b = (
        run([]),
        run([{"tool": HOSTILE, "args": {HOSTILE: HOSTILE}, "server": HOSTILE, "agent": HOSTILE}], run_id=HOSTILE),
    )
    for flags in (("--show-attempts", 1), ("--json",), ("--markdown",)):
        said = command("diff", a, b, *flags, expect=4)
        assert inert(said)
    before, inside, after = said.split("\n```")
    assert "<script>" in inside
    assert "<" not in (before + after).replace("\\<", "")
    assert command_json("diff", a, b, expect=4)["differences"][0]["b"]["args"] == {HOSTILE: HOSTILE}


def test_markdown_fits_in_a_comment(run):
    said = command("diff", run([]), run([put(str(n), "x" * 300) for n in range(600)]), "--markdown", expect=4)
    assert said.startswith("### wardn: drift (600 added)")
    assert f"… and {600 - said.count('+ added')} more" in said
    assert len(said) < 65_536


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for n, y in enumerate(b):
            row.append(above[n] + 1 if x == y else max(above[n + 1], row[n]))
    return row[-1]


@pytest.mark.parametrize("most_edits", [1000, 1])
def test_alignment_finds_the_fewest_differences(most_edits, monkeypatch):
    monkeypatch.setattr(alignment, "BUCKET_ITEMS", 4)
    monkeypatch.setattr(alignment, "MAX_EDITS", most_edits)
    rng = random.Random(1)
    for _ in range(1000):
        a, b = ([rng.randint(-3, 3) for _ in range(rng.randint(0, 12))] for _ in range(2))
        only_a, only_b = alignment.unmatched(a, b, in_order=False)
        assert Counter(itertools.compress(a, only_a)) == Counter(a) - Counter(b)
        assert Counter(itertools.compress(b, only_b)) == Counter(b) - Counter(a)
        marks = alignment.unmatched(a, b, in_order=True)
        kept = [[x for x, gone in zip(*side, strict=True) if not gone] for side in zip((a, b), marks, strict=True)]
        assert kept[0] == kept[1]
        assert most_edits == 1 or len(kept[0]) == longest_common(a, b)
