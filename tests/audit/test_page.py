"""`wardn report --html`, in a real Chromium and Firefox."""

import functools
import json
import re
import shutil
import sys
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.audit.ledgers import EVERY_KIND, HOSTILE, SECRET, command, forge, get, lines_of, put, record
from tests.support.browser import each_browser as each_browser
from tests.support.browser import shared_tab as shared_tab
from tests.support.browser import tab as tab
from tests.support.client import eventually
from tests.support.door import said
from tests.support.past import SESSIONS, expect_listed, fits, opened, printed, seqs, tile
from tests.support.policies import policy, rule
from tests.support.reverting import kv_policy
from tests.support.serve import Served
from wardn import Gate
from wardn.core.answers import Answer
from wardn.core.events import Happened
from wardn.core.records import Turn

ALLOW = policy(default="allow")


@pytest.fixture
def visit(tab, tmp_path):
    def visit(ledger, *flags):
        command("report", "--ledger", ledger, "--html", tmp_path / "page.html", *flags)
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    return visit


def search(page, text):
    page.get_by_label("Search").fill(text)
    expect(page).to_have_url(re.compile(re.escape(urlencode({"text": text}))))


def cells(page, table):
    return [[cell.strip() for cell in row.split("\t")] for row in page.locator(f"{table} tr").all_inner_texts()[1:]]


def test_tiles_rules_and_rows_count_alike_and_filter(visit):
    page = visit(EVERY_KIND)
    expect(tile(page, "all")).to_have_text("18")
    expect(tile(page, "refused")).to_have_text("5")  # four by the policy, and one by a reviewer
    assert sum(int(row[4].strip("–") or 0) for row in cells(page, "#rules")) == 5
    expect(page.locator(".idle")).to_contain_text("unused")
    expect(page.locator(".events li")).to_have_count(6)
    tile(page, "refused").click()
    expect_listed(page, 5, 7, 9, 15, 18)
    page.locator("#rules").get_by_role("button", name="drops").click()
    expect_listed(page, 3, 5)
    expect(opened(page, 5)).to_contain_text(re.compile("denied by reviewer.*still needed"))


def test_back_restores_the_filters_with_their_list(visit):
    page = visit(EVERY_KIND)
    search(page, "STILL needed")
    expect_listed(page, 5)
    page.goto("about:blank")
    page.evaluate("history.back()")
    expect(page.get_by_label("Search")).to_have_value("STILL needed")
    expect_listed(page, 5)
    page.evaluate("history.back()")
    expect(page.get_by_label("Search")).to_have_value("")
    expect(seqs(page)).to_have_count(18)


def test_print_has_every_row(visit, tmp_path):
    page = visit(record(tmp_path / "run", ALLOW, [put(f"key-{n}-") for n in range(250)]))
    expect(page.locator("#count")).to_have_text("1–100 of 250 calls")
    assert re.findall(r"key-(\d+)", printed(page)) == [*map(str, range(250))]
    expect(seqs(page)).to_have_count(100)


def test_results_that_are_not_text_are_shown_and_found(visit, tmp_path):
    with Gate("observe", ledger=tmp_path / "run.jsonl") as gate:
        for value in ({"invoice": "INV-7", "id": 2**60 + 1}, [1, "two"], 0):
            gate.govern_call("find", {}, lambda tool, args, value=value: value)
    page = visit(tmp_path / "run.jsonl")
    expect(opened(page, 2).locator(".result")).to_have_text('[1,"two"]')
    expect(opened(page, 3).locator(".result")).to_have_text("0")
    search(page, "inv-7")
    expect_listed(page, 1)
    expect(opened(page, 1).locator(".result")).to_contain_text(str(2**60 + 1))

    async def server(*_):
        link = {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}
        return Answer.of({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}, link]})

    page = visit(record(tmp_path / "image", ALLOW, [get("a")], server=server))
    expect(opened(page, 1).locator(".result")).to_have_text("[image/png, 3 bytes]\ninside")


def test_the_call_that_used_up_a_budget_is_named_for_any_window_and_agent(visit, tmp_path):
    document = policy(default="allow", budget={"window": "1h", "per_agent": {"max_calls": 2}})
    calls = [{"tool": "get", "agent": name} for name in "abcdefghhh"] + [Happened(Turn(3600, "forward"))]
    page = visit(record(tmp_path / "run", document, [*calls, {"tool": "get", "agent": "h"}]))
    said = "Call #9 used up budget per_agent max_calls=2 in this 1h window for h. It then refused 1 call."
    expect(page.locator("#notes .caution")).to_have_text([said])
    expect(page.locator("figure").first).to_have_text("max_calls of agent h per 1h ran out1 of 2")
    page.locator("#notes").get_by_role("button", name="#9").click()
    expect(page.locator("#entry")).to_contain_text("This call used up")


