"""How much of the disk one call may make wardn read."""

MAX_SCRIPT_MB = 4  # for all of a call's scripts together
MAX_FILE_BYTES = 100_000_000  # that the snapshots copy
MAX_NAMES = 200_000  # that its patterns match


class Unreadable(Exception):
    """Something that bears on the call cannot be read whole. The message says why, and holds none of its text."""
