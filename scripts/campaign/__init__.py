"""The parts of scripts/faults. Each returns one line of findings, or raises."""
