"""A ledger that wardn 1.0.0 wrote, of calls that are now matched in another way."""

import shutil

import pytest

from tests.audit.ledgers import FIXTURES, command, command_json, forge, lines_of, record, saved

OLD = FIXTURES / "matched-by-1.0.0.jsonl"
POLICY = lines_of(OLD)[0]["policy"]


def test_it_replays_with_the_verdicts_of_its_day():
    found = command_json("replay", "--ledger", OLD)
    assert (found["attempts"], found["matched_otherwise_today"]) == (14, 10)
    assert "10 call(s) stand as an earlier release matched them" in command("replay", "--ledger", OLD)


def test_what_if_with_its_own_policy_shows_what_the_upgrade_changes(tmp_path):
    words = ("replay", "--what-if", "--policy", saved(tmp_path / "p.json", POLICY), "--ledger", OLD)
    now = {call["seq"]: call["now"]["rule"] for call in command_json(*words, expect=4)["calls"]}
    assert now == {
        1: "(guard)",
        2: "no-env",
        3: "no-rm",
        4: "lost",
        5: "lost",
        8: "no-env",
        9: "no-keys",
        10: "no-drop",
        13: "no-env",
    }


@pytest.mark.parametrize(
    ("seq", "change"), [(12, {"args": {"path": ".env"}}), (8, {"cost": 0.0}), (8, {"matching": 2})]
)
def test_only_what_a_change_bears_on_is_taken_from_the_record(tmp_path, seq, change):
    lines = [
        line | change if (line.get("kind"), line.get("seq")) == ("attempt", seq) else line for line in lines_of(OLD)
    ]
    assert f"seq {seq}: the decision" in command("replay", "--ledger", forge(tmp_path / "l", lines), expect=2)


def test_the_same_calls_replay_when_this_release_decides_them(tmp_path):
    calls = [
        {"tool": line["tool"], "args": {"text": "", **line["args"]}, "server": "a"}
        for line in lines_of(OLD)
        if "tool" in line
    ]
    found = command_json("replay", "--ledger", record(tmp_path / "l", POLICY, calls))
    assert (found["attempts"], found["matched_otherwise_today"]) == (14, 0)


def test_a_ledger_that_both_releases_wrote_to_replays(tmp_path):
    ledger = shutil.copy(OLD, tmp_path / "l")
    record(ledger, POLICY, [{"tool": "put", "args": {"path": ".ENV"}, "server": "a"}], resume=True)
    assert [line["matched_rule"] for line in lines_of(ledger) if "tool" in line][-1] == "no-env"
    assert command_json("replay", "--ledger", ledger)["attempts"] == 15
