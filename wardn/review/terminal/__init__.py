"""`wardn review watch`."""
