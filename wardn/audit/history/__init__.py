"""History over all runs: an index of their calls, the search in it, and what the state folder keeps for how long."""

INDEX_FILE = "history.sqlite"
