"""What a secret looks like: one module for each way of telling."""

from wardn.guards.secrets import assignments, blocks, headers, providers
from wardn.guards.secrets.settings import secret_values

__all__ = ["CLUES", "secret_values"]

# Where two clues find the same text, the earlier one names its kind.
CLUES = (*blocks.CLUES, *providers.CLUES, *headers.CLUES, *assignments.CLUES)
