"""Running wardn as a user would."""

import subprocess
import sys

WARDN = [sys.executable, "-m", "wardn"]


def wardn(*words, expect=0, run=subprocess.run, **options):
    """Run one command to its end, and check its exit code (unless `expect` is None)."""
    done = run([*WARDN, *map(str, words)], capture_output=True, text=True, timeout=100, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
