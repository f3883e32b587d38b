"""The wire: messages, eras, transports, the servers file, names and pins."""
