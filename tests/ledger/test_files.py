import codecs
import os
import shutil
import time
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from trio.testing import wait_all_tasks_blocked as settled

from tests.support.door import open_door, records, said
from tests.support.policies import policy, rule
from wardn.audit.calls import Ledger
from wardn.audit.replay import replay
from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.core.records import Attempt
from wardn.ledger import opening, reorder_buffer, runs, signing, writer
from wardn.ledger.names import is_live, journal_path, times_path
from wardn.ledger.reader import LedgerReader

POLICY = policy(rule("ask", "quarantine", tool="drop"), default="allow", budget={"max_writes": 3})


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "run.jsonl"


async def run(ledger, *texts, **settings):
    async with open_door(POLICY, ledger, **settings) as door:
        return [await door.call("echo", {"say": text}) for text in texts]


def snapshot(ledger, name):
    """What `kill -9` would leave at this moment."""
    copy = ledger.with_name(name)
    shutil.copy(ledger, copy)
    shutil.copy(journal_path(ledger), journal_path(copy))
    return copy


async def test_a_sealed_ledger_is_moved_aside(ledger):
    for _ in range(3):
        await run(ledger, "a")
    names = ["run.1.jsonl", "run.2.jsonl", "run.jsonl"]
    assert sorted(path.name for path in ledger.parent.glob("*.jsonl")) == names
    assert len({path.read_bytes() for path in ledger.parent.glob("*.jsonl")}) == 1
    assert all(times_path(ledger.with_name(name)).exists() for name in names)
    assert [run.ledger for run in runs.list_runs()] == [str(ledger.with_name(name)) for name in names]


async def test_no_ledger_means_a_new_one_in_the_state_folder(wardn_home):
    await run(None, "a")
    assert len(list(wardn_home.glob("ledgers/*.jsonl"))) == 1


async def test_a_live_ledger_is_left_to_its_run(ledger):
    async with open_door(POLICY, ledger), open_door(POLICY, ledger) as second:
        assert second.run.ledger_path.name == "run.1.jsonl"


async def test_a_command_that_looks_at_a_ledger_is_not_taken_for_its_run(ledger, monkeypatch):
    await run(ledger, "first")
    with ledger.open("rb") as looking:
        assert posix.try_lock(looking.fileno(), shared=True) and not is_live(ledger)
        monkeypatch.setattr(opening, "time", SimpleNamespace(sleep=lambda _: looking.close(), monotonic=time.monotonic))
        await run(ledger, "second", resume=True)
    assert len(records(ledger, "attempt")) == 2


async def test_a_run_whose_name_another_has_taken_goes_on_in_the_state_folder(ledger, wardn_home):
    async with open_door(POLICY, ledger) as door:
        await door.call("echo", {"say": "before"})
        header = LedgerReader(ledger).header
        ledger.unlink()
        successor, _ = opening.open_ledger(ledger, header, resume=False)
        await door.call("echo", {"say": "after"})
    assert journal_path(ledger).exists()
    successor.close()
    [kept] = wardn_home.glob("ledgers/*.jsonl")
    assert [record.args["say"] for record in LedgerReader(kept) if isinstance(record, Attempt)] == ["before", "after"]
    assert records(kept)[-1]["kind"] == "seal"
    assert kept.stat().st_mode & 0o777 == 0o600


def replace_with_notes(ledger):
    ledger.unlink()
    ledger.write_text("notes\n")


def append_notes(ledger):
    with ledger.open("a") as file:
        file.write("notes\n")


MISHAPS = {
    "deleted": lambda ledger: ledger.unlink(),
    "folder deleted": lambda ledger: shutil.rmtree(ledger.parent),
    "journal deleted": lambda ledger: journal_path(ledger).unlink(),
    "journal emptied": lambda ledger: os.truncate(journal_path(ledger), 0),
    "moved, and a new file made": lambda ledger: (ledger.rename(f"{ledger}.1"), ledger.touch()),
    "emptied": lambda ledger: os.truncate(ledger, 0),
    "cut short": lambda ledger: os.truncate(ledger, ledger.stat().st_size - 5),
    "written over": lambda ledger: ledger.write_text("notes\n"),
    "replaced": replace_with_notes,
    "added to": append_notes,
}


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_ledger_taken_from_a_live_run_is_back_before_the_next_write(tmp_path, monkeypatch, mishap, long):
    ledger, left = tmp_path / "logs" / "run.jsonl", []
    if long:
        monkeypatch.setattr(writer, "COUNT_BYTES", 1)

    async def server(_server, tool, args):
        if args == {"say": "after"}:
            left.append(snapshot(ledger, "crashed.jsonl"))
        return said("ok")

    async with open_door(POLICY | {"budget": {"max_writes": 4}}, ledger, server) as door:
        await door.call("echo", {"say": "before"})
        await door.start("drop")
        await door.call("echo", {"say": "behind the hold"})
        MISHAPS[mishap](ledger)
        await door.call("echo", {"say": "after"})
    lost = long and mishap in ("emptied", "cut short", "written over")
    for path in (left[0], ledger):
        assert replay(Ledger(path)).attempts == 4 - lost
        assert [bool(ticket.refusal) for ticket in await run(path, "one more", resume=True)] == [True]
    assert any("removed from the file" in note for note in Ledger(ledger).caveats()) == lost
    if mishap in ("written over", "replaced", "added to"):
        assert ledger.with_name("run.1.jsonl").read_text().endswith("notes\n")


