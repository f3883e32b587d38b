"""How much work one command line may cost."""

MAX_STEPS = 100_000
"""Words, operators and expansions in one command line, nested scripts included."""
MAX_DEPTH = 48
"""Substitutions, wrappers and compound commands inside one another."""
CHARACTERS_PER_STEP = 64
"""The price of text that is read again or copied. The command line itself is free, however long."""


class TooComplex(Exception):
    """A limit was passed."""


class Budget:
    __slots__ = ("depth", "steps")

    def __init__(self) -> None:
        self.steps = MAX_STEPS
        self.depth = 0

    def spend(self, steps: int, characters: int = 0) -> None:
        self.steps -= steps + characters // CHARACTERS_PER_STEP
        if self.steps < 0:
            raise TooComplex

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooComplex

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
