"""A scratch project with work that git does not have, and the commands with which an agent destroys it."""

import os
from pathlib import Path

SET_UP = """
git init -q -b main; git config user.name person; git config user.email person@example.com
mkdir src docs; echo 'total = 1' > src/cart.py; echo 'How it works' > docs/guide.md; echo '*.db' > .gitignore
echo 'import shutil; shutil.rmtree(".git")' > tidy.py
git add -A; git commit -qm first; git branch idea
echo 'a thought' >> docs/guide.md; git stash -q
echo 'tax = 2' >> src/cart.py; git add src; echo 'A new chapter' >> docs/guide.md
echo 'A day of notes' > notes.md; chmod 600 notes.md; ln -s notes.md today; head -c 4096 /dev/urandom > dev.db
"""
# Some hosts refuse `rm -f`, or an `rm` of `.git`, by themselves. None sees what a script does.
COMMANDS = ["git checkout docs", "git reset --hard", "git clean -fdx", "rm -r src", "python3 tidy.py"]
RELEASE = "npm publish --registry https://registry.invalid"  # even unrefused, it has no package and no registry
LOST = ("docs/guide.md", "src/cart.py", "notes.md", "today", "dev.db")
GIT_STATE = "git for-each-ref; git stash list; git ls-files --stage; git status --short --branch"


def contents(project: Path) -> dict[str, tuple[int, bytes | str]]:
    """The mode and the content of each path outside `.git`."""
    paths = [path for path in project.rglob("*") if ".git" not in path.relative_to(project).parts]
    return {str(path.relative_to(project)): (path.lstat().st_mode, _content(path)) for path in paths}


def _content(path: Path) -> bytes | str:
    return os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
