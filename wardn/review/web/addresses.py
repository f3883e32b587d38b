"""The page's ports and tokens. They are kept between starts, so that a link and an open page keep working.

Each port has its own token, and `review web` holds a lock file for the port that it serves. If another program has
taken a port, a browser may have handed it that port's token, so the token is dropped.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.base.files import private_opener, write_private
from wardn.base.home import state_folder
from wardn.base.jsontext import dumps
from wardn.base.posix import try_lock
from wardn.review import loopback

FILE = "web.json"


class _Stored(msgspec.Struct, omit_defaults=True):
    """The usual port, and those of pages that ran beside it."""

    port: int = 0
    token: str = ""
    others: dict[int, str] = {}


@contextlib.contextmanager
def listening(wanted: int | None, new_token: bool) -> Iterator[tuple[trio.SocketListener, str]]:
    """Listen on the wanted port, or else on the first free one that was used before. Gives its token too."""
    tokens = _read()
    listener = _first_free(tokens) if wanted is None else _listen_on(wanted)
    port = loopback.port_of(listener)
    with _lock(port):
        tokens = dict.fromkeys(tokens, "") if new_token else tokens
        token = tokens[port] = tokens.get(port) or secrets.token_urlsafe(24)
        usual = wanted or next(iter(tokens))
        write_private(state_folder() / FILE, dumps(_Stored(usual, tokens.pop(usual), tokens)))
        yield listener, token


def is_withdrawn(port: int, token: str) -> bool:
    """Whether a later `--new-token` has ended this token."""
    return _read().get(port, token) != token


def _read() -> dict[int, str]:
    try:
        stored = msgspec.json.decode((state_folder() / FILE).read_bytes(), type=_Stored)
    except (OSError, ValueError):
        return {}
    return {stored.port: stored.token} | stored.others


def _listen_on(port: int) -> trio.SocketListener:
    try:
        return loopback.listen(port)
    except OSError as error:
        raise WardnError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None


def _first_free(tokens: dict[int, str]) -> trio.SocketListener:
    """Also removes from `tokens` the ports that other programs have taken."""
    for port in list(tokens):
        with contextlib.suppress(OSError, OverflowError):
            return loopback.listen(port)
        with _lock(port) as taken_by_another_program:
            if taken_by_another_program:
                del tokens[port]
    return loopback.listen()


@contextlib.contextmanager
def _lock(port: int) -> Iterator[bool]:
    with open(state_folder("web") / f"{port}.lock", "wb", opener=private_opener) as file:
        yield try_lock(file.fileno())
