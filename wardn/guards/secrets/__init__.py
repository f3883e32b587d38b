"""What a secret looks like: one module for each way of telling."""

from wardn.guards.clues import Choice, Layout
from wardn.guards.secrets import (
    after_name,
    assignments,
    blocks,
    dumps,
    headers,
    markup,
    pgpass,
    providers,
    records,
    stores,
)

# Where two of them find the same text, the earlier one names its kind.
CLUES = (
    *blocks.CLUES,
    *providers.CLUES,
    *headers.CLUES,
    *assignments.CLUES,
    *markup.CLUES,
    *pgpass.CLUES,
    *stores.CLUES,
)
LAYOUTS: tuple[Choice | Layout, ...] = (after_name.CHOICE, *records.LAYOUTS, *stores.LAYOUTS, *dumps.LAYOUTS)