def test_long_arguments_are_whole_and_rows_tell_calls_apart(visit, tmp_path):
    files = "".join(f"*** Add File: src/file{n}.py\n" + "+line\n" * 200 for n in range(7))
    folder = "/home/user/" + "deep/" * 60
    edits = [("Edit", {"old_string": "a\nb", "new_string": 'say "c"\nd', "file_path": f"{folder}{n}.py"}) for n in "xy"]
    calls = [
        ("apply_patch", {"command": f"*** Begin Patch\n{files}*** End Patch"}),
        ("Bash", {"command": "cat <<EOF\n" + "text\n" * 3000 + "EOF\necho the-last-line"}),
        *edits,
        ("edit_file", {"path": "a", "edits": [{"oldText": "one\ntwo", "newText": "three"}]}),
    ]
    page = visit(record(tmp_path / "run", ALLOW, calls))
    titles = page.locator("#rows .title")
    expect(titles.first).to_have_text(", ".join(f"src/file{n}.py" for n in range(7)))
    expect(titles).to_contain_text(["file6.py", "echo the-last-line", "deep/x.py", "deep/y.py"])
    opened(page, 2).get_by_role("button", name="Show all").click()
    assert page.locator("#entry .fields").text_content().endswith("EOF\necho the-last-line")
    for seq, text in ((3, 'say "c"\nd'), (5, "one\ntwo")):
        assert text in opened(page, seq).inner_text() and "\\n" not in page.locator("#entry").inner_text()


def test_failed_declined_and_host_approved_calls_say_so(visit, tmp_path):
    def asked(answer):
        async def step(door):
            ticket = await door.call("Bash", {"command": "make"}, hosted=True)
            if answer:
                await door.report(ticket, answer)

        return step

    document = policy(rule("ask", "quarantine", tool="Bash"), default="allow")
    calls = [get("missing"), asked(None), asked(said("done")), asked(said("exit 2", error=True)), put("a")]
    page = visit(record(tmp_path / "run", document, calls, verdict="ask"))
    expect(page.locator("#rows .state")).to_have_text(["failed", "declined or unanswered", "ran", "failed", "ran"])
    for name, count in (("approved", "2"), ("failed", "2"), ("ran", "2"), ("open", "1")):
        expect(tile(page, name)).to_have_text(count)


def test_writes_are_listed_in_the_order_in_which_they_took_effect(visit, tmp_path):
    async def out_of_order(door):
        tickets = [await door.start(*put("a", text)) for text in ("first", "second")]
        for seq in (2, 1):
            await door.decide(seq, "approve")
            await tickets[seq - 1].done.wait()

    document = kv_policy()
    document["rules"][0]["disposition"] = "quarantine"
    page = visit(record(tmp_path / "run", document, [out_of_order], verdict=None))
    expect_listed(page, 2, 1)
    expect(page.locator("#rows .row").last).to_contain_text("took effect after #2")
    expect(opened(page, 1).locator(".line .code")).to_have_text(["second", "first"])


def test_a_rule_that_was_edited_has_a_row_for_each_disposition(visit, tmp_path):
    first = lines_of(record(tmp_path / "a", policy(rule("puts", tool="put")), [put("a")] * 3))
    then = lines_of(record(tmp_path / "b", policy(rule("puts", "deny", tool="put")), [put("b")]))
    reload = {"kind": "reload", "policy_hash": then[0]["provenance"]["policy_hash"], "policy": then[0]["policy"]}
    page = visit(forge(tmp_path / "run", [*first[:-1], reload, then[1] | {"seq": 4}]))
    expect(page.locator("#rules tr")).to_have_count(3)
    assert cells(page, "#rules") == [["puts allow", "3", "3", "–", "–", "–"], ["puts deny", "1", "–", "–", "1", "–"]]


def test_search_takes_text_as_it_is_shown(visit, tmp_path):
    calls = [("drop_table", {}, "db"), put("C:\\Users\\me"), put("k", 'say "hi"\nthere'), put("Ünï")]
    page = visit(record(tmp_path / "run", ALLOW, calls))
    for text, seq in (("db/drop_table", 1), ("C:\\Users", 2), ('say "hi"', 3), ("üNÏ", 4), ("#2", 2)):
        search(page, text)
        expect_listed(page, seq)


def test_a_mark_in_the_timeline_opens_its_own_call_also_by_keyboard(visit, tmp_path):
    calls = [("drop", {}) if n == 333 else put(n) for n in range(1, 601)]
    page = visit(record(tmp_path / "run", policy(rule("no", "deny", tool="drop"), default="allow"), calls))
    page.locator("#timeline i.refused").click()
    expect(page.locator("#entry .id")).to_have_text("#333")
    expect(page.locator("#rows [aria-current=true] .seq")).to_have_text("#333")
    page.locator("#timeline button").last.focus()
    page.keyboard.press("Home")
    page.keyboard.press("Enter")
    expect(page.locator("#entry .id")).to_have_text("#1")
    page.keyboard.press("j")
    expect(page.locator("#entry .id")).to_have_text("#2")


@pytest.mark.parametrize(("flags", "words"), [(["--writes-only"], "reads"), (["--summary"], "all calls")])
def test_a_partial_page_says_so(visit, flags, words):
    expect(visit(EVERY_KIND, *flags).locator("#notes")).to_contain_text(f"partial: it leaves out {words}.")


