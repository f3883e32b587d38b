"""MCP messages, and how they differ between eras."""
