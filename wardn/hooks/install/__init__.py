"""Wiring wardn into a client's own settings, and taking it out again."""
