"""What a run is opened with, whichever store it gets: its policy, its screen and its header."""

import os
from pathlib import Path

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.base.version import __version__
from wardn.core.own_files import OwnFiles
from wardn.core.records import FORMAT, Header, Provenance, Reload
from wardn.core.rules import Rules
from wardn.core.screening import Screening
from wardn.core.sets import Hasher
from wardn.ledger.names import journal_path, part_path, times_path
from wardn.mcp.config.pins import pins_path
from wardn.policy.identity import embedded, policy_lines, with_recorded_reasons
from wardn.policy.rulebook import Rulebook
from wardn.run.channels import Run
from wardn.run.known_secrets import KnownSecrets
from wardn.run.policy_watch import PolicyWatch
from wardn.run.settings import RunSettings
from wardn.run.workers import Workers


class Opening:
    def __init__(self, settings: RunSettings, workers: Workers) -> None:
        """Raises WardnError for bad settings."""
        self.settings, self.workers = settings, workers
        self.watch = PolicyWatch(settings)
        self.loaded = loaded = self.watch.current
        for name in settings.vars.keys() - loaded.vars.keys():
            log.warning(f"--var {name} is not among the policy's `vars`, so it does nothing")
        if settings.presence == "job" and not settings.job:
            raise WardnError("--presence job needs --job NAME, which its grants are tied to")
        if settings.skills:
            from wardn.judge.skills import read_skill_file

            for skill in settings.skills:
                read_skill_file(skill)
        self.known = KnownSecrets(settings)
        self.screening = Screening(loaded.policy, self.known.values)
        document, values = embedded(loaded.document, loaded.vars, self.screening.mask)
        loaded.policy = with_recorded_reasons(loaded.policy, loaded.document, values)
        lines = policy_lines(loaded.policy, loaded.document)
        provenance = Provenance(__version__, list(settings.servers), lines, loaded.hash)
        self.header = Header(FORMAT, settings.run_id, provenance, document, values)
        self.policy_record = Reload(loaded.hash, document, values)

    def rules(self, book: Rulebook, hasher: Hasher, ledgers: list[Path]) -> Rules:
        own_files, job = self._own_files(ledgers), self.settings.presence == "job"
        return Rules(book, self.screening, own_files, hasher, job=job).guarding(self.watch.guarded)

    def run(self, ledger: Path, rules: Rules, replica: int = 0) -> Run:
        run = Run(self.settings, ledger, self.watch.path, rules, self.workers, replica)
        run.env_files = self.known.env_files.paths
        return run

    def _own_files(self, ledgers: list[Path]) -> OwnFiles:
        settings, policy = self.settings, self.watch.path
        files = [policy and pins_path(policy), settings.sign_key, *settings.own_files]
        for ledger in ledgers:
            files += [ledger, journal_path(ledger), times_path(ledger), settings.queue_file(ledger)]
            files += [part_path(ledger, 1), times_path(part_path(ledger, 1))]  # the guard reads each part's number as 1

        def spellings(paths: list[Path | None]) -> set[str]:
            return {resolve(path) for path in paths if path for resolve in (os.path.abspath, os.path.realpath)}

        return OwnFiles(spellings(files), spellings([state_path(), settings.sign_key]), os.path.lexists)
