import json
import random
import shutil
import stat
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from tests.support.client import eventually, proxy
from tests.support.command import WARDN, wardn
from tests.support.door import records
from tests.support.old_wardn import KV_SERVER, old_ledger, old_wardn
from tests.support.policies import policy, rule
from tests.support.reverting import DROP, PUT_BACK, READ, KvSite, Site, kv_policy, put
from wardn.base.errors import WardnError
from wardn.ledger.names import times_path
from wardn.mcp.config.servers_file import load_servers
from wardn.revert import run

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0" + "k1L2m3N4o5P6q7R8"


def rewrite(path, keep):
    """Leave only the first `keep` lines, as a crash would."""
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:keep]))


def test_twenty_racing_writes_to_one_key_on_two_servers_revert_to_the_start(tmp_path):
    site = KvSite(tmp_path, left={"k": "start"}, right={})
    with proxy(tmp_path, json.loads(site.servers.read_text())["mcpServers"], policy=kv_policy()) as client:
        client.tools()
        sent = [client.begin(f"{side}__put", key="k", text=str(n)) for n in range(20) for side in ("left", "right")]
        assert not any(client.reply(id)["result"].get("isError") for id in sent)
        assert "belongs to a live run" in site.command(expect=2).stderr
    assert site.data("left") == site.data("right") == {"k": "19"}
    assert site.command("--dry-run").stdout.endswith("would apply 40 undo(s)\n")
    assert site.data("left") == {"k": "19"} and not site.out.exists()
    assert site.command().stdout.endswith(f"applied 40 undo(s) — revert ledger: {site.out}\n")
    assert (site.data("left"), site.data("right")) == ({"k": "start"}, {})
    assert stat.S_IMODE(site.out.stat().st_mode) == 0o600
    assert [record["kind"] for record in records(site.out)] == ["intent", "undo"] * 40


@pytest.mark.parametrize("seed", range(6))
def test_run_then_revert_restores_the_state(tmp_path, seed):
    """With holds approved late, so that effects land out of order, and with a person's edit to some keys after."""
    chance = random.Random(seed)
    start = {name: {key: chance.choice("xy") for key in chance.sample("abcd", 2)} for name in "st"}
    site = KvSite(tmp_path, **start)
    document = kv_policy(**({"expect": "$args.text"} if seed % 2 else {}))
    document["rules"].insert(
        0, document["rules"][0] | rule("held", "quarantine", tool="put", args={"late": {"exists": True}})
    )

    async def play(door):
        held = []
        for _ in range(40):
            key, server, roll = chance.choice("abcd"), chance.choice("st"), chance.random()
            if roll < 0.25:
                held.append(await door.start("put", {"key": key, "text": chance.choice("xyz"), "late": 1}, server))
            else:
                await door.call(
                    *(("drop", {"key": key}, server) if roll < 0.5 else put(key, chance.choice("xyz"), server))
                )
        await door.call("get", {"key": "a"})
        for ticket in chance.sample(held, len(held)):
            await door.decide(ticket.seq, chance.choice(["approve", "approve", "deny"]))
            await ticket.done.wait()

    site.record(document, [play])
    assert records(site.ledger, "overtaken")
    attempts = {each["seq"]: each for each in records(site.ledger, "attempt")}
    changed = {
        attempt["args"]["key"]
        for capture in records(site.ledger, "capture")
        if (attempt := attempts[capture["seq"]])["server"] == "s"
        and capture["state"].get("value") != attempt["args"].get("text")
    }
    edited = dict.fromkeys(chance.sample("abcd", seed % 3), "mine")
    site.edit(**edited)
    site.foresee_and_revert()
    assert (site.data("s"), site.data("t")) == (start["s"] | edited, start["t"])
    remaining = [outcome for outcome in site.outcomes.values() if outcome.status == "remains"]
    assert all(outcome.server == "s" and outcome.args["key"] in edited for outcome in remaining)
    # An edited key that the run never changed, as with a drop of what was not there, has nothing to refuse.
    assert {outcome.args["key"] for outcome in remaining} == changed & edited.keys()


