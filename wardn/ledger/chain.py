"""The hash chain. Each line ends in `,"hash":"H"}`; H is the SHA-256 of the H before it and the line up to there."""

import re
from binascii import hexlify
from hashlib import sha256

START = b""
_OPENING = b',"hash":"'
_TAIL = len(_OPENING) + 64 + len(b'"}')
_split_at_hashes = re.compile(rb',"hash":"(.{64})"}\n', re.DOTALL).split
_new_hash = sha256().copy  # quicker than asking OpenSSL for the algorithm again


def link(previous: bytes, record: bytes) -> tuple[bytes, bytes]:
    """A record's hash, and its line."""
    body, running = record[:-1], _new_hash()
    running.update(previous + body)
    digest = hexlify(running.digest())
    return digest, b'%b,"hash":"%b"}\n' % (body, digest)


def stored_hash(line: bytes) -> bytes:
    return line[-66:-2]


def record_of(line: bytes) -> bytes:
    """A line without its hash."""
    return line[:-_TAIL] + b"}"


def is_intact(previous: bytes, text: bytes, lines: int) -> bool:
    """Whether `text` is that many whole lines, each following from the one before. `first_break` says where not."""
    pieces = _split_at_hashes(text)
    hashes, digests = pieces[1::2], []
    for before, body in zip([previous, *hashes], pieces[:-1:2], strict=False):
        digest = _new_hash()
        digest.update(before + body)
        digests.append(digest.digest())
    return len(hashes) == lines and not pieces[-1] and hexlify(b"".join(digests)) == b"".join(hashes)


def first_break(previous: bytes, lines: list[bytes]) -> int | None:
    """The index of the first line that does not follow from the one before it."""
    for index, line in enumerate(lines):
        previous, expected = link(previous, record_of(line))
        if line + b"\n" != expected:
            return index
    return None
