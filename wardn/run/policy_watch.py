"""Noticing that the policy file was edited."""

import os
import time
from collections.abc import Iterable, Mapping

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.records import Reload
from wardn.core.rules import Rules
from wardn.core.screening import Screening
from wardn.policy.identity import embedded
from wardn.policy.loading import PolicySource, load_policy, policy_file
from wardn.policy.schema import Policy

SETTLING_NS = 50_000_000  # file times are coarse: two edits this close together may carry the same one


class PolicyWatch:
    def __init__(self, source: PolicySource, values: Mapping[str, str]) -> None:
        self.path = policy_file(source)
        self._name = str(self.path or "")
        self._values = values
        self._stamp = self._look() if self.path else None
        self.problem = ""
        self.current = load_policy(source, values)

    def touched(self) -> bool:
        """Whether the file may have changed since the last look. It costs one `stat`."""
        if self.path is None:
            return False
        before, self._stamp = self._stamp, self._look()
        return before is None or before != self._stamp

    def load(self, rules: Rules, secrets: Iterable[str]) -> tuple[Reload, Policy, Screening] | None:
        """What `Machine.reload` needs, if the file now holds a different policy and a valid one."""
        assert self.path
        try:
            loaded = load_policy(self.path, self._values)
        except WardnError as error:
            self._reject(str(error))
            return None
        try:
            same = loaded.policy.secrets == rules.policy.secrets
            screening = rules.screening if same else Screening(loaded.policy, secrets)
        except WardnError as error:
            self._reject(f"policy {self.path}: {error}")
            return None
        before, self.current, self.problem = self.current, loaded, ""
        if loaded.hash == before.hash:
            return None
        log.info(f"reloaded policy {self.path}", policy_hash=loaded.hash)
        return Reload(loaded.hash, *embedded(loaded.document, loaded.vars, screening.mask)), loaded.policy, screening

    def _reject(self, problem: str) -> None:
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
