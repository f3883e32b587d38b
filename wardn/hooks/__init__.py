"""Coding-agent adapters and skill gates."""
