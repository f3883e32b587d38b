"""Policies: their shape, their validation, and what their rules say about a call."""
