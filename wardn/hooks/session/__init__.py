"""The hook door: a coding agent's own tool calls, through a governor per session or through `wardn serve`."""
