"""HTTP that every part shares: reading messages, the way to a host, and a client on trio."""
