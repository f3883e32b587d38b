"""Many replicas of `wardn serve` as one run, in PostgreSQL. docs/fleet.md is its manual."""
