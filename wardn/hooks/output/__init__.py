"""Masking a shell command's output before its host reads it, for the results that no hook can replace."""
