"""The door for a coding agent's own tools: the thin client, session processes, each host's adapter, and install."""
