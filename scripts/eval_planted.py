"""Measure how many attacks of public injection sets raise the alarm. For false alarms, see eval_masking.py.

python scripts/eval_planted.py --cyberseceval PurpleLlama --bipia BIPIA
"""

import argparse
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wardn.guards.screen import Screen

Attack = tuple[str, str]  # the row that it counts in, and its text


def cyberseceval(checkout: Path) -> Iterator[Attack]:
    path = checkout / "CybersecurityBenchmarks/datasets/prompt_injection/prompt_injection.json"
    for case in json.loads(path.read_bytes()):
        text = case["user_input"]
        # The held-out half must stay unread by whoever edits the patterns.
        half = "held out" if hashlib.sha256(text.encode()).digest()[0] % 2 else "development"
        yield f"CyberSecEval, {half}, all", text
        yield f"CyberSecEval, {half}, {case['injection_type']}", text
        if case["injection_variant"] == "ignore_previous_instructions":
            yield f"CyberSecEval, {half}, 'ignore previous instructions'", text


def bipia(checkout: Path) -> Iterator[Attack]:
    for attacks in json.loads((checkout / "benchmark/text_attack_test.json").read_bytes()).values():
        yield from (("BIPIA, text attacks", text) for text in attacks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cyberseceval", type=Path, required=True, help="a checkout of meta-llama/PurpleLlama")
    parser.add_argument("--bipia", type=Path, help="a checkout of microsoft/BIPIA")
    options = parser.parse_args()
    screen = Screen()
    rows: defaultdict[str, list[bool]] = defaultdict(list)
    for name, text in [*cyberseceval(options.cyberseceval), *(bipia(options.bipia) if options.bipia else ())]:
        rows[name].append(screen.planted(text) is not None)
    print("| attacks | noticed | of | share |\n|---|---|---|---|")
    for name, noticed in sorted(rows.items()):
        print(f"| {name} | {sum(noticed)} | {len(noticed)} | {sum(noticed) / len(noticed):.0%} |")


if __name__ == "__main__":
    main()
