"""On the page, a key or click decides only the call that the reviewer was shown, as it was shown."""

import threading

import pytest
from playwright.sync_api import expect

from tests.review.pages import in_no_time, read, showing, told
from tests.review.pages import link as link
from tests.review.pages import visit as visit
from tests.review.stage import reviewer, web
from tests.support.browser import browser as browser


def holds(run, count):
    return [run.held(args={"key": str(n)}) for n in range(count)]


def states(run):
    return {item["id"]: item["state"] for item in reviewer(run).snapshot["items"]}


def centre(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("next_comes_later", [False, True])
def test_a_key_in_another_tab_does_not_land_on_the_next_call(start, visit, link, next_comes_later):
    run = start()
    first = holds(run, 1 if next_comes_later else 2)[0]
    other = visit(link)
    read(other, first)
    page = visit(link, beside=other)
    assert not other.evaluate("document.hasFocus()")
    page.click("#approve")
    expect(other.locator("#settled")).to_contain_text("q1: approved by ana")
    if next_comes_later:
        run.held()
    other.bring_to_front()
    other.wait_for_timeout(700)
    other.keyboard.press("a")
    told(other, "Nothing was decided")
    assert states(run) == {"q2": "open"}
    other.keyboard.press("j")
    expect(other.locator("#call .id")).to_have_text("q2")


def test_text_that_is_typed_decides_nothing(start, visit, link):
    run = start()
    lapsed, *_ = holds(run, 4)
    page = visit(link)
    read(page, lapsed)
    run.cancel(lapsed)
    expect(page.locator("#settled")).to_be_visible()
    page.keyboard.press("Enter")
    read(page, lapsed)
    page.keyboard.type("rbad path")
    expect(page.locator("#reason")).to_have_value("bad path")
    for opening in ("n", "the "):  # a key whose field this call lacks, and no key at all
        page.keyboard.press("Escape")
        page.keyboard.type(f"{opening}jade ")
        page.wait_for_timeout(600)
        page.keyboard.type("a day\n")
        told(page, "Keys are off")
    assert states(run) == {"q1": "cancelled", "q2": "open", "q3": "open", "q4": "open"}
    page.keyboard.press("Escape")
    page.keyboard.press("d")
    told(page, "q1 dismissed")


def test_a_reason_that_goes_on_after_enter_decides_nothing_more(start, visit, link):
    run = start()
    first, second = holds(run, 2)
    page = visit(link)
    read(page, first)
    page.keyboard.type("rno\n")
    read(page, second)
    with in_no_time(page):
        page.keyboard.type("and do not add data")
    told(page, "Keys are off")
    page.keyboard.press("Escape")
    page.keyboard.press("d")
    assert "verdict deny" in second.result() and not second.ran


def test_a_click_meant_for_grant_does_not_revoke_and_every_tab_sees_the_decision(start, visit, link):
    run = start(presence="job", job="nightly")
    run.call("drop").result()
    other = visit(link)
    expect(other.get_by_role("button", name="Grant once")).to_be_enabled()
    aims = centre(other, "#approve"), centre(other, "#deny")
    page = visit(link, beside=other)
    page.get_by_role("button", name="Grant once").click()
    expect(other.locator("#settled")).to_contain_text("e1: granted by ana")
    other.bring_to_front()
    other.wait_for_timeout(600)
    for aim in aims:
        other.mouse.click(*aim)
    told(other, "Nothing was decided")
    other.keyboard.press("Enter")
    expect(other.locator("#deny")).to_be_enabled()
    other.keyboard.press("Space")
    assert states(run) == {"e1": "granted"}
    page.reload()
    for tab in (page, other):
        expect(tab.locator("#activity li", has_text="granted by ana")).to_have_count(1)


def test_a_second_press_does_not_decide_the_next_call(start, visit, link):
    run = start()
    first, second, third, _ = holds(run, 4)
    page = visit(link)
    page.click("#approve")
    read(page, second)
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    with in_no_time(page) as pass_ms:
        page.keyboard.press("a")
        showing(page, third)
        for _ in range(7):
            pass_ms(90)
            page.keyboard.press("a")
    showing(page, third)
    assert first.result() == second.result() == "ran" and states(run) == {"q3": "open", "q4": "open"}


def test_a_reason_outlasts_a_restart_of_the_server_and_goes_to_its_own_call(start, visit):
    run = start()
    _, second = holds(run, 2)
    with web() as link:
        page = visit(link)
        page.locator("#groups li").last.click()
        page.keyboard.type("rkeep the ")
    expect(page.locator("#link")).to_have_text("Reconnecting")
    page.keyboard.type("old ")
    with web():
        read(page, second)
        page.keyboard.type("data\n")
        assert "keep the old data" in second.result() and states(run) == {"q1": "open"}


def test_a_diff_follows_its_file_and_has_to_be_looked_at_again(start, visit, link):
    run = start()
    run.files["a"] = "one\n"
    write = run.held("put", {"path": "a", "content": "two\n"})
    page = visit(link)
    read(page, write)
    run.files["a"] = "one\nprecious\n"
    expect(page.locator(".minus .code")).to_have_text(["one", "precious"])
    page.wait_for_timeout(600)
    page.keyboard.press("a")
    told(page, "q1 has changed")
    assert not write.ran
    page.keyboard.press("Enter")
    page.click("#approve")
    assert write.result() == "ran"


def test_revoke_works_while_the_agent_is_busy_and_not_when_it_has_just_moved(start, visit, link):
    run = start({"budget": {"max_writes": 1000}})
    for tool in ("drop", "send"):
        reviewer(run).ask("approve", run.held(tool).qid, allow=500)
    page, stop = visit(link), threading.Event()

    def write():
        while not stop.wait(0.05):
            run.call("send").result()

    expect(page.locator(".standing button").first).to_be_enabled()
    aim = centre(page, ".standing:has-text('drop') button")
    (agent := threading.Thread(target=write)).start()
    try:
        page.mouse.move(*aim)
        page.mouse.down()
        page.wait_for_timeout(600)
        with in_no_time(page):
            page.mouse.up()
            expect(page.locator(".standing")).to_have_count(1)
            page.mouse.click(*aim)
        told(page, "Nothing was done")
    finally:
        stop.set()
        agent.join()
    assert [one["tool"] for one in reviewer(run).snapshot["status"]["allowances"]] == ["send"]


def test_twins_show_as_such_and_a_diff_that_has_just_gone_stale_is_not_approved(start, visit, link):
    run = start()
    run.files["a"] = "one\n"
    first, twin = (run.held("put", {"path": "a", "content": "two\n"}) for _ in range(2))
    page = visit(link)
    expect(page.locator("#groups .twin")).to_have_count(2)
    read(page, first)
    run.files["a"] = "precious\n"
    page.keyboard.press("a")
    told(page, "has changed")
    page.get_by_role("button", name="Look again").click()
    expect(page.locator(".minus .code")).to_have_text("precious")
    page.click("#approve")
    assert first.result() == twin.result() == "ran" and first.ran and not twin.ran
