"""From text to commands: words, then grammar, then expansion."""
