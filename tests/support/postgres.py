"""A real PostgreSQL in a scratch folder, which listens on a loopback port of its own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.ports import reserved_port


def programs():
    """The folder with `initdb` and `pg_ctl`, or None. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    """One cluster, whose superuser is `postgres` and needs no password. It can be stopped and started again."""

    def __init__(self, folder):
        self.folder, self.port = folder, reserved_port()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C")

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def start(self, *, fsync=False):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if fsync else 'off'}"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", options)

    def stop(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def copy(self, primary):
        """Make a standby's data, in place of data that was removed."""
        flags = "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"
        self._run("pg_basebackup", "--dbname", primary.url(), *flags)

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def _run(self, program, *args):
        command = [programs() / program, "--pgdata", self.folder / "data", *args]
        done = subprocess.run(command, user=self._user, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def running_postgres(*, fsync=False):
    """Start a cluster, and remove it afterwards. Skips the test where PostgreSQL is not installed."""
    if programs() is None:
        pytest.skip("needs PostgreSQL")
    # pytest's own scratch folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="wardn-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start(fsync=fsync)
            yield server
        finally:
            server.stop()
