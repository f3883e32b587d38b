"""How much work one command line may cost. A line that passes a limit was not read whole, and is refused."""

from collections.abc import Sequence

MAX_STEPS = 1_000_000
"""Words, operators and expansions in one command line, nested scripts included."""
MAX_DEPTH = 48
"""Substitutions, wrappers and compound commands inside one another."""
MAX_REREADS = 24
"""How many times over a long command line may be copied or read again, as variables and nested scripts cause."""
MAX_FOLDER = 4096
"""Characters in the folder that a command runs in."""

TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep"


class OverLimit(Exception):
    """The line cannot be read whole. The message names the limit, and holds none of the line's text."""


class Budget:
    """The work that is left for one command line. Entering it counts one level of nesting."""

    __slots__ = ("characters", "depth", "steps")

    def __init__(self, length: int) -> None:
        self.steps = MAX_STEPS
        self.characters = MAX_REREADS * max(length, 1 << 20)
        self.depth = 0

    def spend(self, steps: int, characters: int = 0) -> None:
        self.steps -= steps
        self.characters -= characters
        if self.steps < 0:
            raise OverLimit(f"it takes more than {MAX_STEPS:,} steps to read")
        if self.characters < 0:
            raise OverLimit(f"it expands to more than {MAX_REREADS} MB, and {MAX_REREADS} times its length")

    def spend_on(self, texts: Sequence[str]) -> None:
        self.spend(len(texts) // 4, sum(map(len, texts)))

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise OverLimit(TOO_DEEP)

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