def test_a_crash_that_was_resumed_leaves_a_note(tmp_path, monkeypatch):
    def notes():
        gate.wardn("report", "--html", "page.html")
        *_, last = re.findall(r'<script type="application/json">(.*)</script>', (tmp_path / "page.html").read_text())
        return json.loads(last)["notes"]

    with Served(tmp_path, {"idle": {"command": sys.executable, "args": ["-c", "input()"]}}) as gate:
        gate.stop()
        gate.start().stop()
        assert notes() == []
        gate.start().kill()
        gate.start().stop()
        assert ["crashed or was killed" in note for note in eventually(notes)] == [True]


def test_markup_escapes_and_secrets_stay_harmless(visit, tmp_path):
    document = policy(rule("ask", "quarantine", reason=HOSTILE), budget={"per_agent": {"max_calls": 5}})
    call = {"tool": HOSTILE, "args": {HOSTILE: HOSTILE, "say": SECRET}, "server": HOSTILE, "agent": HOSTILE}
    page = visit(record(tmp_path / "<img src=x>.jsonl", document, [call], run_id=HOSTILE + "{{script}}"))
    opened(page, 1)
    for place in ("#scope", "figure >> nth=0", "#rows", "#entry"):
        expect(page.locator(place)).to_contain_text("</script><script>window.hit=1</script><img src=x")
    assert page.evaluate("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 1]
    shown = page.evaluate("document.body.textContent + [...document.querySelectorAll('[title]')].map(n => n.title)")
    assert not set(shown) & set("\x1b\x07\x9b\u202e") and SECRET not in (tmp_path / "page.html").read_text()


def test_at_phone_width_a_call_covers_the_list_until_back(visit):
    page = visit(EVERY_KIND)
    page.set_viewport_size({"width": 360, "height": 700})
    assert opened(page, 5).bounding_box()["width"] == 360 and fits(page)
    page.evaluate("history.back()")
    expect(page.locator("#entry")).to_be_hidden()


@pytest.mark.parametrize(
    ("host", "edits", "held"),
    [
        ("claude", ["shop/src/cart.py", "shop/src/test_cart.py"], "declined or unanswered"),
        ("codex", ["src/cart.py, src/test_cart.py"], "approved by trial (name only given)"),
        ("gemini", ["src/cart.py", "src/test_cart.py"], "approved by trial (name only given)"),
    ],
)
def test_a_real_agents_session_on_a_phone_and_on_paper(visit, host, edits, held):
    page = visit(SESSIONS / f"{host}.jsonl")
    page.set_viewport_size({"width": 360, "height": 700})
    titles = ["git status --short", "src/cart.py", *edits, "ls missing-folder", "cat deploy.txt", "touch denied.txt"]
    titles += ["touch held.txt", "are rounded.", "git diff --stat"]
    expect(page.locator("#rows .title")).to_contain_text(titles)
    rows = page.locator("#rows .row")
    expect(rows.filter(has_text="missing-folder").locator(".state")).to_have_text("failed")
    expect(rows.filter(has_text="held.txt")).to_contain_text(held)
    paper = " ".join(printed(page).split())
    assert fits(page) and [text for text in [*titles, held] if text not in paper] == []
    for seq, text in ((3, "src/cart.py"), (3 + len(edits), "No such file"), (4 + len(edits), "DEPLOY_TOKEN=[masked:")):
        expect(opened(page, seq)).to_contain_text(text)
        assert fits(page)
        page.get_by_label("Close").click()


def test_a_run_with_no_calls(visit, tmp_path):
    expect(visit(record(tmp_path / "run", policy(), [])).locator("#rows")).to_have_text("No calls to show.")


@functools.cache
def long_page(base):
    """Made once, for both browsers."""
    (folder := base / "long").mkdir()
    header, attempt, _ = lines_of(record(folder / "run", ALLOW, [("get", {})]))[:3]
    calls = (attempt | {"seq": n, "server": f"s{n % 3}", "args": {"key": f"k{n}."}} for n in range(1, 100_001))
    command("report", "--ledger", forge(folder / "run", [header, *calls]), "--html", folder / "page.html")
    return (folder / "page.html").as_uri()


def test_100_000_calls(tab, tmp_path_factory):
    page = tab
    page.goto(long_page(tmp_path_factory.getbasetemp()))
    expect(page.locator("#count")).to_have_text("1–100 of 100,000 calls")
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    page.get_by_label("Next page").click()
    expect(seqs(page).first).to_have_text("#101")
    search(page, "k77777.")
    expect_listed(page, 77777)


def test_the_page_is_private_and_never_replaces_a_ledger(tmp_path):
    ledger = shutil.copy(EVERY_KIND, tmp_path)
    assert "is a ledger" in command("report", "--ledger", ledger, "--html", ledger, expect=2)
    command("report", "--ledger", ledger, "--html", tmp_path / "new" / "page.html")
    assert (tmp_path / "new" / "page.html").stat().st_mode & 0o777 == 0o600
