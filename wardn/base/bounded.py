"""Keeping a dict from growing without end."""

from typing import Any


def keep_newest(items: dict[Any, Any], most: int) -> None:
    """Drop the entries that were added first, until at most `most` are left."""
    while len(items) > most:
        del items[next(iter(items))]
