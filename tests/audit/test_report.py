"""`wardn report` as text and JSON."""

import os
import subprocess

from tests.audit.ledgers import (
    EVERY_KIND,
    FIXTURES,
    HOSTILE,
    command,
    command_json,
    forge,
    inert,
    lines_of,
    put,
    record,
    saved,
)
from tests.support.command import WARDN, wardn
from tests.support.policies import policy, rule


def test_totals_budgets_and_unused_rules():
    assert command("report", "--ledger", EVERY_KIND, "--summary").split("\n\n")[1].splitlines() == [
        "  attempts: 18",
        "  after-web: attempts 1, committed 0, refused 1",
        "  default: attempts 1, committed 0, refused 1",
        "  drops: attempts 2, committed 1, refused 1",
        "  env: attempts 1, committed 0, refused 1",
        "  notes: attempts 3, committed 3, refused 0",
        "  pay: attempts 4, committed 3, refused 1",
        "  reads: attempts 6, committed 6, refused 0",
        "  effect read: committed 6",
        "  effect unknown: committed 7",
        "  declared spend: 6.5",
        "  decisions: 12 allowed, 4 refused, 1 approved, 1 denied",
        "  budget max_spend: used 4.0 of 4 in the last 1d window",
        "  bound of pay: used 3 of 5",
        "  warnings from big: 2",
        "  rules that never fired: unused",
    ]


def test_each_side_effect_has_its_reason_and_reviewer():
    said = command("report", "--ledger", EVERY_KIND, "--writes-only")
    assert said[said.index("seq 3 ") :].splitlines()[:6] == [
        'seq 3  s/drop  {"key":"a"}',
        "    rule drops  effect unknown (unclassified)  -> quarantine",
        "    reason: it deletes",
        "    verdict: approve (by reviewer): it is stale",
        "    took effect after seq 4",
        "    result: ok",
    ]
    assert "s/get" not in said
    assert "-- the agent is tainted by seq 14: planted instructions" in said
    assert "  attempts: 18" in said


def test_json_tells_the_same():
    found = command_json("report", "--ledger", EVERY_KIND)
    calls = {item["seq"]: item for item in found["items"] if item["kind"] == "call"}
    assert list(calls) == list(range(1, 19))
    assert (calls[5]["decision"], calls[5]["reviewer"], calls[5]["result"]) == ("denied", "reviewer", None)
    assert (calls[1]["undo"], calls[16]["result"]) == (["drop"], "unknown")
    assert {"kind": "result", "seq": 13, "result": "ok"} in found["items"]
    assert [each["id"] for each in found["rules"] if not each["fired"]] == ["unused"]
    assert (found["spend"], found["sealed"]) == (6.5, True)


def test_a_run_that_is_still_going_shows_its_open_hold():
    said = command("report", "--ledger", FIXTURES / "crashed.jsonl")
    assert "verdict: none yet" in said
    assert "note: the ledger is unsealed" in said


def test_named_budgets_agents_and_compound_commands(tmp_path):
    rules = [rule("ls", command="ls *", charges="pool", cost_per_call=0.1), rule("git", command="git *")]
    document = policy(*rules, budgets={"pool": {"max_spend": 1}}, budget={"per_agent": {"max_calls": 2}})
    calls = [{"tool": "Bash", "args": {"command": "ls && git push"}, "agent": agent} for agent in "aaab"]
    said = command("report", "--ledger", record(tmp_path / "run", document, calls), "--summary")
    for line in (
        "max_calls of agent a: used 2 of 2",
        "max_calls of agent b: used 1 of 2",
        "pool max_spend: used 0.3 of 1",
    ):
        assert f"budget {line}\n" in said
    assert "never fired" not in said


def test_odd_values_in_a_forged_ledger_are_no_crash(tmp_path):
    header, attempt = lines_of(EVERY_KIND)[:2]
    assert "attempts: 1" in command("report", "--ledger", forge(tmp_path / "new", [header, attempt | {"evidence": []}]))
    header["provenance"]["policy"] = ["budget: max_calls=1e"]
    old = saved(tmp_path / "old", header | {"format": "wardn-ledger/1"})
    assert "attempts: 0" in command("report", "--ledger", old)


def test_other_peoples_text_stays_text(tmp_path):
    document = policy(rule("ask", "quarantine", reason=HOSTILE))
    call = {"tool": HOSTILE, "args": {HOSTILE: [HOSTILE]}, "server": HOSTILE, "agent": HOSTILE}
    ledger = record(tmp_path / "run", document, [call], run_id=HOSTILE)
    assert inert(command("report", "--ledger", ledger))
    assert inert(command("report", "--ledger", ledger, "--json"))
    assert command_json("report", "--ledger", ledger)["items"][0]["tool"] == HOSTILE


def test_a_long_argument_does_not_hide_the_path(tmp_path):
    ledger = record(tmp_path / "run", policy(default="allow"), [put("a", content="x" * 100_000, path="/srv/app.py")])
    line = next(line for line in command("report", "--ledger", ledger).splitlines() if line.startswith("seq 1"))
    assert '"path":"/srv/app.py"' in line
    assert len(line) < 1100


def test_a_terminal_without_unicode_or_a_reader_that_left_is_no_crash():
    assert (
        "attempts: 18" in wardn("report", "--ledger", EVERY_KIND, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    )
    read, write = os.pipe()
    os.close(read)
    assert (
        subprocess.run([*WARDN, "report", "--ledger", EVERY_KIND], stdout=write, stderr=subprocess.PIPE).stderr == b""
    )
    os.close(write)
