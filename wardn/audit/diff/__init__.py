"""`wardn diff`: comparing two runs."""