def test_it_undoes_all_that_it_can_and_names_the_rest(tmp_path):
    site = KvSite(tmp_path, s={"a": "0", "b": "0"})

    async def hosted(door):
        await door.call("Bash", {"command": "touch \x1b[2Jx"}, hosted=True)

    site.record(kv_policy(), [put("a", "1"), ("pay", {"to": "x"}), hosted, put("b", "1"), put("b", "2")])
    site.edit(b="1")  # what the first write left, but a person's choice
    done = site.command(expect=2)
    assert site.data() == {"a": "0", "b": "1"}
    for why in (
        "drifted",
        "seq 5 changed the same target later",
        "left to the agent",
        "no undo was recorded",
        "applied 1 ",
    ):
        assert why in done.stdout
    assert "\x1b" not in done.stdout
    assert "4 call(s) could not be undone: seq 5 (put), seq 4 (put), seq 3 (Bash), seq 2 (pay)" in done.stderr
    site.edit(b="2")
    again = [json.loads(line) for line in site.command("--json", "--force", expect=2).stdout.splitlines()]
    assert [each["status"] for each in again] == ["undone", "undone", "remains", "remains", "earlier"]
    assert site.data() == {"a": "0", "b": "0"}


def test_from_and_server_narrow_it(tmp_path):
    site = KvSite(tmp_path, s={}, t={})
    site.record(kv_policy(), [put("a", "1"), put("a", "1", "t"), put("a", "2"), put("a", "2", "t")])
    site.command("--from", 3, "--server", "t")
    assert (site.data("s"), site.data("t")) == ({"a": "2"}, {"a": "1"})
    assert "no such server, only s, t" in site.command("--server", "u", expect=2).stderr
    wardn("revert", "--ledger", site.ledger, "--server", "s", "--", *KV_SERVER, site.files["s"])
    assert site.foresee_and_revert() == {4: "earlier", 3: "earlier", 2: "undone", 1: "earlier"}
    assert site.data("s") == site.data("t") == {}


def test_a_call_left_out_by_from_protects_its_target_if_it_took_effect_later(tmp_path):
    site = KvSite(tmp_path, s={"a": "0"})
    document = kv_policy()
    document["rules"].insert(0, document["rules"][0] | rule("held", "quarantine", agent="slow"))

    async def play(door):
        held = await door.start(*put("a", "same"), agent="slow")
        await door.call(*put("a", "same"))
        await door.decide(1, "approve")
        await held.done.wait()

    site.record(document, [play])
    assert site.foresee_and_revert(first=2) == {2: "remains"}
    assert site.data() == {"a": "same"}


def test_a_server_that_is_missing_or_down_costs_only_its_own_calls(tmp_path):
    site = KvSite(tmp_path, s={}, t={}, u={})
    site.record(kv_policy(), [put("a", "1", server) for server in "stu"])
    servers = json.loads(site.servers.read_text())["mcpServers"]
    Site(tmp_path, {"s": servers["s"], "t": {"command": sys.executable, "args": ["-c", "exit(3)"]}})
    assert site.foresee_and_revert() == {3: "remains", 2: "remains", 1: "undone"}
    assert "no server named 'u'" in site.outcomes[3].why


def test_secrets_go_back_and_stay_out_of_the_revert_ledger(tmp_path, wardn_home):
    site = KvSite(tmp_path, s={"a": f"token={TOKEN}"})
    site.record(kv_policy(), [put("a", f"other={TOKEN[:-1]}9"), put("b", "plain")])
    (wardn_home / "secrets").rename(wardn_home / "away")
    assert site.foresee_and_revert(force=True) == {2: "undone", 1: "remains"}
    assert "not in the state folder" in site.outcomes[1].why and "masked" not in site.data()["a"]
    (wardn_home / "away").rename(wardn_home / "secrets")
    done = site.command()
    assert site.data() == {"a": f"token={TOKEN}"}
    assert TOKEN[:-1] not in done.stdout + site.out.read_text() + site.ledger.read_text()
    assert not list((wardn_home / "secrets").iterdir())


