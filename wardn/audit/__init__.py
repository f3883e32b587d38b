"""What a ledger is for: replay, what-if, diff, report and revert."""
