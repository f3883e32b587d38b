"""What a secret looks like: one module for each way of telling."""

from wardn.guards.secrets import assignments, blocks, headers, html_tables, markup, providers, records, stores, tables

# Where two of them find the same text, the earlier one names its kind.
CLUES = (
    *blocks.CLUES,
    *providers.CLUES,
    *headers.CLUES,
    *assignments.CLUES,
    *markup.CLUES,
    *tables.CLUES,
    *stores.CLUES,
)
LAYOUTS = (*records.LAYOUTS, *tables.LAYOUTS, *html_tables.LAYOUTS, *stores.LAYOUTS)
