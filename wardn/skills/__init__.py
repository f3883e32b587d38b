"""Skill gates: the checks that a SKILL.md declares, and what they bind an agent to."""
