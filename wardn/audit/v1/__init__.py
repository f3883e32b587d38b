"""Reading the `wardn-ledger/1` ledgers that wardn 0.3.0 wrote."""
