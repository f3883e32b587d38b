"""The servers file, and the names and pins of the tools that its servers offer."""
