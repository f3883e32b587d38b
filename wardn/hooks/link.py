"""The thin client's way to its session's governor: a Unix socket, and a process started on demand.

The first hook to find no governor binds the socket itself and hands it to the new process, so the hooks that race
with it only queue. An event is one line of JSON. The governor sends a space before it acts and again every PULSE_S,
then one line of JSON. An event that got no byte was therefore not acted on, and can be made again.
"""

import json
import os
import sys
import time
from _blake2 import blake2b  # `hashlib` would load OpenSSL

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.hooks.flags import HookFlags
from wardn.hooks.hosts.base import Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from typing import Any

GOVERNOR = "wardn.hooks.session.process"
MAX_EVENT_BYTES = 64 << 20
PULSE_S = 2.0  # a governor that is still at work on an event says so this often
FIRST_BYTE_S = 25.0  # a start on a loaded machine
SILENCE_S = 12.0
TRIES = 3


def socket_folder() -> str:
    """Finding the platform's state folder would double the hook's time, and a socket is no state."""
    home = os.environ.get("WARDN_HOME")
    return os.path.abspath(os.path.expanduser(f"{home}/sockets")) if home else posix.user_temp_folder("wardn")


def send(flags: HookFlags, event: "dict[str, Any]", until: float, *, ending: bool, start: bool = True) -> Reply:
    """Without `start`, the event is only for a governor that already runs."""
    session = str(event["event"].get("session_id", ""))
    identity = [event["host"], session, flags.policy, flags.ledger or None, flags.connect or None, event["home"]]
    key = _digest(identity)
    folder = _enter_folder()
    for _ in range(TRIES):
        line = json.dumps({**event, "until": time.time() + until - time.monotonic()}).encode() + b"\n"
        if not (connection := _connect(key)):
            if not start:
                return {}
            launch = {"key": key, "host": event["host"], "project": event["project"], "ending": ending}
            connection = _start(folder, launch | {"given": vars(flags), "peer": _digest(identity[:2])})
        try:
            answer = _exchange(connection, line)
        except TimeoutError:
            raise WardnError(
                "the session's governor does not answer; end the process that "
                f"`pgrep -f {key}` finds, and the next call starts another"
            ) from None
        finally:
            connection.close()
        if answer.endswith(b"\n"):
            return unpack(answer)
        if answer:
            raise WardnError("the session's governor stopped before it answered; try again, which restarts it")
    raise WardnError(f"the session's governor does not start; {folder}/{key}.log says why")


def _digest(value: object) -> str:
    return blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()


def unpack(answer: bytes) -> Reply:
    outcome = json.loads(answer)
    if "error" in outcome:
        raise WardnError(outcome["error"])
    reply: Reply = outcome["reply"]
    return reply


def _enter_folder() -> str:
    """A socket's path may have about 100 bytes, so sockets go by their bare names."""
    folder = socket_folder()
    try:
        if not os.path.isdir(folder):
            os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
            os.makedirs(folder, 0o700, exist_ok=True)
        os.chdir(folder)
    except OSError as error:
        raise WardnError(f"cannot use {folder}: {error.strerror}; set WARDN_HOME to a folder of yours") from None
    if not posix.is_private(os.stat(".")) or os.path.islink(folder):
        raise WardnError(f"{folder} is not private to this user; remove it, or set WARDN_HOME to a folder of yours")
    return folder


def _connect(key: str) -> "socket | None":
    connection = posix.local_socket()
    try:
        connection.connect(f"{key}.sock")
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def _start(folder: str, run: "dict[str, Any]") -> "socket":
    name = f"{run['key']}.sock"
    with posix.folder_lock("."):
        if connection := _connect(run["key"]):
            return connection
        if os.path.lexists(name):  # its governor was killed
            os.unlink(name)
        listener, connection = posix.local_socket(), posix.local_socket()
        try:
            listener.bind(name)
            listener.listen(1024)
            connection.connect(name)
            # -P: no file in the agent's folder may stand in for a module.
            command = [sys.executable, "-P", "-m", GOVERNOR, json.dumps({**run, "socket": f"{folder}/{name}"})]
            home = {"WARDN_HOME": os.path.dirname(folder)} if os.environ.get("WARDN_HOME") else {}
            posix.start_detached(command, {**os.environ, **home}, listener.fileno(), f"{run['key']}.log")
        finally:
            listener.close()
    return connection


def _exchange(connection: "socket", line: bytes) -> bytes:
    parts: list[bytes] = []
    try:
        connection.settimeout(FIRST_BYTE_S)
        connection.sendall(line)
        while part := connection.recv(1 << 20):
            parts.append(part)
            if part.endswith(b"\n"):
                break
            connection.settimeout(SILENCE_S)
    except ConnectionError:
        pass
    return b"".join(parts)
