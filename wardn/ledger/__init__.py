"""The ledger on disk: writer, journal, chain and readers."""
