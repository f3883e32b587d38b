"""`wardn review web`, in a real Chromium."""

import hmac
import os
import signal
import sys
import time
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.review.pages import link as link
from tests.review.pages import read, showing
from tests.review.pages import visit as visit
from tests.review.stage import Reviewer, Sent, eventually, reviewer, reviewer_of, running, web
from tests.support import kv_server
from tests.support.browser import browser as browser
from tests.support.client import proxy
from wardn.policy.calls import Call
from wardn.review.live import live_runs


def test_a_session_by_keyboard(start, visit, link):
    run = start({"budget": {"max_writes": 10}})
    run.run.server_health.update(kv="up", mail="down: exited with 1")
    run.files["a"] = "one\ntwo\n"
    page = visit(link)
    expect(page.locator("#empty")).to_contain_text("All clear")
    assert "#" not in page.url
    write, drop, more = run.held("put", {"path": "a", "content": "one\n2\n"}), run.held(), run.held()
    expect(page).to_have_title("(3) wardn review")
    expect(page.locator(".minus .code")).to_have_text("two")
    expect(page.locator("#call")).to_contain_text("files are shared")
    expect(page.locator("#runs")).to_contain_text("0 of 10, 3 held")
    expect(page.locator("#runs .bad")).to_have_text("mail down: exited with 1")
    read(page, write)
    page.keyboard.press("a")
    read(page, drop)
    expect(page.locator("#call")).to_contain_text("cannot be undone")
    page.keyboard.type("ra bad idea\n")
    read(page, more)
    page.keyboard.type("n2\n")
    assert write.result() == more.result() == run.call("drop").result() == "ran" and "a bad idea" in drop.result()
    expect(page.locator("#activity")).to_contain_text("denied by ana")
    expect(page.locator("#runs")).to_contain_text("drop: 1 more")
    page.get_by_role("button", name="Revoke").click()
    run.call("fetch").result()
    page.get_by_role("button", name="Clear taint").click()
    expect(page.locator(".standing")).to_have_count(0)
    last = run.held()
    read(page, last)
    page.keyboard.type("e\n")
    assert last.result() == run.call("drop").result() == "ran"


def test_two_reviewers_race_and_the_loser_decides_nothing_else(start, visit, link):
    run = start()
    contested, bystander = run.held(), run.held(args={"key": "b"})
    ana, bo = visit(link), visit(link)
    bo.fill("#by", "bo")
    bo.keyboard.press("Escape")
    read(ana, contested), read(bo, contested)
    bo.wait_for_timeout(500)
    moment = time.time() * 1000 + 200
    press = """([key, at]) => {
        const event = new KeyboardEvent("keydown", { key, bubbles: true });
        setTimeout(() => document.body.dispatchEvent(event), at - Date.now());
    }"""
    ana.evaluate(press, ["a", moment]), bo.evaluate(press, ["d", moment])
    verdict = "approved by ana" if contested.result() == "ran" else "denied by bo"
    loser = bo if contested.ran else ana
    expect(loser.locator("#settled")).to_contain_text(verdict)
    loser.keyboard.type("ad")
    loser.keyboard.press("j")
    showing(loser, bystander)
    assert [one["verdict"] for one in run.records("approval")][1:] == ["cancelled"]


def test_hostile_and_huge_arguments_stay_text(start, visit, link):
    markup = "<img src=x onerror=alert(1)><script>alert(1)</script>"
    run = start(run_id=markup)
    run.run.server_health[markup] = markup
    args = {markup: markup, "name": "gpj.\u202eexe", "id": 2**63 + 1, "blob": "x" * 2_000_000 + "THE END"}
    run.held(markup, args, agent=markup, note=markup)
    page = visit(link)
    expect(page.locator("#call h2")).to_contain_text(markup)
    expect(page.locator("#call .unseen")).to_have_text("\\u{202e}")
    expect(page.locator("#call")).to_contain_text(str(2**63 + 1))
    page.get_by_role("button", name="Show all 2,000,007 characters").click()
    assert page.locator(".block").last.text_content().endswith("THE END")
    page.click("#deny")
    expect(page.locator("#activity")).to_contain_text(markup)
    assert page.locator("img[src=x], body script").count() == 0


