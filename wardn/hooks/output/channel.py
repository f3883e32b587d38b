"""The relay's way to its session's governor. The relay runs in the host's sandbox, which has no sockets.

The session's process keeps a few pairs of named pipes ready, and their names in one more pipe. Whoever reads a name
from it has that pair alone. Each question and each answer is one line of JSON, and the governor only masks and records.
"""

import json
import os
import select
from _blake2 import blake2b

from wardn.hooks.link import SILENCE_S, socket_folder

NAME_BYTES = 16
_OFFER_S = 0.5


def offers_path(session: str) -> str:
    return f"{socket_folder()}/{blake2b(os.fsencode(session), digest_size=12).hexdigest()}.pipes"


class Channel:
    """Every failure is an OSError or a ValueError, and the channel is of no use after it."""

    def __init__(self, session: str) -> None:
        offers = os.open(offers_path(session), os.O_RDONLY | os.O_NONBLOCK)
        try:
            pair = f"{socket_folder()}/{_read(offers, NAME_BYTES, _OFFER_S).decode()}"
        finally:
            os.close(offers)
        self._answers = os.open(f"{pair}.out", os.O_RDONLY | os.O_NONBLOCK)
        self._questions = os.open(f"{pair}.in", os.O_WRONLY | os.O_NONBLOCK)

    def ask(self, **question: object) -> str:
        unsent = memoryview(json.dumps(question).encode() + b"\n")
        while unsent:
            if not select.select([], [self._questions], [], SILENCE_S)[1]:
                raise TimeoutError
            unsent = unsent[os.write(self._questions, unsent) :]
        answer = bytearray()
        while not answer.endswith(b"\n"):
            answer += _read(self._answers, 1 << 20, SILENCE_S)
        return str(json.loads(answer))


def _read(fd: int, size: int, patience_s: float) -> bytes:
    while True:
        try:
            if data := os.read(fd, size):
                return data
            raise BrokenPipeError
        except BlockingIOError:
            if not select.select([fd], [], [], patience_s)[0]:
                raise TimeoutError from None
