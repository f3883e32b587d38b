"""Other people's programs, installed once into the git-ignored .cache/ folder."""

import fcntl
import shutil
import subprocess
import sys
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


def python_with(name, *packages):
    """The Python of an environment that has these packages from PyPI."""
    folder, uv = CACHE / name, shutil.which("uv")
    python = str(folder / "bin" / "python")
    create = [sys.executable, "-m", "venv", "--clear", *["--without-pip"] * bool(uv), folder]
    install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    install_once(folder, create, [*install, *packages])
    return python
