"""Coverage-guided fuzzing, with atheris: one process for each target in `fuzz_targets` and `fuzz_readers`."""

import os
import re
import subprocess
import sys
from pathlib import Path

SHORT_RUNS = 300
TARGETS = (
    *("gate", "server_message", "policy", "matching", "ledger", "servers_file"),
    *("shell", "patch", "masker", "skill", "jsonc_edit", "hook_event"),
    *("judge_answer", "http_headers", "http_request", "http_response", "review_request"),
    *("sql", "url", "env_file", "makefile", "package_scripts", "layouts", "personal", "project_policy", "jwt"),
    *("time_span", "times", "bookmark", "sets_file", "git_files", "snapshot_entry", "fleet_events", "fleet_checkpoint"),
)


def fuzz(folder, rng, seconds):
    scripts = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [scripts, scripts.parent]))}
    environment["PYTHONHASHSEED"] = str(rng.randrange(2**32))  # the order of sets steers the fuzzer too
    runs = {}
    length = f"-max_total_time={seconds}" if seconds else f"-runs={SHORT_RUNS}"  # a count repeats on any machine
    for target in os.environ.get("WARDN_FUZZ", "").split() or TARGETS:
        (folder / target / "corpus").mkdir(parents=True)
        limits = [length, "-timeout=20", "-max_len=4096", f"-seed={rng.randrange(1, 2**31)}"]
        command = [sys.executable, "-m", "campaign.fuzz_targets", target, "corpus", "-print_final_stats=1", *limits]
        done = subprocess.run(command, cwd=folder / target, env=environment, capture_output=True)
        said = (done.stdout + done.stderr).decode(errors="replace")
        inputs = [
            path.read_bytes()
            for path in (folder / target).glob("*-*")
            if path.name.startswith(("crash", "timeout", "oom"))
        ]
        assert done.returncode == 0, f"{target} fails on {inputs}\n{done.stdout.decode()[-3000:]}{said[-600:]}"
        runs[target] = int(re.search(r"number_of_executed_units: (\d+)", said)[1])
    counts = ", ".join(f"{target} {count:,}" for target, count in runs.items())
    return f"no crash, hang or call past the gate in {sum(runs.values()):,} inputs: {counts}"
