"""Logins to remote servers."""
