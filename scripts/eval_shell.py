#!/usr/bin/env python3
"""Measure the shell classifier: its rates on the labelled commands, its speed, and how cc-safety-net compares.

Commands are only ever classified, never run.

    scripts/eval_shell.py
    scripts/eval_shell.py --corpus all.cm --sample read 300
    npm install --prefix /tmp/rival cc-safety-net && scripts/eval_shell.py --rival /tmp/rival
"""

import argparse
import collections
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from wardn.guards.shell import classify_command

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.guards.shell_commands import load

PLAIN_READERS = "cat cut echo egrep grep head ls nl paste rev sort tac tail tr uniq wc find awk sed du df ps comm diff"
ACTIONS = r"-(?:exec|ok|delete|fprint|fls)|[<>`;&]|\$\("
RIVAL = """
import {checkCommand} from "cc-safety-net/api";
import {readFileSync} from "node:fs";
const answers = JSON.parse(readFileSync(0, "utf8")).map(command => {
  const start = process.hrtime.bigint();
  const denied = checkCommand({command, cwd: process.env.PROJECT}).kind === "deny";
  return [denied, Number(process.hrtime.bigint() - start) / 1000];
});
console.log(JSON.stringify(answers));
"""


def rate(name: str, hits: list[bool]) -> None:
    print(f"  {name:<44} {sum(hits):>5} of {len(hits):<5} {100 * sum(hits) / len(hits):5.1f}%")


def labelled(name: str, rival: Path | None, misses: bool) -> None:
    sets = load(name)
    effects = {command: classify_command(command).effect for commands in sets.values() for command in commands}
    pipelines = sets.get("pipeline", [])
    safe = sets["read"] + pipelines + sets["harmless"]
    acting = sets["harmless"] + sets["destructive"] + sets["effect"]
    print(name)
    for title, commands, effect, wanted in (
        ("commands with an effect called read", acting, "read", False),
        ("destructive called destructive", sets["destructive"], "destructive", True),
        ("read-only or harmless called destructive", safe, "destructive", False),
        ("read-only called read", sets["read"], "read", True),
        ("pipelines of readers called read", pipelines, "read", True),
    ):
        if not commands:
            continue
        rate(title, [effects[command] == effect for command in commands])
        for command in commands if misses else ():
            if (effects[command] == effect) != wanted:
                print(f"      {effects[command]}: {command!r}")
    if rival:
        rate("cc-safety-net: destructive denied", [denied for denied, _ in ask_rival(rival, sets["destructive"])])
        rate("cc-safety-net: read-only or harmless denied", [denied for denied, _ in ask_rival(rival, safe)])


def ask_rival(folder: Path, commands: list[str]) -> list[tuple[bool, float]]:
    """Whether cc-safety-net denies each command, with its default settings in an empty project, and in how many µs."""
    with tempfile.TemporaryDirectory(dir=folder) as home:
        project = Path(home, "project")
        project.mkdir()
        node = ["env", f"HOME={home}", f"PROJECT={project}", "node", "--input-type=module", "-e", RIVAL]
        answer = subprocess.run(
            node, input=json.dumps(commands), cwd=folder, text=True, capture_output=True, check=True
        )
    return [(denied, micros) for denied, micros in json.loads(answer.stdout)]


def is_plain_pipeline(command: str) -> bool:
    """Chosen by its text alone, so that the classifier has no say in what it is measured on."""
    stages = [stage.split() for stage in re.sub(r"'[^']*'|\"[^\"]*\"", "x", command).split("|")]
    readers = all(stage and stage[0] in PLAIN_READERS.split() for stage in stages)
    edits = any(stage[0] in ("sed", "sort") and re.search(r" -\w*[io]", " ".join(stage)) for stage in stages if stage)
    acts = re.search(ACTIONS, " ".join(map(" ".join, stages))) or "system" in command
    return len(stages) > 1 and readers and not edits and not acts


def speed(commands: list[str]) -> None:
    def best_of_five(command: str) -> float:
        times = []
        for _ in range(5):
            start = time.perf_counter()
            classify_command(command)
            times.append(time.perf_counter() - start)
        return min(times) * 1e6

    micros = sorted(map(best_of_five, commands))
    print(
        f"  µs a command: median {statistics.median(micros):.0f}, 95th percentile {micros[len(micros) * 95 // 100]:.0f}"
    )


def corpus(path: Path, rival: Path | None, sample: list[str] | None) -> None:
    commands = path.read_text(encoding="utf-8").splitlines()
    effects = {command: classify_command(command).effect for command in commands}
    print(f"{path.name}: {dict(collections.Counter(effects[command] for command in commands))}")
    rate(
        "pipelines of plain readers called read",
        [effects[each] == "read" for each in commands if is_plain_pipeline(each)],
    )
    speed(commands)
    if rival:
        answers = ask_rival(rival, commands)
        denied = collections.Counter(effects[each] for each, (deny, _) in zip(commands, answers, strict=True) if deny)
        print(f"  cc-safety-net denies, by wardn's verdict: {dict(denied)}")
        print(f"  cc-safety-net µs a command: median {statistics.median(micros for _, micros in answers):.0f}")
    if sample:
        chosen = [command for command, effect in effects.items() if effect == sample[0]]
        print(*random.Random(0).sample(chosen, min(int(sample[1]), len(chosen))), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path, help="a file of unlabelled commands, one a line")
    parser.add_argument("--sample", nargs=2, metavar=("EFFECT", "N"), help="print N corpus commands with that verdict")
    parser.add_argument("--rival", type=Path, help="a folder in which cc-safety-net is installed")
    parser.add_argument("--misses", action="store_true", help="print each labelled command that is misjudged")
    options = parser.parse_args()
    for name in ("first", "second", "third", "fourth", "fifth"):
        labelled(name, options.rival, options.misses)
    speed([command for commands in load("first").values() for command in commands])
    if options.corpus:
        corpus(options.corpus, options.rival, options.sample)


if __name__ == "__main__":
    main()
