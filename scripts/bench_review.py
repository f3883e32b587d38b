"""Measure the review page: how soon a hold shows, and how the page responds with many holds open.

python scripts/bench_review.py --holds 1000

A real `wardn proxy`, `wardn review web` and Chromium (from PATH) take part. A hold's time runs from just before the
client writes its call to the proxy until the browser has produced the first frame with the call's row.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.review.stage import web
from tests.support import kv_server
from tests.support.client import Client, allow_all, proxy
from tests.support.command import wardn

# Notes when the frame after each change to the waiting list, and after each key, is done.
PROBE = """
const afterFrame = (note) => requestAnimationFrame(() => setTimeout(() => note(Date.now())));
window.frames_ = {};
window.keys_ = [];
new MutationObserver(() => {
  const rows = document.querySelector("#waiting ul").childElementCount;
  afterFrame((at) => (frames_[rows] ??= at));
}).observe(document.querySelector("#waiting ul"), { childList: true });
addEventListener("keydown", () => {
  const pressed = Date.now();
  afterFrame((at) => keys_.push(at - pressed));
}, true);
"""


def until_rows(page: Page, rows: int, action) -> float:
    """Milliseconds from `action` to a frame that lists this many calls."""
    page.evaluate("frames_ = {}")
    began = time.time()
    action()
    time.sleep(0.15)  # asking the browser any sooner would compete with it
    while (shown := page.evaluate(f"frames_[{rows}]")) is None:
        time.sleep(0.05)
    return shown - began * 1000


def report(what: str, times: list[float]) -> None:
    spread = f"median {statistics.median(times):6.0f} ms   worst {max(times):6.0f} ms   n={len(times)}"
    print(f"{what:48}{spread if len(times) > 1 else f'       {times[0]:6.0f} ms'}", flush=True)


def one_by_one(page: Page, client: Client, already: int, rounds: int) -> None:
    shows, goes = [], []
    for _ in range(rounds):
        shows.append(until_rows(page, already + 1, lambda: client.begin("drop", key=str(time.time()))))
        page.wait_for_selector("#approve[aria-disabled=false]")
        goes.append(until_rows(page, already, lambda: page.keyboard.press("a")))
    report(f"a hold shows, {already} already open", shows)
    report(f"approving clears its row, {already} stay open", goes)


def timed(action) -> list[float]:
    began = time.perf_counter()
    action()
    return [(time.perf_counter() - began) * 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--holds", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    servers = {"kv": {"command": sys.executable, "args": [kv_server.__file__]}}
    policy = allow_all({"match": {"tool": "drop"}, "disposition": "quarantine"}, approval_timeout_s=3600)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ["WARDN_HOME"] = f"{folder}/state"
        with proxy(Path(folder), servers, policy=policy) as client, web("--by", "bench") as link:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(link)
            page.wait_for_selector(".run")
            page.evaluate(PROBE)
            one_by_one(page, client, 0, options.rounds)

            def burst() -> None:
                for n in range(options.holds):
                    client.begin("drop", key=f"row-{n}")

            report(f"a burst of {options.holds} holds shows", [until_rows(page, options.holds, burst)])
            one_by_one(page, client, options.holds, options.rounds)
            page.evaluate("keys_ = []")
            for _ in range(options.rounds):
                page.keyboard.press("j")
                time.sleep(0.1)
            report("moving to the next call", page.evaluate("keys_"))
            report("loading the page afresh", timed(lambda: (page.reload(), page.wait_for_selector("#call .id"))))
            report("wardn review list", timed(lambda: wardn("review", "list")))


if __name__ == "__main__":
    main()