def test_a_run_never_gets_the_secrets_of_another_with_the_same_bytes(tmp_path, wardn_home):
    site = KvSite(tmp_path, s={"a": f"token={TOKEN}"})
    site.record(kv_policy(), [put("a", "new")])
    [first] = wardn_home.glob("secrets/*/*")
    site.edit(a=f"token={TOKEN[:-1]}9")
    site.record(kv_policy(), [put("a", "new")])
    first.unlink()
    assert "not in the state folder" in site.revert(ledger=tmp_path / "run.1.jsonl")[1].why
    assert site.revert()[1].status == "undone" and site.data() == {"a": f"token={TOKEN[:-1]}9"}


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_revert_that_waits_for_its_pager_does_not_send_the_next_run_to_a_new_budget(tmp_path, dry_run):
    site, document = KvSite(tmp_path, s={}), kv_policy() | {"budget": {"max_writes": 1}}
    site.record(document, [put("a", "1")], resume=True)

    def meanwhile(_outcome):
        thread = threading.Thread(target=site.record, args=(document, [put("b", "2")]), kwargs={"resume": True})
        thread.start()
        thread.join()

    request = run.Request(ledger=site.ledger, out=site.out, dry_run=dry_run)
    run.revert(request, lambda _: load_servers(site.servers), meanwhile)
    assert "b" not in site.data() and "max_writes=1" in records(site.ledger, "attempt")[1]["refusal"]


def test_a_revert_works_across_parts_and_goes_on_after_further_cuts(tmp_path):
    site, options = KvSite(tmp_path, s={"a": f"token={TOKEN}"}), {"resume": True, "rotate_mb": 0.003}
    site.record(kv_policy(), [put("a", f"text {number}") for number in range(8)], **options)
    assert list(site.revert(first=7)) == [8, 7]
    site.record(kv_policy(), [put("b", f"text {number}") for number in range(8)], **options)
    first = (tmp_path / "run.part-1.jsonl").rename(tmp_path / "archived.jsonl")
    assert "Bring their parts back" in site.command(expect=2).stderr
    first.rename(tmp_path / "run.part-1.jsonl")
    statuses = site.foresee_and_revert()
    assert statuses == dict.fromkeys(range(1, 17), "undone") | {7: "earlier", 8: "earlier"}
    assert site.data() == {"a": f"token={TOKEN}"}


def test_one_agents_recent_calls_are_undone_in_this_projects_newest_run(tmp_path, monkeypatch):
    def by(agent, key, text):
        return lambda door: door.call("put", {"key": key, "text": text}, agent=agent)

    monkeypatch.chdir(tmp_path)
    site, real = KvSite(tmp_path, s={}), time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() - 7200)
        site.record(kv_policy(), [by("a", "old", "1")], resume=True)
    calls = [by("a", "mine", "2"), by("a", "shared", "3"), by("b", "shared", "4"), by("b", "theirs", "5")]
    site.record(kv_policy(), calls, resume=True, servers_file=str(site.servers))
    assert "seq 3" in wardn("revert", "--agent", "a", "--since", "1h", expect=2).stderr
    assert site.data() == {"old": "1", "shared": "4", "theirs": "5"}
    times_path(site.ledger).unlink()
    assert "no time is on record" in wardn("revert", "--since", "1h", expect=2).stderr


@pytest.mark.parametrize(
    ("expect", "took_effect", "force", "status"),
    [
        ("$args.text", True, False, "undone"),
        (None, False, False, "nothing"),
        (None, True, False, "remains"),
        (None, True, True, "undone"),
    ],
)
def test_a_write_whose_outcome_is_unknown(tmp_path, expect, took_effect, force, status):
    site = KvSite(tmp_path, s={"a": "0"})
    site.record(kv_policy(expect=expect), [put("a", "1")])
    rewrite(site.ledger, 3)
    site.edit(a="1" if took_effect else "0")
    assert site.foresee_and_revert(force=force) == {1: status}
    assert site.data() == {"a": "1" if status == "remains" else "0"}


def test_a_call_that_a_crash_left_queued_changed_nothing(tmp_path):
    site = KvSite(tmp_path, s={})
    site.record(kv_policy(), [put("a", "1"), put("b", "1")])
    rewrite(site.ledger, 5)
    with site.ledger.open("a") as file:
        file.write('{"kind":"capt')
    assert site.foresee_and_revert() == {1: "undone"}


def test_the_undo_of_a_failed_call_needs_evidence_or_force(tmp_path):
    site = KvSite(tmp_path, s={"kept": "0"})
    blind = rule("blind", tool="drop", inverse={"tool": "put", "args": {"key": "$args.key", "text": "guess"}})
    site.record(policy(blind), [("drop", {"key": "missing"})])
    assert site.foresee_and_revert() == {1: "remains"}
    assert "--force" in site.outcomes[1].why and site.data() == {"kept": "0"}


def test_a_capture_that_misses_the_effect_does_not_hide_the_undo(tmp_path):
    site = KvSite(tmp_path, s={"other": "0"})
    site.record(
        policy(rule("r", capture={"tool": "get", "args_from": {"key": "near"}}, inverse=DROP)),
        [("put", {"key": "a", "near": "other"})],
    )
    assert site.foresee_and_revert() == {1: "undone"}
    assert site.data() == {"other": "0"}


