"""The wire: messages, eras, transports, the servers file and the merged catalog."""
