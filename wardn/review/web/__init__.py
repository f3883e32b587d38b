"""`wardn review web`."""
