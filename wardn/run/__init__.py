"""One run: its supervisor, the governor, and the events that reach it."""
