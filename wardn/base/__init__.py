"""Plumbing that every folder may use."""
