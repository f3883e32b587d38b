"""What only POSIX systems offer. A port to another system starts here, and must also wait on pipes in its own way."""

import contextlib
import errno
import fcntl
import os
import signal
from _socket import AF_UNIX, socket  # `socket` would cost a hook a third of its time
from collections.abc import Callable, Iterator, Mapping, Sequence

read_at = os.pread
read_into = os.readv
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Leads a server's process group, and ends it when its own input closes, as happens however wardn dies. A line of input
# means that the grace period is already over. Descendants that left the group are known by the mark ($1) that they
# inherited, where /proc shows it.
_WATCHDOG = """
trap '' TERM INT HUP
strays() { grep -lsxzF "$1=1" /proc/[0-9]*/environ | cut -d/ -f3; }
read -r _ || { kill -s TERM 0 $(strays "$1"); sleep 0.4; }
kill -s KILL $(strays "$1") 0
"""


def heeded_stop_signals() -> list[signal.Signals]:
    """The stop signals, less SIGHUP if the process was started with `nohup`."""
    return [each for each in STOP_SIGNALS if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]


def interrupt_with(handler: Callable[[bool], object]) -> None:
    """Have a stop signal, or the end of an `alarm`, call the handler. Its argument tells whether it was the alarm."""
    for each in (signal.SIGALRM, *STOP_SIGNALS):
        signal.signal(each, lambda number, _frame: handler(number == signal.SIGALRM))


def alarm(seconds: float) -> None:
    """0 turns it off."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def local_socket() -> socket:
    return socket(AF_UNIX)


def user_temp_folder(name: str) -> str:
    return f"/tmp/{name}-{os.getuid()}"


def is_private(found: os.stat_result) -> bool:
    return found.st_uid == os.getuid() and not found.st_mode & 0o077


def make_private(fd: int) -> None:
    os.fchmod(fd, 0o600)


@contextlib.contextmanager
def nonblocking(fd: int) -> Iterator[None]:
    """Only while the block lasts, since whoever started us may share the descriptor."""
    was_blocking = os.get_blocking(fd)
    os.set_blocking(fd, False)
    try:
        yield
    finally:
        os.set_blocking(fd, was_blocking)


def try_lock(fd: int, *, shared: bool = False) -> bool:
    """Take the file's lock, which lasts until it is closed or the process dies."""
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync_data(fd: int) -> None:
    """Wait until the file's data is on the disk itself. On macOS, `fsync` stops at the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(fd, full_sync)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # as on a network share
                raise
        else:
            return
    getattr(os, "fdatasync", os.fsync)(fd)


@contextlib.contextmanager
def folder_lock(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Wait for the folder's exclusive lock."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def start_detached(command: Sequence[str], env: Mapping[str, str], stdin: int, log: str) -> None:
    """Start a process that outlives this one, and keeps none of its pipes open."""
    from subprocess import DEVNULL, Popen

    with open(log, "wb") as stderr:
        process = Popen(command, stdin=stdin, stdout=DEVNULL, stderr=stderr, env=env, start_new_session=True)
    process.returncode = 0  # nobody will wait for it, which Popen would warn about


def sync_folder(folder: os.PathLike[str]) -> None:
    """Make a new or renamed file's name survive a power cut."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        sync_data(fd)
    finally:
        os.close(fd)


def raise_file_limit(wanted: int) -> int:
    """Ask for this many file descriptors, and say how many we may have."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted if soft < 0 else soft


def enlarge_pipe(fd: int, size: int) -> None:
    """Where the system allows it, and if `fd` is a pipe at all."""
    with contextlib.suppress(OSError, AttributeError):
        fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, size)


def keep_freed_memory(size: int) -> None:
    """glibc gives freed memory back to the system, and each large message then pays for its pages again.

    It stops that for blocks up to the size of the largest that it has seen freed. This one is never touched.
    """
    bytes(size)


def exit_fd(pid: int) -> int | None:
    """A descriptor that becomes readable when the process ends, on systems that have such a thing."""
    try:
        return os.pidfd_open(pid)
    except (OSError, AttributeError):
        return None


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


@contextlib.contextmanager
def keys_at_once(fd: int) -> Iterator[None]:
    """While the block lasts, the terminal passes on each key as it is pressed, without echo."""
    import termios
    import tty

    before = termios.tcgetattr(fd)
    tty.setcbreak(fd)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(fd, termios.TCSAFLUSH, before)


class ProcessTree:
    """A child on three pipes. Neither it nor its descendants outlive this process, even if that is killed."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: str | None) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        mark = f"WARDN_TREE_{os.urandom(8).hex()}"
        self.watchdog = Popen(
            ["/bin/sh", "-c", _WATCHDOG, "wardn-watchdog", mark],
            bufsize=0,
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            cwd="/",
            env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
            process_group=0,
        )
        try:
            self.child = Popen(
                command,
                bufsize=0,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=cwd,
                env={**env, mark: "1"},
                process_group=self.watchdog.pid,
            )
        except BaseException:
            self.watchdog.kill()
            self.watchdog.communicate()
            raise
        assert self.child.stdin and self.child.stdout and self.child.stderr
        self.stdin, self.stdout, self.stderr = self.child.stdin, self.child.stdout, self.child.stderr
        os.set_blocking(self.stdin.fileno(), False)
        os.set_blocking(self.stdout.fileno(), False)

    def terminate(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.watchdog.pid, signal.SIGTERM)

    def kill(self) -> None:
        """End all that is left of the tree; `watchdog` ends last."""
        assert self.watchdog.stdin
        self.child.kill()
        with contextlib.suppress(OSError), self.watchdog.stdin as lifeline:
            lifeline.write(b"now\n")
        for pipe in (self.stdin, self.stdout, self.stderr):
            pipe.close()
