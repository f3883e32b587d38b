"""Tools for writing a policy: drafting one, checking it, and explaining its verdicts."""
