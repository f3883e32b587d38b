"""How much work one command line may cost."""

MAX_STEPS = 50_000
"""Words, operators and expansions in one command line, nested scripts included."""
MAX_DEPTH = 48
"""Substitutions, wrappers and compound commands inside one another."""
MAX_REREADS = 24
"""How many times over a long command line may be copied or read again, as variables and nested scripts cause."""


class TooComplex(Exception):
    """A limit was passed."""


class Budget:
    """The work that is left for one command line. Entering it counts one level of nesting."""

    __slots__ = ("characters", "depth", "steps")

    def __init__(self, length: int) -> None:
        self.steps = MAX_STEPS
        self.characters = MAX_REREADS * max(length, 32_768)
        self.depth = 0

    def spend(self, steps: int, characters: int = 0) -> None:
        self.steps -= steps
        self.characters -= characters
        if self.steps < 0 or self.characters < 0:
            raise TooComplex

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooComplex

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
