"""The trio tasks that carry out what the core decides."""
