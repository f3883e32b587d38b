"""The most work that one search may do. It counts steps, not time, so that runs stay deterministic."""

GATE, LOOK, FINDING = 3, 7, 11  # the steps to try a hit, to judge a value, and to mask a secret
APART = 48  # triggers or secrets that are so many bytes apart stand in ordinary text, such as a log or an export


class TooMuchWork(Exception):
    pass


class Work:
    """A step is about a microsecond. A search has `least` of them, or `per_kb` for each 1,000 bytes if that is more.

    Ordinary text pays for its own reading, so that only a text which is little but triggers or secrets runs out.
    """

    def __init__(self, least: int = 80_000, per_kb: int = 80) -> None:
        self._limit, self._per_kb = least, per_kb
        self._bytes = self._steps = 0

    def earn(self, size: int) -> None:
        self._bytes += size
        if self._bytes * self._per_kb > self._limit * 1000:
            self._limit = self._bytes * self._per_kb // 1000

    def pass_over(self, size: int) -> None:
        """So many bytes have turned out to be ordinary text. Each is worth a step."""
        self._steps -= size

    def pass_row(self, size: int, secret_bytes: int) -> None:
        """A table's row is ordinary text unless it is little but secrets."""
        if not secret_bytes or size >= APART or size - secret_bytes >= APART // 4:
            self.pass_over(max(size, APART) if secret_bytes else size)

    def spend(self, steps: int) -> None:
        if self._steps + steps > self._limit:
            raise TooMuchWork
        self._steps += steps