@pytest.mark.parametrize("mishap", ["deleted", "emptied"])
async def test_a_service_that_died_before_it_noticed_does_not_start_with_fresh_budgets(ledger, mishap):
    async with open_door(POLICY, ledger) as door:
        await door.call("echo")
        crashed = snapshot(ledger, "crashed.jsonl")
    MISHAPS[mishap](crashed)
    with pytest.RaisesGroup(pytest.RaisesExc(WardnError, match="was deleted or emptied")):
        await run(crashed, resume=True)


def test_a_sync_on_macos_reaches_the_disk(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(posix, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, command: asked.append(command)))
    write_private(tmp_path / "file", b"text")
    posix.sync_folder(tmp_path)
    assert asked == [51, 51]


@pytest.mark.parametrize("content", [b"notes\n", b'{"format":"other"}\n', b"\xff\xfe\x00"])
async def test_another_file_is_refused_untouched(ledger, content):
    ledger.write_bytes(content)
    with pytest.RaisesGroup(pytest.RaisesExc(WardnError, match="not a wardn ledger")):
        await run(ledger)
    assert ledger.read_bytes() == content


async def test_a_crash_loses_nothing_and_refills_nothing(ledger, autojump_clock):
    async with open_door(POLICY, ledger) as door:
        await door.start("echo", {"delay": 99})
        await door.start("drop")
        await door.call("echo")
        await door.start("echo")  # waits: the hold may take the last write
        await door.call("get")
        crashed = snapshot(ledger, "crashed.jsonl")
    with crashed.open("ab") as file:
        file.write(b'{"kind":"res')
    assert [each.seq for each in LedgerReader(crashed) if isinstance(each, Attempt)] == [1, 2, 3, 4, 5]
    assert [bool(ticket.refusal) for ticket in await run(crashed, "a", "b")] == [False, True]
    ends = [(each["seq"], each.get("outcome") or each.get("verdict")) for each in records(crashed)[1:4:2]]
    assert ends == [(1, "unknown"), (2, "cancelled")]
    assert len(list(LedgerReader(crashed))) == len(records(crashed))
    assert not journal_path(crashed).exists()


async def test_a_backlog_behind_a_hold_goes_to_disk_and_comes_back_in_order(ledger, monkeypatch):
    async def play(path):
        async with open_door(POLICY, path) as door:
            await door.start("drop")
            for number in range(300):
                await door.call("get", {"key": number})
            assert len(list(LedgerReader(path))) == 601
            await door.decide(1, "deny")
            await door.call("get")
        return path.read_bytes()

    plain = await play(ledger)
    monkeypatch.setattr(writer, "SLOTS_PER_FLUSH", 7)
    monkeypatch.setattr(writer, "JOURNAL_BYTES", 3000)
    assert await play(ledger.with_name("compacted.jsonl")) == plain
    monkeypatch.setattr(reorder_buffer, "IN_MEMORY_BYTES", 5000)
    assert await play(ledger.with_name("spilled.jsonl")) == plain


async def test_a_journal_from_another_file_is_not_merged(ledger):
    async with open_door(POLICY, ledger) as door:
        await door.start("drop")
        await door.call("echo")
        await settled()
        stale = journal_path(ledger).read_bytes()
    other = ledger.with_name("other.jsonl")
    await run(other, run_id="other")
    journal_path(other).write_bytes(stale)
    assert len(list(LedgerReader(other))) == 1


@pytest.mark.parametrize(
    ("edit", "place"),
    [
        (lambda lines: [lines[0].replace(b'"allow"', b'"deny"'), *lines[1:]], "line 1"),
        (lambda lines: [*lines[:3], lines[3].replace(b'"b"', b'"x"'), *lines[4:]], r"line 4 \(attempt of seq 2\)"),
        (lambda lines: lines[:2] + lines[3:], "line 3"),
        (lambda lines: [lines[0], *lines[3:5], *lines[1:3], *lines[5:]], "line 2"),
        (lambda lines: [*lines[:-1], lines[-1].replace(b":2", b":3")], "line 6"),
        (lambda lines: [lines[0].replace(b"ledger/2", b"ledger/1"), *lines[1:]], "line 1"),
    ],
)
async def test_tampering_is_named_with_its_place(ledger, edit, place):
    await run(ledger, "a", "b")
    ledger.write_bytes(b"".join(edit(ledger.read_bytes().splitlines(keepends=True))))
    with pytest.raises(WardnError, match=place):
        list(LedgerReader(ledger))


@pytest.mark.parametrize(
    "save",
    [lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"), bytes.rstrip, lambda data: data + b"\n\n"],
)
async def test_a_ledger_reads_and_resumes_as_editors_and_git_save_it(ledger, save):
    await run(ledger, "żółć \ud83d \u2028")
    clean = list(LedgerReader(ledger))
    ledger.write_bytes(save(ledger.read_bytes()))
    assert list(LedgerReader(ledger)) == clean
    await run(ledger, "b", resume=True)
    assert len(list(LedgerReader(ledger))) == 6


async def test_a_signed_seal_verifies_with_its_key_alone(ledger, tmp_path):
    key, path = Ed25519PrivateKey.generate(), tmp_path / "key.pem"
    path.write_bytes(key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()))
    await run(ledger, "a", sign_key=path)
    reader = LedgerReader(ledger)
    list(reader)
    assert signing.is_signed_by(reader.seal, reader.sealed_head, key.public_key())
    assert not signing.is_signed_by(reader.seal, reader.sealed_head, Ed25519PrivateKey.generate().public_key())
