"""Measure masking on folders of real files: what is masked, how often a scan flags clean text, and how fast it all is.

python scripts/eval_masking.py ~/src/okhttp ~/src/caddy --show
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from wardn.guards.placeholders import restore
from wardn.guards.screen import PLANTED, SECRET, Screen

SKIPPED_FOLDERS = {".git", "__pycache__"}
START = (
    "import msgspec, time; start = time.process_time(); from wardn.guards.screen import Screen; Screen();"
    "print(time.process_time() - start)"
)
TEST_MARKS = ("test", "spec", "fixture", "mock")


def texts(folder: Path) -> Iterator[tuple[Path, str]]:
    """Every UTF-8 text file under the folder."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and SKIPPED_FOLDERS.isdisjoint(path.parts):
            try:
                text = path.read_bytes().decode()
            except UnicodeDecodeError:
                continue
            if "\0" not in text:
                yield path.relative_to(folder), text


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def as_result(text: str) -> bytes:
    return msgspec.json.encode({"content": [{"type": "text", "text": text}]})


def count(screen: Screen, path: Path, text: str, show: bool) -> Counter[str]:
    flags, masking = screen.sniff(as_result(text)), screen.masking(1)
    masked, alarm = masking.mask(text), screen.planted(text)
    needed = SECRET * bool(masking.found) | PLANTED * bool(alarm)
    if restore(masked, masking.found) != text or needed & ~flags:
        raise SystemExit(f"{path}: the round trip or the scan of undecoded JSON is wrong")
    is_test = any(mark in str(path).lower() for mark in TEST_MARKS)
    if show:
        for placeholder, secret in masking.found.items():
            lead = masked[: masked.index(placeholder)].rpartition("\n")[2][-50:].lstrip()
            print(f"  {'test' if is_test else 'MASK'} {path.name}: {lead}«{secret[:50]!r}»")
        if alarm:
            print(f"  ALARM {path}: {alarm}")
    return Counter(
        files=1,
        bytes=len(text.encode()),
        masked=int(bool(masking.found) and not is_test),
        tests=int(bool(masking.found) and is_test),
        alarms=int(bool(alarm)),
        needless=int(bool(flags & (SECRET | PLANTED) & ~needed)),
    )


def measure(screen: Screen, folder: Path, show: bool) -> Counter[str]:
    files = dict(texts(folder))
    totals = sum((count(screen, path, text, show) for path, text in files.items()), Counter())
    joined = "\n".join(files.values())
    for start in range(0, len(joined), 1_000_000):  # speed is measured on results of about 1 MB
        text = joined[start : start + 1_000_000]
        totals["sniff"] += round(best_seconds(partial(screen.sniff, as_result(text))) * 1e9)
        totals["mask"] += round(best_seconds(lambda text=text: screen.masking(1).mask(text)) * 1e9)
    return totals


def row(name: str, totals: Counter[str]) -> str:
    size = totals["bytes"]
    counts = " | ".join(str(totals[key]) for key in ("files", "masked", "tests", "alarms", "needless"))
    return f"| {name} | {size / 1e6:.1f} | {counts} | {totals['sniff'] / size:.2f} | {totals['mask'] / size:.2f} |"


def print_fixed_costs(screen: Screen) -> None:
    small = as_result("The quick brown fox jumps over the lazy dog now and then. " * 3)
    print(
        f"sniff, {len(small)} bytes: {best_seconds(lambda: [screen.sniff(small) for _ in range(10_000)]) * 100:.1f} µs"
    )
    rows = [
        {"id": n, "name": f"item {n}", "tags": ["a", "b"], "url": f"https://example.com/{n}"} for n in range(12_500)
    ]
    rows[6000] = {"password": "Tr0ub" + "4dor"}
    print(f"mask, 1 MB of JSON rows, one secret: {best_seconds(lambda: screen.masking(1).mask(rows)) * 1e3:.1f} ms")
    starts = (float(subprocess.check_output([sys.executable, "-c", START])) for _ in range(7))
    print(f"import and build: {min(starts) * 1e3:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print what is masked, in the clear")
    options = parser.parse_args()
    screen = Screen()
    results = {folder.name: measure(screen, folder, options.show) for folder in options.folders}
    print("| folder | MB | files | masked | masked tests | alarms | needless flags | sniff ms/MB | mask ms/MB |")
    print("|---" * 9 + "|")
    for name, totals in {**results, "all": sum(results.values(), Counter())}.items():
        print(row(name, totals))
    print_fixed_costs(screen)


if __name__ == "__main__":
    main()
