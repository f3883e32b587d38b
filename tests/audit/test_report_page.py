"""`wardn report --html`, in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.audit.ledgers import EVERY_KIND, HOSTILE, command, forge, lines_of, record
from tests.support.browser import browser as browser
from tests.support.policies import policy, rule


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a ledger's page, and fails the test if it has an error or asks for any other file."""
    page, faults, file = browser.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: note.type == "error" and faults.append(note.text))
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))

    def visit(ledger, *flags):
        command("report", "--ledger", ledger, "--html", file, *flags)
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert not faults


def listed(page):
    return page.locator("#rows .row > :first-child")


def test_totals_budgets_lanes_and_rules(visit):
    page = visit(EVERY_KIND)
    expect(page.locator(".tiles b")).to_have_text(["18", "6", "7", "2", "4", "6.5"])
    expect(page.locator("figure.spent figcaption")).to_have_text("max_spend per 1d 4 of 4")
    expect(page.locator(".lane span")).to_have_text(["host", "s"])
    expect(page.locator("#rules tr.quiet")).to_contain_text("unused")
    expect(page.locator("#events li")).to_have_count(6)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_filters(visit):
    page = visit(EVERY_KIND)
    page.get_by_label("decision", exact=True).select_option("refused")
    expect(listed(page)).to_have_text(["7", "9", "15", "18"])
    page.get_by_label("no reads").check()
    expect(listed(page)).to_have_text(["7", "15", "18"])
    page.locator("#rules").get_by_role("button", name="drops").click()
    expect(listed(page)).to_have_text(["3", "5"])
    page.get_by_label("Search").fill("STILL needed")
    expect(page.locator("#detail")).to_contain_text("deny (by reviewer): still needed")
    page.get_by_role("button", name="Reset").click()
    page.get_by_label("server", exact=True).select_option("host")
    expect(page.locator("#detail")).to_contain_text("a.txt")  # a late result joins its call


def test_the_timeline_finds_a_call_and_zooms(visit):
    page = visit(EVERY_KIND)
    lane = page.locator(".lane canvas").last
    step = lane.bounding_box()["width"] / 18
    lane.click(position={"x": 6.5 * step, "y": 10})
    expect(page.locator("#detail dt").first).to_have_text("seq 7")
    lane.drag_to(lane, source_position={"x": 2.5 * step, "y": 10}, target_position={"x": 4.5 * step, "y": 10})
    expect(listed(page)).to_have_text(["3", "4", "5"])


def test_markup_and_escapes_stay_text(visit, tmp_path):
    document = policy(rule("ask", "quarantine", reason=HOSTILE), budget={"per_agent": {"max_calls": 5}})
    call = {"tool": HOSTILE, "args": {HOSTILE: HOSTILE, "say": HOSTILE}, "server": HOSTILE, "agent": HOSTILE}
    page = visit(record(tmp_path / "<img src=x>.jsonl", document, [call], run_id=HOSTILE))
    for place in ("h1", "figure >> nth=0", ".lane", "#rows", "#detail", "#rules"):
        expect(page.locator(place)).to_contain_text("</script><script>window.hit=1</script><img src=x")
    expect(page.locator("#detail")).to_contain_text("{{7*7}}\\x1b[2J")
    assert page.evaluate("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 1]
    assert not set(page.content()) & set("\x1b\x07\x9b\u202e")


def test_a_row_starts_with_the_path(visit, tmp_path):
    ledger = record(tmp_path / "run", policy(), [("write", {"content": "x" * 5000, "path": "a.txt"})])
    expect(visit(ledger).locator("#rows .args")).to_contain_text('{"path":"a.txt","content":"xxx')


def test_a_run_with_no_calls(visit, tmp_path):
    expect(visit(record(tmp_path / "run", policy(), [])).locator("#rows")).to_have_text("No calls to show.")


def test_100_000_calls(visit, tmp_path):
    header, attempt, _ = lines_of(record(tmp_path / "run", policy(default="allow"), [("get", {})]))[:3]
    calls = (attempt | {"seq": n, "server": f"s{n % 3}", "args": {"key": f"k{n}."}} for n in range(1, 100_001))
    page = visit(forge(tmp_path / "run", [header, *calls]))
    expect(page.locator("#count")).to_have_text("100,000 of 100,000")
    assert page.evaluate("document.querySelectorAll('*').length") < 500
    page.locator("#list").evaluate("list => list.scrollTop = list.scrollHeight")
    expect(listed(page).last).to_have_text("100000")
    page.locator("#list").press("Home")
    page.locator("#list").press("ArrowDown")
    expect(page.locator("#detail dt").first).to_have_text("seq 2")
    page.get_by_label("Search").fill("k77777.")
    expect(listed(page)).to_have_text(["77777"])


def test_the_page_is_private_and_never_replaces_a_ledger(tmp_path):
    ledger = shutil.copy(EVERY_KIND, tmp_path)
    assert "is a ledger" in command("report", "--ledger", ledger, "--html", ledger, expect=2)
    command("report", "--ledger", ledger, "--html", tmp_path / "new" / "page.html")
    assert (tmp_path / "new" / "page.html").stat().st_mode & 0o777 == 0o600
