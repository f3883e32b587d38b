"""How much work one command line may cost. A line that passes a limit was not read whole, and is refused."""

from collections.abc import Sequence

MAX_STEPS = 1_000_000
"""Words, operators and expansions in one command line, nested scripts included."""
FREE_STEPS, STEPS_A_CHARACTER = 100_000, 10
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

    __slots__ = ("characters", "depth", "most_steps", "steps")

    def __init__(self, length: int) -> None:
        self.steps = self.depth = 0
        self.most_steps, self.characters = FREE_STEPS, MAX_REREADS << 20
        self.allow_for(length)

    def allow_for(self, length: int) -> None:
        """Make room for this much more text to read. So a short line cannot take long, however it expands."""
        self.most_steps = min(self.most_steps + STEPS_A_CHARACTER * length, MAX_STEPS)
        self.characters += MAX_REREADS * length

    def spend(self, steps: int, characters: int = 0) -> None:
        self.steps += steps
        self.characters -= characters
        if self.steps > self.most_steps:
            raise OverLimit(f"it takes more than {self.most_steps:,} steps to read")
        if self.characters < 0:
            raise OverLimit(f"it expands to more than {MAX_REREADS} MB plus {MAX_REREADS} times its length")

    def spend_on(self, texts: Sequence[str]) -> None:
        self.spend(len(texts) // 4, sum(map(len, texts)))

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise OverLimit(TOO_DEEP)

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
