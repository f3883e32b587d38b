"""Reading ledgers: replay, what-if, diff, report, and the history of all runs."""
