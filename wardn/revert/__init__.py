"""Undoing a run from its ledger. `changes` reads it, `reverter` decides and acts, and `progress` keeps the record."""
