"""The History view of `wardn review web`, in a real Chromium and Firefox."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.audit.ledgers import FIXTURES, SECRET, command, get, put, record
from tests.review.stage import web
from tests.support.browser import each_browser as each_browser
from tests.support.browser import shared_tab as shared_tab
from tests.support.browser import tab as tab
from tests.support.client import eventually, proxy, text_of
from tests.support.old_wardn import KV_SERVER
from tests.support.past import (
    SESSIONS,
    Session,
    expect_listed,
    fits,
    last_tuesday,
    on_record,
    opened,
    printed,
    seqs,
    tile,
    wall_clock,
)
from tests.support.policies import policy, rule
from tests.support.reverting import kv_policy
from tests.support.serve import Served
from wardn.core.events import Decided
from wardn.core.records import Approval
from wardn.ledger.runs import LOG_NAME, list_runs

ROWS_TO_PRINT = """() => {
  dispatchEvent(new Event("beforeprint"));
  const count = document.querySelectorAll("#rows .row").length;
  dispatchEvent(new Event("afterprint"));
  return count;
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One `review web` for all of these tests: its state folder, and its link."""
    home = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARDN_HOME", str(home))
        with web("--by", "ana") as link:
            yield home, link


@pytest.fixture(autouse=True)
def wardn_home(site):
    """Each test finds no run on record there, and no agent's token."""
    home, _ = site
    (home / LOG_NAME).unlink(missing_ok=True)
    shutil.rmtree(home / "tokens", ignore_errors=True)
    return home


@pytest.fixture
def page(tab, site):
    tab.goto(site[1])
    expect(tab.locator("#link")).to_have_text("Live")
    return tab


@pytest.fixture
def session(tmp_path, wardn_home):
    (tmp_path / "shop").mkdir()
    files = {"a.txt": "one\ntwo\n", "b.txt": "keep\n", ".env": f"TOKEN={SECRET}\n"}
    yield Session(tmp_path / "shop", files, policy=policy(default="allow"))
    shutil.rmtree(wardn_home / "sockets", ignore_errors=True)  # a governor leaves once its socket is gone


def look_back(page):
    page.get_by_role("button", name="History").click()


def previewed(page, button):
    page.get_by_role("button", name=button).click()
    expect(page.locator("#undo h2")).to_contain_text("?")
    return page.locator("#undo li")


def test_what_an_agent_did_on_tuesday_at_two_and_who_approved_it(page, tmp_path):
    async def approved(door):
        ticket = await door.start("pay", {"to": "acme"}, agent="billing")
        door.run.post(Decided(Approval(4, "approve", "ops", proved=True)))
        await ticket.done.wait()

    def by(agent):
        return {"tool": "put", "args": {"key": agent, "text": "x"}, "agent": agent}

    with wall_clock(last_tuesday(13)) as at:
        calls = [by("billing"), at(last_tuesday(14)), by("billing"), by("support"), at(last_tuesday(14, 59)), approved]
        calls += [at(last_tuesday(15)), by("billing")]
        record(tmp_path / "a", policy(rule("pay", "quarantine", tool="pay"), default="allow"), calls, verdict=None)
    with wall_clock(last_tuesday(13) - 20 * 86400):
        record(tmp_path / "old", policy(default="allow"), [get("old")])
    look_back(page)
    page.get_by_label("When").select_option("30")
    expect(tile(page, "all")).to_have_text("6")
    expect(page.locator("#past-runs h2")).to_have_count(2)
    page.get_by_label("When").select_option(f"{last_tuesday(0):.0f}")
    page.get_by_label("Hour").select_option("14")
    page.get_by_label("Agent", exact=True).select_option("billing")
    expect_listed(page, 4, 2)
    expect(page.locator("#rows .row").first).to_contain_text("approved by ops (proved by a token)")
    expect(page.locator("#reviewers")).to_contain_text("ops proved by a token1")
    expect(opened(page, 4).locator(".proof")).to_have_text("proved by a token")
    page.reload()
    expect_listed(page, 4, 2)
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Search").fill("ac.e$")
    page.get_by_label("When").select_option("all")
    expect_listed(page, 4)


def test_no_key_decides_a_hold_from_history(page, start):
    held = start().held()
    expect(page.locator("#approve")).to_be_enabled()
    look_back(page)
    expect(page.locator("#rows .state")).to_have_text(["waiting"])
    opened(page, 1)
    for key in "adaa":
        page.keyboard.press(key)
    page.locator("#pages").get_by_role("button", name="Now 1").click()
    expect(page.locator("#call .id")).to_have_text(held.qid)
    page.evaluate("history.back()")
    expect(page.locator("#entry")).to_be_visible()
    page.locator("#pages").get_by_role("button", name="Now 1").click()
    page.locator("#approve").click()
    assert held.result() == "ran"


def test_what_my_agents_did_this_week_also_under_1_0_0(page, tmp_path, monkeypatch):
    for host in ("claude", "codex", "gemini"):
        (project := tmp_path / host / "shop").mkdir(parents=True)
        monkeypatch.chdir(project)
        on_record(SESSIONS / f"{host}.jsonl", tmp_path, f"hook {host}")
    look_back(page)
    expect(tile(page, "all")).to_have_text("29")
    expect(page.locator("#past-runs h3")).to_have_text(["gemini/shop", "codex/shop", "claude/shop"])
    expect(page.locator(".past-run", has_text="codex")).to_contain_text("9 calls · 1 refused · 4 files")
    page.get_by_role("button", name="More").click()
    page.get_by_label("Changed file").fill("src/cart.py")
    expect_listed(page, 3, 3, 3)
    page.get_by_label("Project").select_option(label="codex/shop")
    expect(page.locator("#rows .tool")).to_have_text(["codex/apply_patch"])
    old = on_record(FIXTURES / "matched-by-1.0.0.jsonl", tmp_path, "proxy")
    page.reload()
    page.locator(f'.past-run[data-run="{old}"]').click()
    expect(page.locator("#rows time").first).to_contain_text("~")
    expect(opened(page, 1)).to_contain_text("not before")


def test_calls_open_in_every_part_of_a_ledger(page, tmp_path):
    record(tmp_path / "run.jsonl", policy(default="allow"), [put(f"key-{n}.") for n in range(1, 31)], rotate_mb=0.004)
    assert len([*tmp_path.glob("run.part-*.jsonl")]) > 2
    look_back(page)
    for seq in (1, 15, 30):
        expect(opened(page, seq).locator(".fields")).to_contain_text(f"key-{seq}.")


def test_a_sessions_diffs_and_an_undo_of_only_what_was_previewed(page, session):
    folder = session.folder
    session.run("sed -i s/two/three/ a.txt && echo MORE=1 >> .env && echo done")
    session.run("rm b.txt && echo new > c.txt")
    look_back(page)
    expect(page.locator("#past-runs")).to_contain_text("shop")
    entry = opened(page, 1)
    expect(entry.locator(".minus .code")).to_have_text(["two"])
    expect(entry.locator(".plus .code")).to_have_text(["MORE=1", "three"])
    expect(entry.locator(".result")).to_contain_text("done")
    assert SECRET not in page.content()
    (folder / "c.txt").write_text("mine\n")
    opened(page, 2)
    expect(previewed(page, "Undo this call").locator("b")).to_have_text(["restore", "stays"])
    (folder / "c.txt").write_text("new\n")  # the same undo would now remove it too
    page.get_by_role("button", name="Undo 1 change").click()
    expect(page.locator("#undo")).to_contain_text("changed since the preview")
    assert (folder / "c.txt").exists() and not (folder / "b.txt").exists()
    page.locator("#undo").get_by_role("button", name="Close").click()
    previewed(page, "Undo this call")
    page.get_by_role("button", name="Undo 2 changes").click()
    expect(page.locator("#undo h2")).to_have_text("Undid 2 changes")
    assert {path.name: path.read_text() for path in folder.glob("*.txt")} == {
        "a.txt": "one\nthree\n",
        "b.txt": "keep\n",
    }
    expect(page.locator("#rows .state")).to_have_text(["undone", "ran"])
    expect(page.locator("#entry")).to_contain_text("This call has been undone.")
    expect(page.locator("#entry .undo")).to_have_text("Undo from here on…")
    key = list_runs()[0].key
    command("revert", "--run", key, "--only", 1, "--path", folder / "a.txt", "--yes")
    page.reload()
    expect(page.locator("#rows .state")).to_have_text(["undone", "partly undone"])
    command("revert", "--run", key, "--redo", "--yes")
    command("report", "--run", key, "--html", folder / "run.html")
    text = (folder / "run.html").read_text()
    assert '"+three"' in text and SECRET not in text
    page.goto((folder / "run.html").as_uri())
    expect(page.locator("#rows .state")).to_have_text(["ran", "undone"])


def test_a_coding_agent_goes_by_its_hosts_name_in_every_command(session, monkeypatch):
    session.run("echo new > c.txt")
    monkeypatch.chdir(session.folder)
    assert "c.txt" not in command("log", "--agent", "codex") + command("report", "--agent", "codex")
    assert "no call of that agent" in command("revert", "--agent", "codex", expect=2)
    for words in (["log"], ["report"], ["revert", "--yes"]):
        assert "c.txt" in command(*words, "--agent", "claude", "--since", "1h")
    assert not (session.folder / "c.txt").exists()


def test_undo_through_the_servers_of_a_run_that_has_ended(page, tmp_path):
    servers = {"kv": {"command": KV_SERVER[0], "args": [*KV_SERVER[1:], "data.json"]}}
    with proxy(tmp_path, servers, policy=kv_policy() | {"snapshots": {"enabled": False}}) as client:
        for tool, args in (put("a", "old"), put("a", "new"), put("b")):
            client.call(tool, **args)
    look_back(page)
    expect(opened(page, 2).locator(".line .code")).to_have_text(["old", "new"])
    expect(previewed(page, "Undo from here on").locator("b")).to_have_text(["undo", "undo"])
    assert (tmp_path / "data.json").read_text() == '{"a": "new", "b": "x"}'
    page.get_by_role("button", name="Undo 2 changes").click()
    expect(page.locator("#undo h2")).to_have_text("Undid 2 changes")
    assert (tmp_path / "data.json").read_text() == '{"a": "old"}'
    expect(page.locator("#rows .state")).to_have_text(["undone", "undone", "ran"])


def test_undo_on_a_live_service_leaves_a_call_that_came_after_the_preview(page, tmp_path, wardn_home):
    gate = Served(tmp_path, {"kv": {"command": KV_SERVER[0], "args": KV_SERVER[1:]}}, policy=kv_policy())
    gate.env["WARDN_HOME"] = str(wardn_home)
    with gate:
        agent = gate.agent("ada")
        agent.call("put", key="a", text="x")
        page.set_viewport_size({"width": 360, "height": 700})
        look_back(page)
        page.get_by_role("button", name="1 run").click()
        page.locator(".past-run").last.click()
        expect(previewed(page, "Undo this run")).to_have_count(1)
        agent.call("put", key="b", text="y")
        page.get_by_role("button", name="Undo 1 change").click()
        expect(page.locator("#undo h2")).to_have_text("Undid 1 change")
        assert [text_of(agent.call("get", key=key)) for key in "ab"] == ["no such key", "y"]
        page.locator("#undo").get_by_role("button", name="Close").click()
        expect(opened(page, 1)).to_contain_text("ana (name only given) has undone this call")
        expect(page.locator('#rows .row[data-key$=":1"] .state')).to_have_text("undone")
        assert fits(page)


def test_print_has_the_rows_of_every_page(page, tmp_path):
    record(tmp_path / "run", policy(default="allow"), [put(f"key-{n}") for n in range(130)])
    look_back(page)
    expect(seqs(page)).to_have_count(100)
    eventually(lambda: page.evaluate(ROWS_TO_PRINT) == 130)  # the later pages load in the background
    assert re.findall(r"key-(\d+)", printed(page)) == [*map(str, range(129, -1, -1))]
