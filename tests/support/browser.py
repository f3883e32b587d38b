"""A real Chromium and Firefox. Import the fixtures into a test module."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


def _launch(playwright, name):
    programs = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
    if not (program := next(filter(None, map(shutil.which, programs[name])), None)):
        pytest.skip(f"needs {name} on PATH")
    if name == "firefox":  # this channel drives an ordinary Firefox, over WebDriver BiDi
        uncached = {"browser.sessionhistory.max_total_viewers": 0}  # Playwright loses a page that Back takes from there
        return playwright.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=uncached)
    return playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield _launch(playwright, "chromium")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def each_browser(request):
    with sync_playwright() as playwright:
        yield _launch(playwright, request.param)


@pytest.fixture(scope="module")
def shared_tab(each_browser):
    """One for all of a module's tests, since each new one starts a process. With it comes the list of its faults."""
    page, faults = each_browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: note.type == "error" and "WebSocket" not in note.text and faults.append(note.text))
    own = ("file:", "data:", "http://127.0.0.1:", "ws://127.0.0.1:")
    page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
    return page, faults


@pytest.fixture
def tab(shared_tab):
    """A blank page, which fails the test if it has an error or asks another origin for anything."""
    page, faults = shared_tab
    faults.clear()
    page.set_viewport_size({"width": 1400, "height": 900})
    yield page
    page.goto("about:blank")
    assert not faults
