"""`wardn demo`: the whole story, on two small servers of its own."""
