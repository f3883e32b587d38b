import os
import random
import shutil
import threading

import pytest
import trio
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.door import open_door, records, said
from tests.support.policies import policy, rule
from tests.support.schedules import OrderedStore, random_calls, random_policy
from wardn.audit.calls import Ledger
from wardn.audit.replay import check_signature, replay
from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.core.history import Restorer
from wardn.ledger import bookmarks, chain, writer
from wardn.ledger.names import part_path, times_path
from wardn.ledger.reader import LedgerReader, Position
from wardn.ledger.times import read_moments

POLICY = policy(
    rule("ask", "quarantine", tool="drop"),
    rule("fetch", tool="fetch", taints=True),
    rule("wary", "deny", tool="send", tainted=True),
    rule("pay", tool="pay", cost_per_call=100.1),
    default="allow",
    budget={"max_writes": 12, "max_spend": 250},
)
SMALL = 3000 / (1 << 20)


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "logs" / "run.jsonl"


async def run(ledger, *tools, **settings):
    """Whether each call was let through."""
    async with open_door(POLICY, ledger, **{"rotate_mb": SMALL, "resume": True} | settings) as door:
        return [not (await door.call(tool)).refusal for tool in tools]


def all_files(ledger):
    return [*Ledger(ledger).earlier, ledger]


async def test_spend_and_taint_outlast_parts_that_are_archived_and_no_number_repeats(ledger):
    await run(ledger, "fetch", "pay", "pay", *["get"] * 20)
    *finished, _ = all_files(ledger)
    assert finished == [part_path(ledger, number) for number in range(1, len(finished) + 1)] and len(finished) > 2
    assert sum(replay(Ledger(path, earlier=())).attempts for path in all_files(ledger)) == 23
    for path in finished:
        path.unlink()
    assert await run(ledger, "send", "pay", *["echo"] * 10) == [False, False, *[True] * 9, False]
    assert all_files(ledger)[0] == part_path(ledger, len(finished) + 1)
    assert "not the whole run" in Ledger(ledger).caveats()[0]


@pytest.mark.parametrize("seed", range(25))
async def test_parts_do_not_depend_on_timing_and_each_checkpoint_is_what_replay_finds(tmp_path, autojump_clock, seed):
    async def play(name, one_at_a_time, rotate_mb):
        rng, path = random.Random(seed), tmp_path / name / "run.jsonl"
        document, calls = random_policy(rng), random_calls(rng)

        async def reviewer(_):
            await trio.sleep(rng.random() * 20)
            return "deny"

        async with open_door(document, path, OrderedStore(rng), reviewer, rotate_mb=rotate_mb) as door:
            tickets = []
            for call in calls:
                tickets.append(await door.start(**call | {"args": call["args"] | {"key": call["args"]["text"]}}))
                await (tickets[-1].done.wait() if one_at_a_time else trio.sleep(0))
            for ticket in tickets:
                await ticket.done.wait()
        assert replay(Ledger(path)).attempts == len(calls)
        return path

    serial, racing = await play("serial", True, SMALL), await play("racing", False, SMALL)
    assert [path.read_bytes() for path in all_files(serial)] == [path.read_bytes() for path in all_files(racing)]
    whole = Ledger(await play("whole", False, 0))
    assert not whole.earlier and list(Ledger(racing).calls()) == list(whole.calls())


async def test_a_kill_at_any_step_of_a_cut_loses_nothing_and_refills_nothing(ledger, tmp_path, monkeypatch):
    sent, crashes = [], []

    async def server(_server, tool, _args):
        sent.append(tool)
        return said("ok")

    def dying_before(step):
        def wrapped(*args, **options):
            if threading.current_thread() is threading.main_thread():  # the log writes on another
                crashes.append((shutil.copytree(ledger.parent, tmp_path / f"crash{len(crashes)}"), len(sent)))
            return step(*args, **options)

        return wrapped

    async with open_door(POLICY, ledger, server, rotate_mb=SMALL) as door:
        for tool in ("echo", "drop", "echo", "echo", "drop", "echo", "echo", "drop", "echo"):
            await (door.start if tool == "drop" else door.call)(tool, {"text": "x" * 400})
        with monkeypatch.context() as patch:
            for module, name in ((os, "write"), (os, "replace"), (os, "link"), (posix, "sync_data")):
                patch.setattr(module, name, dying_before(getattr(module, name)))
            for seq in (2, 5):
                await door.decide(seq, "approve")
                await door.call("echo")
            await door.run.flush()
    assert len(all_files(ledger)) > 2 and len(crashes) > 30
    for folder, ran in crashes:
        path = folder / "run.jsonl"
        before = [call.attempt.seq for call in Ledger(path).calls() if call.committed]
        assert len(before) >= ran
        assert sum(await run(path, *["echo"] * 7)) == 12 - len(before)
        story = Ledger(path)
        assert (
            story.first_seq == 1
            and [call.attempt.seq for call in story.calls() if call.committed][: len(before)] == before
        )
        replay(Ledger(path))


