"""Copies of the settings files that install changed. They hold tokens, so none is kept longer than it is needed."""

import contextlib
import hashlib
import os
import shutil
import time
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path

DEFAULT_DAYS = 90.0  # that of `retention_days.calls`
_POLICIES = "policies"  # the paths of the installed policy files, each ended by NUL


def short_hash(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:8]


class Backups:
    """What the state folder keeps of one settings file while wardn is installed in it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._name = f"{path.name.lstrip('.')}-{short_hash(path)}"
        self._folder = state_path() / "backups" / self._name
        self.original = self._folder / f"original{path.suffix}"  # missing if install made the file, or once pruned
        self._written = self._folder / "written.sha256"  # of what install wrote; empty once someone else had a hand
        self._project = self._folder / "project"  # the folder that install ran in

    def untouched(self, content: bytes | None) -> bool:
        """Whether install alone has changed the file since `original`."""
        return self._written.exists() and self._written.read_text() == _digest(content)

    def project(self) -> str:
        return os.fsdecode(self._project.read_bytes()) if self._project.exists() else ""

    def back_up(self, content: bytes) -> Path:
        """Keep this copy in place of any earlier one."""
        earlier = list(state_folder("backups", self._name).glob("[0-9]*-*"))
        write_private(backup := self._folder / f"1-{self._path.name}", content)
        for copy in set(earlier) - {backup}:
            copy.unlink()
        return backup

    def installed(self, before: bytes | None, after: bytes | None, project: Path, policies: list[str]) -> None:
        state_folder("backups", self._name)
        write_private(self._project, os.fsencode(project))
        write_private(self._folder / _POLICIES, os.fsencode("".join(f"{policy}\0" for policy in policies)))
        first = not self._written.exists()
        if first and before is not None:
            write_private(self.original, before)
        write_private(self._written, _digest(after).encode() if first or self.untouched(before) else b"")

    def forget(self, *, keep_backup: bool) -> None:
        if not keep_backup:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._written.unlink(missing_ok=True)
        self.original.unlink(missing_ok=True)


def prune() -> None:
    """Delete the copies that are older than `retention_days.calls` in the policies that were installed with them."""
    for folder in (state_path() / "backups").glob("*"):
        with contextlib.suppress(OSError):
            if copies := [*folder.glob("[0-9]*-*"), *folder.glob("original*")]:
                oldest = time.time() - _days(folder) * 86400
                for copy in copies:
                    if copy.stat().st_mtime < oldest:
                        copy.unlink()


def _days(folder: Path) -> float:
    from wardn.policy.loading import door_preset, resolve

    days = []
    for policy in (folder / _POLICIES).read_bytes().split(b"\0")[:-1] if (folder / _POLICIES).exists() else ():
        with contextlib.suppress(WardnError, LookupError, TypeError, ValueError, OverflowError):
            days.append(float(resolve(os.fsdecode(policy), door_preset(False)).document["retention_days"]["calls"]))
    return min(days, default=DEFAULT_DAYS)


def _digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()
