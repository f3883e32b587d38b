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
    length = f"-max_total_time={seconds}" if seconds else f"-runs={SHORT_RUNS}"  # a count repeats on any machine
    flags = [length, "-timeout=20", "-max_len=4096", f"-seed={rng.randrange(1, 2**31)}", "-print_final_stats=1"]
    targets = os.environ.get("WARDN_FUZZ", "").split() or TARGETS
    command = [sys.executable, "-m", "campaign.fuzz_targets", *targets, *flags]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    said = {path.parent.name: path.read_text(errors="replace") for path in folder.glob("*/said")}
    inputs = [path.read_bytes() for kind in ("crash", "timeout", "oom") for path in folder.glob(f"*/{kind}-*")]
    failed = done.stdout.strip()
    assert done.returncode == 0, f"{failed} fails on {inputs}\n{said.get(failed, done.stderr)[-6000:]}"
    runs = {target: int(re.search(r"number_of_executed_units: (\d+)", said[target])[1]) for target in targets}
    counts = ", ".join(f"{target} {count:,}" for target, count in runs.items())
    return f"no crash, hang or call past the gate in {sum(runs.values()):,} inputs: {counts}"
