"""`wardn replay`: what it accepts, each way to tamper with a ledger, and signatures."""

import json
import shutil
import subprocess

import pytest
import trio
import trio.testing

from tests.audit.ledgers import (
    EVERY_KIND,
    FIXTURES,
    command,
    command_json,
    forge,
    key_pair,
    lines_of,
    put,
    record,
    saved,
)
from tests.support.command import wardn
from tests.support.policies import policy, rule
from tests.support.schedules import play
from wardn.ledger import reader
from wardn.ledger.reader import LedgerReader

KEY = FIXTURES / "key.pub"
POLICIES = ("--policy", FIXTURES / "policy.json", "--policy", FIXTURES / "reloaded.json")
LINES = EVERY_KIND.read_bytes().splitlines(keepends=True)
REPLAYED = "replayed {} attempt(s) — every decision reproduced by this policy\n"


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "run.jsonl"


def replay(ledger, *flags, expect=0):
    return command("replay", "--ledger", ledger, *flags, expect=expect)


def test_a_ledger_of_release_1_0_with_every_kind_of_record_is_read_whole():
    """Never write this fixture again: it stands for the files that users keep. Add another for a new kind."""
    records = list(LedgerReader(EVERY_KIND))
    assert len(records) == len(LINES) - 1
    kinds = "attempt approval overtaken capture result notice taint message reload turn gate seal"
    assert {each.__struct_config__.tag for each in records} == set(kinds.split())
    done = wardn("replay", "--ledger", EVERY_KIND, *POLICIES, "--public-key", KEY)
    assert done.stdout.startswith(REPLAYED.format(18) + "the seal is signed by this key")


def test_a_crashed_run_is_read_with_its_journal():
    found = command_json("replay", "--ledger", FIXTURES / "crashed.jsonl")
    assert (found["attempts"], found["sealed"]) == (3, False)
    assert [note.split(":")[0] for note in found["notes"]] == ["behind its journal", "unsealed"]


@pytest.mark.parametrize("seed", range(25))
def test_racing_runs_replay_and_equal_their_serial_runs(seed, tmp_path):
    for name, serial in (("serial", True), ("racing", False)):
        _, tickets = trio.run(play, seed, tmp_path / name, serial, clock=trio.testing.MockClock(autojump_threshold=0))
        assert replay(tmp_path / name) == REPLAYED.format(len(tickets))
    command("diff", tmp_path / "serial", tmp_path / "racing", "--order")


@pytest.mark.parametrize("chunk", [1, 700, 1 << 16])
def test_any_edited_dropped_repeated_or_swapped_line_is_named(chunk, copy, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk)
    for at in range(1, len(LINES) - 1):
        before, line, following, rest = LINES[:at], LINES[at], LINES[at + 1], LINES[at + 2 :]
        for middle, place in (
            ([line.replace(b'"kind"', b'"kind" '), following], at + 1),
            ([line[:-5] + b'zz"}\n', following], at + 1),
            ([following], at + 1),
            ([following, line], at + 1),
            ([line, line, following], at + 2),
            ([line[:-1], following], at + 1),
            ([b"\n", line, following], at + 1),
        ):
            copy.write_bytes(b"".join([*before, *middle, *rest]))
            with pytest.raises(reader.WardnError, match=rf"line {place}\b.* hash chain"):
                list(LedgerReader(copy))
    assert ": a blank line was added" in replay(copy, expect=2)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'"amount":2.5', b'"amount":0.5', "(attempt of seq 6): the hash chain breaks here"),
        (b'"max_spend":3', b'"max_spend":9', "line 1: the hash chain breaks here"),
        (b"wardn-ledger/2", b"wardn-ledger/1", "line 1: the header was edited"),
        (b"wardn-ledger/2", b"wardn-ledger/3", "cannot read 'wardn-ledger/3'"),
    ],
)
def test_every_command_refuses_an_edited_ledger(old, new, complaint, copy):
    copy.write_bytes(EVERY_KIND.read_bytes().replace(old, new, 1))
    page = copy.with_suffix(".html")
    assert complaint in wardn("replay", "--ledger", copy, expect=2).stderr
    assert complaint in replay(copy, "--what-if", "--policy", "observe", expect=2)
    assert complaint in command("diff", EVERY_KIND, copy, expect=2)
    assert complaint in command("report", "--ledger", copy, "--html", page, expect=2)
    assert list(copy.parent.iterdir()) == [copy]


