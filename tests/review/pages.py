"""The review page in a real Chromium. Import the fixtures into a test module."""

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


def told(page, words):
    expect(page.locator("#toast")).to_contain_text(words)
