"""Noticing that a file of the policy was edited."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.file_stamps import SETTLING_NS, Stamp, stamp_of
from wardn.core.records import Reload
from wardn.core.rules import Rules
from wardn.core.screening import Screening
from wardn.policy.identity import embedded, with_recorded_reasons
from wardn.policy.loading import LoadedPolicy, policy_file
from wardn.policy.project import load_in_project
from wardn.policy.schema import Policy
from wardn.run.settings import RunSettings


class PolicyWatch:
    """`current` is the last policy that loaded. While the files hold one that does not, `problem` says why."""

    def __init__(self, settings: RunSettings) -> None:
        self.path = policy_file(settings.policy)
        self._name = self.path or (settings.policy if isinstance(settings.policy, str) else "")
        self._settings = settings
        self.problem = ""
        self._stamps: list[Stamp] = []
        began = time.time_ns()
        self.current = load_for(settings)
        self._watch(self.current.files, began)

    def touched(self) -> bool:
        """Whether a file may have changed since the last look. It costs one system call for each."""
        before, self._stamps = self._stamps, list(map(stamp_of, self._names, self._stamps))
        return before != self._stamps or None in before

    def load(self, rules: Rules, secrets: Iterable[str]) -> tuple[Reload, Policy, Screening] | None:
        """What `Machine.reload` needs, if the files now hold a different policy and a valid one."""
        began = time.time_ns()
        try:
            loaded = load_for(self._settings, self.path)
        except WardnError as error:
            self.reject(str(error))
            return None
        if loaded.files != self.current.files:
            self._watch(loaded.files, began)
        try:
            same = loaded.policy.secrets == rules.policy.secrets
            screening = rules.screening if same else Screening(loaded.policy, secrets)
        except WardnError as error:
            self.reject(f"policy {self._name}: {error}")
            return None
        before, self.current, self.problem = self.current, loaded, ""
        if loaded.hash == before.hash:
            return None
        log.info(f"reloaded policy {self._name}", policy_hash=loaded.hash)
        document, values = embedded(loaded.document, loaded.vars, screening.mask)
        return Reload(loaded.hash, document, values), with_recorded_reasons(loaded.policy, document, values), screening

    def _watch(self, files: tuple[Path, ...], read_at: int) -> None:
        """A file that changed since it was read counts as touched."""
        self._names = [str(path) for path in files]
        self.guarded = {*self._names, *map(os.path.realpath, files)}  # no call may change these
        stamps = map(stamp_of, self._names)
        self._stamps = [None if stamp and stamp[0] > read_at - SETTLING_NS else stamp for stamp in stamps]

    def reject(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            log.warning(f"{problem}; the last good policy stands")


def load_for(settings: RunSettings, path: Path | None = None) -> LoadedPolicy:
    """The policy of a run, with its project's layers. `path` is its file, if that has been made absolute."""
    return load_in_project(path or settings.policy, settings.vars, settings.door.startswith("hook "), settings.project)
