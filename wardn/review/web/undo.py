"""The page's Undo: a preview, and then only what that preview showed. `wardn.revert.page_undo` does the work."""

import subprocess
import sys
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads

PROGRAM = "wardn.revert.page_undo"


class Agreed(msgspec.Struct):
    files: str = ""  # a digest of each path's state, now and afterwards
    calls: list[int] = []  # those that their servers would undo


class Undo(msgspec.Struct):
    run: str
    first: int = 0
    last: int | None = None
    agent: str | None = None
    by: str = ""
    agreed: Agreed | None = None

    def covers(self, seq: int, agent: str) -> bool:
        return self.first <= seq <= (self.last or seq) and self.agent in (None, agent)


class Plan(msgspec.Struct):
    """What would be done, or was. The entries are those of `wardn revert --json`."""

    files: list[dict[str, Any]] = []
    calls: list[dict[str, Any]] = []
    problems: list[str] = []
    agreed: Agreed = msgspec.field(default_factory=Agreed)
    ticket: int = 0  # by which the page confirms a preview


async def carry_out(asked: Undo) -> Plan:
    """A page that is closed does not stop an undo halfway."""
    with trio.CancelScope(shield=asked.agreed is not None):
        command = [sys.executable, "-P", "-m", PROGRAM]
        done = await trio.run_process(
            command, stdin=dumps(asked), capture_stdout=True, stderr=subprocess.DEVNULL, check=False
        )
    if done.returncode:
        raise WardnError(f"the undo ended with exit code {done.returncode}; `wardn revert --run {asked.run}` says more")
    return msgspec.convert(loads(done.stdout), Plan)