def changed(kind, seq, /, **fields):
    return lambda lines: [
        each | fields if (each.get("kind"), each.get("seq")) == (kind, seq) else each for each in lines
    ]


def without(**fields):
    return lambda lines: [each for each in lines if not fields.items() <= each.items()]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (changed("attempt", 7, refusal=""), "seq 7: the decision on pay is not reproduced: refusal is ''"),
        (changed("attempt", 6, args={"amount": 2}), "seq 6: the decision on pay is not reproduced: cost is 2.5"),
        (changed("attempt", 1, matched_rule="pay"), "matched_rule is 'pay', but the policy gives 'notes'"),
        (changed("attempt", 1, effect="read"), "effect is 'read'"),
        (changed("attempt", 1, effect_source="declared"), "effect_source is 'declared'"),
        (changed("attempt", 1, reason="other"), "reason is 'other'"),
        (changed("attempt", 3, disposition="allow"), "disposition is 'allow'"),
        (changed("attempt", 6, warnings=[]), "seq 6: its warnings are not"),
        (changed("attempt", 2, args={"key": "a"}), "seq 2: the call is marked as masked"),
        (changed("approval", 3, verdict="deny"), "seq 3: the call was not let through, yet"),
        (changed("result", 13, seq=9), "seq 9: there is a result, but no such call was let through"),
        (changed("seal", None, attempts=2), "the seal that follows counts 2"),
        (changed("attempt", 1, cost="free"), "line 2: not a record"),
        (without(seq=4), "seq 5: expected seq 4"),
        (without(kind="attempt", seq=4), "seq 4: this capture does not follow its attempt"),
        (without(kind="approval", seq=5), "seq 5: the run is sealed, but this hold has no verdict"),
        (without(kind="turn"), "seq 8: the decision on pay is not reproduced"),
        (without(kind="taint", source=14), "seq 15: the decision on put is not reproduced"),
        (without(kind="reload"), "seq 17: the decision on pay is not reproduced"),
        (lambda lines: [lines[0] | {"policy": policy(default="allow")}, *lines[1:]], "does not have its hash"),
    ],
)
def test_a_forgery_with_a_good_chain_must_still_follow_from_the_policy(edit, complaint, copy):
    assert complaint in replay(forge(copy, edit(lines_of(EVERY_KIND))), expect=2)


def test_either_version_of_an_edited_policy_replays_unless_only_it_may_have_decided():
    assert "reproduced, 2 of them by other versions" in replay(EVERY_KIND, *POLICIES[:2])
    assert "reproduced, 16 of them by other versions" in replay(EVERY_KIND, *POLICIES[2:])
    assert "seq 17: another policy decided this call" in replay(EVERY_KIND, *POLICIES[:2], "--only", expect=2)
    assert replay(EVERY_KIND, *POLICIES, "--only").startswith(REPLAYED.format(18))


def test_the_run_must_have_had_the_given_policies_and_variables():
    assert "line 1: the run never used this policy" in replay(EVERY_KIND, "--policy", "observe", expect=2)
    assert "line 1: the run never used this policy" in replay(EVERY_KIND, *POLICIES, "--policy", "observe", expect=2)
    assert "the run had PROJECT='shop'" in replay(EVERY_KIND, "--var", "PROJECT=other", expect=2)
    replay(EVERY_KIND, "--var", "PROJECT=shop")


def test_one_call_among_many_alike_is_still_matched_by_itself(copy, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 3000)
    document = policy(rule("env", "deny", args={"key": {"glob": "*.env"}}), default="allow")
    record(copy, document, [put("a.env" if n == 30 else "a") for n in range(1, 41)])
    record(copy, policy(rule("new")), [put("a")] * 20, resume=True)
    assert replay(copy) == REPLAYED.format(60)
    forge(copy, changed("attempt", 20, args={"key": "b.env"})(lines_of(copy)))
    assert "seq 20: the decision on put is not reproduced" in replay(copy, expect=2)


