"""Noticing that the policy file was edited."""

import os
import time
from collections.abc import Mapping

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.policy.loading import LoadedPolicy, PolicySource, load_policy, policy_file

SETTLING_NS = 50_000_000  # file times are coarse: two edits this close together may carry the same one


class PolicyWatch:
    def __init__(self, source: PolicySource, values: Mapping[str, str]) -> None:
        self.path = policy_file(source)
        self._name = str(self.path or "")
        self._values = values
        self._stamp = self._look() if self.path else None
        self.problem = ""
        self.current = load_policy(source, values)

    def changed(self) -> LoadedPolicy | None:
        """The new policy, if the file now holds a different, valid one. One `stat` when it does not."""
        if self.path is None:
            return None
        stamp = self._look()
        if stamp is not None and stamp == self._stamp:
            return None
        self._stamp = stamp
        try:
            loaded = load_policy(self.path, self._values)
        except WardnError as error:
            self.reject(str(error))
            return None
        if loaded.hash == self.current.hash:
            self.problem = ""
            return None
        return loaded

    def accept(self, loaded: LoadedPolicy) -> None:
        self.current, self.problem = loaded, ""
        log.info(f"reloaded policy {self.path}", policy_hash=loaded.hash)

    def reject(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            log.warning(f"{problem}; the last good policy stands")

    def _look(self) -> tuple[int, ...] | None:
        """None for a file that changed so recently that its times prove nothing."""
        try:
            stat = os.stat(self._name)
        except OSError:
            return ()
        if 0 <= time.time_ns() - stat.st_ctime_ns < SETTLING_NS:
            return None
        return stat.st_ctime_ns, stat.st_size, stat.st_ino
