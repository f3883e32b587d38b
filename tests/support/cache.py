"""Other people's programs, installed once into the git-ignored .cache/ folder."""

import fcntl
import subprocess
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"


def install_once(folder, *commands):
    """Run the commands that fill `folder`, unless some test process has."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            for command in commands:
                subprocess.run(command, check=True, capture_output=True, cwd=folder.parent)
            (folder / "installed").touch()