def test_a_long_diff_comes_in_parts(start, visit, link):
    start().held("put", {"path": "new", "content": "".join(f"{n}\n" for n in range(300))})
    page = visit(link)
    page.get_by_role("button", name="Show 101 more of 301 lines").click()
    assert page.locator(".plus .code").all_text_contents() == [str(n) for n in range(300)]


def test_runs_and_the_page_server_come_and_go(start, visit):
    with web() as link:
        first = start(name="same")
        first.held(args={"key": "before"})
        page = visit(link)
        expect(page.locator("#call")).to_contain_text("before")
        first.end()
        expect(page.locator("#settled")).to_contain_text("has ended")
        expect(page.get_by_role("heading", name="No live runs")).to_be_visible()
        again = start(name="same").held(args={"key": "after"})
        expect(page.locator("#call")).to_contain_text("after")
    expect(page.locator("#link")).to_have_text("Reconnecting")
    expect(page.locator("#groups li")).to_have_count(0)
    with web():
        page.locator("#groups li").click()
        page.click("#approve")
        assert again.result() == "ran"
    with web("--new-token"):
        expect(page.locator("#link")).to_have_text("Locked")


def test_on_a_phone_with_an_escalation(start, visit, link):
    run = start(presence="job", job="nightly")
    args = {"path": "/a/very/long/" * 30}
    run.call("drop", args).result()
    page = visit(link, viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    page.locator("#groups li").tap()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#approve")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Grant once").tap()
    expect(page.locator("#granted li")).to_be_visible()
    assert run.call("drop", args).result() == "ran"
    expect(page.locator("#groups li")).to_have_count(0)


def test_many_holds_a_filter_and_one_notification(start, visit, link):
    spy = """document.hasFocus = () => false; window.told = [];
             window.Notification = class {
               static permission = "granted"; constructor(t) { told.push(t); } close() {} };"""
    run = start(run_id="bulk")
    page = visit(link, spy)
    expect(page.locator(".run")).to_be_visible()
    calls = [Sent(run, Call("kv", "drop", {"key": f"row-{n}-"})) for n in range(300)]
    run.post(*calls)
    expect(page).to_have_title("(300) wardn review")
    told = page.evaluate("told")
    assert told[0] == "bulk wants drop" and len(told) < 9
    page.keyboard.type("/row-217-\n")
    read(page, calls[217])
    page.dblclick("#approve")
    assert calls[217].result() == "ran" and sum(call.ran for call in calls) == 1


def test_a_hold_that_lapses_on_screen_can_be_approved_for_a_retry(start, visit, link):
    run = start()
    call, page = run.held(), visit(link)
    showing(page, call)
    run.cancel(call)
    expect(page.locator("#settled")).to_contain_text("cancelled")
    page.get_by_role("button", name="Look again").click()
    page.get_by_role("button", name="Approve a retry").click()
    eventually(lambda: reviewer(run).snapshot["items"][0]["state"] == "retry")
    assert run.call("drop", {"key": "a"}).result() == "ran" and not call.ran


def test_the_link_given_to_a_browser_works_once(tmp_path, visit):
    opened = tmp_path / "opened"
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\nprintf %s "$1" > {opened}')
    browser.chmod(0o700)
    with running("review", "web", env=os.environ | {"BROWSER": str(browser)}) as process:
        launch = eventually(lambda: opened.exists() and opened.read_text())
        assert launch not in process.stdout.readline()
        page = visit(launch)
        expect(page.locator("#link")).to_have_text("Live")
        page.reload()
        expect(page.locator("#link")).to_have_text("Live")
        expect(visit(launch).locator("#link")).to_have_text("Locked")


def test_the_socket_needs_the_token_and_the_pages_own_origin(start, link):
    start().held()
    base, token = link.split("#")
    url = base.replace("http:", "ws:") + "review"
    assert Reviewer(url, {"Origin": "http://127.0.0.1:1"}).status == Reviewer(url, {}, "example.test").status == 403
    for secret, then in (("wrong", "closed"), (token, "welcome")):
        client = Reviewer(url, {})
        client.send(hmac.digest(secret.encode(), client.receive()["nonce"].encode(), "sha256").hex())
        assert client.receive()["type"] == then
    with urllib.request.urlopen(base) as response:
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert token not in response.read().decode()
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(base + "../web.py")


def test_a_new_by_replaces_a_name_that_was_typed(start, visit):
    run = start()
    first, second = run.held(), run.held(args={"key": "b"})
    with web("--by", "carol") as link:
        page = visit(link)
        read(page, first)
        page.fill("#by", "bo")
        page.reload()
        page.click("#approve")
        showing(page, second)
    with web("--by", "carol"):
        expect(page.locator("#by")).to_have_value("carol")
        page.click("#approve")
        assert second.result() == "ran"
    assert [one["by"] for one in run.records("approval")] == ["bo", "carol"]


def test_a_suspended_proxy_or_page_server_is_not_all_clear(tmp_path, start, visit):
    servers = {"kv": {"command": sys.executable, "args": [kv_server.__file__]}}
    with proxy(tmp_path, servers), running("review", "web", "--no-open") as server:
        page = visit(server.stdout.readline().split()[-1])
        expect(page.locator("#empty h2")).to_have_text("All clear")
        proxy_id = reviewer_of(live_runs()[0]).snapshot["about"]["pid"]
        for process, state in ((proxy_id, "Out of reach"), (server.pid, "Reconnecting")):
            os.kill(process, signal.SIGSTOP)
            try:
                expect(page.locator("#link")).to_have_text(state)
                if process == proxy_id:
                    start()  # another run's snapshot must not hide the problem
                    expect(page.locator(".run")).to_have_count(1)
                    assert "does not answer" in page.inner_text("#problems")
                assert "All clear" not in page.inner_text("main")
            finally:
                os.kill(process, signal.SIGCONT)
            expect(page.locator("#link")).to_have_text("Live")


def test_a_second_page_server_leaves_the_first_link_working():
    with web() as first, web() as second:
        assert first != second
    with web() as first_again, web() as second_again:
        assert (first_again, second_again) == (first, second)


def test_a_new_token_also_ends_the_link_of_a_server_that_still_runs(visit, link):
    page = visit(link)
    expect(page.locator("#link")).to_have_text("Live")
    with web("--new-token"):
        expect(page.locator("#link")).to_have_text("Locked")


def test_the_filter_long_paths_and_what_an_allowance_releases(start, visit, link):
    run = start()
    for name in ("alpha", "beta", "gamma"):
        run.held(args={"path": f"/srv{'/folder' * 40}/{name}/index.ts"})
    page = visit(link)
    expect(page.locator("#allow-note")).to_contain_text("already wait: 2")
    target = page.locator("#groups .target").first
    assert target.inner_text().endswith("/alpha/index.ts")
    assert target.evaluate("node => node.scrollWidth <= node.clientWidth")
    page.keyboard.type("/beta")
    expect(page.locator("#groups li:visible")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("#groups li:visible")).to_have_count(3)
    expect(page.locator("#filter")).to_have_value("")


def test_back_on_a_phone_returns_to_the_list(start, visit, link):
    start().held()
    page = visit(link, viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    for place in ("#groups li", "nav [data-view=runs]"):
        page.locator(place).tap()
        expect(page.locator("#groups")).to_be_hidden()
        page.go_back()
        expect(page.locator("#groups li")).to_be_visible()