def test_a_file_cut_anywhere_is_read_up_to_the_cut_and_said_to_be_unsealed(copy):
    whole = b"".join(LINES[:9])
    for size in range(len(LINES[0]), len(whole), 37):
        copy.write_bytes(kept := whole[:size])
        found = command_json("replay", "--ledger", copy)
        complete = [line for line in LINES if line[:-1] in kept]
        assert found["attempts"] == sum(line.startswith(b'{"kind":"attempt"') for line in complete)
        assert not found["sealed"]
        assert found["notes"][0].startswith("torn") == (kept.strip() != b"".join(complete).strip())


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        bytes.rstrip,
        lambda d: d + b"\n \n",
    ],
)
def test_a_ledger_as_an_editor_or_git_saves_it_keeps_its_signature(save, copy):
    copy.write_bytes(save(EVERY_KIND.read_bytes()))
    assert replay(copy, "--public-key", KEY) == replay(EVERY_KIND, "--public-key", KEY)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "the file is empty"),
        (b"\x00\xff\xfe binary", "not a wardn ledger"),
        (b"[" * 100_000, "not a wardn ledger"),
        (json.dumps(policy()).encode(), "its format is 'wardn-policy/1'"),
        (EVERY_KIND.read_text().encode("utf-16"), "converted to UTF-16"),
        (LINES[0][:200], "the header is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_ledger_is_named(data, complaint, copy):
    assert "No such file" in replay(copy, expect=2)
    copy.write_bytes(data)
    assert complaint in replay(copy, expect=2)


def test_a_ledger_may_come_through_a_pipe():
    flags = ("--what-if", "--policy", "observe", "--public-key", KEY)  # reads it twice
    piped = wardn("replay", "--ledger", "/dev/stdin", *flags, input=EVERY_KIND.read_text(), expect=4)
    assert piped.stdout == replay(EVERY_KIND, *flags, expect=4)


def test_text_that_only_looks_like_the_chain_or_is_broken_unicode_replays(copy):
    lookalike = {"a": {"b": 1, "hash": "0" * 64}, "text": 'x"}\n\r\u2028', "half": "\ud83d"}
    record(copy, policy(default="allow"), [("echo", lookalike)] * 2)
    assert replay(copy) == REPLAYED.format(2)
    assert command_json("report", "--ledger", copy)["items"][1]["args"] == lookalike


def test_only_the_key_catches_a_rewrite_that_keeps_every_decision(copy, tmp_path):
    lines = changed("approval", 3, by="someone else")(lines_of(EVERY_KIND))
    assert replay(forge(copy, lines)).startswith(REPLAYED.format(18))
    assert "not signed by this key" in replay(copy, "--public-key", KEY, expect=2)
    forge(copy, [*lines[:-1], {"kind": "seal", "attempts": 18}])
    assert "its seal is not signed;" in replay(copy, "--public-key", KEY, expect=2)
    assert "not signed by this key" in replay(EVERY_KIND, "--public-key", key_pair(tmp_path).public, expect=2)


def test_the_key_catches_a_cut_anywhere_but_at_an_earlier_seal(copy):
    for count in range(1, len(LINES)):
        copy.write_bytes(b"".join(LINES[:count]))
        if LINES[count - 1].startswith(b'{"kind":"seal"'):
            assert "as wardn left it after 16 attempt(s)" in replay(copy, "--public-key", KEY)
        else:
            assert "does not end in a seal" in replay(copy, "--public-key", KEY, expect=2)


def test_the_key_catches_additions(copy):
    lines = lines_of(EVERY_KIND)
    assert "does not end in a seal" in replay(forge(copy, [*lines, {"kind": "message"}]), "--public-key", KEY, expect=2)
    assert "not signed by this key" in replay(forge(copy, [*lines, lines[-1]]), "--public-key", KEY, expect=2)
    shutil.copy(EVERY_KIND, copy)
    anchor = {"format": "wardn-journal/1", "line": len(LINES), "hash": json.loads(LINES[-1])["hash"]}
    (copy.parent / "run.jsonl.journal").write_text(f"{json.dumps(anchor)}\n[0,0,{json.dumps(lines[-1])}]\n")
    assert "does not end in a seal" in replay(copy, "--public-key", KEY, expect=2)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_openssh_keys_sign_and_check(copy, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "id"], check=True)
    record(copy, policy(rule("all")), [put("a")], sign_key=tmp_path / "id")
    assert command_json("replay", "--ledger", copy, "--public-key", tmp_path / "id.pub")["signature_checked"]


def test_a_wrong_kind_of_key_is_named(tmp_path):
    for key in (key_pair(tmp_path).private, saved(tmp_path / "other", {})):
        assert "is not an Ed25519 public key" in replay(EVERY_KIND, "--public-key", key, expect=2)


def test_a_ledger_in_the_home_of_no_user_is_a_plain_error():
    assert "No such file" in replay("~no-such-user/run.jsonl", expect=2)