FAULTY = """
    import runpy, sys
    script, data, fault = sys.argv[1:]
    server = runpy.run_path(script)
    real = server["call"]
    def call(store, tool, args):
        if (tool, fault) == ("get", "unreadable"):
            return {"content": [{"type": "text", "text": "permission denied"}], "isError": True}
        return real({} if (tool, fault) == ("put", "forgetful") else store, tool, args)
    server["main"].__globals__["call"] = call
    server["main"](data)
"""


def give_fault(site, fault):
    args = ["-Sc", textwrap.dedent(FAULTY), KV_SERVER[-1], str(site.files["s"]), fault]
    Site(site.folder, {"s": {"command": sys.executable, "args": args}})


def test_an_undo_that_the_server_accepts_and_ignores_is_no_success(tmp_path):
    site = KvSite(tmp_path, s={"a": "0"})
    site.record(kv_policy(), [put("a", "1")])
    give_fault(site, "forgetful")
    assert "does not read as it did" in site.revert()[1].why
    give_fault(site, "none")
    assert site.foresee_and_revert() == {1: "undone"}
    assert site.data() == {"a": "0"}


def test_a_target_that_was_never_readable_does_not_clear_a_write_of_unknown_outcome(tmp_path):
    site = KvSite(tmp_path, s={"a": "0"})
    give_fault(site, "unreadable")
    site.record(kv_policy(), [put("a", "1")])
    rewrite(site.ledger, 3)
    assert site.foresee_and_revert(force=True) == {1: "remains"}
    assert site.data() == {"a": "1"}


STALLING = """
    import os, runpy, sys, time
    script, data, flag, moment = sys.argv[1:]
    server = runpy.run_path(script)
    real = server["call"]
    def call(store, tool, args):
        if tool != "get" and args.get("key") == "b":
            if moment == "after":
                real(store, tool, args)
                open(data, "w").write(server["json"].dumps(store))
            open(flag, "w").close()
            time.sleep(60)
        return real(store, tool, args)
    server["main"].__globals__["call"] = call
    server["main"](data)
"""


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_killed_revert_continues_where_it_stopped(tmp_path, moment):
    site = KvSite(tmp_path, s={"b": "0"})
    site.record(kv_policy(), [put("a", "1"), put("b", "1"), put("c", "1")])
    flag = tmp_path / "stalled"
    server = [sys.executable, "-Sc", textwrap.dedent(STALLING), KV_SERVER[-1], site.files["s"], flag, moment]
    with subprocess.Popen([*WARDN, "revert", "--ledger", site.ledger, "--", *server]) as process:
        eventually(flag.exists)
        with pytest.raises(WardnError, match="another revert"):
            site.revert()
        process.kill()
    assert records(site.out)[-1].items() >= {"kind": "intent", "seq": 2}.items()
    with site.out.open("a") as file:
        file.write('{"kind":"un')
    assert site.foresee_and_revert() == {3: "earlier", 2: "undone" if moment == "before" else "nothing", 1: "undone"}
    assert site.data() == {"b": "0"}
    assert set(site.foresee_and_revert().values()) == {"earlier"}


@pytest.mark.parametrize("edited", [False, True])
def test_an_undo_of_several_steps_resumes_at_the_step_that_failed(tmp_path, edited):
    site = KvSite(tmp_path, s={"a": "0"})
    steps = [DROP, {"tool": "drop", "args": {"key": "lock"}}, PUT_BACK]
    site.record(policy(rule("r", capture=READ, inverse=steps)), [put("a", "1")])
    assert "failed at step 2 of 3" in site.revert()[1].why
    site.edit(lock="", **({"a": "mine"} if edited else {}))
    assert site.revert()[1].status == ("remains" if edited else "undone")
    assert site.data() == ({"a": "mine", "lock": ""} if edited else {"a": "0"})


