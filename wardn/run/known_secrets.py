"""The one set of values that a run masks wherever they turn up."""

from wardn.core.screening import Screening
from wardn.guards.secrets.known import secret_values
from wardn.policy.schema import Policy
from wardn.run.env_files import EnvFiles
from wardn.run.settings import RunSettings


class KnownSecrets:
    """What the door was given, the values of the policy's variables, and what the project's env files hold."""

    def __init__(self, settings: RunSettings) -> None:
        self._given = (*settings.secrets, *secret_values(settings.vars.items()))
        self.env_files = EnvFiles(settings.project_folders)

    @property
    def values(self) -> tuple[str, ...]:
        return *self._given, *self.env_files.secrets

    def newer_screening(self, policy: Policy) -> Screening | None:
        """Look at the env files again, which takes too long for the event loop. None if they hold nothing new."""
        return Screening(policy, self.values) if self.env_files.refresh() else None
