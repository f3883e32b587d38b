"""Everything that a door chooses about the run that it opens."""

from pathlib import Path
from typing import Any, Literal

import msgspec

Presence = Literal["live", "job", "internal"]


class RunSettings(msgspec.Struct, kw_only=True):
    policy: str | Path | dict[str, Any] = "careful"  # a file, a preset's name or the document itself
    vars: dict[str, str] = {}
    ledger: Path | None = None
    database: str = ""  # the URL of a fleet's PostgreSQL
    resume: bool = False
    rotate_mb: float = 256  # 0: never cut the ledger
    run_id: str = "run"
    queue: Path | None = None
    serial: bool = False
    presence: Presence = "live"
    job: str = ""
    task: str = ""
    skills: tuple[Path, ...] = ()
    sign_key: Path | None = None
    door: str = "proxy"  # for `wardn runs` and `wardn status`; never in the ledger
    project: Path | None = None  # a folder in the project whose layers lie over the policy
    servers: tuple[str, ...] = ()
    servers_file: str = ""  # for `wardn revert`; never in the ledger
    secrets: tuple[str, ...] = ()  # values to mask wherever they appear
    project_folders: tuple[str, ...] = ()  # the secrets in their env files are masked likewise
    own_files: tuple[Path, ...] = ()  # further files that no call may change
    seal: bool = True  # False: leave the ledger open at the end, for a later process to continue

    def queue_file(self, ledger: str | Path) -> Path:
        return self.queue or Path(f"{ledger}.queue.json")


def default_presence(job: str) -> Presence:
    return "job" if job else "live"
