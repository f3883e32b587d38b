"""A scripted agent behind a real `wardn proxy`, then the real commands on its ledger. Nothing here is staged."""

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


class Story:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._env = {"WARDN_HOME": str(folder / "state")}
        self._console = Console(highlight=False, soft_wrap=True)

    async def tell(self) -> None:
        self._set_up()
        before = self._data()

        self._heading("1. An agent works through the gate. Reads pass, secrets are masked, a third write is refused.")
        await self._work("run.jsonl", CALLS, "2. A move is held until a person approves it, over the run's websocket.")

        self._heading("3. Every attempt is in one ledger. Replay decides them all again, offline.")
        await self._command("replay --policy policy.json --ledger run.jsonl")

        self._heading("4. Revert undoes the run, from the ledger alone.")
        await self._command("revert --ledger run.jsonl --servers servers.json")
        if self._data() != before:
            raise WardnError("the demo failed: revert did not restore the files")
        self._say(Text("Every file and note is as it was before the run.", "green"))

        self._heading("5. The agent runs again, and tries one thing more. Diff catches that, as it would in CI.")
        self._console.quiet = True
        await self._work("again.jsonl", [*CALLS, STRAY], "")
        self._console.quiet = False
        await self._command("diff run.jsonl again.jsonl", expect=DRIFT)

        self._heading("Next: wardn install claude-code (or another client), or wardn proxy --servers servers.json")

    def _set_up(self) -> None:
        (self._folder / "files").mkdir(parents=True)
        for name, text in FILES.items():
            (self._folder / "files" / name).write_text(text)
        shutil.copy(HERE / "policy.json", self._folder)
        start = {"command": sys.executable}
        servers = {name: {**start, "args": ["-I", str(HERE / "servers.py"), name]} for name in ("files", "notes")}
        (self._folder / "servers.json").write_text(json.dumps({"mcpServers": servers}, indent=2))

    def _data(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for kind in ("files", "notes") for path in self._folder.glob(f"{kind}/*")}

    async def _work(self, ledger: str, calls: list[tuple[str, dict[str, Any]]], before_move: str) -> None:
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
        self._say(Text(f"  → {text_of(result['content'])}", "red" if result.get("isError") else "green"))

    async def _command(self, line: str, expect: int = 0) -> None:
        self._say(Text(f"$ wardn {line}", "cyan"))
        done = await self._run(line)
        output = done.stdout.decode().replace(f"{self._folder}/", "")
        if done.returncode != expect:
            raise WardnError(
                f"the demo failed: `wardn {line}` exited {done.returncode}\n{output}{done.stderr.decode()}"
            )
        for shown in output.splitlines() + ([f"(exit {expect})"] if expect else []):
            self._say(Text(shown))

    async def _run(self, line: str) -> subprocess.CompletedProcess[bytes]:
        words = [sys.executable, "-m", "wardn", *line.split()]
        options: dict[str, Any] = {"capture_stdout": True, "capture_stderr": True, "check": False}
        return await trio.run_process(words, cwd=self._folder, env=os.environ | self._env, **options)

    def _heading(self, text: str) -> None:
        self._console.print(Text(f"\n{text}", "bold"))

    def _say(self, text: Text) -> None:
        self._console.print(Text("   ") + text)
