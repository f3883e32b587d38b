"""Runs to look back on, and ways to read the History view."""

import contextlib
import io
import json
import shutil
import subprocess
import time
from datetime import datetime, timedelta
from unittest import mock

from playwright.sync_api import expect
from pypdf import PdfReader

from tests.audit.ledgers import FIXTURES
from tests.hooks.agent import Agent
from wardn.ledger import runs

# Ledgers of the real Claude Code, Codex and Gemini CLI, at one task with a scripted model. Only the folder is changed.
SESSIONS = FIXTURES / "sessions"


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


def on_record(ledger, folder, door):
    """A copy, as a run of this machine that began a minute ago. Returns its key."""
    copy, start, times = folder / ledger.name, time.time() - 60, ledger.with_suffix(".jsonl.times")
    shutil.copy(ledger, copy)
    if times.exists():
        moments = [json.loads(line) for line in times.read_text().splitlines()]
        moved = (each | {"at": each["at"] - moments[0]["at"] + start} for each in moments)
        (folder / times.name).write_text("".join(json.dumps(each) + "\n" for each in moved))
    with wall_clock(start):
        key = runs.started(copy, door, resumed=False)
    runs.ended(key, copy)
    return key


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


def printed(page):
    """The text on A4 paper. Playwright sends Firefox inches, which that reads as centimetres."""
    unit = "in" if page.context.browser.browser_type.name == "firefox" else "cm"
    sheets = PdfReader(io.BytesIO(page.pdf(width=f"21{unit}", height=f"29.7{unit}"))).pages
    return "\n".join(sheet.extract_text() for sheet in sheets)
