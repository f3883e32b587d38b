"""Programs whose arguments are a language of their own, which a table cannot describe."""