async def test_a_missing_swapped_or_forged_part_is_found(ledger, tmp_path):
    await run(ledger, *["get"] * 25)
    await run(other := tmp_path / "other.jsonl", *["get"] * 25, run_id="other")
    first, second, third, *_ = all_files(ledger)
    assert replay(Ledger(third, earlier=[first, second])).attempts == records(third)[-1]["attempts"]
    for *earlier, last in ([first, third], [first, third, second], [second, first], [part_path(other, 1), second]):
        with pytest.raises(WardnError, match=r"does not go on from|checkpoint is not the state"):
            replay(Ledger(last, earlier=earlier))
    header, *lines = second.read_bytes().splitlines()
    refilled = loads(chain.record_of(header))
    del refilled["checkpoint"]["counts"]
    head, forged = chain.START, []
    for record in [dumps(refilled), *map(chain.record_of, lines)]:
        head, line = chain.link(head, record)
        forged.append(line)
    second.write_bytes(b"".join(forged))
    with pytest.raises(WardnError, match="checkpoint is not the state"):
        replay(Ledger(second, earlier=[first]))


async def test_each_part_is_signed_and_none_is_taken_for_a_ledger_to_write(ledger, tmp_path):
    key, path = Ed25519PrivateKey.generate(), tmp_path / "key.pem"
    path.write_bytes(key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()))
    await run(ledger, *["get"] * 12, sign_key=path)
    for file in all_files(ledger):
        check_signature(Ledger(file, earlier=()).read_through(), key.public_key())
    with pytest.RaisesGroup(pytest.RaisesExc(WardnError, match="is part 1 of a run")):
        await run(part_path(ledger, 1))


async def test_a_finished_run_is_moved_aside_with_its_parts_and_their_times(ledger):
    for _ in range(2):
        await run(ledger, *["get"] * 12, resume=False)
    older, newer = all_files(ledger.with_name("run.1.jsonl")), all_files(ledger)
    assert len(older) > 1 and [path.read_bytes() for path in older] == [path.read_bytes() for path in newer]
    for path in older:
        spans = [moment.arrived for moment, _ in read_moments(path) if moment.arrived]
        assert all(any(first <= each["seq"] <= last for first, last in spans) for each in records(path, "attempt"))


async def test_a_restart_reads_only_what_follows_its_bookmark(ledger, monkeypatch, wardn_home):
    monkeypatch.setattr(writer, "COUNT_BYTES", 1500)
    monkeypatch.setattr(writer, "BOOKMARK_BYTES", 1500)
    async with open_door(POLICY, ledger) as door:
        for tool in ("fetch", "pay", "pay", *["get"] * 30):
            await door.call(tool)
        await door.start("drop")
        await door.call("echo")
        crashed = shutil.copytree(ledger.parent, ledger.parent.with_name("crashed"))
        bookmark = {path: path.read_bytes() for path in wardn_home.glob("bookmarks/*")}
    shutil.copytree(crashed, ledger.parent, dirs_exist_ok=True)
    for path, saved in bookmark.items():
        path.write_bytes(saved)
    reader = LedgerReader(ledger)
    assert bookmarks.start_reading(reader).seq > 25 and reader.size > ledger.stat().st_size - 3000
    assert await run(ledger, "send", "pay", *["echo"] * 9, rotate_mb=0) == [False, False, *[True] * 8, False]
    assert replay(Ledger(ledger)).attempts == 46
    shutil.copy(crashed / "run.jsonl", ledger)  # the bookmark is now past its end
    assert bookmarks.start_reading(LedgerReader(ledger)).seq == 0
    for size in (10**30, -1):
        assert not LedgerReader(ledger).skip_to(Position(size, 1, ""))


async def test_a_checkpoint_is_plain_data_that_restores_the_same_state(ledger):
    await run(ledger, "fetch", "pay", *["fail"] * 4, rotate_mb=0)
    source = Ledger(ledger)
    past = Restorer(source.header)
    past.feed(source.items())
    copy = ledger.with_name("copy.jsonl")
    copy.write_bytes(chain.link(chain.START, dumps(past.header()))[1])
    again = Restorer(LedgerReader(copy).header)
    assert again.header() == past.header() and again.decider.marks.of("") and again.steering.used[""] == 3
    assert again.decider.budgets.usage() == past.decider.budgets.usage()


def test_times_that_no_clock_or_run_can_have_are_passed_over(tmp_path):
    lines = ['{"at":1e30,"ended":[1]}', f'{{"at":1,"arrived":[1,{2**63}]}}', '{"at":2,"ended":[1]}']
    times_path(tmp_path / "run.jsonl").write_text("\n".join(lines) + "\n")
    assert [moment.at for moment, _ in read_moments(tmp_path / "run.jsonl")] == [2]
