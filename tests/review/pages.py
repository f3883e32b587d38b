"""The review page in a real Chromium. Import the fixtures into a test module."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.review.stage import web


@pytest.fixture
def visit(browser):
    """Opens pages, and fails the test if any has an error or asks for anything from elsewhere."""
    contexts, faults = [], []

    def visit(url, script="", beside=None, **options):
        if not beside:
            contexts.append(browser.new_context(**options))
        page = (beside.context if beside else contexts[-1]).new_page()
        page.add_init_script(script)
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda note: note.type == "error" and "WebSocket" not in note.text and faults.append(note.text)
        )
        page.on("request", lambda sent: sent.url.startswith(url.split("#")[0]) or faults.append(sent.url))
        page.goto(url)
        # Playwright would otherwise tell every tab that it has the focus.
        page.context.new_cdp_session(page).send("Emulation.setFocusEmulationEnabled", {"enabled": False})
        page.bring_to_front()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def link():
    with web("--by", "ana") as link:
        yield link


def showing(page, call):
    expect(page.locator("#call .id")).to_have_text(call.qid)


def read(page, call):
    """Look at a call for as long as it takes before it can be decided."""
    showing(page, call)
    expect(page.locator("#approve")).to_be_enabled()


@contextlib.contextmanager
def in_no_time(page):
    """What the reviewer does in here takes no time for the page, however slow the machine is.

    Yields a function that moves the page's clock on, by milliseconds.
    """
    page.evaluate("""() => {
        const timers = [], { setTimeout: set, clearTimeout: clear } = window;
        window.stoppedAt = performance.now();
        performance.now = () => stoppedAt;
        window.setTimeout = (...timer) => -timers.push(timer);
        window.clearTimeout = (id) => (id < 0 ? delete timers[-id - 1] : clear(id));
        window.goOn = () => {
            delete performance.now;
            Object.assign(window, { setTimeout: set, clearTimeout: clear });
            timers.forEach((timer) => set(...timer));
        };
    }""")
    yield lambda ms: page.evaluate(f"stoppedAt += {ms}")
    page.evaluate("goOn()")


def told(page, words):
    expect(page.locator("#toast")).to_contain_text(words)
