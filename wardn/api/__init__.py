"""The Python door: `wardn.Gate`."""
