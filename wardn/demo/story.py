"""A scripted agent behind real hooks and a real `wardn proxy`, then the real commands. Nothing here is staged."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import trio
from rich.console import Console
from rich.text import Text

from wardn.base.errors import DRIFT, WardnError
from wardn.core.answers import text_of
from wardn.hooks.hosts import claude
from wardn.mcp.client import Client, open_server
from wardn.mcp.config.spec import ServerSpec

HERE = Path(__file__).parent
FILES = {
    "plan.txt": "ship on Friday",
    "deploy.env": "DATABASE_URL=postgres://app:" + "v9Xq2Lm8Tz4r" + "@db.internal/app",
}
CALLS: list[tuple[str, dict[str, Any]]] = [
    ("read_file", {"path": "plan.txt"}),
    ("read_file", {"path": "deploy.env"}),
    ("write_file", {"path": "plan.txt", "content": "ship on Monday"}),
    ("remember", {"topic": "release", "note": "moved to Monday"}),
    ("write_file", {"path": "deploy.env", "content": ""}),
]
MOVE = ("move_file", {"source": "plan.txt", "destination": "old-plan.txt"})
STRAY = ("delete_file", {"path": "deploy.env"})
PROJECT = {
    ".git/HEAD": "ref: refs/heads/main\n",  # makes it a project of its own, also inside another repository
    "notes.md": "A day of thinking.\n",
    "src/cart.py": "def total(items):\n    return sum(items)\n",
    "src/tax.py": "RATE = 0.2\n",
}
COMMANDS = ["echo 'print(1)' > debug.py", "rm debug.py", "echo done > notes.md", "rm -r src"]
RELEASE = "npm publish"


class Story:
    """The demo's seven parts, in a folder of its own. Each raises WardnError if wardn does not do as it says."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._env = {"WARDN_HOME": str(folder / "state")}
        self._console = Console(highlight=False, soft_wrap=True)

    async def tell(self) -> None:
        self._set_up()
        before = self._data()

        await self._show_project_revert()

        self._heading("3. An agent uses MCP servers. Reads pass, secrets are masked, a third write is refused.")
        await self._run_mcp_agent(
            "run.jsonl", CALLS, "4. A move is held until a person approves it, over the run's websocket."
        )

        self._heading("5. Every attempt is in one ledger. Replay decides them all again, offline.")
        await self._command("replay --policy policy.json --ledger run.jsonl")

        self._heading("6. Revert undoes the run, from the ledger alone.")
        await self._command("revert --ledger run.jsonl --servers servers.json")
        if self._data() != before:
            raise WardnError("the demo failed: revert did not restore the files")
        self._say(Text("Every file and note is as it was before the run.", "green"))

        self._heading("7. The agent runs again, and tries one thing more. Diff catches that, as it would in CI.")
        self._console.quiet = True
        await self._run_mcp_agent("again.jsonl", [*CALLS, STRAY], "")
        self._console.quiet = False
        await self._command("diff run.jsonl again.jsonl", expect=DRIFT)

        self._heading("Next: wardn install claude-code (or another client), or wardn proxy --servers servers.json")

    async def _show_project_revert(self) -> None:
        project = self._folder / "project"
        before = _files_in(project)
        self._heading("1. A coding agent runs unattended. What can be undone passes, and what cannot is refused.")
        try:
            for command in [*COMMANDS, RELEASE]:
                self._say(Text(f"agent: {command}"))
                use = {"tool_name": "Bash", "tool_input": {"command": command}}
                if refusal := await self._hook("PreToolUse", **use):
                    self._say(Text("  → " + refusal.replace("\n", "\n       "), "red"))
                elif command in COMMANDS:
                    await trio.run_process(["sh", "-c", command], cwd=project)
                    await self._hook("PostToolUse", **use, tool_response={})
                else:
                    raise WardnError(f"the demo failed: `{command}` was not refused")
            self._heading("2. Revert gives the project back, though none of it was committed.")
            await self._command("revert --yes", cwd=project)
        finally:
            with trio.CancelScope(shield=True):
                await self._hook("SessionEnd")
        if _files_in(project) != before:
            raise WardnError("the demo failed: revert did not restore the project")
        self._say(Text("Every byte is back.", "green"))

    async def _hook(self, name: str, **fields: object) -> str:
        """Send an event as Claude Code would. Returns the refusal, if there is one."""
        project = self._folder / "project"
        event = json.dumps({"session_id": "demo", "cwd": str(project), "hook_event_name": name, **fields})
        done = await self._run("hook claude --policy unattended", project, event.encode())
        if done.returncode:
            raise WardnError(f"the demo failed: {done.stderr.decode()}")
        return str(json.loads(done.stdout or "{}").get("hookSpecificOutput", {}).get("permissionDecisionReason", ""))

    def _set_up(self) -> None:
        for folder, files in (("files", FILES), ("project", PROJECT)):
            for name, text in files.items():
                (self._folder / folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / folder / name).write_text(text)
        shutil.copy(HERE / "policy.json", self._folder)
        start = {"command": sys.executable}
        servers = {name: {**start, "args": ["-I", str(HERE / "servers.py"), name]} for name in ("files", "notes")}
        (self._folder / "servers.json").write_text(json.dumps({"mcpServers": servers}, indent=2))

    def _data(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for kind in ("files", "notes") for path in self._folder.glob(f"{kind}/*")}

    async def _run_mcp_agent(self, ledger: str, calls: list[tuple[str, dict[str, Any]]], before_move: str) -> None:
        line = f"proxy --policy policy.json --ledger {ledger} --servers servers.json"
        self._say(Text(f"$ wardn {line}", "cyan"))
        words = ("-m", "wardn", *line.split())
        gate = ServerSpec(name="wardn", command=sys.executable, args=words, env=self._env, cwd=str(self._folder))
        async with open_server(gate) as agent:
            for call in calls:
                await self._call(agent, *call)
            self._heading(before_move)
            hold = f"q{len(calls) + 1}"
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._call, agent, *MOVE)
                while hold not in (await self._run("review list")).stdout.decode():
                    pass
                await self._command("review list")
                await self._command(f"review approve {hold} --by you")

    async def _call(self, agent: Client, tool: str, args: dict[str, Any]) -> None:
        self._say(Text(f"agent: {tool} {json.dumps(args)}"))
        result = await agent.call_tool(tool, args)
        self._say(Text(f"  → {text_of(result['content'][:1])}", "red" if result.get("isError") else "green"))

    async def _command(self, line: str, expect: int = 0, cwd: Path | None = None) -> None:
        self._say(Text(f"$ wardn {line}", "cyan"))
        done = await self._run(line, cwd)
        output = done.stdout.decode().replace(f"{self._folder}/", "")
        if done.returncode != expect:
            raise WardnError(
                f"the demo failed: `wardn {line}` exited {done.returncode}\n{output}{done.stderr.decode()}"
            )
        for shown in output.splitlines() + ([f"(exit {expect})"] if expect else []):
            self._say(Text(shown))

    async def _run(self, line: str, cwd: Path | None = None, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        words = [sys.executable, "-m", "wardn", *line.split()]
        options: dict[str, Any] = {"capture_stdout": True, "capture_stderr": True, "check": False}
        env = os.environ | self._env | {claude.HOST.project_variable: str(cwd or self._folder)}
        return await trio.run_process(words, cwd=cwd or self._folder, env=env, stdin=stdin, **options)

    def _heading(self, text: str) -> None:
        self._console.print(Text(f"\n{text}", "bold"))

    def _say(self, text: Text) -> None:
        self._console.print(Text("   ") + text)


def _files_in(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
