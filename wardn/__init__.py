"""wardn: the gate between AI agents and their tools."""

__version__ = "1.0.0"
