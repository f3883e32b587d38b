"""Runs to look back on, and ways to read the History view."""

import contextlib
import subprocess
import time
from datetime import datetime, timedelta
from unittest import mock

from playwright.sync_api import expect

from tests.hooks.agent import Agent


def last_tuesday(hour, minute=0):
    """Never today, since the hour may be yet to come."""
    now = datetime.now()
    day = now - timedelta((now.weekday() - 2) % 7 + 1)
    return day.replace(hour=hour, minute=minute, second=0, microsecond=0).timestamp()


@contextlib.contextmanager
def wall_clock(start):
    """Yields a function that makes a step for `record`, which sets the time of the calls after it."""
    now = [start]

    def at(moment):
        async def step(door):
            now[0] = moment

        return step

    with mock.patch.object(time, "time", lambda: now[0]):
        yield at


class Session(Agent):
    """A coding agent in a repository, whose commands really run."""

    def __init__(self, folder, files, **options):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
        super().__init__(folder, ledger=None, **options)

    def run(self, command):
        assert self.shell(command, tool_use_id=command) == ""
        done = subprocess.run(["bash", "-c", command], cwd=self.folder, capture_output=True, text=True)
        self.ran(command, {"stdout": done.stdout, "stderr": done.stderr}, tool_use_id=command)


def seqs(page):
    return page.locator("#rows .seq")


def expect_listed(page, *numbers):
    expect(seqs(page)).to_have_text([f"#{number}" for number in numbers])


def opened(page, seq):
    page.locator(f'#rows .row[data-key$=":{seq}"]').click()
    expect(page.locator("#entry .id")).to_have_text(f"#{seq}")
    return page.locator("#entry")


def tile(page, name):
    return page.locator(f"#tiles .{name} b")


def fits(page):
    """Whether nothing reaches past the screen's right edge."""
    widths = "[document.documentElement, ...document.querySelectorAll('#history, #entry')]"
    return page.evaluate(f"{widths}.every(node => node.scrollWidth <= innerWidth)")
