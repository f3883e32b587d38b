"""Moving messages to and from a server."""
