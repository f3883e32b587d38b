"""What agents have seen: the sets that rules fill with `remembers`, and `said`. They hold only keyed hashes."""

import hashlib
import itertools
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator

import msgspec

from wardn.base.utf8 import to_bytes
from wardn.policy.schema import SAID

MAX_VALUES = 100_000  # in one set; for `said`, words and signs
MAX_TOTAL = 2_000_000  # in all the sets of a run
MAX_SAID = 4096  # characters of a value that is looked for in `said`
HASH_BYTES = 12

_SIGN = re.compile(r"([\W_])")

SetName = tuple[str, str, str]  # the agent, the conversation and the set


class Addition(msgspec.Struct, array_like=True, gc=False):
    """The one way in which sets change. Applying the same additions in order gives the same sets."""

    name: SetName
    hashes: bytes  # joined; for `said`, those of one message


class Hasher:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def value(self, text: str) -> bytes:
        return hashlib.blake2b(to_bytes(text), digest_size=HASH_BYTES, key=self._key).digest()

    def values(self, texts: list[str]) -> bytes:
        return b"".join(map(self.value, list(dict.fromkeys(texts))[-MAX_VALUES:]))

    def words(self, text: str) -> bytes:
        """The hashes of each sign, and of the run of letters and digits on either side of it, even an empty one.

        So one text's hashes stand in another's exactly if the text does, with no letter or digit on either side.
        """
        pieces = _SIGN.split(text)[-MAX_VALUES:]
        hashes = {piece: self.value(piece) for piece in set(pieces)}
        return b"".join(map(hashes.__getitem__, pieces))

    def sought(self, text: str, sets: tuple[str, ...]) -> tuple[bytes, bytes]:
        """A value as `Sets.has` takes it."""
        return self.value(text), self.words(text) if SAID in sets and 0 < len(text) <= MAX_SAID else b""


class Sets:
    """A full set forgets its oldest values. Past `MAX_TOTAL`, the set that has not grown for longest is forgotten."""

    def __init__(self, additions: Iterable[Addition] = ()) -> None:
        self.size = 0
        self._sets: OrderedDict[SetName, OrderedDict[bytes, None] | bytes] = OrderedDict()
        for addition in additions:
            self.add(addition)

    def add(self, addition: Addition) -> None:
        name, hashes = addition.name, addition.hashes
        values = self._sets.pop(name, b"" if name[2] == SAID else OrderedDict())
        self.size -= _length(values)
        if isinstance(values, bytes):
            # No value has the blank hash, so none spans two messages.
            values = (values + bytes(HASH_BYTES) + hashes if values else hashes)[-MAX_VALUES * HASH_BYTES :]
        else:
            for value in split(hashes):
                values[value] = None
                values.move_to_end(value)
            while len(values) > MAX_VALUES:
                values.popitem(last=False)
        self._sets[name] = values
        self.size += _length(values)
        while self.size > MAX_TOTAL:
            self.size -= _length(self._sets.popitem(last=False)[1])

    def has(self, name: SetName, sought: tuple[bytes, bytes]) -> bool:
        values = self._sets.get(name, ())
        value, words = sought
        return bool(words) and words in values if isinstance(values, bytes) else value in values

    def additions(self) -> Iterator[Addition]:
        """The fewest additions that give these sets."""
        for name, values in self._sets.items():
            yield Addition(name, values if isinstance(values, bytes) else b"".join(values))


def split(hashes: bytes) -> Iterator[bytes]:
    ends = range(0, len(hashes) + 1, HASH_BYTES)
    return (hashes[start:end] for start, end in itertools.pairwise(ends))


def _length(values: OrderedDict[bytes, None] | bytes) -> int:
    return len(values) // HASH_BYTES if isinstance(values, bytes) else len(values)
