"""Pure text analysis: shell effects, secrets and planted instructions."""
