"""The hash chain. Each line ends in `,"hash":"H"}`; H is the SHA-256 of the H before it and the line up to there."""

from binascii import hexlify
from hashlib import sha256

START = b""
_OPENING = b',"hash":"'
_TAIL = len(_OPENING) + 64 + len(b'"}')


def link(previous: bytes, record: bytes) -> tuple[bytes, bytes]:
    """A record's hash, and its line."""
    body = record[:-1]
    digest = hexlify(sha256(previous + body).digest())
    return digest, b'%b,"hash":"%b"}\n' % (body, digest)


def stored_hash(line: bytes) -> bytes:
    return line[-66:-2]


def first_break(previous: bytes, lines: list[bytes]) -> int | None:
    """The index of the first line that does not follow from the one before it."""
    for index, line in enumerate(lines):
        previous = hexlify(sha256(previous + line[:-_TAIL]).digest())
        if line[-_TAIL:] != b',"hash":"%b"}' % previous:
            return index
    return None