@pytest.mark.parametrize("deleted", [False, True])
def test_a_later_run_with_the_same_name_and_bytes_is_reverted_afresh(tmp_path, deleted):
    site = KvSite(tmp_path, s={})
    ledgers = set()
    for _ in range(2):
        if deleted:
            site.ledger.unlink(missing_ok=True)
        site.record(kv_policy(), [put("a", "1")])
        ledgers.add(site.ledger.read_bytes())
        assert site.foresee_and_revert() == {1: "undone"}
        assert site.data() == {}
    assert len(ledgers) == 1
    if not deleted:  # the first run's progress is found under its new name
        site.edit(a="1")
        assert site.revert(ledger=tmp_path / "run.1.jsonl", out=tmp_path / "elsewhere")[1].status == "earlier"


def test_a_run_that_was_resumed_after_a_revert_keeps_its_progress(tmp_path):
    site = KvSite(tmp_path, s={})
    site.record(kv_policy(), [put("a", "1")])
    site.revert()
    site.record(kv_policy(), [put("a", "2")], resume=True)
    assert site.foresee_and_revert() == {2: "undone", 1: "earlier"}
    assert site.data() == {}


def test_nothing_runs_on_bad_input(tmp_path):
    site = KvSite(tmp_path, s={"a": "0"})
    site.record(kv_policy(), [put("a", "1"), put("b", "1")])
    for out in (site.ledger, site.servers, tmp_path):
        with pytest.raises(WardnError, match="not a revert ledger"):
            site.revert(out=out)
    site.ledger.write_text(site.ledger.read_text().replace('"text":"0"', '"text":"9"'))
    assert "hash chain breaks" in site.command(expect=2).stderr
    assert site.data() == {"a": "1", "b": "1"}


def old_run(site, document, calls):
    old_ledger(site.ledger, document, [call[:2] for call in calls], [*KV_SERVER, site.files["s"]])


def test_a_ledger_of_0_3_0_reverts_with_its_command_line_each_time_it_is_rewritten(tmp_path):
    site = KvSite(tmp_path, s={"a": f"token={TOKEN}", "gone": "0"})
    for _ in range(2):
        old_run(site, kv_policy(expect="$args.text"), [put("a", "1"), put("new", "1"), ("drop", {"key": "gone"})])
        done = wardn("revert", "--ledger", "run.jsonl", "--", *KV_SERVER, site.files["s"], cwd=tmp_path)
        assert done.stdout.endswith("applied 3 undo(s) — revert ledger: run.jsonl.revert.jsonl\n")
        assert site.data() == {"a": f"token={TOKEN}", "gone": "0"}
        assert TOKEN not in done.stdout + site.out.read_text()


def test_what_0_3_0_reverted_is_not_undone_twice(tmp_path):
    site = KvSite(tmp_path, s={})
    old_run(site, kv_policy(expect="$args.text"), [put("a", "1")])
    old_wardn("revert", "--ledger", site.ledger, "--", *KV_SERVER, site.files["s"])
    assert site.foresee_and_revert() == site.foresee_and_revert() == {1: "earlier"}


def test_a_ledger_of_0_3_0_needs_force_without_a_check_and_never_writes_back_a_lossy_read(tmp_path):
    site = KvSite(tmp_path, s={"a": "0", "binary": "\ufffdPNG"})
    old_run(site, kv_policy(), [put("a", "1"), put("binary", "1"), put("new", "1")])
    assert set(site.foresee_and_revert().values()) == {"remains"}
    assert site.foresee_and_revert(force=True) == {3: "undone", 2: "remains", 1: "undone"}
    assert site.data() == {"a": "0", "binary": "1"}


def test_an_absence_that_a_ledger_of_0_3_0_contradicts_deletes_nothing(tmp_path):
    site = KvSite(tmp_path, s={"a": "0"})
    old_run(site, kv_policy(expect="$args.text"), [("get", {"key": "a"}), put("a", "1")])
    lines = [json.loads(line) for line in site.ledger.read_text().splitlines()]
    for line in lines:
        if line.get("kind") == "capture":  # as 0.3.0 records a read that timed out
            line.update(state={"exists": False}, undo={"tool": "drop", "args": {"key": "a"}})
    site.ledger.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert site.foresee_and_revert(force=True) == {2: "remains"}
    assert site.data() == {"a": "1"}


def test_a_copy_of_a_ledger_is_enough(tmp_path, monkeypatch):
    site = KvSite(tmp_path, s={"a": "0"})
    site.record(kv_policy(), [put("a", "1")])
    monkeypatch.setenv("WARDN_HOME", str(tmp_path / "another machine"))
    assert site.revert(ledger=shutil.copy(site.ledger, tmp_path / "copy"))[1].status == "undone"
    assert site.data() == {"a": "0"}
