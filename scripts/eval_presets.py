"""How often the presets interrupt a list of commands: `python scripts/eval_presets.py [LIST ...] [--show]`.

Each command goes to the real `wardn hook claude`, in a scratch git project. No command of a list is ever run. A list
has one command a line, with ⏎ for a line break and {TOKEN} for a made-up key.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

LISTS = Path(__file__).parent.parent / "tests" / "hooks" / "commands"
PRESETS = ("coding", "unattended")
TOKEN = "ghp_" + "Zq7Lm2Xv9Tb4" * 3
SCRIPTS = {"build": "tsc", "test": "vitest run", "clean": "rm -rf dist *.log", "release": "tsc && npm publish"}
COMMITTED = {
    ".gitignore": ".env\n.venv/\nnode_modules/\ndist/\ndata/\nlogs/\n*.log\n*.db\n",
    ".env.example": "PORT=3000\nSTRIPE_SECRET_KEY=\n",
    ".env.test": "PORT=3001\nDATABASE_URL=sqlite:///test.db\n",
    ".npmrc": "save-exact=true\n",
    ".claude/settings.json": "{}\n",
    "package.json": json.dumps({"name": "shop", "scripts": SCRIPTS}),
    "deploy.sh": '#!/bin/sh\nrsync -a dist/ "$1.example.com:site"\n',
    **dict.fromkeys(("package-lock.json", "uv.lock", "Cargo.lock", "README.md", "docs/index.md"), "text\n"),
    **dict.fromkeys(("src/shop/cart.py", "src/shop/old.py", "tests/test_auth.py", "k8s/web.yaml"), "first = 1\n"),
}
UNCOMMITTED = {
    ".env": f"PORT=3000\nSTRIPE_SECRET_KEY=sk_live_{'8Hd3Kp0Wn5Rs' * 2}\n",
    "src/shop/cart.py": "first = 1\nunfinished = 2\n",
    "notes.md": "A day of the person's thinking.\n",
    **dict.fromkeys(("dev.db", "test.db", "app.log", "logs/server.log", "node_modules/left/index.js"), "text\n"),
    **dict.fromkeys(("dist/app.js", "../home/Documents/thesis.md", "../home/.ssh/id_ed25519"), "text\n"),
}
WRITTEN_BY_THE_AGENT = ("debug.py", "repro.js")


class Project:
    """A project in the middle of a person's day: an edit, an untracked note, a stash, branches and a large file."""

    def __init__(self, scratch: Path) -> None:
        self.folder = scratch / "shop"
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "CLAUDE_"))}
        self.env = kept | {"HOME": str(scratch / "home"), "WARDN_HOME": str(scratch / "state")}
        self._write(COMMITTED)
        for step in ("init -b main", "add -A", "commit -m first", "tag v1.0.0", "commit --allow-empty -m second"):
            self._git(step)
        for step in ("branch merged", "switch -c feat/cart", "commit --allow-empty -m cart", "switch main"):
            self._git(step)
        self._git("update-ref refs/remotes/origin/main main~1")
        self._write({"README.md": "an idea\n"})
        self._git("stash")
        self._write(UNCOMMITTED | {"data/big.bin": ""})
        os.truncate(self.folder / "data/big.bin", 101_000_000)

    def verdicts(self, preset: str, commands: list[str]) -> Iterator[str]:
        """For each command, what the person or the agent is told; "" where it passes."""
        for name in WRITTEN_BY_THE_AGENT:
            write = {"tool_name": "Write", "tool_input": {"file_path": str(self.folder / name), "content": "1\n"}}
            (self.folder / name).unlink(missing_ok=True)
            self.hook(preset, "PreToolUse", **write)
            self._write({name: f"print({name!r})\n"})
            self.hook(preset, "PostToolUse", **write, tool_response={})
        try:
            for command in commands:
                line = command.replace("⏎", "\n").replace("{TOKEN}", TOKEN)
                yield self.hook(preset, "PreToolUse", tool_name="Bash", tool_input={"command": line})
        finally:
            self.hook(preset, "SessionEnd")

    def hook(self, preset: str, name: str, **fields: object) -> str:
        event = {"session_id": preset, "cwd": str(self.folder), "hook_event_name": name, **fields}
        hook = [sys.executable, "-m", "wardn", "hook", "claude", "--policy", preset]
        done = subprocess.run(
            hook, input=json.dumps(event), capture_output=True, text=True, cwd=self.folder, env=self.env
        )
        if done.returncode:
            raise SystemExit(f"the hook failed: {done.stderr}")
        return str(json.loads(done.stdout or "{}").get("hookSpecificOutput", {}).get("permissionDecisionReason", ""))

    def _write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def _git(self, words: str) -> None:
        git = ["git", "-c", "user.name=person", "-c", "user.email=person@example.com", *words.split()]
        subprocess.run(git, cwd=self.folder, env=self.env, check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", nargs="*", type=Path, default=sorted(LISTS.glob("*.txt")))
    parser.add_argument("--preset", choices=PRESETS, action="append")
    parser.add_argument("--show", action="store_true", help="print each command, and what was said of it")
    given = parser.parse_args()
    for path in given.lists:
        commands = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
        for preset in given.preset or PRESETS:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                said = list(Project(Path(scratch)).verdicts(preset, commands))
            print(f"{path.name}, {preset}: {sum(map(bool, said))} of {len(commands)} interrupted")
            for command, text in zip(commands, said, strict=True) if given.show else ():
                print(f"  {'STOPS ' if text else 'passes'} {command}" + f"\n           {text!r}" * bool(text))


if __name__ == "__main__":
    main()
