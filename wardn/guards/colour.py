"""A terminal's colour codes, which may stand inside a name or a token, as `grep --color` puts them."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from wardn.guards.clues import Finding, Pattern

TRIGGER = r"\x1b[\[(\]]|u001[bB][\[(\]]"

# The code that opens a hyperlink stays, since its address may hold a secret.
_LINK_END = r"\]8;;(?:\x07|\x1b\\|\\{1,8}u0007|\\{1,8}u001[bB](?:\\\\){1,8})"
_REST = rf"(?:\[(?!masked:)(?:[0-9;:?]{{1,64}}[A-Za-z]|[mK])|\(B|{_LINK_END})"
_CODE = Pattern(rf"(\x1b{_REST}|\\\\{{0,7}}u001[bB]{_REST})")
_PLACE_TO_CUT = Pattern(r"\x1b|(?<!\\)\\|\n")
_PIECE = 32768  # a text is taken in pieces, since a regular expression holds the GIL


def _without_codes(piece: bytes) -> bytes:
    return _CODE.sub(b"", piece) if b"\x1b" in piece or b"u001" in piece else piece


class Uncoloured:
    """A text without its colour codes, and the way from a place in it back to the original."""

    def __init__(self, original: bytes) -> None:
        self._original = original
        self._cuts = [0]
        while (start := self._cuts[-1]) < len(original):
            cut = _PLACE_TO_CUT.search(original, start + _PIECE, start + 2 * _PIECE)
            self._cuts.append(cut.start() if cut else start + 2 * _PIECE - 96)
        pieces = [_without_codes(self._piece(index)) for index in range(len(self._cuts) - 1)]
        self.text = b"".join(pieces)
        self._starts = [0, *accumulate(map(len, pieces))]
        self._tables: dict[int, tuple[list[int], list[int]]] = {}

    def original(self, found: Finding) -> Finding:
        """The finding's place in the original, without the codes at its ends."""
        return Finding(self._place(found.start), self._place(found.end - 1) + 1, found.label)

    def _piece(self, index: int) -> bytes:
        return self._original[self._cuts[index] : self._cuts[index + 1]]

    def _place(self, at: int) -> int:
        index = bisect_right(self._starts, at) - 1
        if index not in self._tables:
            sizes = list(map(len, _CODE.split(self._piece(index))))  # text and codes in turn
            self._tables[index] = list(accumulate(sizes[::2])), [0, *accumulate(sizes[1::2])]
        text_ends, removed = self._tables[index]
        at -= self._starts[index]
        return self._cuts[index] + at + removed[bisect_left(text_ends, at + 1)]
