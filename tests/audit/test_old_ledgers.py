"""The `/1` ledgers that the real wardn 0.3.0 writes."""

import os
from unittest import mock

import pytest

from tests.audit.ledgers import FIXTURES, SECRET, command, command_json, get, put, record, saved
from tests.support.command import WARDN
from tests.support.old_wardn import KV_SERVER, old_ledger, old_wardn, run_calls
from tests.support.policies import policy, rule
from tests.support.reverting import kv_policy

POLICY = policy(
    rule("locked", "deny", args={"key": {"glob": "*.env"}}),
    kv_policy()["rules"][0],
    rule("ask", "quarantine", tool="drop", reason="it deletes — for good"),
    rule("pay", tool="pay", effect="read", cost_per_call=0.1, bound={"max_calls": 9}),
    rule("shell", tool="run_command"),
    rule("reads", tool="get"),
    rule("unused", tool="mail"),
    budget={"max_spend": 0.3},
)
CALLS = [
    *(put("a", "é😀"), put("b", SECRET), get("b"), put("x.env"), ("drop", {"key": "a"}), ("drop", {"key": "b"})),
    *[("pay", {"amount": 1.0})] * 4,
    *(("run_command", {"command": "ls"}), ("other", {})),
]
WITH_A_SHELL = "import runpy, sys; kv = runpy.run_path(sys.argv[1]); kv['TOOLS']['run_command'] = {}; kv['main']()"
SERVER = [*KV_SERVER[:-1], "-c", WITH_A_SHELL, KV_SERVER[-1]]
VERDICTS = {5: "approve", 6: "deny"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    old_ledger(folder / "old", POLICY, CALLS, SERVER, verdicts=VERDICTS).rename(folder / "policy.json")
    with mock.patch.dict(os.environ, WARDN_HOME=str(folder / "state")):
        run_calls(WARDN, folder / "new", POLICY, CALLS, SERVER, verdicts=VERDICTS)
    return folder


def replay(folder, ledger, *flags, expect=0):
    return command("replay", "--policy", folder / "policy.json", "--ledger", ledger, *flags, expect=expect)


def test_replay_says_what_the_old_release_says(folder):
    theirs = old_wardn("replay", "--policy", folder / "policy.json", "--ledger", folder / "old").stdout
    assert replay(folder, folder / "old").startswith(theirs + "note: wardn-ledger/1 has no hash chain")
    assert "give it with --policy" in command("replay", "--ledger", folder / "old", expect=2)
    assert "never used this policy" in command("replay", "--ledger", folder / "old", "--policy", "observe", expect=2)
    assert "never signed" in replay(folder, folder / "old", "--public-key", FIXTURES / "key.pub", expect=2)


def test_a_torn_line_is_left_out_and_an_edit_is_named(folder, tmp_path):
    data, copy = (folder / "old").read_bytes(), tmp_path / "copy"
    copy.write_bytes(data[:-20])
    said = replay(folder, copy)
    assert "replayed 11 attempt(s)" in said
    assert "torn" in said
    copy.write_bytes(data.replace(b"x.env", b"x.txt"))
    assert "seq 4: the decision on put is not reproduced" in replay(folder, copy, expect=2)
    copy.write_bytes(b"".join(line for line in data.splitlines(True) if b'"seq":3,' not in line))
    assert "seq 4: expected seq 3" in replay(folder, copy, expect=2)


@pytest.mark.parametrize("flags", [(), ("--order", "--results"), ("--writes-only",)])
def test_an_old_baseline_equals_our_run_of_the_same_calls(folder, flags):
    command("diff", folder / "old", folder / "new", *flags)
    command("diff", folder / "new", folder / "old", *flags)


def test_the_report_has_the_same_totals(folder):
    old, new = (command_json("report", "--ledger", folder / name) for name in ("old", "new"))
    for part in ("attempts", "decisions", "spend", "rules"):
        assert old[part] == new[part]
    assert "budget max_spend: used 0.3 of 0.3" in command("report", "--ledger", folder / "old")


def test_no_command_shows_the_secrets_that_it_holds(folder, tmp_path):
    old, closed = folder / "old", saved(tmp_path / "closed.json", policy())
    assert SECRET in old.read_text()
    command("report", "--ledger", old, "--html", tmp_path / "page.html")
    for said in (
        command("report", "--ledger", old),
        command("report", "--ledger", old, "--json"),
        command("diff", old, FIXTURES / "crashed.jsonl", "--results", "--json", expect=4),
        command("replay", "--what-if", "--policy", closed, "--ledger", old, expect=4),
        (tmp_path / "page.html").read_text(),
    ):
        assert "[masked:github" in said
        assert SECRET[4:] not in said


def test_replay_keeps_the_old_faults_and_what_if_shows_them(tmp_path):
    document = policy(rule("out", args={"key": {"path_prefix": "out/"}}))
    policy_file = old_ledger(tmp_path / "old", document, [put("out/a"), put("out/../x")])
    words = ("replay", "--policy", policy_file, "--ledger", tmp_path / "old")
    assert command_json(*words)["attempts"] == 2
    found = command_json(*words, "--what-if", expect=4)["calls"]
    assert [(call["seq"], call["now"]["verdict"]) for call in found] == [(2, "refuse")]


def test_a_resource_that_the_old_release_never_recorded_is_no_drift(tmp_path):
    document = policy(default="allow")
    old_ledger(tmp_path / "old", document, [get("a")])
    command(
        "diff", tmp_path / "old", record(tmp_path / "new", document, [("resources/read", {"uri": "a:b"}), get("a")])
    )
