"""`wardn demo`: the whole story, on a small project and two small servers of its own."""
